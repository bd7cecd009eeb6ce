// The queue, a page at a time: the server searches, so the page's work does not grow with the queue.
/** @import {Job, Row, Scene} from "./types.js" */
import { actionButtons } from "./actions.js";
import { get, queryString, request } from "./api.js";
import { h } from "./dom.js";
import { jobTable, rowOf } from "./job-table.js";
import { choices, emptyNote, panel } from "./parts.js";

const pageSize = 100;
const filters = [
  ["Current", ""],
  ["Running", "running"],
  ["Waiting", "queued,held"],
  ["Failed", "failed"],
  ["All", "held,queued,running,succeeded,failed,cancelled"],
];

export function noJobsNote() {
  return emptyNote("No jobs", "Queue one with `berth submit --gpus 0.5 -- python train.py`");
}

/** This view's address, with some of its query changed. @param {Record<string, string | number | null>} changes */
export function addressWith(changes) {
  const [path, query] = location.hash.split("?");
  return path + queryString({ ...Object.fromEntries(new URLSearchParams(query)), ...changes });
}

/** @param {URLSearchParams} query */
function stateChoices(query) {
  const current = query.get("state") ?? "";
  return choices("State", filters.map(([text, state]) => [text, addressWith({ state, from: null }), state === current]));
}

/** @param {URLSearchParams} query @param {number?} next */
function pager(query, next) {
  const first = query.has("from") && h("a", { href: addressWith({ from: null }) }, "First page");
  const onward = next !== null && h("a", { "data-key": "next", href: addressWith({ from: next }) }, "Next page");
  return (first || onward) && h("nav.pager", { "aria-label": "Pages" }, first, onward);
}

/** The server looks at only so many jobs for each reply, so a rare match takes several. @param {Scene} scene */
async function findRows({ query, signal }) {
  const state = query.get("state");
  const search = query.get("search");
  const selection = { state, search, all: search || state?.includes("failed") ? "true" : null };
  /** @type {Row[]} */
  const rows = [];
  /** @type {number?} */
  let next = Number(query.get("from")) || 1;
  while (next !== null && rows.length < pageSize) {
    const page = await get("v1/queue", { ...selection, from: next, limit: pageSize - rows.length }, signal);
    rows.push(...page.rows);
    next = page.next;
  }
  return { rows, next };
}

/** @param {Scene} scene */
export async function queueView(scene) {
  const { query, status } = scene;
  const { rows, next } = await findRows(scene);
  const search = query.get("search") ?? "";
  const label = "Search names and commands";
  const field = h("input", { id: "search", type: "search", value: search, placeholder: label, "aria-label": label });
  const shortcut = /^\d+(-\d+)?$/.test(search) && h("a", { href: `#/jobs/${search}` }, `Open ${search}`);
  const none = query.size ? emptyNote("No job matches", "Try other words or another state.") : noJobsNote();
  return [panel("Queue", [shortcut, field, stateChoices(query)], rows.length ? jobTable(rows, status) : none, pager(query, next))];
}

/** The jobs of a range of ids, each in a row of its own. @param {Scene} scene */
export async function batchView({ subject, query, status, signal }) {
  const selection = { ids: subject, state: query.get("state"), from: query.get("from"), limit: pageSize };
  const response = await request("v1/jobs", selection, { signal });
  /** @type {Job[]} */
  const jobs = await response.json();
  const tools = [stateChoices(query), actionButtons(["hold", "release", "retry", "cancel"], subject)];
  const body = jobs.length ? jobTable(jobs.map(rowOf), status) : emptyNote("No job matches", "Try another state.");
  return [panel(`Jobs ${subject}`, tools, body, pager(query, Number(response.headers.get("berth-next")) || null))];
}
