/** @import {Card, Holder, Pool, Scene, Timeline, Worker} from "./types.js" */
import { oldestApprovals } from "./approvals.js";
import { absenceOf, troubleOf } from "./card-state.js";
import { cardsPanel } from "./cards.js";
import { h } from "./dom.js";
import { counted, duration, inNaturalOrder, number, size, sum } from "./format.js";
import { cutNote, jobLink, panel, pill, sentence } from "./parts.js";
import { newestJobs } from "./queue.js";

const mostConcerns = 12;

/** @param {string} label @param {string} value @param {string} rest */
function figure(label, value, rest) {
  return h("div.figure", {}, h("span.muted", {}, label), h("div", {}, h("b", {}, value), " ", h("span.muted", {}, rest)));
}

/** @param {Scene} scene @param {Card[]} cards */
function figures({ status }, cards) {
  const available = cards.filter((card) => card.available && (card.only_for ?? status.user) === status.user);
  const free = sum(available.map((card) => card.free_bytes));
  const claimed = sum(cards.flatMap((card) => card.jobs.map((job) => job.share)));
  return h(
    "div.figures",
    {},
    figure("Cards wholly free", number(cards.filter((card) => card.is_free).length), `of ${cards.length}`),
    figure("GPU memory free", size(free), `of ${size(sum(available.map((card) => card.vram_bytes)))}`),
    figure("Running", number(status.running), `on ${counted(claimed, "card")}`),
    figure("Waiting", number(status.waiting), status.waiting === 1 ? "job" : "jobs"),
  );
}

/** As `berth who` has it. @param {Holder} holder */
function holding({ user, gpus, max_gpus, idle_gpus, waiting, outside }) {
  const facts = [
    counted(gpus, "card") + (max_gpus === null ? "" : ` of ${number(max_gpus)} allowed`),
    idle_gpus > 0 && `${number(idle_gpus)} idle`,
    waiting > 0 && `${counted(waiting, "job")} waiting`,
    outside.length > 0 && `${size(sum(outside.map((use) => use.vram_bytes)))} outside berth`,
  ];
  return h("span", {}, h("b", {}, user), ` ${facts.filter(Boolean).join(", ")}`);
}

/** @param {Holder[]} holders */
function whoHoldsWhat(holders) {
  return holders.length > 1 && h("p.shares", { "data-key": "shares" }, h("span.muted", {}, "Held by"), holders.map(holding));
}

/** Cards that have the same trouble share a line. @param {Worker} worker */
function badCards({ name, cards }) {
  const troubled = cards.flatMap((card) => (troubleOf(card) ? [{ index: card.index, trouble: troubleOf(card) ?? [] }] : []));
  return [...Map.groupBy(troubled, ({ trouble }) => trouble.join()).values()].map((alike) => {
    const [word = "", cause = ""] = alike[0].trouble;
    return [
      pill(word),
      ` ${name}, card${alike.length > 1 ? "s" : ""} ${alike.map(({ index }) => index).join(", ")}: `,
      ...sentence(cause),
    ];
  });
}

/** @param {Worker} worker */
function idleJobs({ name, cards }) {
  const jobs = new Map(cards.flatMap((card) => card.jobs).map((job) => [job.id, job]));
  return [...jobs.values()].flatMap(({ id, user, idle_for }) =>
    idle_for === null ? [] : [[pill("idle"), ` ${name}: job `, jobLink(id), ` of ${user}, for ${duration(1000 * idle_for)}`]],
  );
}

/**
 * What someone could do something about. The worst comes first, since the list is cut.
 * @param {Scene} scene
 * @param {Worker[]} workers
 * @param {Pool[]} pools
 */
function concernsPanel({ query }, workers, pools) {
  const absent = (/** @type {string} */ state) =>
    workers.filter((worker) => worker.state === state).map((worker) => [pill(state), ` ${worker.name}: ${absenceOf(worker)}`]);
  const poolsIn = (/** @type {string} */ state) =>
    pools
      .filter((pool) => pool.state === state)
      .map(({ name, error }) => [pill(state), " ", h("a", { href: "#/pools" }, `pool ${name}`), ": ", ...sentence(error ?? "")]);
  const concerns = [
    ...workers.flatMap(badCards),
    ...poolsIn("paused"),
    ...absent("offline"),
    ...poolsIn("backoff"),
    ...workers.flatMap(idleJobs),
    ...absent("draining"),
  ];
  const shown = concerns.slice(0, query.has("concerns") ? Infinity : mostConcerns);
  const more = shown.length < concerns.length && cutNote(`${shown.length} of ${concerns.length}.`, "See all", "#/?concerns=all");
  return (
    shown.length > 0 &&
    panel(
      "Needs attention",
      null,
      h(
        "div.body",
        {},
        shown.map((concern) => h("p", {}, concern)),
      ),
      more,
    )
  );
}

/** @param {Scene} scene */
export async function overview(scene) {
  /** @type {[Worker[], Pool[], Holder[], Timeline, HTMLElement]} */
  const [workers, pools, holders, now, queue] = await Promise.all([
    scene.reader.get("v1/workers"),
    scene.reader.get("v1/pools"),
    scene.status.shared ? scene.reader.get("v1/who") : [],
    scene.reader.get("v1/timeline", { since: "0s" }),
    newestJobs(scene),
  ]);
  workers.sort((a, b) => inNaturalOrder(a.name, b.name));
  const cards = workers.flatMap((worker) => worker.cards);
  return [
    figures(scene, cards),
    whoHoldsWhat(holders),
    concernsPanel(scene, workers, pools),
    cardsPanel(workers, now.stays, scene.query.get("worker"), pools.length > 0),
    oldestApprovals(scene),
    queue,
  ];
}
