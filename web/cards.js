// Every card as a bar of jobs, use outside berth, and free room.
/** @import {Card, Stay, Worker} from "./types.js" */
import { h } from "./dom.js";
import { hueOf, number, percent, size } from "./format.js";
import { emptyNote, panel, pill, sentence } from "./parts.js";

/** @param {Card} card @param {Card["jobs"][number]} job @param {Stay | undefined} stay */
function jobSegment(card, job, stay) {
  const used = job.used_bytes === null ? "" : `, uses ${size(job.used_bytes)}`;
  const description = `job ${job.id} ${stay?.title ?? ""}: claims ${size(job.share * card.vram_bytes)}${used}`;
  const filled = (job.used_bytes ?? 0) / (job.footprint * card.vram_bytes);
  return h(
    job.footprint > job.share ? "a.segment.job.over" : "a.segment.job",
    {
      "data-key": job.id,
      href: `#/jobs/${job.id}`,
      title: description,
      "aria-label": description,
      style: `width: ${percent(job.footprint)}; --hue: ${hueOf(stay?.batch ?? job.id)}; --used: ${percent(filled)}`,
    },
    h("span", {}, h("b", {}, job.id), " ", stay?.title),
  );
}

/** @param {Card} card */
function foreignSegment(card) {
  const owners = card.foreign.map(({ pid, name }) => `pid ${pid}, ${name}`).join("; ");
  const title = `${size(card.foreign_bytes)} in use outside berth${owners && ` (${owners})`}`;
  const style = `width: ${percent(card.foreign_bytes / card.vram_bytes)}`;
  return h("div.segment.foreign", { title, style }, h("span", {}, card.foreign[0]?.name ?? "outside berth"));
}

/** @param {Card} card @param {Map<number, Stay>} stays */
function cardRow(card, stays) {
  const segments = card.jobs.map((job) => jobSegment(card, job, stays.get(job.id)));
  const total = h("small", {}, ` of ${size(card.vram_bytes)}`);
  return h(
    card.available ? "div.card" : "div.card.unavailable",
    { "data-key": card.index },
    h("span.model", { title: card.model }, h("b", {}, card.index), " ", card.model.replace(/^NVIDIA /, "")),
    h("div.bar", {}, segments, card.foreign_bytes > 0 && foreignSegment(card)),
    h("span.room", {}, card.available ? [`${size(card.free_bytes)} free`, total] : "unavailable"),
  );
}

/** @param {Worker} worker @param {Map<number, Stay>} stays */
function workerBlock(worker, stays) {
  const load = `${number(worker.cpus_claimed)} of ${number(worker.cpus)} CPUs`;
  const needsExplaining = worker.cards.length === 0 || worker.cards.some((card) => !card.available);
  return h(
    "div.worker",
    { "data-key": worker.name },
    h(
      "div.worker-head",
      {},
      h("h3", {}, worker.name),
      worker.state !== "online" && pill(worker.state),
      worker.pool && pill("pool", `pool ${worker.pool}`),
      h("span.muted", {}, worker.cards.length ? load : `no GPUs, ${load}`),
    ),
    worker.cards.map((card) => cardRow(card, stays)),
    needsExplaining && worker.notes.map((note) => h("p.muted", {}, sentence(note))),
  );
}

/** @param {Worker[]} workers @param {Stay[]} running */
export function cardsPanel(workers, running) {
  if (workers.length === 0) {
    return panel("Cards", null, emptyNote("No worker has joined", "Add a machine with `berth join-token` and `berth worker`."));
  }
  const stays = new Map(running.map((stay) => [stay.job, stay]));
  const legend = [["claimed", "claimed"], ["used", "measured use"], ["foreign", "outside berth"], ["free", "free"]];
  const keys = legend.map(([kind, text]) => h("span.key", {}, h(`i.${kind}`), text));
  return panel("Cards", keys, workers.map((worker) => workerBlock(worker, stays)));
}
