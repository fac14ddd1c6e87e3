// The page that browser_test.go drives. What its writer reports goes to localStorage, which outlives the page.

import { Client } from "./mergeq/index.js";

// A page on plain http lacks it. This one is on loopback, which counts as secure.
delete Crypto.prototype.randomUUID;

const query = new URLSearchParams(location.search);
const client = new Client(query.get("server"), { token: query.get("token") });

// The linger outlasts every test, so a batch that is not full is sent only for the reason under test.
const writer = client.writer("clicks", {
  lingerMs: 3_600_000,
  onError({ outcome, writes }) {
    const keys = writes.map((write) => JSON.parse(write).k);
    localStorage.reported = [localStorage.reported ?? [], outcome, keys].flat().join(" ");
  },
});

const warnings = [];
console.warn = (line) => warnings.push(line);

/** Returns a write that takes exactly 1 KiB of a batch. Its padding has fewer characters than bytes. */
function click(k) {
  const room = 1024 - JSON.stringify({ k, n: 1, pad: "" }).length - 1;
  return { k, n: 1, pad: "é".repeat(100) + "x".repeat(room - 200) };
}

async function writeClicks(from, to) {
  for (let k = from; k < to; k++) {
    await writer.write(click(k));
  }
}

function writeOnPageHide(k) {
  addEventListener("pagehide", () => writer.write(click(k)));
}

addEventListener("pageshow", (event) => {
  window.restored = event.persisted;
});

Object.assign(window, { client, writer, warnings, writeClicks, writeOnPageHide });
