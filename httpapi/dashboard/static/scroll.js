// Returns the window to where it was scrolled, after Back, Forward or a reload. The browser cannot,
// because a view's content arrives after its address.

const storageKey = "scroll";

/** How many steps of the browser's history are remembered. */
const maxEntries = 100;

/** The id of the step of the browser's history that is on show. */
let entry = "";

/**
 * The position that is still to be restored, once the page is long enough.
 * @type {number | undefined}
 */
let pending;

/** @returns {[entry: string, top: number][]} */
const saved = () => JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");

function leave() {
  const others = saved().filter(([id]) => id !== entry);
  sessionStorage.setItem(storageKey, JSON.stringify([...others, [entry, pending ?? scrollY]].slice(-maxEntries)));
}

function arrive() {
  entry = history.state?.entry ?? String(Math.random());
  history.replaceState({ ...history.state, entry }, "");
  pending = new Map(saved()).get(entry);
}

function restore() {
  if (pending === undefined) return;
  scrollTo(0, pending);
  if (scrollY > pending - 1) settle();
}

function settle() {
  pending = undefined;
}

/**
 * Starts keeping positions. It must be called before anything else listens for a change of address,
 * so that it sees the old view before that is replaced.
 * @param {Element} main
 */
export function keepScroll(main) {
  history.scrollRestoration = "manual";
  arrive();
  addEventListener("pagehide", leave);
  addEventListener("hashchange", () => {
    leave();
    arrive();
  });
  new MutationObserver(restore).observe(main, { childList: true, subtree: true });
  // Once the reader moves, the page must not move under them.
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, settle);
}
