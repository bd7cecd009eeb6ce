// A batch's sweep values and results: a table that sorts, and one result plotted against one value.
/** @import {ResultsRow, Scene} from "./types.js" */
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { inNaturalOrder, number, significant } from "./format.js";
import { choices, cutNote, jobLink, panel, pill, table } from "./parts.js";
import { plot } from "./plot.js";

/** @typedef {{key: string, name: string, valueOf: (row: ResultsRow) => unknown}} Column */

export const mostResults = 2000;
const mostColumns = 40;
const shownRows = 100;
const mostTicks = 8;

/** NaN for what is not a number, or text that spells one. @param {unknown} value */
function numberIn(value) {
  const parsed = typeof value === "number" || (typeof value === "string" && value.trim()) ? Number(value) : NaN;
  return Number.isFinite(parsed) ? parsed : NaN;
}

/** @param {unknown} value */
function textOf(value) {
  if (typeof value === "number") return significant(value);
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** Nested keys are joined by dots, as in `berth results`. @param {object} values @returns {[string, unknown][]} */
export function flattened(values, prefix = "") {
  return Object.entries(values).flatMap(([key, value]) =>
    value instanceof Object && !Array.isArray(value) ? flattened(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );
}

/** @param {ResultsRow[]} rows @param {"sweep" | "results"} part @returns {Column[]} */
function columnsOf(rows, part) {
  const values = new Map(rows.map((row) => [row, new Map(flattened(row[part] ?? {}))]));
  const names = new Set([...values.values()].flatMap((ofRow) => [...ofRow.keys()]));
  return [...names].map((name) => ({ key: `${part}.${name}`, name, valueOf: (row) => values.get(row)?.get(name) }));
}

/**
 * In either direction, numbers come before text such as NaN, and jobs with no value last.
 * @param {ResultsRow[]} rows
 * @param {Column} column
 * @param {number} direction
 */
function sorted(rows, column, direction) {
  const rank = (/** @type {unknown} */ value) => (value === undefined || value === null ? 2 : Number(isNaN(numberIn(value))));
  return rows.toSorted((one, other) => {
    const [a, b] = [column.valueOf(one), column.valueOf(other)];
    return rank(a) - rank(b) || direction * (rank(a) ? inNaturalOrder(textOf(a), textOf(b)) : numberIn(a) - numberIn(b));
  });
}

/** @param {URLSearchParams} query @param {Column[]} columns */
function sortColumn(query, columns) {
  return columns.find(({ key }) => key === query.get("sort")?.replace(/^-/, ""));
}

/** @param {URLSearchParams} query @param {ResultsRow[]} rows @param {Column[]} columns */
function resultsTable(query, rows, columns) {
  const isDescending = query.get("sort")?.startsWith("-");
  const chosen = sortColumn(query, columns);
  const headings = columns.map((column) => {
    const href = addressWith({ sort: column === chosen && !isDescending ? `-${column.key}` : column.key });
    return h("a", { href }, column.name, column === chosen && (isDescending ? " ▼" : " ▲"));
  });
  const lines = (chosen ? sorted(rows, chosen, isDescending ? -1 : 1) : rows).slice(0, shownRows).map((row) => {
    const cells = [
      jobLink(row.id, { "data-row": true }),
      pill(row.state),
      ...columns.map((column) => textOf(column.valueOf(row))),
    ];
    return h(
      "tr",
      { "data-key": `result ${row.id}` },
      cells.map((cell) => h("td", {}, cell)),
    );
  });
  return table("results", [h("a", { href: addressWith({ sort: null }) }, "ID"), "State", ...headings], lines);
}

/** Where each sweep value stands: by size, by its logarithm if they span decades, or else in order. @param {string[]} values */
function positionsOf(values) {
  const numbers = values.map(numberIn);
  if (numbers.some(isNaN)) return new Map(values.toSorted(inNaturalOrder).map((value, i) => [value, i]));
  const spansDecades = Math.min(...numbers) > 0 && Math.max(...numbers) >= 30 * Math.min(...numbers);
  return new Map(values.map((value, i) => [value, spansDecades ? Math.log10(numbers[i]) : numbers[i]]));
}

/** @param {ResultsRow[]} rows @param {Column} value @param {Column} result */
function scatter(rows, value, result) {
  const known = rows.filter((row) => value.valueOf(row) !== undefined && !isNaN(numberIn(result.valueOf(row))));
  if (known.length === 0) return null;
  const positions = positionsOf([...new Set(known.map((row) => String(value.valueOf(row))))]);
  const points = known
    .map((row) => [Number(positions.get(String(value.valueOf(row)))), numberIn(result.valueOf(row))])
    .sort(([a], [b]) => a - b);
  const leastGap = (points[points.length - 1][0] - points[0][0]) / mostTicks;
  /** @type {[string, number][]} */
  const ticks = [];
  for (const tick of [...positions].sort(([, a], [, b]) => a - b)) {
    if (tick[1] - (ticks.at(-1)?.[1] ?? -Infinity) >= leastGap) ticks.push(tick);
  }
  const description = `${result.name} against ${value.name}, for ${number(points.length)} of ${number(rows.length)} jobs`;
  const ranked = sorted(known, result, 1);
  const extreme = (/** @type {string} */ word, /** @type {ResultsRow} */ row) => [
    `${word}: ${textOf(result.valueOf(row))}, job `,
    jobLink(row.id),
    ". ",
  ];
  return [
    plot(description, { x: points.map(([x]) => x), y: points.map(([, y]) => y), ticks, height: 220 }),
    h("p.extremes", {}, extreme("Lowest", ranked[0]), extreme("Highest", ranked[ranked.length - 1])),
  ];
}

/** @param {URLSearchParams} query @param {ResultsRow[]} rows @param {Column[]} values @param {Column[]} results */
function plotWithChoices(query, rows, values, results) {
  const numeric = results.filter((column) => rows.some((row) => !isNaN(numberIn(column.valueOf(row)))));
  if (values.length === 0 || numeric.length === 0) return null;
  const choose = (/** @type {string} */ axis, /** @type {string} */ label, /** @type {Column[]} */ columns) => {
    const varies = (/** @type {Column} */ column) =>
      new Set(rows.map((row) => column.valueOf(row)).filter((value) => value !== undefined)).size > 1;
    const chosen =
      columns.find(({ name }) => name === query.get(axis)) ?? sortColumn(query, columns) ?? columns.find(varies) ?? columns[0];
    return {
      chosen,
      links: choices(
        label,
        columns.map((column) => [column.name, addressWith({ [axis]: column.name }), column === chosen]),
      ),
    };
  };
  const [y, x] = [choose("y", "Result", numeric), choose("x", "Sweep value", values)];
  return h("div.body", {}, h("div.aside", {}, y.links, "against", x.links), scatter(rows, x.chosen, y.chosen));
}

/** @param {Scene} scene @param {string} ids The first of the chosen jobs. @param {number} count How many are chosen. */
export async function resultsPanel({ reader, query, subject }, ids, count) {
  /** @type {ResultsRow[]} */
  const rows = await reader.get("v1/results", { ids, limit: mostResults });
  const [values, results] = [columnsOf(rows, "sweep"), columnsOf(rows, "results")];
  const columns = [...values, ...results];
  if (results.length === 0 && (rows.length >= count || values.length === 0)) return null;
  const cuts = [
    rows.length < count && `This covers only the first ${number(rows.length)} of ${number(count)} jobs.`,
    rows.length > shownRows && `The table has the first ${shownRows} of ${number(rows.length)} in its order.`,
    columns.length > mostColumns && `It has ${mostColumns} of ${number(columns.length)} columns.`,
  ].filter(Boolean);
  return panel(
    "Results",
    rows.some((row) => row.results === null) && h("span.muted", {}, "Those of other users' jobs are left out."),
    h(
      "div.pair",
      {},
      resultsTable(query, rows, columns.slice(0, mostColumns)),
      plotWithChoices(query, rows, values, results.slice(0, mostColumns)),
    ),
    cuts.length > 0 && cutNote(`${cuts.join(" ")} \`berth results ${subject}\` has all.`),
  );
}
