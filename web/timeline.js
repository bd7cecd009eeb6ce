// Which job held which card and when, and which are expected to.
/** @import {Scene, Stay, Timeline, Worker} from "./types.js" */
import { addressWith, firstPage } from "./address.js";
import { queryString } from "./api.js";
import { h } from "./dom.js";
import { clock, dotted, duration, hueOf, inNaturalOrder, moment, number, percent } from "./format.js";
import { numberedPage } from "./paging.js";
import { choices, cutNote, emptyNote, jobLink, panel, searchField, spanChoices, table, tableRow } from "./parts.js";

/** @typedef {{from: number, now: number, to: number}} Axis */
/** @typedef {{top: number, share: number}} Strip */
/** @typedef {{stay: Stay, start: number, end: number, strips: Strip[]}} Block */

const shortestAxis = 10_000;
// A block that is narrower than this part of the axis is drawn solid, and over its neighbours.
const briefPart = 1 / 150;
const roundingError = 1e-6;
// A lane is as tall as its smallest share needs for a label, within these bounds. All are in pixels.
const labelHeight = 15;
const lowestLane = 26;
const tallestLane = 300;

/** @type {Record<string, (stay: Stay) => boolean>} */
const filters = { all: () => true, failed: (stay) => stay.failed, idle: (stay) => stay.idle > 0 };

/**
 * Fills the gaps from the top, so a stay is in several strips where none is large enough.
 * @param {Strip[]} taken
 * @param {number} share
 */
function stripsFor(taken, share) {
  /** @type {Strip[]} */
  const strips = [];
  let top = 0;
  for (const next of [...taken.toSorted((a, b) => a.top - b.top), { top: Infinity, share: 0 }]) {
    const part = Math.min(share, next.top - top);
    if (part > roundingError) strips.push({ top, share: part });
    share -= Math.max(0, part);
    top = next.top + next.share;
  }
  return strips;
}

/** @param {Stay[]} stays In the order of their starts. @param {Axis} axis */
function stack(stays, { now, to }) {
  /** @type {Block[]} */
  let open = [];
  return stays.map((stay) => {
    const start = Date.parse(stay.started_at);
    open = open.filter((block) => block.end > start);
    const strips = stripsFor(
      open.flatMap((block) => block.strips),
      stay.share,
    );
    const end = stay.ended_at ?? stay.estimated_end;
    const block = { stay, start, end: end ? Date.parse(end) : stay.attempt ? now : to, strips };
    open.push(block);
    return block;
  });
}

/** @param {Stay} stay */
function addressOf({ job, attempt, node }) {
  return `#/jobs/${job}${queryString(attempt ? { node, attempt } : {})}`;
}

/** @param {number} start @param {number} end @param {Axis} axis */
function spanStyle(start, end, { from, to }) {
  const left = Math.max(start, from);
  return `left: min(${percent((left - from) / (to - from))}, 100% - 4px); width: ${percent((Math.min(end, to) - left) / (to - from))}`;
}

/**
 * What is still to come of a running job is drawn as an expected one is.
 * @param {Block} block
 * @param {Axis} axis
 * @param {number} cardHeight
 */
function links({ stay, start, end, strips }, axis, cardHeight) {
  const mark = stay.failed ? "✕ " : stay.succeeded ? "✓ " : "";
  const kind = stay.failed ? ".failed" : "";
  const pieces = [
    stay.attempt > 0 && { from: start, to: Math.min(end, axis.now), kind },
    !stay.ended_at && end > axis.now && axis.to > axis.now && { from: Math.max(start, axis.now), to: end, kind: ".expected" },
  ].filter((piece) => piece !== false);
  return strips.flatMap(({ top, share }) =>
    pieces.map((piece) => {
      const attributes = {
        "data-key": `${stay.job} ${stay.attempt} ${piece.kind}`,
        href: addressOf(stay),
        "aria-label": `job ${stay.job}, ${piece.kind === ".expected" ? "expected" : stay.outcome}`,
        style: `${spanStyle(piece.from, piece.to, axis)};
          top: ${top * cardHeight}px; height: ${share * cardHeight}px; --hue: ${hueOf(stay.batch)}`,
      };
      const isBrief = piece.to - piece.from < briefPart * (axis.to - axis.from);
      const hasRoom = Math.round(share * cardHeight) >= labelHeight;
      const label = hasRoom && h("span", {}, mark, h("b", {}, stay.job), ` ${stay.user} · ${stay.title}`);
      return h(`a.segment.job${piece.kind}${isBrief ? ".brief" : ""}`, attributes, label);
    }),
  );
}

/** @param {Worker | undefined} worker @param {Axis} axis */
function downtime(worker, axis) {
  if (!worker?.down_from || Date.parse(worker.down_from) >= axis.to) return null;
  const style = spanStyle(Date.parse(worker.down_from), worker.down_until ? Date.parse(worker.down_until) : axis.to, axis);
  return h("div.segment.foreign.down", { style }, h("span", {}, dotted("down", worker.drain_reason)));
}

/** @param {string} label @param {Stay[]} stays @param {Worker | undefined} worker @param {Axis} axis */
function lane(label, stays, worker, axis) {
  const blocks = stack(stays, axis);
  const cardHeight = Math.min(tallestLane, Math.max(lowestLane, ...stays.map(({ share }) => labelHeight / share)));
  const extent = Math.max(1, ...blocks.flatMap(({ strips }) => strips.map(({ top, share }) => top + share)));
  const track = h(
    "div.track",
    { style: `height: ${extent * cardHeight}px` },
    downtime(worker, axis),
    blocks.flatMap((block) => links(block, axis, cardHeight)),
    axis.to > axis.now && h("i.now", { style: spanStyle(axis.now, axis.now, axis) }),
  );
  return h("div.lane", { "data-key": label }, h("span.label", {}, label), track);
}

/** @param {Stay[]} stays @param {Worker[]} workers Their cards have lanes also without a stay. @param {Axis} axis */
function lanes(stays, workers, axis) {
  const { from, to } = axis;
  const byCard = Map.groupBy(stays, ({ worker, index }) => `${worker} ${index}`);
  const owners = new Map(workers.flatMap((worker) => worker.cards.map(({ index }) => [`${worker.name} ${index}`, worker])));
  const times = [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", {}, clock(from + part * (to - from), to - from, true)));
  const labels = [...new Set([...owners.keys(), ...byCard.keys()])].sort(inNaturalOrder);
  const rows = labels.map((label) => lane(label, byCard.get(label) ?? [], owners.get(label), axis));
  return h("div.body.lanes", {}, h("div.lane.ruler", {}, h("span"), h("div.axis", {}, times)), rows);
}

/** All that a small block has no room for. @param {URLSearchParams} query @param {Stay[]} stays @param {number} now */
function staysPanel(query, stays, now) {
  const page = numberedPage(query, stays.length);
  const rows = stays
    .toReversed()
    .slice(page.start, page.end)
    .map((stay) => {
      const { job, title, user, worker, index, share, started_at, ended_at, outcome, idle } = stay;
      const length = duration((ended_at ? Date.parse(ended_at) : now) - Date.parse(started_at));
      return tableRow([
        [jobLink(job, { href: addressOf(stay) }), ` ${title}`],
        user,
        `${worker} ${index}`,
        number(share),
        moment(started_at),
        length,
        dotted(outcome, idle > 0 && `idle for ${duration(1000 * idle)}`),
      ]);
    });
  const headings = ["Job", "User", "Card", "Share", "Started", "For", "Outcome"];
  return panel("Latest first", null, table("plain", headings, rows), page.links);
}

/** @param {URLSearchParams} query @param {Stay[]} stays */
function chosenStays(query, stays) {
  const words = (query.get("search") ?? "").toLowerCase().split(/\s+/);
  const isShown = new Map(Object.entries(filters)).get(query.get("show") ?? "") ?? filters.all;
  return stays.filter((stay) => {
    const text = `${stay.job} ${stay.title} ${stay.user} ${stay.worker}`.toLowerCase();
    return isShown(stay) && (query.get("user") ?? stay.user) === stay.user && words.every((word) => text.includes(word));
  });
}

/**
 * It reaches as far ahead as anything is expected, but no further than it could reach back.
 * @param {Timeline} timeline
 * @param {Stay[]} stays
 * @param {Worker[]} workers
 * @returns {Axis}
 */
function axisFor(timeline, stays, workers) {
  const [earliest, now] = [Date.parse(timeline.from), Date.parse(timeline.to)];
  const from = Math.min(now - shortestAxis, Math.max(earliest, Date.parse(stays[0]?.started_at ?? timeline.from)));
  const furthest = now + (now - earliest);
  const endOf = (/** @type {string?} */ end) => (end ? Date.parse(end) : furthest);
  const ends = [
    ...stays.filter((stay) => stay.estimated_end || !stay.attempt).map((stay) => endOf(stay.estimated_end)),
    ...workers.filter(({ down_from }) => down_from && Date.parse(down_from) < furthest).map((worker) => endOf(worker.down_until)),
  ];
  return { from, now, to: Math.min(furthest, Math.max(now, ...ends)) };
}

/** @param {Scene} scene @param {string} since */
function tools(scene, since) {
  const { query } = scene;
  const shown = query.get("show") ?? "all";
  const kinds = choices(
    "Show",
    Object.keys(filters).map((show) => [show, addressWith({ show, ...firstPage }), show === shown]),
  );
  return [
    query.has("user") && h("a", { href: addressWith({ user: null }) }, `only ${query.get("user")} ✕`),
    searchField(scene, "Filter", "a name or a user"),
    kinds,
    spanChoices(["5m", "1h", "6h", "1d", "7d"], since),
  ];
}

/** @param {Scene} scene */
export async function timelineView(scene) {
  const { query, reader } = scene;
  const since = query.get("since") ?? "1h";
  /** @type {[Timeline, Worker[]]} */
  const [timeline, workers] = await Promise.all([reader.get("v1/timeline", { since, ahead: since }), reader.get("v1/workers")]);
  const stays = chosenStays(query, timeline.stays);
  const isFiltered = stays.length < timeline.stays.length;
  const cut =
    timeline.is_cut && cutNote(`So much has happened that this reaches back only to ${moment(timeline.from)}, not ${since}.`);
  const axis = axisFor(timeline, stays, workers);
  if (stays.length === 0 && (isFiltered || axis.to === axis.now)) {
    const none = emptyNote(isFiltered ? "No job matches" : "No job held a card in this time", "Try a longer span.");
    return [panel("Timeline", tools(scene, since), cut, none)];
  }
  const lastExpected = timeline.expected_until && ` Starts after ${moment(timeline.expected_until)} are left out.`;
  const ahead =
    axis.to > axis.now && h("p.cut.ahead", {}, "The line is now. Right of it are estimates, and planned downtime.", lastExpected);
  const past = stays.filter((stay) => stay.attempt > 0);
  return [
    panel("Timeline", tools(scene, since), cut, lanes(stays, isFiltered ? [] : workers, axis), ahead),
    past.length > 0 && staysPanel(query, past, axis.now),
  ];
}
