/** @import {Child} from "./dom.js" */
/** @import {Approval, CardShare, Job, Row, Scene, Why} from "./types.js" */
import { jobButtons } from "./actions.js";
import { approvalsPanel } from "./approvals.js";
import { chosenPart, partChoices } from "./attempt-choice.js";
import { submissionAt } from "./batch.js";
import { h } from "./dom.js";
import { ago, commandLine, duration, ids, moment, now, number, sweepOf, titleOf } from "./format.js";
import { remarks, rowOf, standingPill, statePills } from "./job-table.js";
import { usePanel } from "./job-use.js";
import { logPanel } from "./log.js";
import { heading, jobLink, panel, pill, sentence, table, tableRow } from "./parts.js";
import { flattened } from "./result-columns.js";

const mostBlockers = 20;

/** @param {Scene} scene @param {number[]} blockers */
async function namedBlockers({ reader }, blockers) {
  if (blockers.length === 0) return null;
  /** @type {Job[]} */
  const jobs = await reader.get("v1/jobs", { ids: blockers.slice(0, mostBlockers).join() });
  const items = jobs.map((job) =>
    h("li", {}, jobLink(job.id), ` ${titleOf(job)} `, h("span.muted", {}, `${job.user} · ${job.needs}`)),
  );
  const rest = blockers.length - jobs.length;
  return h("div", {}, "In its way:", h("ul.blockers", {}, items, rest > 0 && h("li", {}, `and ${number(rest)} more`)));
}

/** @param {Scene} scene @param {Job} job */
async function whyPanel(scene, job) {
  if (job.verdict === "running" || job.verdict === "ended") return null;
  /** @type {Why} */
  const why = await scene.reader.get(`v1/jobs/${job.id}/why`);
  const answers = why.workers.map(({ name, fit, detail }) => tableRow([name, pill(fit), sentence(detail)]));
  const hints = why.no_estimate && !job.estimated_start ? [...why.hints, `no estimate: ${why.no_estimate}`] : why.hints;
  const notes = [...hints.map((hint) => h("p", {}, sentence(hint))), await namedBlockers(scene, why.blocked_by)].filter(Boolean);
  if (answers.length + notes.length === 0) return null;
  return panel(
    job.verdict === "unschedulable" ? "Why it cannot run" : "Why it waits",
    h("span.reason", {}, job.reason),
    answers.length > 0 && table("plain", ["Worker", "Fits", "Because"], answers),
    notes.length > 0 && h("div.body", {}, notes),
  );
}

/** A decision made on a job's page is about that job alone. @param {Scene} scene @param {Job} job */
async function decisionPanel(scene, job) {
  if (job.reason !== "approval") return null;
  /** @type {Approval[]} */
  const [approval] = await scene.reader.get("v1/approvals", { from: job.id, limit: 1 });
  return approval?.first_id <= job.id && approvalsPanel(scene, [{ ...approval, first_id: job.id, last_id: job.id, job }]);
}

/** @param {string} title @param {[string, Child][]} facts Those without a value are left out. */
function factsPanel(title, facts) {
  const known = facts.filter(([, value]) => value);
  return (
    known.length > 0 &&
    panel(
      title,
      null,
      h(
        "dl.facts.body",
        {},
        known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
      ),
    )
  );
}

/** @param {string?} text */
function code(text) {
  return text && h("code", {}, text);
}

/** @param {Job} job @param {Row | undefined} batch */
function detailsPanel(job, batch) {
  return factsPanel("Details", [
    ["Command", code(commandLine(job))],
    ["Image", code(job.image)],
    ["Image digest", code(job.image_digest)],
    ["Mounts", code(job.mounts.join(" "))],
    ["Set-up", code(job.setup)],
    ["Batch", batch && batch.first_id !== batch.last_id && [jobLink(ids(batch)), ` ${batch.title}`]],
    ["Sweep", sweepOf(job)],
    ["Service", job.service !== null && jobLink(job.service)],
    ["Clients", job.clients && jobLink(job.clients)],
    ["Parent", job.parent !== null && jobLink(job.parent)],
    ["Resumed from", job.resumed_from !== null && jobLink(job.resumed_from)],
    ["Needs", job.needs],
    ["User", job.via ? `${job.user}, via ${job.via}` : job.user],
    ["Project", job.project],
    ["Priority", job.priority !== 0 && String(job.priority)],
    ["Time limit", job.time_limit !== null && duration(1000 * job.time_limit)],
    ["Commit", job.commit_at_submit?.slice(0, 12)],
    ["Submitted", `${moment(job.submitted_at)}, ${ago(job.submitted_at)}`],
    ["Exit code", job.exit_code !== null && String(job.exit_code)],
  ]);
}

/** Where they are now. An ended job that has left none has no directory. @param {Job} job */
function checkpointsOf({ checkpoints, checkpoint_dir, state, worker }) {
  const placed = (/** @type {string} */ path, /** @type {string?} */ where) =>
    h("div", {}, code(path), ` on ${where ?? "the server's machine"}`);
  if (state === "running") return [placed(checkpoint_dir, worker)];
  const newest = checkpoints.filter(({ generation, lost }) => generation === checkpoints[0].generation && !lost);
  const handedOver = () => h("div", {}, sentence("The server has them; `berth pull --checkpoints` copies them."));
  return newest.length > 0 && newest.map((copy) => (copy.disk === null ? handedOver() : placed(copy.path, copy.worker)));
}

/** @param {Job} job */
function pathsPanel(job) {
  return factsPanel("Paths", [
    ["Directory", code(job.cwd)],
    ["Frozen code", job.workspace && [code(job.workspace), ` on ${job.history.at(-1)?.worker}`]],
    ["Checkpoints", checkpointsOf(job)],
    [job.history.length > 1 ? "Latest log" : "Log", code(job.log_path)],
    ["Output", code(job.output)],
  ]);
}

/** @param {Job} job */
function resultsPanel(job) {
  const results = flattened(job.results ?? {});
  return factsPanel(
    "Results",
    results.map(([name, value]) => [name, code(typeof value === "string" ? value : JSON.stringify(value))]),
  );
}

/** @param {string} worker @param {CardShare[]} gpus */
function placeOf(worker, gpus) {
  return [worker, ...gpus.map(({ index, share }) => (share < 1 ? `${number(share)} of card ${index}` : `card ${index}`))].join(
    ", ",
  );
}

/** @param {Job} job */
function nodesPanel({ nodes }) {
  const rows = nodes.map(({ rank, worker, gpus, address, outcome }) => tableRow([rank, placeOf(worker, gpus), address, outcome]));
  return rows.length > 1 && panel("Nodes", null, table("plain", ["Node", "Where", "Address", "Outcome"], rows));
}

/** @param {Job} job */
function attemptsPanel(job) {
  const rows = job.history.map(({ worker, workers, gpus, started_at, ended_at, outcome, notes }, i) => {
    const length = duration((ended_at ? Date.parse(ended_at) : now()) - Date.parse(started_at));
    const where = workers.length > 1 ? workers.join(", ") : placeOf(worker, gpus);
    return tableRow([
      i + 1,
      where,
      moment(started_at),
      length,
      [outcome, ...notes.map(({ text }) => h("div.note", {}, sentence(text)))],
    ]);
  });
  return panel("Attempts", null, table("plain", ["Attempt", "Where", "Started", "Ran for", "Outcome"], rows));
}

/** @param {Scene} scene */
export async function jobView(scene) {
  /** @type {Job} */
  const job = await scene.reader.get(`v1/jobs/${scene.subject}`);
  const hasRun = job.history.length > 0;
  const part = chosenPart(scene, job);
  const [batch, decision, why, use] = await Promise.all([
    submissionAt(scene, job.batch),
    decisionPanel(scene, job),
    whyPanel(scene, job),
    hasRun && usePanel(scene, job, part),
  ]);
  const row = rowOf(job);
  const standing = [h("p", {}, statePills(row), " ", standingPill(job), " ", sentence(job.summary)), ...remarks(row)];
  const buttons = h("div.buttons", {}, jobButtons(scene, { ids: ids(row), states: [job.state], jobs: [job] }));
  return [
    heading(ids(row), titleOf(job), standing, buttons),
    decision,
    why,
    hasRun && partChoices(job, part),
    hasRun && logPanel(job, part),
    use,
    h("div.pair", { "data-key": "facts" }, detailsPanel(job, batch), h("div.stack", {}, resultsPanel(job), pathsPanel(job))),
    nodesPanel(job),
    hasRun && attemptsPanel(job),
  ];
}
