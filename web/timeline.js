// Which job held which card, and when.
/** @import {Scene, Stay, Timeline, Worker} from "./types.js" */
import { get } from "./api.js";
import { h } from "./dom.js";
import { clock, duration, hueOf, number, percent } from "./format.js";
import { choices, emptyNote, panel } from "./parts.js";

/** @typedef {{stay: Stay, start: number, end: number, top: number}} Block */

const spans = ["5m", "1h", "6h", "1d", "7d"];
const shortestAxis = 10_000;
const roundingError = 1e-6;

/** Each stay is as tall as its share, and takes the highest gap that is free for it. @param {Stay[]} stays @param {number} now */
function stack(stays, now) {
  /** @type {Block[]} */
  let open = [];
  return stays.map((stay) => {
    const start = Date.parse(stay.started_at);
    open = open.filter((block) => block.end > start).sort((a, b) => a.top - b.top);
    let top = 0;
    for (const block of open) {
      if (top + stay.share <= block.top + roundingError) break;
      top = block.top + block.stay.share;
    }
    const block = { stay, start, end: stay.ended_at ? Date.parse(stay.ended_at) : now, top };
    open.push(block);
    return block;
  });
}

/** @param {string} label @param {Stay[]} stays @param {number} from @param {number} to */
function lane(label, stays, from, to) {
  const blocks = stack(stays, to);
  const height = Math.max(1, ...blocks.map(({ top, stay }) => top + stay.share));
  const links = blocks.map(({ stay, start, end, top }) => {
    const left = Math.max(start, from);
    const title = `job ${stay.job} ${stay.title}: ${number(stay.share)} of the card for ${duration(end - start)}, ${stay.outcome}`;
    const style = `left: ${percent((left - from) / (to - from))}; width: ${percent((end - left) / (to - from))};
      top: ${percent(top / height)}; height: ${percent(stay.share / height)}; --hue: ${hueOf(stay.batch)}`;
    const attributes = { "data-key": `${stay.job} ${start}`, href: `#/jobs/${stay.job}`, title, "aria-label": title, style };
    return h("a.segment.job", attributes, stay.share / height >= 0.2 && h("span", {}, h("b", {}, stay.job), " ", stay.title));
  });
  return h("div.lane", { "data-key": label }, h("span.label", { title: label }, label), h("div.track", {}, links));
}

/** @param {number} from @param {number} to */
export function timeAxis(from, to) {
  return h("div.axis", {}, [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", {}, clock(from + part * (to - from), to - from))));
}

/** @param {Scene} scene */
export async function timelineView({ query, signal }) {
  const since = query.get("since") ?? "1h";
  /** @type {[Timeline, Worker[]]} */
  const [timeline, workers] = await Promise.all([get("v1/timeline", { since }, signal), get("v1/workers", {}, signal)]);
  const spanChoices = choices("Span", spans.map((span) => [span, `#/timeline?since=${span}`, span === since]));
  if (timeline.stays.length === 0) {
    const looked = duration(Date.parse(timeline.to) - Date.parse(timeline.from));
    return [panel("Timeline", spanChoices, emptyNote(`No job held a card in the last ${looked}`, "Only the latest 2,000 jobs are looked at."))];
  }
  /** @type {Map<string, Stay[]>} */
  const lanes = new Map(workers.flatMap(({ name, cards }) => cards.map(({ index }) => [`${name} ${index}`, []])));
  for (const stay of timeline.stays) {
    const label = `${stay.worker} ${stay.index}`;
    lanes.get(label)?.push(stay) ?? lanes.set(label, [stay]);
  }
  const to = Date.parse(timeline.to);
  const from = Math.min(to - shortestAxis, Math.max(Date.parse(timeline.from), Date.parse(timeline.stays[0].started_at)));
  const rows = [...lanes].map(([label, stays]) => lane(label, stays, from, to));
  return [panel("Timeline", spanChoices, h("div.body", {}, h("div.lane.ruler", {}, h("span"), timeAxis(from, to)), rows))];
}
