// What a job has used over its whole life, from the server's history.
/** @import {Attempt, Job, Sample, Scene} from "./types.js" */
import { h } from "./dom.js";
import { dotted, size, sum, wholePercent } from "./format.js";
import { cutNote, emptyNote, panel } from "./parts.js";
import { plot } from "./plot.js";

/** @typedef {{attempt: Attempt, samples: Sample[]}} History */
/** @typedef {"gpu_utilization" | "vram_bytes" | "mem_bytes"} Figure */

const mostAttempts = 50;
// Samples arrive a little unevenly, and that is no outage.
const slack = 2000;

/**
 * Each sample stands for its own span. Time that none covers, between attempts or in an outage, is a gap.
 * @param {History[]} histories @param {Figure} figure @param {number} unit @param {(attempt: Attempt) => number?} claimOf
 */
function lineOf(histories, figure, unit, claimOf) {
  /** @type {{x: number[], y: (number | null)[], limit: (number | null)[]}} */
  const line = { x: [], y: [], limit: [] };
  const add = (/** @type {number} */ time, /** @type {number?} */ value, /** @type {number?} */ claim) => {
    line.x.push(Math.max(time, line.x.at(-1) ?? time));
    line.y.push(value === null ? null : value / unit);
    line.limit.push(claim ? claim / unit : null);
  };
  for (const { attempt, samples } of histories) {
    let previous = -Infinity;
    for (const sample of samples) {
      const end = Date.parse(sample.at);
      const start = end - 1000 * sample.span;
      const followsGap = start - previous > slack;
      if (followsGap) add(start, null, null);
      add(followsGap ? start : previous, sample[figure], claimOf(attempt));
      add((previous = end), sample[figure], claimOf(attempt));
    }
  }
  return line;
}

/** @param {History[]} histories @param {Figure} figure */
function measured(histories, figure) {
  return histories
    .flatMap(({ samples }) => samples)
    .flatMap(({ span, [figure]: value }) => (value === null ? [] : [{ value, span }]));
}

/** @param {History[]} histories */
function utilizationPlot(histories) {
  const values = measured(histories, "gpu_utilization");
  const mean = sum(values.map(({ value, span }) => value * span)) / sum(values.map(({ span }) => span));
  const line = lineOf(histories, "gpu_utilization", 0.01, () => null);
  return (
    values.length > 0 &&
    h(
      "div",
      {},
      h("h3", {}, "GPU utilisation"),
      plot(`${wholePercent(mean)} on average`, { ...line, unit: "%", top: 100, height: 150 }),
    )
  );
}

/** @param {string} title @param {History[]} histories @param {Figure} figure @param {(attempt: Attempt) => number} claimOf */
function memoryPlot(title, histories, figure, claimOf) {
  const values = measured(histories, figure);
  const peak = values.reduce((most, { value }) => Math.max(most, value), 0);
  const claim = claimOf(histories[histories.length - 1].attempt);
  const [unit, bytes] = Math.max(peak, claim) >= 2 ** 30 ? ["G", 2 ** 30] : ["M", 2 ** 20];
  const description = `It used up to ${size(peak)}${claim ? ` and claimed ${size(claim)}` : ""}`;
  return (
    values.length > 0 &&
    h("div", {}, h("h3", {}, title), plot(description, { ...lineOf(histories, figure, bytes, claimOf), unit, height: 150 }))
  );
}

/** @param {Scene} scene @param {Job} job */
export async function usePanel({ reader }, job) {
  const skipped = Math.max(0, job.history.length - mostAttempts);
  /** @type {History[]} */
  const histories = await Promise.all(
    job.history
      .slice(skipped)
      .map(async (attempt, i) => ({ ...(await reader.get(`v1/jobs/${job.id}/samples`, { attempt: skipped + i + 1 })), attempt })),
  );
  const cards = job.history[job.history.length - 1].gpus.length;
  const vramOf = (/** @type {Attempt} */ { gpus }) => sum(gpus.map((card) => card.vram_bytes));
  const plots = [
    utilizationPlot(histories),
    memoryPlot(cards > 1 ? `GPU memory, of ${cards} cards together` : "GPU memory", histories, "vram_bytes", vramOf),
    memoryPlot("Host memory", histories, "mem_bytes", () => job.request.mem_bytes),
  ].filter(Boolean);
  const none = emptyNote(
    "Nothing was measured",
    job.ended_at ? "It ended before its first sample." : "The first sample comes within seconds.",
  );
  const scope = dotted(
    job.num_nodes > 1 && "on node 0",
    plots.length > 0 && "a gap is time without a sample; dashes are the claim",
  );
  const cut = skipped > 0 && cutNote(`Only the latest ${mostAttempts} attempts are plotted.`);
  return panel("Use", h("span.muted", {}, scope), plots.length ? h("div.body.plots", {}, plots) : none, cut);
}
