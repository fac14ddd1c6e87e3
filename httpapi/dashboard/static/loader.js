// Parts of a page that are fetched on demand.

import { fill, h, note } from "./dom.js";
import { reason } from "./format.js";
import { pager } from "./grid.js";

/**
 * Shows what load returns, or why it failed. An answer that a later request has overtaken is dropped.
 * @param {(isLatest: () => boolean) => Promise<Node>} load
 */
export function loader(load) {
  const element = h("div", { tabIndex: -1 }, note("Loading…"));
  let latest = 0;

  async function reload() {
    latest++;
    const turn = latest;
    const isLatest = () => turn === latest;
    const content = await load(isLatest).catch((error) => h("p", { className: "error", role: "alert" }, reason(error)));
    if (!isLatest()) return;
    const focused = element.contains(document.activeElement);
    fill(element, content);
    if (focused) element.focus({ preventScroll: true });
  }
  reload();
  return { element, reload };
}

/**
 * A loader for a route that pages by cursor. A page's onShown is not called if its answer is dropped.
 * @param {(cursor: string) => Promise<{content: Node, next: string | null, onShown?: () => void}>} load
 */
export function pagedLoader(load) {
  /** The cursor of each page so far, and of the next if there is one. */
  const cursors = [""];
  let page = 0;
  const pages = pager((by) => {
    page = Math.max(0, Math.min(page + by, cursors.length - 1));
    reload();
  });
  const { element, reload } = loader(async (isLatest) => {
    const asked = page;
    const { content, next, onShown } = await load(cursors[asked]);
    if (isLatest()) onShown?.();
    if (asked === page) {
      cursors.length = page + 1;
      if (next) cursors.push(next);
      pages.set(page, next != null);
    }
    return content;
  });

  function restart() {
    page = 0;
    reload();
  }
  return { element: h("div", {}, element, pages.element), reload, restart };
}
