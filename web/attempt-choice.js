// The attempt and the node that a job's page is about. Its log and its plots both follow that choice.
/** @import {Job, Scene} from "./types.js" */
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { choices } from "./parts.js";

/** @typedef {{attempt: number, node: number, isLatest: boolean}} Part */

/** By default it is the latest attempt, on the node that failed first. @param {Scene} scene @param {Job} job @returns {Part} */
export function chosenPart({ query }, job) {
  const attempt = Math.min(job.history.length, Number(query.get("attempt")) || Infinity);
  const isLatest = attempt === job.history.length;
  return { attempt, isLatest, node: Number(query.get("node") ?? job.history[attempt - 1]?.failed_rank) || 0 };
}

/**
 * @param {"attempt" | "node"} name
 * @param {number[]} numbers
 * @param {number} chosen
 * @param {number} [latest] It needs no address.
 */
function numberChoices(name, numbers, chosen, latest) {
  const links = choices(
    name,
    numbers.map((each) => [String(each), addressWith({ [name]: each === latest ? null : each }), each === chosen]),
  );
  return numbers.length > 1 && h("div.aside", {}, name, links);
}

/** @param {Job} job @param {Part} part */
export function partChoices({ history, num_nodes }, { attempt, node, isLatest }) {
  const attempts = history.map((_, i) => i + 1);
  const earlier = `Below is attempt ${attempt} of ${history.length}, which is not the latest: ${history[attempt - 1].outcome}`;
  return (
    (history.length > 1 || num_nodes > 1) &&
    h(
      "div.aside.part",
      { "data-key": "part" },
      numberChoices("attempt", attempts, attempt, history.length),
      numberChoices("node", [...Array(num_nodes).keys()], node),
      !isLatest && h("span.note", {}, earlier),
    )
  );
}
