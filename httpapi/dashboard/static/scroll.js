// Returns the window, and the grid in it, to where they were scrolled, after Back, Forward or a reload. The browser cannot,
// because a view's content arrives after its address.

/** @typedef {{top: number, gridLeft: number, gridTop: number}} Position */

const storageKey = "scroll positions";

/** How many steps of the browser's history are remembered. */
const maxEntries = 100;

/** The id of the step of the browser's history that is on show. */
let entry = "";

/**
 * The position that is still to be restored, once the page is large enough.
 * @type {Position | undefined}
 */
let pending;

/** @returns {[entry: string, position: Position][]} */
const saved = () => JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");

const grid = () => document.querySelector(".grid");

/** @returns {Position} */
const position = () => ({ top: scrollY, gridLeft: grid()?.scrollLeft ?? 0, gridTop: grid()?.scrollTop ?? 0 });

function leave() {
  const others = saved().filter(([id]) => id !== entry);
  sessionStorage.setItem(storageKey, JSON.stringify([...others, [entry, pending ?? position()]].slice(-maxEntries)));
}

function arrive() {
  entry = history.state?.entry ?? String(Math.random());
  history.replaceState({ ...history.state, entry }, "");
  pending = new Map(saved()).get(entry);
}

function restore() {
  if (pending === undefined) return;
  scrollTo(0, pending.top);
  grid()?.scrollTo(pending.gridLeft, pending.gridTop);
  const { top, gridLeft, gridTop } = position();
  const shortfall = Math.max(pending.top - top, pending.gridLeft - gridLeft, pending.gridTop - gridTop);
  if (shortfall < 1) settle();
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
