// The buttons that change jobs. Each carries its whole request, made from what was drawn beside it.
/** @import {Job, Scene} from "./types.js" */
import { addressWith } from "./address.js";
import { messageOf, post } from "./api.js";
import { byId, h } from "./dom.js";
import { counted, jobsNamed, oneOf } from "./format.js";
import { hasJustActed, isPending, isSettled, whilePending } from "./settling.js";

/**
 * The jobs that a set of buttons stands beside.
 * @typedef {object} Target
 * @property {string} ids
 * @property {string[]} states Those that are shown.
 * @property {Job[]} jobs As many of them as are drawn.
 * @property {boolean} [isFiltered] Others among `ids` are left out for their state.
 */

/** @type {Record<string, {label: string, done: string, from: string[], asksFirst?: boolean}>} */
const actions = {
  approve: { label: "Approve", done: "Approved", from: ["held"] },
  reject: { label: "Reject", done: "Rejected", from: ["held"], asksFirst: true },
  hold: { label: "Hold", done: "Held", from: ["queued"] },
  release: { label: "Release", done: "Released", from: ["held"] },
  retry: { label: "Retry", done: "Queued again:", from: ["failed", "cancelled", "succeeded"] },
  cancel: { label: "Cancel", done: "Cancelled", from: ["running", "queued", "held"], asksFirst: true },
};

let toastTimer = 0;

/** @param {string} ids */
function isOneJob(ids) {
  return /^\d+$/.test(ids);
}

/** @param {Scene} scene @param {Job} job */
function mayManage({ status }, job) {
  return !status.read_only && (status.admin || job.user === status.user);
}

/**
 * The server has the last word; this only keeps back what it would refuse.
 * @param {Scene} scene
 * @param {string} name
 * @param {Job} job
 */
export function isAllowed(scene, name, job) {
  const { admin, shared, user } = scene.status;
  if (!mayManage(scene, job)) return false;
  if (name === "approve") return admin && !(shared && job.user === user);
  return admin || name !== "reject";
}

/** @param {Scene} scene @param {string} name @param {Target} target */
function button(scene, name, { ids, states, jobs, isFiltered }) {
  const { label, from } = actions[name];
  const present = from.filter((state) => states.includes(state));
  // Of several jobs, those that were cancelled are retried only if none has failed, and those that succeeded never.
  const affected = name === "retry" && !isOneJob(ids) ? present.filter((state) => state !== "succeeded").slice(0, 1) : present;
  if (affected.length === 0 || !jobs.every((job) => isAllowed(scene, name, job))) return null;
  // Whoever cancels all of them wants them gone, also one that starts meanwhile.
  const takesAll = name === "cancel" && !isFiltered;
  const guard = takesAll ? {} : { states: affected, seen_event: scene.seenEvent };
  const attributes = {
    "data-key": name,
    "data-action": name,
    "data-request": JSON.stringify({ ids, ...guard }),
    "data-states": (takesAll ? from : affected).join(),
    "data-about": JSON.stringify([ids, affected, jobs[0].needs, jobs[0].time_limit]),
    "aria-label": `${label} ${jobsNamed(ids)}`,
  };
  return h("button", attributes, label);
}

/** @param {Scene} scene @param {Target} target */
export function verdictButtons(scene, target) {
  return ["approve", "reject"].map((name) => button(scene, name, target));
}

/** Those that make sense for the jobs as they are. @param {Scene} scene @param {Target} target */
export function jobButtons(scene, target) {
  const awaitsApproval = target.jobs.every((job) => job.reason === "approval");
  return ["hold", ...(awaitsApproval ? [] : ["release"]), "retry", "cancel"].map((name) => button(scene, name, target));
}

/** @param {string} text @param {"pending" | "done" | "warning" | "error"} kind */
function toast(text, kind) {
  const element = byId("toast");
  element.textContent = text;
  element.dataset.kind = kind;
  clearTimeout(toastTimer);
  if (kind !== "pending") toastTimer = setTimeout(() => element.replaceChildren(), kind === "done" ? 4000 : 10_000);
}

/** The server says how many jobs that is, and what else follows. @param {string} name @param {object} change */
async function showConsequences(name, change) {
  const line = h("span");
  byId("confirm-consequences").replaceChildren(line);
  if (name === "reject") return;
  const tell = (/** @type {{count: number, warnings: string[]}} */ { count, warnings }) =>
    [`That is ${counted(count, "job")}`, ...warnings].join("; ") + ".";
  line.textContent = await post(`v1/actions/${name}`, { ...change, dry_run: true }).then(tell, messageOf);
}

/**
 * @param {string} name
 * @param {{ids: string}} change
 * @param {string[]} states
 * @returns {Promise<string?>} The reason given, or null for no.
 */
function confirmed(name, change, states) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  const reason = /** @type {HTMLInputElement} */ (dialog.querySelector("input"));
  const { ids } = change;
  const subject = isOneJob(ids) ? jobsNamed(ids) : `those of ${jobsNamed(ids)} that are ${oneOf(states)}`;
  byId("confirm-question").textContent = `${actions[name].label} ${subject}?`;
  showConsequences(name, change);
  byId("confirm-succeeded").hidden = !states.includes("succeeded");
  byId("confirm-yes").textContent = `Yes, ${name}`;
  byId("confirm-reason").hidden = name !== "reject";
  byId("confirm-yes").onclick = ({ detail }) => detail <= 1 && dialog.close("yes");
  byId("confirm-no").onclick = ({ detail }) => detail <= 1 && dialog.close();
  reason.onkeydown = (event) => {
    if (event.key !== "Enter" || event.repeat) return;
    event.preventDefault();
    dialog.close("yes");
  };
  reason.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? reason.value : null)));
}

/** The request is read before the question is asked, since the page goes on changing behind it. @param {HTMLElement} pressed */
async function act(pressed) {
  const { action: name = "", request = "", states = "" } = pressed.dataset;
  const { label, done, asksFirst } = actions[name];
  const change = JSON.parse(request);
  const isWeighty = asksFirst || (name === "retry" && (states === "succeeded" || !isOneJob(change.ids)));
  const reason = isWeighty ? await confirmed(name, change, states.split(",")) : "";
  if (reason === null) return;
  // Whoever retries a job wants to follow the new attempt, and not one that they looked at before.
  if (name === "retry") history.replaceState(history.state, "", addressWith({ attempt: null }));
  toast(`${label} ${jobsNamed(change.ids)}: waiting for the server…`, "pending");
  try {
    const { count, ids, warnings } = await whilePending(pressed, post(`v1/actions/${name}`, { ...change, reason }));
    const outcome = count ? `${done} ${jobsNamed(ids)}` : "Nothing changed";
    toast([outcome, ...warnings].join("; "), warnings.length ? "warning" : "done");
  } catch (error) {
    toast(messageOf(error), "error");
  }
}

/** @param {() => void} redraw */
export function listenToButtons(redraw) {
  // A key that is held down would press whatever gets the focus next.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  addEventListener("click", async ({ target, detail }) => {
    const isSecondClick = detail > 1;
    if (!(target instanceof HTMLElement && target.dataset.action) || isSecondClick || isPending(target)) return;
    if (isSettled(target)) {
      await act(target);
      redraw();
    } else if (!hasJustActed()) {
      toast("That row has just moved or changed, so nothing was done to it.", "warning");
    }
  });
}
