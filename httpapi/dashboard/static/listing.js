// A paged grid that stays current while it is open. Its page is kept in the address.

import { place, remember } from "./address.js";
import { noAnswer } from "./api.js";
import { fill, h, holdsSelection, note, setText } from "./dom.js";
import { reason } from "./format.js";
import { grid, pager, row } from "./grid.js";
import { patchRows } from "./patch.js";

/** @import { Child } from "./dom.js" */
/** @import { Heading } from "./grid.js" */

/**
 * A Sheet is one page of a listing.
 * @typedef {object} Sheet
 * @property {Heading[]} headings
 * @property {{key: string, cells: Child[]}[]} lines A line's key tells it from the others, from one load to the next.
 * @property {string | null} next The cursor of the following page.
 * @property {string} empty What to say if there are no lines.
 * @property {() => void} [onShown] It is not called if a later load overtakes this one.
 */

export const pageSize = 50;

// Between two loads, a listing rests for restFactor times as long as the last one took, within these bounds.
const restFactor = 5;
const minRestMs = 2000;
const maxRestMs = 20_000;
const timeoutMs = 30_000;

/**
 * @param {string} label
 * @param {(cursor: string, signal: AbortSignal) => Promise<Sheet>} load The first page's cursor is empty.
 * @param {{className?: string, version?: () => string}} [options] While version stays the same, so does the content.
 */
export function listing(label, load, { className = "", version } = {}) {
  /** The cursors of the pages after the first, up to the one that is shown. */
  let cursors = place().choices.getAll("cursor");
  /** @type {string | null} */
  let next = null;
  let latest = new AbortController();
  let dueAt = 0;
  /** @type {string | undefined} */
  let loadedVersion;

  const view = sheetView(label);
  const failure = h("p", { className: "error", role: "alert" });
  const held = h("p", { className: "remark held", role: "status" });
  const pages = pager(turn);
  const element = h("div", { className: `listing ${className}` }, failure, view.element, held, pages.element);

  /** Loads the page, in place of any load that is under way. If that fails, what is shown stays, with the reason. */
  async function reload() {
    latest.abort();
    latest = new AbortController();
    const { signal } = latest;
    const timeout = AbortSignal.timeout(timeoutMs);
    const started = performance.now();
    const askedVersion = version?.();
    dueAt = Infinity;
    try {
      const sheet = await load(cursors.at(-1) ?? "", AbortSignal.any([signal, timeout]));
      // Once the reader has left, the address is another view's.
      if (signal.aborted || !element.isConnected) return;
      if (sheet.lines.length === 0 && cursors.length > 0) return goTo(cursors.slice(0, -1));
      show(sheet);
      loadedVersion = askedVersion;
    } catch (error) {
      if (signal.aborted) return;
      view.fail();
      pages.set(cursors.length, next != null);
      setText(failure, `${label} could not be loaded. ${reason(timeout.aborted ? noAnswer : error)}`);
      loadedVersion = undefined;
    }
    const now = performance.now();
    dueAt = now + Math.min(Math.max(restFactor * (now - started), minRestMs), maxRestMs);
  }

  /** @param {Sheet} sheet */
  function show(sheet) {
    next = sheet.next;
    view.show(sheet);
    pages.set(cursors.length, next != null);
    setText(failure, "");
    sheet.onShown?.();
  }

  /** Reloads if that is due. It is called with each poll, so never in a hidden tab. */
  function refresh() {
    const selected = holdsSelection(view.element);
    setText(held, selected ? "Not refreshed while text is selected." : "");
    const unchanged = version && version() === loadedVersion;
    if (!selected && !unchanged && performance.now() >= dueAt) reload();
  }

  /** @param {number} by */
  function turn(by) {
    if (by < 0) goTo(cursors.slice(0, -1));
    else if (next) goTo([...cursors, next]);
    // The buttons are at the foot of the page, and the next one is read from its head.
    if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
  }

  /**
   * @param {string[]} wanted
   * @returns {Promise<void>}
   */
  function goTo(wanted) {
    cursors = wanted;
    next = null;
    remember({ cursor: cursors });
    view.expectOther();
    return reload();
  }

  reload();
  return { element, refresh, reload, restart: () => goTo([]) };
}

/**
 * Shows one sheet after another, and changes only what differs between them.
 * @param {string} label
 */
function sheetView(label) {
  const loading = note("Loading…");
  const empty = note("");
  const element = h("div", { className: "sheet", tabIndex: -1, ariaBusy: "true" }, loading);
  /** @type {ReturnType<typeof grid> | undefined} */
  let table;
  let shownHeadings = "";

  /** @param {Sheet} sheet */
  function show({ headings, lines, empty: emptyText }) {
    const hadFocus = element.contains(document.activeElement);
    const wantedHeadings = JSON.stringify(headings);
    if (!table || wantedHeadings !== shownHeadings) {
      table = grid(label, headings);
      shownHeadings = wantedHeadings;
      fill(element, table.element, empty);
    }
    const rows = lines.map(({ key, cells }) => ({ key, element: row(headings, cells) }));
    patchRows(table.body, rows);
    table.element.hidden = lines.length === 0;
    empty.hidden = lines.length > 0;
    setText(empty, emptyText);
    element.ariaBusy = null;
    // The row that had the focus may be gone.
    if (hadFocus && !element.contains(document.activeElement)) element.focus({ preventScroll: true });
  }

  /** Says that the lines are about to give way to others, which will be shown from their top. */
  function expectOther() {
    element.ariaBusy = "true";
    table?.element.scrollTo({ top: 0 });
  }

  /** Removes the lines, if they are not the ones that were asked for. */
  function fail() {
    if (!element.ariaBusy) return;
    table = undefined;
    fill(element);
  }
  return { element, show, expectOther, fail };
}
