// The buttons that change jobs. The server decides whether the viewer may.
/** @import {Row} from "./types.js" */
import { messageOf, post } from "./api.js";
import { byId, h } from "./dom.js";
import { ids, jobsNamed } from "./format.js";

/** @type {Record<string, {label: string, done: string, asksFirst?: boolean}>} */
const actions = {
  approve: { label: "Approve", done: "Approved" },
  reject: { label: "Reject", done: "Rejected", asksFirst: true },
  hold: { label: "Hold", done: "Held" },
  release: { label: "Release", done: "Released" },
  retry: { label: "Retry", done: "Queued again:" },
  cancel: { label: "Cancel", done: "Cancelled", asksFirst: true },
};

let toastTimer = 0;

/** @param {string[]} names @param {string} range */
export function actionButtons(names, range) {
  const buttons = names.map((name) => {
    const { label } = actions[name];
    const attributes = { "data-key": name, "data-action": name, "data-ids": range };
    return h("button", { ...attributes, "aria-label": `${label} ${jobsNamed(range)}` }, label);
  });
  return h("div.buttons", {}, buttons);
}

/** Those that make sense for the row's jobs as they are. @param {Row} row */
export function buttonsFor(row) {
  const { held, queued, running, failed, cancelled, succeeded } = row.states;
  if (row.job.reason === "approval") return actionButtons(["approve", "reject", "cancel"], ids(row));
  const offered = {
    hold: queued,
    release: held,
    retry: failed || cancelled || (succeeded && row.first_id === row.last_id),
    cancel: held || queued || running,
  };
  return actionButtons(Object.entries(offered).filter(([, applies]) => applies).map(([name]) => name), ids(row));
}

/** @param {string} text @param {boolean} isError */
function toast(text, isError) {
  const element = byId("toast");
  element.textContent = text;
  element.classList.toggle("error", isError);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), isError ? 10_000 : 4000);
}

/** @param {string} name @param {string} range @returns {Promise<string?>} The reason given, or null for no. */
function confirmed(name, range) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  const reason = /** @type {HTMLInputElement} */ (dialog.querySelector("input"));
  byId("confirm-question").textContent = `${actions[name].label} ${jobsNamed(range)}?`;
  byId("confirm-yes").textContent = `Yes, ${name}`;
  byId("confirm-reason").hidden = name !== "reject";
  byId("confirm-yes").onclick = () => dialog.close("yes");
  byId("confirm-no").onclick = () => dialog.close();
  reason.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? reason.value : null)));
}

/** @param {string} name @param {string} range */
export async function act(name, range) {
  const reason = actions[name].asksFirst ? await confirmed(name, range) : "";
  if (reason === null) return;
  try {
    const changed = await post(`v1/actions/${name}`, { ids: range, reason });
    const outcome = changed.count ? `${actions[name].done} ${jobsNamed(changed.ids)}` : "Nothing changed";
    toast([outcome, ...changed.warnings].join("; "), false);
  } catch (error) {
    toast(messageOf(error), true);
  }
}
