// Says whether what is on the page is still so.
import { silence } from "./api.js";
import { byId, update } from "./dom.js";
import { duration } from "./format.js";
import { sentence } from "./parts.js";
import { noteButtons } from "./settling.js";

const longestSilence = 4000;
const oldestWithoutNotice = 8000;

export const freshness = {
  user: "connecting",
  /** @type {string?} Why the latest request failed. */
  failure: null,
  /** @type {string?} */
  storageError: null,
  /** @type {number?} */
  drawnAt: null,
};

export function showFreshness() {
  const { user, failure, storageError, drawnAt } = freshness;
  const age = Date.now() - (drawnAt ?? Date.now());
  const outage = failure ?? (silence() > longestSilence ? `The server has not answered for ${duration(silence())}` : null);
  const problem = outage && drawnAt ? `${outage}. What you see is ${duration(age)} old.` : (outage ?? storageError);
  byId("connection").textContent = outage ? "offline" : user;
  byId("connection").classList.toggle("live", !problem);
  if (byId("view").classList.contains("stale") !== (outage !== null)) {
    byId("view").classList.toggle("stale");
    noteButtons();
  }
  update(byId("problem"), sentence(problem ?? ""));
  byId("problem").hidden = !problem;
  byId("age").textContent = duration(age);
  byId("slow").hidden = outage !== null || age < oldestWithoutNotice;
}
