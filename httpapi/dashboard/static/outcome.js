// Saying what an action came to, so that a failure never reads like a success.

import { Problem } from "./api.js";
import { count, plural, reason } from "./format.js";

/** @import { Counts } from "./types.js" */

/** @typedef {{text: string, tone?: "done" | "warning" | "error", hasRejects?: boolean}} Outcome The tone is a CSS class. */

/**
 * Says what became of some writes.
 * @param {Counts} counts
 * @returns {Outcome}
 */
export function writesOutcome({ writes, duplicates, ignored, rejected, rows }) {
  const applied = writes - duplicates - ignored - rejected;
  const share = applied === writes ? plural(writes, "write") : `${count(applied)} of ${plural(writes, "write")}`;
  const stored = rows.inserted + rows.changed + rows.deleted;
  const nothing = applied <= 0 && stored === 0;
  const lead = nothing ? "Nothing was applied" : `Applied ${share} into ${plural(stored, "row")}`;
  const others = [
    rejected > 0 && `${plural(rejected, "write")} rejected`,
    duplicates > 0 && plural(duplicates, "duplicate"),
    ignored > 0 && `${count(ignored)} ignored`,
  ].filter(Boolean);
  const text = others.length > 0 ? `${lead}: ${others.join(", ")}.` : `${lead}.`;
  if (rejected === 0) return { text };
  return { text, tone: nothing ? "error" : "warning", hasRejects: true };
}

/**
 * @param {Counts & {complete: boolean, gaps?: unknown[]}} report
 * @returns {Outcome}
 */
export function updateOutcome(report) {
  const outcome = writesOutcome(report);
  const cautions = [
    report.gaps?.length && "Records that the log had lost were passed over.",
    !report.complete && "The update stopped short, as it does at a pause.",
  ].filter(Boolean);
  if (cautions.length === 0) return outcome;
  return { tone: "warning", ...outcome, text: [outcome.text, ...cautions].join(" ") };
}

/**
 * Says why an action failed, and what it had done by then.
 * @param {unknown} error
 * @returns {Outcome}
 */
export function failure(error) {
  if (!(error instanceof Problem && error.facts.applied)) return { text: reason(error), tone: "error" };
  const before = writesOutcome(error.facts.applied);
  return { ...before, text: `${before.text} Then the update failed: ${error.message}`, tone: "error" };
}
