// Picks the view that the address names, and draws it again whenever the server has changed.
/** @import {Approval, Scene, Status} from "./types.js" */
import { act } from "./actions.js";
import { get, messageOf, pause, Refusal } from "./api.js";
import { approvalsView } from "./approvals.js";
import { byId, update } from "./dom.js";
import { jobView } from "./job.js";
import { listenToKeys } from "./keys.js";
import { overview } from "./overview.js";
import { emptyNote } from "./parts.js";
import { poolsView } from "./pools.js";
import { addressWith, batchView, queueView } from "./queue.js";
import { timelineView } from "./timeline.js";

const mostApprovals = 100;

/** @type {Record<string, (scene: Scene) => Promise<Node[]>>} */
const views = {
  queue: queueView,
  timeline: timelineView,
  pools: poolsView,
  approvals: approvalsView,
  jobs: (scene) => (/^\d+$/.test(scene.subject) ? jobView(scene) : batchView(scene)),
};

let visit = new AbortController();
let noteChange = () => {};
let wantsSearch = false;
/** @type {EventSource?} */
let changes = null;

/** @param {string} connection @param {string?} problem */
function showHealth(connection, problem) {
  byId("connection").textContent = connection;
  byId("connection").classList.toggle("live", !problem);
  byId("problem").textContent = problem;
  byId("problem").hidden = !problem;
}

/** @param {string} name @param {string} subject @param {Approval[]} approvals */
function showFrame(name, subject, approvals) {
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${name === "jobs" ? "queue" : name}` ? "page" : null;
  }
  byId("approval-count").textContent = approvals.length + (approvals.length === mostApprovals ? "+" : "");
  byId("approval-count").hidden = approvals.length === 0;
  document.title = name ? `${subject || name} · berth` : "berth";
}

/** @param {AbortSignal} signal */
async function draw(signal) {
  const [path, query] = location.hash.split("?");
  const [, name = "", subject = ""] = path.split("/");
  /** @type {[Status, Approval[]]} */
  const [status, approvals] = await Promise.all([
    get("v1/server", {}, signal),
    get("v1/approvals", { limit: mostApprovals }, signal),
  ]);
  const view = Object.hasOwn(views, name) ? views[name] : overview;
  const nodes = await view({ subject, query: new URLSearchParams(query), status, approvals, signal }).catch((error) => {
    if (error instanceof Refusal && error.status < 500) return [emptyNote("Nothing to show", error.message)];
    throw error;
  });
  signal.throwIfAborted();
  update(byId("view"), nodes);
  showFrame(name, subject, approvals);
  showHealth(status.user, status.storage_error);
  if (wantsSearch) document.getElementById("search")?.focus();
  wantsSearch = false;
}

async function showView() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  while (!signal.aborted) {
    const changed = new Promise((resolve) => (noteChange = () => resolve(null)));
    const started = performance.now();
    await draw(signal).catch((error) => signal.aborted || showHealth("offline", messageOf(error)));
    // A view that is costly for the server is drawn less often.
    await Promise.all([changed, pause(3 * (performance.now() - started))]);
  }
}

/** A hidden tab lets go of its stream, since a browser allows only six connections to a host. */
function followChanges() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("changes");
  changes.onmessage = changes.onerror = () => noteChange();
}

function startSearch() {
  const field = document.getElementById("search");
  if (field) return field.focus();
  wantsSearch = true;
  location.hash = "#/queue";
}

addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLElement && target.dataset.action && target.dataset.ids)) return;
  await act(target.dataset.action, target.dataset.ids);
  showView();
});
addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.id === "search")) return;
  history.replaceState(null, "", addressWith({ search: target.value, from: null }));
  showView();
});
addEventListener("hashchange", () => {
  const field = document.getElementById("search");
  if (field instanceof HTMLInputElement) field.value = new URLSearchParams(location.hash.split("?")[1]).get("search") ?? "";
  scrollTo(0, 0);
  showView();
});
document.addEventListener("visibilitychange", followChanges);
listenToKeys(startSearch);
followChanges();
showView();
