// Which job held which card, and when.
/** @import {Scene, Stay, Timeline, Worker} from "./types.js" */
import { h } from "./dom.js";
import { clock, duration, hueOf, inNaturalOrder, moment, number, percent } from "./format.js";
import { numberedPage } from "./paging.js";
import { cutNote, emptyNote, jobLink, panel, spanChoices, table, tableRow } from "./parts.js";

/** @typedef {{top: number, share: number}} Strip */
/** @typedef {{stay: Stay, start: number, end: number, strips: Strip[]}} Block */

const shortestAxis = 10_000;
const roundingError = 1e-6;
// A lane is as tall as its smallest share needs for a label, within these bounds. All are in pixels.
const labelHeight = 15;
const lowestLane = 26;
const tallestLane = 300;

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

/** @param {Stay[]} stays In the order of their starts. @param {number} now */
function stack(stays, now) {
  /** @type {Block[]} */
  let open = [];
  return stays.map((stay) => {
    const start = Date.parse(stay.started_at);
    open = open.filter((block) => block.end > start);
    const strips = stripsFor(
      open.flatMap((block) => block.strips),
      stay.share,
    );
    const block = { stay, start, end: stay.ended_at ? Date.parse(stay.ended_at) : now, strips };
    open.push(block);
    return block;
  });
}

/** @param {Block} block @param {number} from @param {number} to @param {number} cardHeight */
function links({ stay, start, end, strips }, from, to, cardHeight) {
  const left = Math.max(start, from);
  const mark = stay.failed ? "✕ " : stay.succeeded ? "✓ " : "";
  return strips.map(({ top, share }) => {
    const style = `left: ${percent((left - from) / (to - from))}; width: ${percent((end - left) / (to - from))};
      top: ${top * cardHeight}px; height: ${share * cardHeight}px; --hue: ${hueOf(stay.batch)}`;
    const attributes = {
      "data-key": `${stay.job} ${start}`,
      href: `#/jobs/${stay.job}`,
      "aria-label": `job ${stay.job}, ${stay.outcome}`,
      style,
    };
    const label =
      Math.round(share * cardHeight) >= labelHeight && h("span", {}, mark, h("b", {}, stay.job), ` ${stay.user} · ${stay.title}`);
    return h(stay.failed ? "a.segment.job.failed" : "a.segment.job", attributes, label);
  });
}

/** @param {string} label @param {Stay[]} stays @param {number} from @param {number} to */
function lane(label, stays, from, to) {
  const blocks = stack(stays, to);
  const cardHeight = Math.min(tallestLane, Math.max(lowestLane, ...stays.map(({ share }) => labelHeight / share)));
  const extent = Math.max(1, ...blocks.flatMap(({ strips }) => strips.map(({ top, share }) => top + share)));
  const track = h(
    "div.track",
    { style: `height: ${extent * cardHeight}px` },
    blocks.flatMap((block) => links(block, from, to, cardHeight)),
  );
  return h("div.lane", { "data-key": label }, h("span.label", {}, label), track);
}

/** @param {Stay[]} stays @param {Worker[]} workers @param {number} from @param {number} to */
function lanes(stays, workers, from, to) {
  const byCard = Map.groupBy(stays, ({ worker, index }) => `${worker} ${index}`);
  const labels = new Set([
    ...workers.flatMap(({ name, cards }) => cards.map(({ index }) => `${name} ${index}`)),
    ...byCard.keys(),
  ]);
  const axis = h(
    "div.axis",
    {},
    [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", {}, clock(from + part * (to - from), to - from, true))),
  );
  const rows = [...labels].sort(inNaturalOrder).map((label) => lane(label, byCard.get(label) ?? [], from, to));
  return h("div.body.lanes", {}, h("div.lane.ruler", {}, h("span"), axis), rows);
}

/** All that a small block has no room for. @param {URLSearchParams} query @param {Stay[]} stays @param {number} now */
function staysPanel(query, stays, now) {
  const page = numberedPage(query, stays.length);
  const rows = stays
    .toReversed()
    .slice(page.start, page.end)
    .map(({ job, title, user, worker, index, share, started_at, ended_at, outcome }) => {
      const length = duration((ended_at ? Date.parse(ended_at) : now) - Date.parse(started_at));
      return tableRow([
        [jobLink(job), ` ${title}`],
        user,
        `${worker} ${index}`,
        number(share),
        moment(started_at),
        length,
        outcome,
      ]);
    });
  const headings = ["Job", "User", "Card", "Share", "Started", "For", "Outcome"];
  return panel("Latest first", null, table("plain", headings, rows), page.links);
}

/** @param {Scene} scene */
export async function timelineView({ query, reader }) {
  const since = query.get("since") ?? "1h";
  /** @type {[Timeline, Worker[]]} */
  const [{ stays, ...timeline }, workers] = await Promise.all([reader.get("v1/timeline", { since }), reader.get("v1/workers")]);
  const spans = spanChoices(["5m", "1h", "6h", "1d", "7d"], since);
  const cut =
    timeline.is_cut && cutNote(`So much has happened that this reaches back only to ${moment(timeline.from)}, not ${since}.`);
  if (stays.length === 0)
    return [panel("Timeline", spans, cut, emptyNote("No job held a card in this time", "Try a longer span."))];
  const to = Date.parse(timeline.to);
  const from = Math.min(to - shortestAxis, Math.max(Date.parse(timeline.from), Date.parse(stays[0].started_at)));
  return [panel("Timeline", spans, cut, lanes(stays, workers, from, to)), staysPanel(query, stays, to)];
}
