/** @import {Job, Row, Scene} from "./types.js" */
import { isAllowed, jobButtons } from "./actions.js";
import { queryString } from "./api.js";
import { h } from "./dom.js";
import { allStates, chosenStates } from "./filters.js";
import { ago, dotted, duration, ids, now, number, sum, sweepOf, titleOf, until } from "./format.js";
import { jobLink, pill, sentence, table } from "./parts.js";

/** @param {Job} job @returns {Row} */
export function rowOf(job) {
  const { id, state, estimated_end } = job;
  return { first_id: id, last_id: id, states: { [state]: 1 }, title: titleOf(job), job, noted: job, groups: [], estimated_end };
}

/** @param {Job} job */
export function standingPill({ state, end_reason, ready }) {
  if (end_reason === "pruned") return pill("pruned");
  return state === "running" && ready !== null && pill(ready ? "ok" : "later", ready ? "ready" : "not ready");
}

/** A job that can never run is not shown as one that waits. @param {Row} row @param {string[]} states */
export function statePills(row, states = allStates) {
  const queued = row.states.queued ?? 0;
  const groups = row.groups.length ? row.groups : [{ verdict: row.job.verdict, count: queued }];
  const unschedulable = Math.min(
    queued,
    sum(groups.filter(({ verdict }) => verdict === "unschedulable").map(({ count }) => count)),
  );
  /** @type {Record<string, number>} */
  const counts = { ...row.states, queued: queued - unschedulable, unschedulable };
  return allStates
    .filter((state) => states.includes(state))
    .flatMap((state) => (state === "queued" ? [state, "unschedulable"] : [state]))
    .filter((state) => counts[state])
    .map((state) => pill(state, row.first_id === row.last_id ? state : `${number(counts[state])} ${state}`));
}

/** @param {Row} row */
function estimate({ job, states, estimated_end }) {
  const start = !states.running && job.estimated_start && `starts ${until(job.estimated_start)}`;
  const text = dotted(start, estimated_end && `ends ${until(estimated_end)}`);
  return text && h("div.muted.estimate", {}, `estimate: ${text}`);
}

/**
 * What a job's state does not show: its estimate, its notes, and the line of its log that says why it failed.
 * @param {Row} row
 */
export function remarks(row) {
  const { first_id, last_id, job, noted } = row;
  const subject = () => noted && first_id !== last_id && ["job ", jobLink(noted.id), ": "];
  const notes = (noted?.notes ?? []).map(({ code, text }) => h("div.note", { "data-code": code }, subject(), sentence(text)));
  return [estimate(row), job.last_line && h("div.last-line", {}, h("code", {}, job.last_line)), ...notes];
}

/** @param {Row} row */
function explanation({ first_id, last_id, job, groups, states }) {
  // Jobs that wait do so for one reason, but each runs and ends in its own way.
  const subject = first_id !== last_id && ["running", "ended"].includes(job.verdict) && `job ${job.id}: `;
  if (groups.length === 0) return [subject, ...sentence(job.summary), job.reason && h("div.reason", {}, job.reason)];
  const rest = sum(["running", "queued", "held"].map((state) => states[state] ?? 0)) - sum(groups.map(({ count }) => count));
  const lines = groups.map(({ jobs, needs, summary }) => h("div", {}, h("b", {}, `${jobs} (${needs}): `), sentence(summary)));
  return [...lines, rest > 0 && `and ${number(rest)} more`];
}

/** @param {Job} job */
function age(job) {
  if (job.ended_at) return ago(job.ended_at);
  return duration(now() - Date.parse(job.started_at ?? job.submitted_at));
}

/** A row cannot show all that an approval is about, so it only leads there. @param {Scene} scene @param {Row} row */
function reviewLink(scene, { job }) {
  const isForViewer = job.reason === "approval" && isAllowed(scene, "reject", job);
  return isForViewer && h("a", { href: `#/approvals?from=${job.id}` }, "Review");
}

/** @param {Scene} scene @param {Row} row */
function jobRow(scene, row) {
  const { job } = row;
  const isBatch = row.first_id !== row.last_id;
  const states = chosenStates(scene.query).filter((state) => row.states[state]);
  const filter = isBatch ? queryString({ state: scene.query.get("state") }) : "";
  const origin = dotted(scene.status.shared && job.user, job.project, row.groups.length ? "needs vary" : job.needs);
  const target = { ids: ids(row), states, jobs: [job], isFiltered: scene.query.has("state") };
  return h(
    "tr",
    { "data-key": ids(row) },
    h("td", {}, jobLink(ids(row), { "data-row": true, href: `#/jobs/${ids(row)}${filter}` })),
    h(
      "td.what",
      {},
      h("div.title", {}, isBatch ? row.title : titleOf(job)),
      !isBatch && h("div.sweep", {}, sweepOf(job)),
      h("div.muted", {}, origin),
    ),
    h("td", {}, h("div.pills", {}, statePills(row, states), !isBatch && standingPill(job))),
    h("td.why", {}, explanation(row), remarks(row)),
    h("td.age", {}, age(job)),
    h("td", {}, h("div.buttons", {}, reviewLink(scene, row), jobButtons(scene, target))),
  );
}

/** @param {Scene} scene @param {Row[]} rows */
export function jobTable(scene, rows) {
  return table(
    "jobs",
    ["ID", "Job", "State", "Why", "Time", "Actions"],
    rows.map((row) => jobRow(scene, row)),
  );
}
