/** @import {Job, MemorySample, Scene, Why} from "./types.js" */
import { buttonsFor } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { ago, commandLine, duration, number, titleOf } from "./format.js";
import { remarks, rowOf, statePills } from "./job-table.js";
import "./log.js";
import { memoryPanel } from "./memory-plot.js";
import { jobLink, panel, pill, sentence, table } from "./parts.js";

const mostBlockers = 20;

/** @param {Job} job @param {Why} why */
function whyPanel(job, why) {
  if (job.verdict === "running" || job.verdict === "ended") return null;
  const answers = why.workers.map(({ name, fit, detail }) =>
    h("tr", {}, h("td", {}, name), h("td", {}, pill(fit)), h("td", {}, sentence(detail))),
  );
  const blockers = why.blocked_by.slice(0, mostBlockers).flatMap((id) => [" ", jobLink(id)]);
  const notes = [
    ...why.hints.map((hint) => h("p", {}, sentence(hint))),
    ...(blockers.length ? [h("p", {}, "In its way:", blockers, why.blocked_by.length > mostBlockers && " …")] : []),
  ];
  if (answers.length + notes.length === 0) return null;
  return panel(
    job.verdict === "unschedulable" ? "Why it cannot run" : "Why it waits",
    h("span.reason", {}, job.reason),
    answers.length > 0 && table("plain", ["Worker", "Fits", "Because"], answers),
    notes.length > 0 && h("div.body", {}, notes),
  );
}

/** @param {Job} job */
function detailsPanel(job) {
  const facts = {
    Command: h("code", {}, commandLine(job)),
    Directory: h("code", {}, job.cwd),
    Needs: job.needs,
    User: job.via ? `${job.user}, via ${job.via}` : job.user,
    Project: job.project,
    Priority: job.priority !== 0 && String(job.priority),
    "Time limit": job.time_limit !== null && duration(1000 * job.time_limit),
    Commit: job.commit_at_submit?.slice(0, 12),
    Submitted: ago(job.submitted_at),
    "Exit code": job.exit_code !== null && String(job.exit_code),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return panel("Details", null, h("dl.facts.body", {}, known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
}

/** @param {Job} job */
function attemptsPanel(job) {
  const rows = job.history.map(({ worker, gpus, started_at, ended_at, outcome }) => {
    const cards = gpus.map(({ index, share }) => (share < 1 ? `${number(share)} of card ${index}` : `card ${index}`));
    const length = duration((ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at));
    return h("tr", {}, [[worker, ...cards].join(", "), ago(started_at), length, outcome].map((text) => h("td", {}, text)));
  });
  return panel("Attempts", null, table("plain", ["Where", "Started", "Ran for", "Outcome"], rows));
}

/** @param {Job} job */
function logPanel(job) {
  const attributes = { "data-key": job.id, "data-job": job.id, "data-self-updating": true };
  const log = h("job-log", { ...attributes, role: "log", tabindex: 0, "aria-label": "Output" });
  return panel("Log", h("span.muted", {}, sentence(`\`berth logs ${job.id}\` has all of it`)), log);
}

/** @param {Scene} scene */
export async function jobView({ subject, signal }) {
  /** @type {[Job, Why, MemorySample[]]} */
  const [job, why, samples] = await Promise.all([
    get(`v1/jobs/${subject}`, {}, signal),
    get(`v1/jobs/${subject}/why`, {}, signal),
    get(`memory/${subject}`, {}, signal),
  ]);
  const row = rowOf(job);
  const heading = h("h1", {}, h("span.muted", {}, job.id), " ", titleOf(job));
  const standing = h("p", {}, statePills(row), " ", sentence(job.summary));
  const hasRun = job.history.length > 0;
  return [
    h("div.job-head", { "data-key": job.id }, h("div", {}, heading, standing, remarks(row)), buttonsFor(row)),
    whyPanel(job, why),
    h("div.pair", { "data-key": "pair" }, detailsPanel(job), job.gpus.length > 0 && memoryPanel(job, samples)),
    hasRun ? logPanel(job) : null,
    hasRun ? attemptsPanel(job) : null,
  ].filter((part) => part !== null);
}
