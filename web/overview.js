/** @import {Queue, Scene, Timeline, Worker} from "./types.js" */
import { get } from "./api.js";
import { approvalsPanel } from "./approvals.js";
import { cardsPanel } from "./cards.js";
import { h } from "./dom.js";
import { number, size } from "./format.js";
import { jobTable } from "./job-table.js";
import { panel } from "./parts.js";
import { noJobsNote } from "./queue.js";

const queueRows = 30;
const approvalRows = 3;

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** @param {string} label @param {string} value @param {string} rest */
function figure(label, value, rest) {
  return h("div.figure", {}, h("span.muted", {}, label), h("div", {}, h("b", {}, value), " ", h("span.muted", {}, rest)));
}

/** @param {Scene} scene @param {Worker[]} workers */
function figures({ status }, workers) {
  const cards = workers.flatMap((worker) => worker.cards).filter((card) => card.available);
  const claimed = sum(cards.flatMap((card) => card.jobs.map((job) => job.share)));
  const free = sum(cards.map((card) => card.free_bytes));
  return h(
    "div.figures",
    {},
    figure("Cards claimed", number(claimed), `of ${cards.length}`),
    figure("GPU memory free", size(free), `of ${size(sum(cards.map((card) => card.vram_bytes)))}`),
    figure("Running", number(status.running), status.running === 1 ? "job" : "jobs"),
    figure("Waiting", number(status.waiting), status.waiting === 1 ? "job" : "jobs"),
  );
}

/** @param {Scene} scene */
export async function overview(scene) {
  /** @type {[Worker[], Timeline, Queue]} */
  const [workers, now, queue] = await Promise.all([
    get("v1/workers", {}, scene.signal),
    get("v1/timeline", { since: "0s" }, scene.signal),
    get("v1/queue", { limit: queueRows }, scene.signal),
  ]);
  const rows = queue.rows.toSorted((a, b) => Number(a.job.verdict === "ended") - Number(b.job.verdict === "ended"));
  return [
    figures(scene, workers),
    cardsPanel(workers, now.stays),
    ...(scene.approvals.length ? [approvalsPanel(scene.approvals, approvalRows)] : []),
    panel("Queue", h("a", { href: "#/queue" }, "Search all jobs"), rows.length ? jobTable(rows, scene.status) : noJobsNote()),
  ];
}
