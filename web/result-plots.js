// One result of a sweep: against a sweep value, and report by report.
/** @import {Plot, Series} from "./plot.js" */
/** @import {Column} from "./result-columns.js" */
/** @import {Curve, ResultsRow, Scene} from "./types.js" */
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { counted, hueOf, inNaturalOrder, number, sweepOf } from "./format.js";
import { choices, cutNote, jobLink, panel } from "./parts.js";
import { plot } from "./plot.js";
import { hasDiverged, isSeed, numberIn, sorted, textOf } from "./result-columns.js";

const mostCurves = 200;
const mostDiverged = 200;

/** @type {Map<string, string>} The result that each batch was first plotted by, so that later keys do not change it. */
const firstChoices = new Map();

/** It is empty for a job that has succeeded. @param {ResultsRow} row */
function standingOf({ state, end_reason }) {
  return state === "succeeded" ? "" : ` (${end_reason === "pruned" ? "pruned" : state})`;
}

/** @param {ResultsRow} row */
function labelOf(row) {
  return sweepOf(row) + standingOf(row);
}

/** A measure of quality comes before anything else, and a counter last. @param {Column} column */
function interestOf({ name }) {
  if (/(^|[._])(epochs?|steps?|iter\w*|time|seconds|lr|seed)$/i.test(name)) return 0;
  return 1 + Number(/loss|acc|err|score|reward|ppl|perplex|f1|auc/i.test(name)) + Number(/^(val|eval|test)/i.test(name));
}

/** @param {string} axis @param {string} label @param {Column[]} columns @param {Column} chosen */
function columnChoices(axis, label, columns, chosen) {
  return choices(
    label,
    columns.map((column) => [column.name, addressWith({ [axis]: column.name }), column === chosen]),
  );
}

/**
 * The result to plot, with the links that choose another.
 * @param {Scene} scene
 * @param {ResultsRow[]} rows
 * @param {Column[]} results
 */
export function chooseResult({ query, subject }, rows, results) {
  const numeric = results.filter((column) => rows.some((row) => !isNaN(numberIn(column.valueOf(row)))));
  if (numeric.length === 0) return null;
  const named = (/** @type {string | null | undefined} */ wanted) => numeric.find(({ name }) => name === wanted);
  const usual = named(firstChoices.get(subject)) ?? numeric.toSorted((a, b) => interestOf(b) - interestOf(a))[0];
  if (interestOf(usual) > 0) firstChoices.set(subject, usual.name);
  const result = named(query.get("y")) ?? numeric.find(({ key }) => key === query.get("sort")?.replace(/^-/, "")) ?? usual;
  return { result, links: () => columnChoices("y", "Result", numeric, result) };
}

/**
 * Unless the reader has chosen, the scale is logarithmic where a few large values would flatten the others.
 * @param {URLSearchParams} query @param {Series[]} series
 */
function chooseScale(query, series) {
  const values = Float64Array.from(series.flatMap(({ y }) => y).filter((value) => value !== null)).sort();
  const isPossible = values[0] > 0;
  const isUsual = values[values.length - 1] > 20 * values[Math.floor(values.length / 2)];
  const isLogarithmic = isPossible && (query.has("scale") ? query.get("scale") === "log" : isUsual);
  const links = choices(
    "Scale",
    ["linear", "log"].map((scale) => [scale, addressWith({ scale }), isLogarithmic === (scale === "log")]),
  );
  return { isLogarithmic, links: isPossible && links };
}

/** Where each sweep value stands: by size, by its logarithm if they span decades, or else in order. @param {string[]} values */
function positionsOf(values) {
  const numbers = values.map(numberIn);
  if (numbers.some(isNaN)) return { positions: new Map(values.toSorted(inNaturalOrder).map((value, i) => [value, i])) };
  const ascending = numbers.toSorted((a, b) => a - b);
  const least = ascending.find((each) => each > 0) ?? Infinity;
  const isLogarithmic = ascending[0] >= 0 && ascending[ascending.length - 1] >= 30 * least;
  // On such an axis, 0 stands a decade before the rest.
  const place = (/** @type {number} */ each) => (isLogarithmic ? Math.log10(each || least / 10) : each);
  return { positions: new Map(values.map((value, i) => [value, place(numbers[i])])), isLogarithmic };
}

/** @param {ResultsRow[]} rows @param {Column} result @param {string} scope Says which jobs these are, unless they are all. */
function extremes(rows, result, scope) {
  const ranked = sorted(
    rows.filter((row) => row.state !== "failed" && !isNaN(numberIn(result.valueOf(row)))),
    result,
    1,
  );
  const extreme = (/** @type {string} */ word, /** @type {ResultsRow | undefined} */ row) =>
    row && [`${word}${scope}: ${textOf(result.valueOf(row))}, job `, jobLink(row.id), `${standingOf(row)}. `];
  const diverged = rows.filter((row) => hasDiverged(result.valueOf(row))).map((row) => row.id);
  const href = `#/jobs/${diverged.slice(0, mostDiverged)}`;
  const crosses =
    diverged.length > 0 &&
    h(
      "a.trouble",
      { href },
      `✕ ${counted(diverged.length, "job")} at NaN or infinity${diverged.length > mostDiverged ? `; see the first ${mostDiverged}` : ""}`,
    );
  return h("p.extremes", {}, extreme("Lowest", ranked[0]), extreme("Highest", ranked.at(-1)), crosses);
}

/**
 * @param {URLSearchParams} query
 * @param {ResultsRow[]} rows
 * @param {Column[]} values
 * @param {Column} result
 * @param {Node} links
 * @param {string} scope
 */
export function scatter(query, rows, values, result, links, scope) {
  if (values.length === 0) return h("div.body", {}, h("div.aside", {}, links), extremes(rows, result, scope));
  const varying = values.filter((column) => new Set(rows.map(column.valueOf)).size > 1);
  const value =
    values.find(({ name }) => name === query.get("x")) ?? varying.find((each) => !isSeed(each)) ?? varying[0] ?? values[0];
  const placed = rows.filter((row) => value.valueOf(row) !== undefined);
  const across = positionsOf([...new Set(placed.map((row) => String(value.valueOf(row))))]);
  const xOf = (/** @type {ResultsRow} */ row) => Number(across.positions.get(String(value.valueOf(row))));
  /** @type {(kind: Series["kind"], isOfIt: (row: ResultsRow) => boolean) => Series} */
  const seriesOf = (kind, isOfIt) => {
    const some = placed.filter(isOfIt).sort((a, b) => xOf(a) - xOf(b));
    const y = some.map((row) => (kind === "crosses" ? null : numberIn(result.valueOf(row))));
    return { kind, x: some.map(xOf), y, jobs: some.map((row) => [row.id, labelOf(row)]) };
  };
  const hasNumber = (/** @type {ResultsRow} */ row) => !isNaN(numberIn(result.valueOf(row)));
  const series = [
    seriesOf("dots", (row) => hasNumber(row) && row.state !== "failed"),
    seriesOf("rings", (row) => hasNumber(row) && row.state === "failed"),
    seriesOf("crosses", (row) => hasDiverged(result.valueOf(row))),
  ];
  const count = series[0].x.length + series[1].x.length;
  const { isLogarithmic, links: scales } = chooseScale(query, series);
  const named = (/** @type {Column} */ { name }, /** @type {unknown} */ isLog) => (isLog ? `${name} (log scale)` : name);
  const covered = `for ${number(count)} of ${number(rows.length)} jobs${series[1].x.length > 0 ? "; a red ring has failed" : ""}`;
  const description = `${named(result, isLogarithmic)} against ${named(value, across.isLogarithmic)}, ${covered}`;
  const ticks = [...across.positions].sort(([, a], [, b]) => a - b);
  return h(
    "div.body",
    {},
    h("div.aside", {}, links, "against", columnChoices("x", "Sweep value", values, value), scales),
    count > 0 && plot(description, { series, ticks, isLogarithmic, height: 220 }),
    extremes(rows, result, scope),
  );
}

/** @param {Scene} scene @param {ResultsRow[]} rows In the table's order. @param {Column} result @param {Node} links */
export async function curvesPanel({ reader, query }, rows, result, links) {
  const reporting = rows.filter((row) => result.valueOf(row) !== undefined);
  const byId = new Map(reporting.slice(0, mostCurves).map((row) => [row.id, row]));
  /** @type {Series[]} */
  const series = [];
  for await (const { body } of reader.pages("v1/curves", { ids: [...byId.keys()].join(), key: result.name })) {
    for (const { id, reports, values } of /** @type {Curve[]} */ (body)) {
      const row = /** @type {ResultsRow} */ (byId.get(id));
      const isPruned = row.end_reason === "pruned";
      series.push({ kind: isPruned ? "stopped" : "curve", x: reports, y: values, hue: hueOf(id), jobs: [[id, labelOf(row)]] });
    }
  }
  if (!series.some(({ y }) => y.length > 1)) return null;
  const pruned = series.filter(({ kind }) => kind === "stopped");
  const { isLogarithmic, links: scales } = chooseScale(query, series);
  const description =
    `${result.name}${isLogarithmic ? " (log scale)" : ""} by report, for ${counted(series.length, "job")}` +
    (pruned.length > 0 ? `; the ${number(pruned.length)} that were pruned are grey, and end in a ring` : "");
  /** @type {Plot} */
  const data = { series: [...pruned, ...series.filter(({ kind }) => kind === "curve")], isLogarithmic, height: 300 };
  const cut =
    reporting.length > mostCurves &&
    cutNote(`These are the first ${mostCurves} of ${number(reporting.length)} in the table's order.`);
  return panel("Curves", [links, scales], h("div.body", {}, plot(description, data)), cut);
}
