// The queue, newest first and a page at a time: the server searches, so the page's work does not grow with the queue.
/** @import {Queue, Row, Scene} from "./types.js" */
import { isFinal } from "./api.js";
import { h } from "./dom.js";
import { allStates, stateChoices } from "./filters.js";
import { ids, jobsNamed, number } from "./format.js";
import { jobTable, rowOf } from "./job-table.js";
import { pager, pageSize } from "./paging.js";
import { cutNote, emptyNote, panel } from "./parts.js";

const overviewRows = 30;
const everyJob = `#/queue?state=${allStates.join()}`;

function noJobsNote() {
  return emptyNote("No jobs", "Queue one with `berth submit --gpus 0.5 -- python train.py`");
}

/** @param {Queue} queue */
function endedNote(queue) {
  return (
    queue.hides_older &&
    cutNote("Only the latest submissions that have ended are listed, and others may have failed.", "See all", everyJob)
  );
}

/** The Overview's part of the queue. @param {Scene} scene */
export async function newestJobs(scene) {
  /** @type {Queue} */
  const queue = await scene.reader.get("v1/queue", { newest: "true", limit: overviewRows });
  const listed = queue.rows.filter((row) => row.states.running || row.states.queued || row.states.held).length;
  const more =
    queue.next !== null &&
    cutNote(`The newest ${listed} of ${number(queue.unfinished)} unfinished submissions.`, "See the queue", "#/queue");
  const body = queue.rows.length ? jobTable(scene, queue.rows) : !queue.hides_older && noJobsNote();
  return panel("Queue", null, body, more, endedNote(queue));
}

/** The id or the range that a search names, if it is one. @param {Scene} scene */
function idsSought({ query }) {
  return /^(?:jobs? |#)?(\d+(?:-\d+)?)$/i.exec(query.get("search")?.trim() ?? "")?.[1];
}

/** @param {Scene} scene @returns {Promise<Row[]>} */
async function rowsSought(scene) {
  const named = idsSought(scene);
  try {
    const jobs = named && !scene.query.has("from") ? await scene.reader.get("v1/jobs", { ids: named, limit: pageSize }) : [];
    return jobs.map(rowOf);
  } catch (error) {
    if (isFinal(error)) return []; // There is no such job.
    throw error;
  }
}

/** @param {Scene} scene @param {Row[]} rows @param {(Node | false)[]} footer */
function queuePanel(scene, rows, footer) {
  const search = scene.query.get("search")?.trim() ?? "";
  const named = rows.length > 0 && idsSought(scene);
  const shortcut =
    named && h("a", { "data-row": true, "data-key": "named", href: `#/jobs/${named}` }, `Open ${jobsNamed(named)}`);
  const tools = [shortcut, stateChoices(scene.query, search ? "Any" : "Current", search ? [] : [["All", allStates.join()]])];
  return [panel("Queue", tools, rows.length > 0 && jobTable(scene, rows), footer)];
}

/** @param {Scene} scene */
export async function queueView(scene) {
  const { query, reader } = scene;
  const [state, search] = [query.get("state"), query.get("search")?.trim() ?? null];
  const selection = {
    state,
    search,
    all: state || search ? "true" : null,
    newest: "true",
    from: query.get("from"),
    limit: pageSize,
  };
  const rows = await rowsSought(scene);
  const sought = new Set(rows.map(ids));
  /** @type {(Node | false)[]} */
  let footer = [];
  for await (const { body, next } of reader.pages("v1/queue", selection)) {
    rows.push(...body.rows.filter((/** @type {Row} */ row) => !sought.has(ids(row))));
    footer = [pager(query, next, "There are older ones."), endedNote(body)];
    if (next === null || rows.length >= pageSize) break;
    scene.showMeanwhile(queuePanel(scene, rows, [cutNote(`Still looking, among the jobs up to ${next}…`)]));
  }
  const none =
    state || search ? emptyNote("No job matches", "Try other words or another state.") : !footer.some(Boolean) && noJobsNote();
  return queuePanel(scene, rows, [rows.length === 0 && none, ...footer]);
}
