/** @import {Job, Row, Status} from "./types.js" */
import { buttonsFor } from "./actions.js";
import { h } from "./dom.js";
import { ago, duration, ids, number, titleOf } from "./format.js";
import { jobLink, pill, sentence, table } from "./parts.js";

const stateOrder = ["running", "queued", "held", "succeeded", "failed", "cancelled"];

/** @param {Job} job @returns {Row} */
export function rowOf(job) {
  return { first_id: job.id, last_id: job.id, states: { [job.state]: 1 }, title: titleOf(job), job, noted: job };
}

/** A job that can never run is not shown as one that waits. @param {Row} row */
export function statePills(row) {
  return stateOrder
    .filter((state) => row.states[state])
    .map((state) => {
      const shown = state === "queued" && row.job.verdict === "unschedulable" ? "unschedulable" : state;
      return pill(shown, row.first_id === row.last_id ? shown : `${number(row.states[state])} ${shown}`);
    });
}

/** What a job's state does not show: its notes, and the line of its log that says why it failed. @param {Row} row */
export function remarks({ first_id, last_id, job, noted }) {
  const subject = () => noted && first_id !== last_id && ["job ", jobLink(noted.id), ": "];
  const notes = (noted?.notes ?? []).map(({ code, text }) => h("div.note", { "data-code": code }, subject(), sentence(text)));
  return [job.last_line && h("div.last-line", {}, h("code", {}, job.last_line)), ...notes];
}

/** @param {Job} job */
function age(job) {
  if (job.ended_at) return ago(job.ended_at);
  return duration(Date.now() - Date.parse(job.started_at ?? job.submitted_at));
}

/** @param {Row} row @param {Status} status */
function jobRow(row, status) {
  const { job } = row;
  const origin = [status.shared && job.user, job.project, job.needs].filter(Boolean).join(" · ");
  return h(
    "tr",
    { "data-key": ids(row) },
    h("td", {}, jobLink(ids(row), { "data-row": true })),
    h("td.what", {}, h("div.title", { title: row.title }, row.title), h("div.muted", { title: origin }, origin)),
    h("td", {}, h("div.pills", {}, statePills(row))),
    h("td.why", {}, sentence(job.summary), job.reason && h("div.reason", {}, job.reason), remarks(row)),
    h("td.age", {}, age(job)),
    h("td", {}, buttonsFor(row)),
  );
}

/** @param {Row[]} rows @param {Status} status */
export function jobTable(rows, status) {
  return table("jobs", ["ID", "Job", "State", "Why", "Time", "Actions"], rows.map((row) => jobRow(row, status)));
}
