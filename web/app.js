// Picks the view that the address names, and draws it again whenever the server has changed.
/** @import {Child} from "./dom.js" */
/** @import {Scene} from "./types.js" */
import { listenToButtons } from "./actions.js";
import { addressWith, firstPage, parseAddress } from "./address.js";
import { isFinal, messageOf, pause, queryString, Reader } from "./api.js";
import { approvalsView } from "./approvals.js";
import { batchView } from "./batch.js";
import { byId, update } from "./dom.js";
import { setClock } from "./format.js";
import { freshness, showFreshness } from "./freshness.js";
import { jobView } from "./job.js";
import { listenToKeys } from "./keys.js";
import { overview } from "./overview.js";
import { emptyNote } from "./parts.js";
import { keepingPlace, leave } from "./place.js";
import { poolsView } from "./pools.js";
import { queueView } from "./queue.js";
import { noteButtons } from "./settling.js";
import { timelineView } from "./timeline.js";
import { usageView } from "./usage.js";

const pollPause = 1000;
// Measurements and ages change without an event.
const longestWithoutDrawing = 3000;
// A view rests this many times as long as the server took for it, which holds a page to about 1% of a core.
const restPerCost = 100;

/** @type {Record<string, (scene: Scene) => Promise<Child[]>>} */
const views = {
  "": overview,
  queue: queueView,
  timeline: timelineView,
  pools: poolsView,
  approvals: approvalsView,
  usage: usageView,
  jobs: (scene) => (/^\d+$/.test(scene.subject) ? jobView(scene) : batchView(scene)),
};

let visit = new AbortController();

/** @param {string} name @param {Scene} scene */
function showFrame(name, { subject, status, approvals }) {
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${name === "jobs" ? "queue" : name}` ? "page" : null;
  }
  byId("approval-count").textContent = approvals.body.length + (approvals.next ? "+" : "");
  byId("approval-count").hidden = approvals.body.length === 0;
  document.title = name ? `${subject || name} · berth` : "berth";
  Object.assign(freshness, { user: status.user, storageError: status.storage_error, drawnAt: Date.now() });
}

/** @param {Reader} reader @param {number} seenEvent @param {boolean} showsProgress */
async function draw(reader, seenEvent, showsProgress) {
  const { name, subject, query } = parseAddress();
  const [status, approvals] = await Promise.all([reader.get("v1/server"), reader.page("v1/approvals")]);
  setClock(status.now);
  const show = (/** @type {Child[]} */ nodes, isWhole = true) => {
    reader.signal.throwIfAborted();
    keepingPlace(() => update(byId("view"), nodes), isWhole);
    showFrame(name, scene);
    noteButtons();
  };
  /** @type {Scene} */
  const scene = {
    subject,
    query,
    status,
    approvals,
    reader,
    seenEvent,
    showMeanwhile: (nodes) => showsProgress && show(nodes, false),
  };
  if (!Object.hasOwn(views, name)) return show([emptyNote("Nothing to show", "The dashboard has no such view.")]);
  try {
    show(await views[name](scene));
  } catch (error) {
    if (!isFinal(error)) throw error;
    show([emptyNote("Nothing to show", messageOf(error))]);
  }
}

/** @param {boolean} isNew The address has changed, so part of a view is better than the one before. */
async function follow(isNew) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  let drawn = { event: -1, at: -Infinity, cost: 0 };
  while (!signal.aborted && !document.hidden) {
    try {
      const reader = new Reader(signal);
      // It is read first, so that whatever the view misses counts as a change after it.
      const event = Number((await reader.page("v1/events", { tail: 0 })).next) - 1;
      const age = performance.now() - drawn.at;
      const isDue = event !== drawn.event || age >= longestWithoutDrawing;
      if (freshness.failure || (isDue && age >= restPerCost * drawn.cost)) {
        await draw(reader, event, isNew && drawn.event < 0);
        drawn = { event, at: performance.now(), cost: reader.cost };
      }
      freshness.failure = null;
    } catch (error) {
      if (signal.aborted) return;
      freshness.failure = messageOf(error);
      if (isNew && drawn.event < 0) {
        update(byId("view"), [emptyNote("This view cannot be loaded", "It appears once the server answers.")]);
        freshness.drawnAt = null;
      }
    }
    showFreshness();
    await pause(pollPause);
  }
}

function fillSearchFields() {
  const { name, query } = parseAddress();
  for (const field of document.querySelectorAll("input[type=search]")) {
    const isForThisView = (field.id === "search") === (name === "queue");
    /** @type {HTMLInputElement} */ (field).value = (isForThisView && query.get("search")) || "";
  }
}

/** What is shown does not answer a new search or filter, so nothing in it may be chosen until the next drawing. */
function markAsStale() {
  for (const stale of byId("view").querySelectorAll(".sheet, .approval, .job-head .buttons, header [data-row]"))
    stale.setAttribute("inert", "");
}

/** The field in the header searches the queue from any view. @param {HTMLInputElement} field */
function search(field) {
  const oldHash = location.hash;
  const { name, query } = parseAddress();
  const isElsewhere = field.id === "search" && name !== "queue";
  const address = isElsewhere
    ? `#/queue${queryString({ search: field.value })}`
    : addressWith({ search: field.value, ...firstPage });
  // A whole search is one step of the history.
  if (isElsewhere || !query.has("search")) {
    history.pushState(null, "", address);
    leave(oldHash);
  } else {
    history.replaceState(history.state, "", address);
  }
  markAsStale();
  follow(true);
}

addEventListener("input", ({ target }) => target instanceof HTMLInputElement && target.type === "search" && search(target));
addEventListener("hashchange", ({ oldURL }) => {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const oldHash = new URL(oldURL).hash;
  leave(oldHash);
  if (["search", "state"].some((name) => parseAddress(oldHash).query.get(name) !== parseAddress().query.get(name))) markAsStale();
  fillSearchFields();
  follow(true);
});
document.addEventListener("visibilitychange", () => follow(freshness.drawnAt === null));
byId("refresh").onclick = () => follow(false);
new ResizeObserver(() => document.body.style.setProperty("--frame", `${byId("frame").offsetHeight}px`)).observe(byId("frame"));
setInterval(showFreshness, pollPause);
listenToButtons(() => follow(false));
listenToKeys();
fillSearchFields();
follow(true);
