// What one attempt of a job has used. The figures are the server's, since its samples can have gaps.
/** @import {Part} from "./attempt-choice.js" */
/** @import {Series} from "./plot.js" */
/** @import {Job, Sample, Scene, Use} from "./types.js" */
import { h } from "./dom.js";
import { dotted, size, sum, wholePercent } from "./format.js";
import { emptyNote, panel } from "./parts.js";
import { plot } from "./plot.js";

/** @typedef {"gpu_utilization" | "vram_bytes" | "mem_bytes"} Figure */

// Samples arrive a little unevenly, and that is no outage.
const slack = 2000;
const height = 150;

/**
 * Each sample stands for its own span. Time that none covers is a gap.
 * @param {Sample[]} samples @param {Figure} figure @param {number} unit @returns {Series}
 */
function lineOf(samples, figure, unit) {
  /** @type {Series} */
  const line = { kind: "area", x: [], y: [] };
  const add = (/** @type {number} */ time, /** @type {number?} */ value) => {
    line.x.push(Math.max(time, line.x.at(-1) ?? time));
    line.y.push(value === null ? null : value / unit);
  };
  let previous = -Infinity;
  for (const sample of samples) {
    const end = Date.parse(sample.at);
    const start = end - 1000 * sample.span;
    const followsGap = start - previous > slack;
    if (followsGap) add(start, null);
    add(followsGap ? start : previous, sample[figure]);
    add((previous = end), sample[figure]);
  }
  return line;
}

/**
 * @param {string} title
 * @param {string} caption
 * @param {Series[]} series The first is what was measured.
 * @param {{unit: string, top: number}} axis
 */
function figureOf(title, caption, series, axis) {
  const isSampled = series[0].y.some((value) => value !== null);
  const body = isSampled ? plot(caption, { series, ...axis, isOverTime: true, height }) : h("p.muted", {}, caption);
  return h("div", {}, h("h3", {}, title), body);
}

/**
 * @param {string} title
 * @param {string} caption
 * @param {Sample[]} samples
 * @param {Figure} figure
 * @param {number} top
 * @param {number} claim
 */
function memoryFigure(title, caption, samples, figure, top, claim) {
  const [unit, bytes] = Math.max(top, claim) >= 2 ** 30 ? ["G", 2 ** 30] : ["M", 2 ** 20];
  const used = lineOf(samples, figure, bytes);
  /** @type {Series} */
  const limit = { kind: "limit", x: [used.x[0], used.x[used.x.length - 1]], y: [claim / bytes, claim / bytes] };
  return figureOf(title, caption, claim ? [used, limit] : [used], { unit, top: top / bytes });
}

/** @param {Use} use */
function gpuMemory({ samples, peak_vram_bytes: peak, gpus }) {
  if (peak === null) return null;
  const claims = gpus.map((card) => card.vram_bytes);
  const [title, caption] =
    gpus.length > 1
      ? [
          `GPU memory, of ${gpus.length} cards together`,
          `It used up to ${size(peak)} of a card, and claimed ${size(sum(claims))} in all`,
        ]
      : ["GPU memory", `It used up to ${size(peak)} and claimed ${size(sum(claims))}`];
  return memoryFigure(title, caption, samples, "vram_bytes", peak, sum(claims));
}

/** @param {Use} use */
function hostMemory({ samples, peak_mem_bytes: peak, claimed_mem_bytes: claim }) {
  if (peak === null) return null;
  const caption = `It used up to ${size(peak)}${claim ? ` and claimed ${size(claim)}` : ""}`;
  return memoryFigure("Host memory", caption, samples, "mem_bytes", peak, claim);
}

/** @param {Use} use */
function utilization({ samples, gpu_utilization: mean }) {
  const series = [lineOf(samples, "gpu_utilization", 0.01)];
  return mean !== null && figureOf("GPU utilisation", `${wholePercent(mean)} on average`, series, { unit: "%", top: 100 });
}

/** @param {Scene} scene @param {Job} job @param {Part} part */
export async function usePanel({ reader }, job, { attempt, node }) {
  /** @type {Use} */
  const use = await reader.get(`v1/jobs/${job.id}/samples`, { attempt, node });
  const figures = [utilization(use), gpuMemory(use), hostMemory(use)].filter(Boolean);
  const none = emptyNote(
    "Nothing was measured",
    job.history[attempt - 1].ended_at ? "The server has no sample of this attempt." : "The first sample comes within seconds.",
  );
  const scope = dotted(
    job.history.length > 1 && `attempt ${attempt}`,
    job.num_nodes > 1 && `node ${node}`,
    figures.length > 0 && "a gap is time without a sample; dashes are the claim",
  );
  return panel("Use", h("span.muted", {}, scope), figures.length ? h("div.body.plots", {}, figures) : none);
}
