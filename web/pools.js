/** @import {Pool, Scene} from "./types.js" */
import { h } from "./dom.js";
import { ago, counted, percent, until } from "./format.js";
import { emptyNote, panel, pill, sentence, table, tableRow } from "./parts.js";

/** @param {Pool} pool @param {"running" | "pending"} phase */
function phaseSegment(pool, phase) {
  const count = pool[phase].length;
  const style = `width: ${percent(count / Math.max(1, pool.max_workers))}; --hue: 212`;
  const kind = phase === "running" ? "job" : "foreign";
  return count > 0 && h(`div.segment.${kind}`, { style }, h("span", {}, `${count} ${phase}`));
}

/** @param {Scene} scene @param {Pool} pool */
function poolPanel({ status }, pool) {
  const resumer = status.admin && !status.read_only ? "Resume it" : "An admin can resume it";
  const rows = pool.allocations.map((each) => tableRow([each.worker, each.id, each.status, ago(each.submitted_at)]));
  const demand = `Jobs need ${counted(pool.demand, "worker")}${pool.state === "paused" ? " once it is resumed" : ""}`;
  const sizes = `${pool.running.length} running and ${pool.pending.length} pending, of at most ${pool.max_workers}`;
  return panel(
    `Pool ${pool.name}`,
    [h("span.muted", {}, pool.backend), pill(pool.state)],
    h(
      "div.body",
      {},
      h("div.bar", {}, phaseSegment(pool, "running"), phaseSegment(pool, "pending")),
      h("p.muted", {}, `${sizes}. ${demand}.`),
      pool.limit_detail && h("p.note", {}, sentence(pool.limit_detail)),
      pool.error && h("p.problem", {}, sentence(pool.error)),
      pool.retry_at && h("p", {}, `It tries again ${until(pool.retry_at)}.`),
      pool.state === "paused" && h("p", {}, sentence(`${resumer} with \`berth pools resume ${pool.name}\``)),
    ),
    rows.length > 0 && table("plain", ["Worker", "Allocation", "Status", "Submitted"], rows),
  );
}

/** @param {Scene} scene */
export async function poolsView(scene) {
  /** @type {Pool[]} */
  const pools = await scene.reader.get("v1/pools");
  if (pools.length) return pools.map((pool) => poolPanel(scene, pool));
  return [panel("Pools", null, emptyNote("No pools", "A `[[pool]]` in the config rents workers when jobs need them."))];
}
