// The three live charts, of one table or of all.

import { h, setText } from "./dom.js";
import { compact, count, duration, percent, plural } from "./format.js";
import { plot } from "./plot.js";
import { span } from "./series.js";

/** @import { Live } from "./live.js" */
/** @import { Point, Series } from "./series.js" */
/** @import { Depth } from "./types.js" */

/** @param {Live} live */
export function charts(live) {
  const depth = chart("Depth, in records", "queued");
  const intake = chart("Intake", "records/s");
  const saved = chart("Saved by merging", "of writes", ["writes/s", "rows/s"]);

  /**
   * @param {Series} series
   * @param {Depth[]} statuses
   */
  function draw(series, statuses) {
    const servers = live.servers.size > 1 ? `the ${live.servers.size} servers seen` : "this server";
    depth.draw(count(series.depths().at(-1)?.value), describeBacklog(statuses), series.depths());
    intake.draw(
      compact(series.rate("records")),
      `All servers. ${compact(series.rate("accepted"))} writes/s on ${servers}`,
      series.rates("records"),
    );
    saved.draw(percent(series.saved()), `In updates run by ${servers}`, series.rates("merged"), series.rates("rows"));
  }
  return { element: h("div", { className: "charts" }, depth.element, intake.element, saved.element), draw };
}

/** @param {Depth[]} statuses */
function describeBacklog(statuses) {
  const unknown = statuses.filter((status) => status.depth == null).length;
  if (unknown > 0) return `Unknown for ${plural(unknown, "table")}`;
  const ages = statuses.filter((status) => status.depth).map((status) => status.oldest_age_seconds);
  if (ages.length === 0) return "Everything is applied";
  return `The oldest has waited ${ages.includes(null) ? "at least " : ""}${duration(Math.max(...ages.map(Number)))}`;
}

/**
 * @param {string} title
 * @param {string} unit
 * @param {string[]} [legend] The names of the lines, if there are several.
 */
function chart(title, unit, legend = []) {
  const value = h("strong");
  const remark = h("p", { className: "remark" });
  const top = h("span", { className: "top" });
  const lines = plot("plot", legend.length || 1);
  const keys = legend.map((name, i) => h("span", { className: `key line-${i}` }, name));
  const element = h(
    "section",
    { className: "card chart" },
    h("h2", {}, title),
    h("p", { className: "figure" }, value, ` ${unit}`),
    remark,
    h("div", { className: "canvas", ariaHidden: "true" }, top, lines.element),
    h(
      "div",
      { className: "axis", ariaHidden: "true" },
      h("span", {}, `${duration(span)} ago`),
      h("span", {}, ...keys),
      h("span", {}, "now"),
    ),
  );

  /**
   * @param {string} figure
   * @param {string} text
   * @param {...Point[]} series
   */
  function draw(figure, text, ...series) {
    setText(value, figure);
    setText(remark, text);
    setText(top, compact(lines.draw(...series)));
  }
  return { element, draw };
}
