// A batch's sweep values and results: a table that sorts, plots, and the means over seeds.
/** @import {Column} from "./result-columns.js" */
/** @import {Group, ResultsRow, Scene} from "./types.js" */
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { chosenOrder, cutNote, jobLink, panel, pill, sortLink, table, tableRow } from "./parts.js";
import { columnsOf, hasDiverged, isSeed, sorted, textOf } from "./result-columns.js";
import { chooseResult, curvesPanel, scatter } from "./result-plots.js";

export const mostResults = 20_000;
const mostColumns = 40;
const shownRows = 100;

/** @param {unknown} value */
function cellOf(value) {
  return hasDiverged(value) ? h("span.trouble", {}, textOf(value)) : textOf(value);
}

/** @param {URLSearchParams} query @param {ResultsRow[]} rows @param {Column[]} columns */
function resultsTable(query, rows, columns) {
  const lines = rows.slice(0, shownRows).map((row) => {
    const state = pill(row.end_reason === "pruned" ? "pruned" : row.state);
    const cells = [jobLink(row.id, { "data-row": true }), state, ...columns.map((column) => cellOf(column.valueOf(row)))];
    return h(
      "tr",
      { "data-key": `result ${row.id}` },
      cells.map((cell) => h("td", {}, cell)),
    );
  });
  const headings = columns.map(({ key, name }) => sortLink(query, key, name));
  return table("results", [h("a", { href: addressWith({ sort: null }) }, "ID"), "State", ...headings], lines);
}

/**
 * As `berth results --group-by` gives them.
 * @param {Scene} scene
 * @param {string} ids
 * @param {Column[]} values
 * @param {Column[]} results
 */
async function meansPanel({ reader, query }, ids, values, results) {
  const [seeds, others] = [values.filter(isSeed), values.filter((column) => !isSeed(column))];
  if (seeds.length === 0 || others.length === 0) return null;
  const { key, direction } = chosenOrder(query);
  // The command puts the part before a name that an earlier column has.
  const headingOf = (/** @type {Column} */ column) =>
    ["id", "state"].includes(column.name) || values.some((other) => other !== column && other.name === column.name)
      ? column.key
      : column.name;
  const order = [...others, ...results].find((column) => column.key === key);
  const selection = {
    ids,
    by: others.map(headingOf).join(),
    sort: order ? headingOf(order) : null,
    desc: direction < 0 ? "true" : null,
  };
  /** @type {Group[]} */
  const groups = await reader.get("groups", selection);
  const summarised = results.filter(({ name }) => groups.some((group) => name in group.results));
  if (summarised.length === 0 || groups.every((group) => group.of === 1)) return null;
  const lines = groups.slice(0, shownRows).map((group) => {
    const means = summarised.map(({ name }) => {
      const { mean, std } = group.results[name] ?? {};
      return [cellOf(mean), typeof std === "number" && std > 0 && h("span.muted", {}, ` ± ${Number(std.toPrecision(2))}`)];
    });
    return tableRow([
      jobLink(group.ids),
      `${group.count} of ${group.of}`,
      ...others.map((column) => group.sweep[headingOf(column)]),
      ...means,
    ]);
  });
  const headings = [...others, ...summarised].map((column) => sortLink(query, column.key, column.name));
  return panel(
    `Means over ${seeds.map(({ name }) => name).join(" and ")}`,
    h("span.muted", {}, "Only the jobs that have succeeded count."),
    table("results.means", ["Jobs", "Succeeded", ...headings], lines),
    groups.length > shownRows && cutNote(`These are the first ${shownRows} of ${number(groups.length)} in that order.`),
  );
}

/** @param {Scene} scene @param {string} ids The first of the chosen jobs. @param {number} count How many are chosen. */
export async function resultsPanels(scene, ids, count) {
  const { reader, query, subject } = scene;
  /** @type {ResultsRow[]} */
  const found = [];
  for await (const { body } of reader.pages("v1/results", { ids, limit: 2000 })) found.push(...body);
  const [values, allResults] = [columnsOf(found, "sweep"), columnsOf(found, "results")];
  if (allResults.length === 0) return [];
  const [columns, results] = [[...values, ...allResults], allResults.slice(0, mostColumns)];
  const { key, direction } = chosenOrder(query);
  const order = columns.find((column) => column.key === key);
  const rows = order ? sorted(found, order, direction) : found;
  const scope = rows.length < count ? ` of the first ${number(rows.length)}` : "";
  const cuts = [
    scope && `This covers only the first ${number(rows.length)} of ${number(count)} jobs.`,
    rows.length > shownRows && `The table has the first ${shownRows} of ${number(rows.length)} in its order.`,
    columns.length > mostColumns && `It has ${mostColumns} of ${number(columns.length)} columns.`,
  ].filter(Boolean);
  const isAllReadable = rows.every((row) => row.results !== null);
  const plotted = chooseResult(scene, rows, results);
  const overall = panel(
    "Results",
    !isAllReadable && h("span.muted", {}, "Those of other users' jobs are left out, and so are the means."),
    h(
      "div.pair",
      {},
      resultsTable(query, rows, columns.slice(0, mostColumns)),
      plotted && scatter(query, rows, values, plotted.result, plotted.links(), scope),
    ),
    cuts.length > 0 && cutNote(`${cuts.join(" ")} \`berth results ${subject}\` has all.`),
  );
  const others = [
    plotted && curvesPanel(scene, rows, plotted.result, plotted.links()),
    isAllReadable && meansPanel(scene, ids, values, results),
  ];
  return [overall, ...(await Promise.all(others))];
}
