// The dialog that moves a table's offset. It forces a seek only after showing what that would do,
// and the server then makes exactly that move or asks again.

import { command } from "./actions.js";
import { isProblem } from "./api.js";
import { ask } from "./dialog.js";
import { code, field, fill, h } from "./dom.js";
import { move, plural } from "./format.js";
import { partitionChoice } from "./partitions.js";

/** @import { Page } from "./table.js" */
/** @import { Expectation, SeekResult, Span } from "./types.js" */

const maxUnfolded = 3;

/** @param {Page} page */
export function seek(page) {
  const to = h("input", { required: true });
  const partition = partitionChoice(page);
  const remark = h("input", { maxLength: 1000 });
  const hint = h("p", { className: "remark" }, "earliest, latest, an offset, a time such as 2024-03-10T08:00:00Z, or -30m");
  const warning = h("div", { role: "alert" });
  const consent = h("input", { type: "checkbox", required: true });
  /** @type {Expectation | undefined} The move that the warning shows. */
  let shown;

  async function submit() {
    const asked = { to: to.value, partition: partition.value };
    const partitions = asked.partition ? [Number(asked.partition)] : [];
    const expect = consent.checked ? shown : undefined;
    try {
      const request = { to: asked.to, partitions, note: remark.value, force: expect !== undefined, expect };
      const { skipped, repeated } = await command("POST", page.name, "/seek", { body: JSON.stringify(request) });
      return {
        text: `Moved the offset: ${plural(skipped, "record")} skipped, ${plural(repeated, "record")} to be applied again.`,
      };
    } catch (error) {
      if (!isProblem(error, "needs_force")) throw error;
      // The figures are of no use if the fields were edited while the answer was on its way.
      if (asked.to !== to.value || asked.partition !== partition.value) return null;
      const effects = consequences(error.facts, expect !== undefined);
      warn(h("div", { className: "warning" }, effects, h("label", {}, consent, "I accept this")));
      shown = error.facts.expect;
      consent.focus();
      return null;
    }
  }

  /**
   * Shows a warning that needs consent, or removes it.
   * @param {Node} [content]
   */
  function warn(content) {
    fill(warning, content);
    consent.checked = false;
    shown = undefined;
    dialog.confirm.textContent = content ? "Force seek" : "Seek";
    dialog.confirm.className = content ? "danger" : "primary";
  }

  const intro = h(
    "p",
    {},
    "Moves the offset without applying anything. If that would skip or repeat records, you are asked first.",
  );
  const content = [intro, field("To", to), hint, field("Partition", partition), field("Note for the history", remark), warning];
  const dialog = ask(page, { title: `Seek ${page.name}`, action: "Seek", content, submit });
  // Consent is to one seek, not to whatever is typed next.
  for (const control of [to, partition]) control.addEventListener("input", () => warn());
}

/**
 * @param {SeekResult & {expect: Expectation}} refusal
 * @param {boolean} moved Whether it answers a forced seek, whose figures no longer held.
 */
function consequences({ partitions, skipped, repeated, counts_twice: twice, expect }, moved) {
  const effects = [
    expect.gap !== undefined && "Pass a gap: what the log has lost stays lost.",
    expect.gap === undefined && skipped + repeated === 0 && "Skip and repeat nothing.",
    skipped > 0 && `Skip ${plural(skipped, "record")}, whose writes will not be applied.`,
    repeated > 0 && `Apply ${plural(repeated, "record")} again.`,
    twice.length > 0 && `Add the same values a second time to: ${twice.join(", ")}.`,
  ];
  const list = h("ul", {}, ...effects.map((effect) => effect && h("li", {}, effect)));
  return h(
    "div",
    {},
    moved && h("p", {}, "The offsets have moved, so nothing was done. Pause the table to hold them still."),
    h("strong", {}, "As the queue stands now, this would:"),
    list,
    offsets(partitions),
  );
}

/**
 * Shows where the offsets would go. A long list is folded, so that it does not bury the question.
 * @param {Span[]} spans
 */
function offsets(spans) {
  const moves = spans.map(move);
  if (moves.length <= maxUnfolded) return h("p", { className: "remark" }, moves.join("; "));
  const summary = h("summary", {}, `The offsets of ${plural(moves.length, "partition")}`);
  return h("details", { className: "remark" }, summary, code(moves.join("\n")));
}
