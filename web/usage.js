// GPU hours by user and by project, with the idle part beside the used.
/** @import {Scene, UsageRow} from "./types.js" */
import { h } from "./dom.js";
import { number, percent, sum } from "./format.js";
import { cutNote, emptyNote, panel, spanChoices, table, tableRow } from "./parts.js";

/** @param {string} title @param {UsageRow[]} rows @param {(row: UsageRow) => string} nameOf */
function usageTable(title, rows, nameOf) {
  const totals = [...Map.groupBy(rows, nameOf)].map(([name, parts]) => ({
    name,
    claimed: sum(parts.map((part) => part.gpu_hours)),
    idle: sum(parts.map((part) => part.idle_gpu_hours)),
    cpu: sum(parts.map((part) => part.cpu_hours)),
  }));
  totals.sort((a, b) => b.claimed - a.claimed);
  const lines = totals.map(({ name, claimed, idle, cpu }) => {
    const part = (/** @type {string} */ kind, /** @type {number} */ hours) =>
      h(`i.${kind}`, { style: `width: ${percent(hours / totals[0].claimed || 0)}` });
    const bar = h("div.hours", {}, part("working", claimed - idle), part("idle", idle));
    return tableRow([name, bar, ...[claimed, claimed - idle, idle, cpu].map(number)]);
  });
  return table("usage", [title, "", "GPU hours", "Used", "Idle", "CPU hours"], lines);
}

/** @param {string} since @param {UsageRow[]} rows @param {number?} next */
function usagePanel(since, rows, next) {
  const keys = [
    ["working", "used"],
    ["idle", "claimed but idle"],
  ].map(([kind, text]) => h("span.key", {}, h(`i.${kind}`), text));
  const tables = [usageTable("User", rows, (row) => row.user), usageTable("Project", rows, (row) => row.project || "(none)")];
  const unfinished = next !== null && cutNote(`Still counting, from job ${next} on…`);
  const body = rows.length ? tables : !unfinished && emptyNote("No job ran in this time", "Try a longer span.");
  return [
    panel(
      "Usage",
      [...keys, spanChoices(["1d", "7d", "30d", "365d"], since)],
      unfinished,
      body,
      rows.length > 0 && cutNote("Time in which a card could not be measured counts as used."),
    ),
  ];
}

/** @param {Scene} scene */
export async function usageView({ query, reader, showMeanwhile }) {
  const since = query.get("since") ?? "30d";
  /** @type {UsageRow[]} */
  const rows = [];
  for await (const { body, next } of reader.pages("v1/usage", { since })) {
    rows.push(...body);
    if (next !== null) showMeanwhile(usagePanel(since, rows, next));
  }
  return usagePanel(since, rows, null);
}
