// The log of one attempt on one node, followed for as long as it is on the page.
/** @import {Query} from "./api.js" */
/** @import {Part} from "./attempt-choice.js" */
/** @import {Job} from "./types.js" */
import { isFinal, messageOf, pause, queryString, request } from "./api.js";
import { h, update } from "./dom.js";
import { emptyNote, panel } from "./parts.js";
import { Screen } from "./screen.js";

const mostLines = 5000;
const pollPause = 1000;
// After a piece as large as this, more is probably waiting.
const largePiece = 4096;

class JobLog extends HTMLElement {
  #leaving = new AbortController();
  #notice = h("div.cut");
  #scrolled = h("div");
  #onScreen = h("div");

  connectedCallback() {
    this.#leaving = new AbortController();
    for (const part of [this.#notice, this.#scrolled, this.#onScreen]) part.replaceChildren();
    this.replaceChildren(this.#notice, this.#scrolled, this.#onScreen);
    this.#follow(this.#leaving.signal);
  }

  disconnectedCallback() {
    this.#leaving.abort();
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    const { job, attempt = "", node = "" } = this.dataset;
    const screen = new Screen();
    /** @type {Query} */
    let start = { tail: mostLines, screen: "true" };
    while (!signal.aborted) {
      try {
        const response = await request(`v1/jobs/${job}/log`, { ...start, attempt, node, mixed: "true" }, { signal });
        const bytes = new Uint8Array(await response.arrayBuffer());
        start = { cursor: response.headers.get("berth-cursor") };
        if (response.headers.has("berth-skipped")) screen.leaveRoomAbove();
        const scrolled = await screen.write(bytes);
        if (bytes.length > 0 && !signal.aborted) this.#show(scrolled, screen.lines(), response.headers.has("berth-skipped"));
        const isRunning = response.headers.get("berth-state") === "running";
        if (bytes.length < (isRunning ? largePiece : 1)) await pause(isRunning && !document.hidden ? pollPause : 5 * pollPause);
      } catch (error) {
        if (isFinal(error)) return this.#notice.replaceChildren(messageOf(error));
        await pause(2 * pollPause); // The page's banner tells of an outage.
      }
    }
  }

  /**
   * Lines that have scrolled are left alone, so a selection in them survives.
   * @param {Node[]} scrolled
   * @param {Node[]} onScreen
   * @param {boolean} followsMore
   */
  #show(scrolled, onScreen, followsMore) {
    const wasAtEnd = this.scrollHeight - this.scrollTop - this.clientHeight < 24;
    this.#scrolled.append(...scrolled.slice(-mostLines));
    const excess = this.#scrolled.childElementCount + onScreen.length - mostLines;
    for (let i = 0; i < excess; ++i) this.#scrolled.firstChild?.remove();
    if (followsMore || excess > 0)
      this.#notice.textContent = "Earlier output is left out here. The download has all that was kept.";
    update(this.#onScreen, onScreen);
    if (wasAtEnd) this.scrollTop = this.scrollHeight;
  }
}

customElements.define("job-log", JobLog);

/** @param {Job} job @param {Part} part */
export function logPanel(job, { attempt, node }) {
  // The server gives the results to exactly those who may read the log.
  if (job.results === null) {
    return panel(
      "Log",
      null,
      emptyNote(
        "Not for you to read",
        "A log is for the job's owner, admins and those in its `--share`, and not for a read-only token.",
      ),
    );
  }
  const part = queryString({ attempt: job.history.length > 1 ? attempt : null, node: job.num_nodes > 1 ? node : null });
  const tools = h("a", { href: `logs/${job.id}${part}`, download: "" }, "Download");
  const source = { "data-key": `${job.id} ${attempt} ${node}`, "data-job": job.id, "data-attempt": attempt, "data-node": node };
  return panel(
    "Log",
    tools,
    h("job-log", { ...source, "data-self-updating": true, role: "log", tabindex: 0, "aria-label": "Output" }),
  );
}
