// Lines over time, in SVG that stretches to its box.

import { svg } from "./dom.js";
import { span } from "./series.js";

/** @import { Point } from "./series.js" */

/**
 * Returns a plot. Its draw takes the points of each line, and returns the value at the top edge.
 * @param {string} className
 * @param {number} count How many lines it has.
 */
export function plot(className, count) {
  const area = svg("path", { class: "area" });
  const lines = Array.from({ length: count }, (_, i) => svg("path", { class: `line line-${i}` }));
  const element = svg(
    "svg",
    { class: className, viewBox: `0 0 ${span} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    area,
    ...lines,
  );

  /** @param {...Point[]} series */
  function draw(...series) {
    const top = roundUp(Math.max(1, ...series.flat().map((point) => point.value ?? 0)));
    const runs = series.map((points) => runsOf(points, top));
    for (const [i, line] of lines.entries()) line.setAttribute("d", runs[i].map((run) => `M${run.join("L")}`).join(""));
    area.setAttribute("d", runs[0].map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join(""));
    return top;
  }
  return { element, draw };
}

/**
 * Returns coordinates in unbroken runs: an unknown value leaves a hole.
 * @param {Point[]} points
 * @param {number} top
 */
function runsOf(points, top) {
  const start = (points.at(-1)?.at ?? 0) - span;
  /** @type {string[][][]} */
  const runs = [[]];
  for (const { at, value } of points) {
    if (value == null) runs.push([]);
    else runs.at(-1)?.push([(at - start).toFixed(2), (99 - (98 * value) / top).toFixed(1)]);
  }
  return runs.filter((run) => run.length > 0);
}

/** @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((multiple) => multiple * unit >= value) ?? 10);
}
