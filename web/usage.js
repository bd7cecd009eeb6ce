// GPU hours by user and by project, with the idle part beside the rest.
/** @import {Child} from "./dom.js" */
/** @import {Scene, UsageRow} from "./types.js" */
import { queryString } from "./api.js";
import { h } from "./dom.js";
import { inNaturalOrder, number, percent, sum } from "./format.js";
import { chosenOrder, cutNote, emptyNote, panel, sortLink, spanChoices, table, tableRow } from "./parts.js";

/** @type {Record<string, (row: UsageRow) => number>} */
const figures = {
  "GPU hours": (row) => row.gpu_hours,
  Used: (row) => row.gpu_hours - (row.idle_gpu_hours ?? 0),
  Idle: (row) => row.idle_gpu_hours ?? 0,
  "CPU hours": (row) => row.cpu_hours,
};

/** @param {URLSearchParams} query @param {"User" | "Project"} title @param {UsageRow[]} rows @param {string} since */
function usageTable(query, title, rows, since) {
  const groups = Map.groupBy(rows, (row) => (title === "User" ? row.user : row.project || "(none)"));
  const total = (/** @type {string} */ name, /** @type {string} */ figure) => sum((groups.get(name) ?? []).map(figures[figure]));
  const { key, direction } = query.has("sort") ? chosenOrder(query) : { key: "GPU hours", direction: -1 };
  const names = [...groups.keys()].sort(
    (a, b) => direction * (Object.hasOwn(figures, key) ? total(a, key) - total(b, key) : inNaturalOrder(a, b)),
  );
  const most = Math.max(...names.map((name) => total(name, "GPU hours")));
  const lines = names.map((name) => {
    const part = (/** @type {string} */ kind, /** @type {string} */ figure) =>
      h(`i.${kind}`, { style: `width: ${percent(total(name, figure) / most || 0)}` });
    const cells = Object.keys(figures).map((figure) => {
      const text = number(total(name, figure));
      if (figure === "Idle" && groups.get(name)?.every((row) => row.idle_gpu_hours === null)) return "not measured";
      const href = `#/timeline${queryString({ since, user: name, show: "idle" })}`;
      const leadsOn = figure === "Idle" && title === "User" && total(name, figure) > 0;
      return leadsOn ? h("a", { href, "aria-label": `${text} idle hours of ${name}` }, text) : text;
    });
    return tableRow([name, h("div.hours", {}, part("working", "Used"), part("idle", "Idle")), ...cells]);
  });
  const headings = Object.keys(figures).map((figure) => sortLink(query, figure, figure));
  return table("usage", [sortLink(query, "name", title), "", ...headings], lines);
}

/** @param {URLSearchParams} query @param {string} since @param {UsageRow[]} rows @param {number?} next @returns {Child[]} */
function usagePanel(query, since, rows, next) {
  const keys = [
    ["working", "used"],
    ["idle", "claimed but idle"],
  ].map(([kind, text]) => h("span.key", {}, h(`i.${kind}`), text));
  const tables = [usageTable(query, "User", rows, since), usageTable(query, "Project", rows, since)];
  const unfinished = next !== null && cutNote(`Still counting, from job ${next} on…`);
  const body = rows.length ? tables : !unfinished && emptyNote("No job ran in this time", "Try a longer span.");
  const caveat =
    "A job is idle only while all of its cards are, so cards that it leaves untouched count as used. " +
    "So does time in which a card could not be measured.";
  const tools = [...keys, spanChoices(["1d", "7d", "30d", "365d"], since)];
  return [panel("Usage", tools, unfinished, body, rows.length > 0 && cutNote(caveat))];
}

/** @param {Scene} scene */
export async function usageView({ query, reader, showMeanwhile }) {
  const since = query.get("since") ?? "30d";
  /** @type {UsageRow[]} */
  const rows = [];
  for await (const { body, next } of reader.pages("v1/usage", { since })) {
    rows.push(...body);
    if (next !== null) showMeanwhile(usagePanel(query, since, rows, next));
  }
  return usagePanel(query, since, rows, null);
}
