// The choice of states that the queue and a batch share.
import { addressWith, firstPage } from "./address.js";
import { choices } from "./parts.js";

export const allStates = ["running", "queued", "held", "succeeded", "failed", "cancelled"];

const filters = [
  ["Running", "running"],
  ["Waiting", "queued,held"],
  ["Failed", "failed"],
  ["Succeeded", "succeeded"],
];

/** @param {URLSearchParams} query */
export function chosenStates(query) {
  return query.get("state")?.split(",") ?? allStates;
}

/**
 * @param {URLSearchParams} query
 * @param {string} unfiltered What the list is called without a filter.
 * @param {string[][]} more
 */
export function stateChoices(query, unfiltered, more = []) {
  const current = query.get("state") ?? "";
  const options = [[unfiltered, ""], ...filters, ...more];
  return choices(
    "State",
    options.map(([text, state]) => [text, addressWith({ state, ...firstPage }), state === current]),
  );
}
