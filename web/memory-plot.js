// A job's GPU memory against its claim.
/** @import {Job, MemorySample} from "./types.js" */
import { h, svg } from "./dom.js";
import { percent, size } from "./format.js";
import { emptyNote, panel } from "./parts.js";
import { timeAxis } from "./timeline.js";

/** @param {MemorySample[]} samples @param {number} claimed @param {number} to */
function plot(samples, claimed, to) {
  const from = Math.min(Date.parse(samples[0].at), to - 1000);
  const peak = Math.max(...samples.map((sample) => sample.used_bytes));
  const top = 1.15 * Math.max(claimed, peak, 1);
  const y = (/** @type {number} */ bytes) => 100 - (100 * bytes) / top;
  const steps = samples.map(({ at, used_bytes }) => `H${(100 * (Date.parse(at) - from)) / (to - from)}V${y(used_bytes)}`);
  const line = `M0 ${y(samples[0].used_bytes)}${steps.join("")}H100`;
  const description = `It used up to ${size(peak)} and claimed ${size(claimed)}`;
  const drawing = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description },
    svg("path", { class: "area", d: `${line}V100H0Z` }),
    svg("path", { class: "use", d: line }),
    svg("path", { class: "claim", d: `M0 ${y(claimed)}H100` }),
  );
  const label = h("span.claim-label", { style: `bottom: ${percent(claimed / top)}` }, `claimed ${size(claimed)}`);
  return h("div.body", {}, h("div.plot", {}, drawing, label), timeAxis(from, to));
}

/** @param {Job} job @param {MemorySample[]} samples */
export function memoryPanel(job, samples) {
  const claimed = job.gpus.reduce((total, card) => total + card.vram_bytes, 0);
  const ofThisAttempt = samples.filter(({ at }) => Date.parse(at) >= Date.parse(job.started_at ?? ""));
  const latest = ofThisAttempt.at(-1);
  const figures = [
    latest && !job.ended_at && `now ${size(latest.used_bytes)}`,
    job.peak_vram_bytes !== null && `peak ${size(job.peak_vram_bytes)}${job.gpus.length > 1 ? " on one card" : ""}`,
    `claimed ${size(claimed)}`,
  ];
  const body = latest
    ? plot(ofThisAttempt, claimed, job.ended_at ? Date.parse(job.ended_at) : Date.now())
    : emptyNote("No samples", "Use is plotted while `berth web` runs, on cards that the driver measures.");
  return panel("GPU memory", h("span.muted", {}, figures.filter(Boolean).join(" · ")), body);
}
