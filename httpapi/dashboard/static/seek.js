// The dialog that moves a table's offset. It forces a seek only after showing what that would do.

import { call, isProblem } from "./api.js";
import { ask } from "./dialog.js";
import { field, fill, h } from "./dom.js";
import { move, plural } from "./format.js";

/** @import { Page } from "./table.js" */
/** @import { Sought } from "./types.js" */

/** @param {Page} page */
export function seek(page) {
  const [to, partition, remark] = [h("input", { required: true }), partitionChoice(page), h("input", { maxLength: 1000 })];
  const hint = h("p", { className: "remark" }, "earliest, latest, an offset, a time such as 2024-03-10T08:00:00Z, or -30m");
  const warning = h("div", { role: "alert" });
  const consent = h("input", { type: "checkbox", required: true });

  async function submit() {
    const partitions = partition.value ? [Number(partition.value)] : [];
    try {
      const request = { to: to.value, partitions, note: remark.value, force: consent.checked };
      const { skipped, repeated } = await call("POST", page.name, "/seek", JSON.stringify(request));
      page.changed(`Moved the offset: ${plural(skipped, "record")} skipped, ${plural(repeated, "record")} to be applied again.`);
      return true;
    } catch (error) {
      if (!isProblem(error, "needs_force")) throw error;
      warn(h("div", { className: "warning" }, consequences(error.facts, page), h("label", {}, consent, "I accept this")));
      consent.focus();
      return false;
    }
  }

  /** @param {Node} [content] */
  function warn(content) {
    fill(warning, content);
    consent.checked = false;
    Object.assign(
      dialog.confirm,
      content ? { textContent: "Force seek", className: "danger" } : { textContent: "Seek", className: "primary" },
    );
  }

  const intro = h(
    "p",
    {},
    "Moves the offset without applying anything. If that would skip or repeat records, you are asked first.",
  );
  const dialog = ask(
    `Seek ${page.name}`,
    "Seek",
    [intro, field("To", to), hint, field("Partition", partition), field("Note for the history", remark), warning],
    submit,
  );
  // Consent is to one seek, not to whatever is typed next.
  for (const control of [to, partition]) control.addEventListener("input", () => warn());
}

/**
 * @param {Sought} sought
 * @param {Page} page
 */
function consequences({ partitions, skipped, repeated, counts_twice: twice }, page) {
  const effects = [
    (page.status().state === "gap" || skipped + repeated === 0) && "Pass a gap: what the log has lost stays lost.",
    skipped > 0 && `Skip ${plural(skipped, "record")}, whose writes will not be applied.`,
    repeated > 0 && `Apply ${plural(repeated, "record")} again.`,
    twice.length > 0 && `Count them twice in: ${twice.join(", ")}.`,
  ];
  const list = h("ul", {}, ...effects.map((effect) => effect && h("li", {}, effect)));
  return h(
    "div",
    {},
    h("strong", {}, "As the queue stands now, this would:"),
    list,
    h("p", { className: "remark" }, partitions.map(move).join("; ")),
  );
}

/**
 * A choice of one partition, whose value is empty for all.
 * @param {Page} page
 */
export function partitionChoice(page) {
  return h("select", {}, new Option("all", ""), ...page.status().partitions.map((p) => new Option(String(p.partition))));
}
