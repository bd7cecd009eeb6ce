// Every card as a bar of jobs, use outside berth, and free room. In a large fleet it is a tile, until its worker is opened.
/** @import {Card, CardJob, Stay, Worker} from "./types.js" */
import { addressWith } from "./address.js";
import { absenceOf, keptFor, troubleOf, whyUnavailable } from "./card-state.js";
import { h } from "./dom.js";
import { dotted, duration, hueOf, moment, number, percent, size, sum, wholePercent } from "./format.js";
import { emptyNote, jobLink, panel, pill, sentence } from "./parts.js";

/** @typedef {Map<number, Stay>} Stays By job. */

const mostCardsInFull = 16;
const mostWorkersInFull = 8;

/** @param {Card} card @param {CardJob} job @param {Stay | undefined} stay */
function jobSegment(card, job, stay) {
  const filled = (job.used_bytes ?? 0) / (job.footprint * card.vram_bytes);
  const style = `width: ${percent(job.footprint)}; --hue: ${hueOf(stay?.batch ?? job.id)}; --used: ${percent(filled)}`;
  return h(
    job.footprint > job.share ? "a.segment.job.over" : "a.segment.job",
    { "data-key": job.id, href: `#/jobs/${job.id}`, style },
    h("span", {}, h("b", {}, job.id), ` ${dotted(job.user, stay?.title)}`),
  );
}

/** @param {Card} card */
function foreignSegment(card) {
  const style = `width: ${percent(card.foreign_bytes / card.vram_bytes)}`;
  return h("div.segment.foreign", { style }, h("span", {}, card.foreign[0]?.name ?? "outside berth"));
}

/** What a narrow segment has no room to say. @param {Card} card */
function holders(card) {
  const jobs = card.jobs.map(({ id, user, share, used_bytes, idle_for }) => {
    const claim = size(share * card.vram_bytes);
    const use = used_bytes === null ? `claims ${claim}` : `uses ${size(used_bytes)} of ${claim}`;
    return h(
      "span",
      {},
      jobLink(id),
      ` ${user} ${use}`,
      idle_for !== null && h("span.note", {}, `, idle for ${duration(1000 * idle_for)}`),
    );
  });
  const owners = card.foreign
    .map(({ pid, name, user, since }) => `pid ${pid}, ${name}${user && since ? `, of ${user} since ${moment(since)}` : ""}`)
    .join("; ");
  const foreign =
    card.foreign_bytes > 0 && h("span", {}, `${size(card.foreign_bytes)} in use outside berth${owners && ` (${owners})`}`);
  const trouble = troubleOf(card);
  const reserved = card.reserved_for !== null && h("span.note", {}, "reserved for job ", jobLink(card.reserved_for));
  const owner = card.only_for && h("span", {}, `only for ${card.only_for}`);
  return h(
    "div.holders",
    {},
    jobs,
    foreign,
    reserved,
    owner,
    trouble && h("span.trouble", {}, `${trouble[0]}: `, sentence(trouble[1])),
  );
}

/** @param {Worker} worker @param {Card} card @param {Stays} stays */
function cardRow(worker, card, stays) {
  const segments = card.jobs.map((job) => jobSegment(card, job, stays.get(job.id)));
  const total = h("small", {}, ` of ${size(card.vram_bytes)}`);
  const busy = card.utilization !== null && h("small", {}, `${wholePercent(card.utilization)} busy · `);
  return h(
    card.available ? "div.card" : "div.card.unavailable",
    { "data-key": card.index },
    h("span.model", {}, h("b", {}, card.index), " ", card.model.replace(/^NVIDIA /, "")),
    h("div.bar", {}, segments, card.foreign_bytes > 0 && foreignSegment(card)),
    h("span.room", {}, busy, card.available ? [`${size(card.free_bytes)} free`, total] : whyUnavailable(worker, card)),
    holders(card),
  );
}

/** @param {Worker} worker @param {Stays} stays @param {boolean} canClose */
function workerInFull(worker, stays, canClose) {
  const load = `${number(worker.cpus_claimed)} of ${number(worker.cpus)} CPUs`;
  const needsExplaining =
    worker.cards.length === 0 || worker.cards.some((card) => !card.available && !troubleOf(card) && worker.state === "online");
  return h(
    "div.worker",
    { "data-key": worker.name },
    h(
      "div.worker-head",
      {},
      h("h3", {}, canClose ? h("a", { href: addressWith({ worker: null }) }, worker.name) : worker.name),
      worker.state !== "online" && pill(worker.state),
      worker.pool && pill("pool", `pool ${worker.pool}`),
      h("span.muted", {}, dotted(absenceOf(worker), worker.cards.length === 0 && "no GPUs", load)),
    ),
    worker.cards.map((card) => cardRow(worker, card, stays)),
    needsExplaining && worker.notes.map((note) => h("p.muted", {}, sentence(note))),
  );
}

/** @param {Worker} worker @param {Card} card */
function tile(worker, card) {
  const users = [...new Set(card.jobs.map((job) => job.user))];
  const isIdle = card.jobs.some((job) => job.idle_for !== null);
  const trouble = troubleOf(card) || worker.state === "offline" ? "troubled" : "unavailable";
  const kind = !card.available ? trouble : isIdle ? "idle" : card.is_free ? "free" : card.has_outsiders ? "foreign" : "held";
  const style = `--claimed: ${percent(sum(card.jobs.map((job) => job.footprint)))}; --busy: ${percent(card.utilization ?? 0)}`;
  const words = [...users, card.has_outsiders && "outside", !card.available && whyUnavailable(worker, card)].filter(Boolean);
  const text = words.join(", ") || (card.is_free ? "free" : (keptFor(card) ?? "outside"));
  return h(`span.tile.${kind}`, { style }, text);
}

/** @param {Worker} worker */
function workerInBrief(worker) {
  const standing = worker.cards.length ? `${worker.cards.filter((card) => card.is_free).length} free` : "no GPUs";
  return h(
    "a.worker.brief",
    { "data-key": worker.name, href: addressWith({ worker: worker.name }) },
    h("span.name", {}, h("h3", {}, worker.name), worker.state === "online" ? h("span.muted", {}, standing) : pill(worker.state)),
    h(
      "span.tiles",
      {},
      worker.cards.map((card) => tile(worker, card)),
    ),
  );
}

/**
 * @param {Worker[]} workers
 * @param {Stay[]} running
 * @param {string?} opened The name of a worker to show in full.
 * @param {boolean} hasPool
 */
export function cardsPanel(workers, running, opened, hasPool) {
  if (workers.length === 0) {
    const advice = hasPool
      ? "A pool rents one when a job needs it."
      : "Add a machine with `berth join-token` and `berth worker`.";
    return panel("Cards", null, emptyNote("No worker has joined", advice));
  }
  const stays = new Map(running.map((stay) => [stay.job, stay]));
  const isLarge = workers.length > mostWorkersInFull || sum(workers.map(({ cards }) => cards.length)) > mostCardsInFull;
  const legend = [
    ["claimed", "claimed"],
    ["used", isLarge ? "how busy" : "memory in use"],
    ["foreign", "outside berth"],
    ["free", "free"],
  ];
  const keys = legend.map(([kind, text]) => h("span.key", {}, h(`i.${kind}`), text));
  const blocks = workers.map((worker) =>
    isLarge && worker.name !== opened ? workerInBrief(worker) : workerInFull(worker, stays, isLarge),
  );
  return panel("Cards", keys, blocks);
}
