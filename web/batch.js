// The jobs of a range of ids, each in a row of its own.
/** @import {Child} from "./dom.js" */
/** @import {Job, Row, Scene} from "./types.js" */
import { jobButtons } from "./actions.js";
import { h } from "./dom.js";
import { chosenStates, stateChoices } from "./filters.js";
import { counted, ids, sum } from "./format.js";
import { jobTable, rowOf, statePills } from "./job-table.js";
import { numberedPage } from "./paging.js";
import { cutNote, emptyNote, heading, panel, searchField } from "./parts.js";
import { mostResults, resultsPanels } from "./results.js";

/** @typedef {{first_id: number, last_id: number}} Range */

const mostRangesInAnAddress = 2000;

/** @param {string} text As in "3,7-9". @returns {Range[]} */
function parseRanges(text) {
  return (text ? text.split(",") : [])
    .map((part) => part.split("-").map(Number))
    .map(([first, last = first]) => ({ first_id: first, last_id: last }));
}

/** @param {Range[]} ranges */
function countOf(ranges) {
  return sum(ranges.map(({ first_id, last_id }) => last_id - first_id + 1));
}

/** The ids from one position in the ranges up to another. @param {Range[]} ranges @param {number} start @param {number} end */
function idsBetween(ranges, start, end) {
  let position = 0;
  return ranges.flatMap(({ first_id, last_id }) => {
    const part = {
      first_id: first_id + Math.max(0, start - position),
      last_id: Math.min(last_id, first_id + end - 1 - position),
    };
    position += last_id - first_id + 1;
    return part.first_id <= part.last_id ? [ids(part)] : [];
  });
}

/**
 * The row of the submission that begins with that job.
 * @param {Scene} scene
 * @param {number} first
 * @returns {Promise<Row | undefined>}
 */
export async function submissionAt({ reader }, first) {
  return (await reader.get("v1/queue", { from: first, limit: 1, all: "true" })).rows[0];
}

/**
 * The buttons come first on the page, so that a keyboard reaches them.
 * @param {Scene} scene
 * @param {Row | undefined} batch
 * @param {Child} buttons
 */
function batchHeading(scene, batch, buttons = null) {
  const { subject, query } = scene;
  const field = searchField(scene, "Search these jobs", "lr=0.01");
  return heading(
    subject,
    batch?.title ?? "",
    [h("p.pills", {}, batch && statePills(batch))],
    h("div.aside", {}, field, stateChoices(query, "All"), h("div.buttons", {}, buttons)),
  );
}

/** @param {Scene} scene @param {Row | undefined} batch @param {Range[]} ranges All that the filter and the search leave. */
async function jobsWithButtons(scene, batch, ranges) {
  const { subject, query, reader } = scene;
  const count = countOf(ranges);
  const { start, end, links } = numberedPage(query, count);
  /** @type {Job[]} */
  const jobs = [];
  const selection = { ids: idsBetween(ranges, start, end).join(), state: query.get("state") };
  if (count > 0) for await (const { body } of reader.pages("v1/jobs", selection)) jobs.push(...body);
  if (jobs.length === 0) return { list: panel("Jobs", null, emptyNote("No job matches", "Try other words or another state.")) };
  const isPresent = (/** @type {string} */ state) => jobs.some((job) => job.state === state) || (links && batch?.states[state]);
  const target = {
    ids: query.has("search") ? ranges.map(ids).join() : subject,
    states: chosenStates(query).filter(isPresent),
    jobs,
    isFiltered: query.has("state"),
  };
  const list = panel("Jobs", h("span.muted", {}, counted(count, "job")), jobTable(scene, jobs.map(rowOf)), links);
  return { list, buttons: jobButtons(scene, target) };
}

/** @param {Scene} scene */
export async function batchView(scene) {
  const { subject, query, reader } = scene;
  const selection = { ids: subject, state: query.get("state"), search: query.get("search") };
  const row = await submissionAt(scene, parseInt(subject) || 1);
  const batch = row && ids(row) === subject ? row : undefined;
  /** @type {Range[]} */
  const ranges = [];
  for await (const { body, next } of reader.pages("v1/ids", selection)) {
    ranges.push(...parseRanges(body.ids));
    if (next !== null)
      scene.showMeanwhile([batchHeading(scene, batch), panel("Jobs", null, cutNote(`Still looking, from job ${next} on…`))]);
  }
  const forResults = idsBetween(ranges.slice(0, mostRangesInAnAddress), 0, mostResults).join();
  const [results, { list, buttons }] = await Promise.all([
    forResults ? resultsPanels(scene, forResults, countOf(ranges)) : [],
    jobsWithButtons(scene, batch, ranges),
  ]);
  return [batchHeading(scene, batch, buttons), ...results, list];
}
