// A job's log, followed for as long as it is on the page.
import { messageOf, pause, Refusal, request } from "./api.js";

const firstLines = 2000;
const mostCharacters = 500_000;
const idlePause = 400;

// eslint-disable-next-line no-control-regex -- colours and cursor moves mean nothing here
const terminalCodes = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))/g;

/** What a terminal would leave of a line that a progress bar has redrawn. @param {string} text */
function settled(text) {
  return text
    .replace(terminalCodes, "")
    .split("\n")
    .map((line) => line.slice(line.lastIndexOf("\r", line.replace(/\r+$/, "").length - 1) + 1))
    .join("\n");
}

class JobLog extends HTMLElement {
  #leaving = new AbortController();
  #decoder = new TextDecoder();
  #openLine = new Text();
  #length = 0;
  #attempt = 0;

  connectedCallback() {
    this.#leaving = new AbortController();
    this.#length = this.#attempt = 0;
    this.replaceChildren((this.#openLine = new Text()));
    this.#follow(this.#leaving.signal);
  }

  disconnectedCallback() {
    this.#leaving.abort();
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    /** @type {string?} */
    let cursor = null;
    while (!signal.aborted) {
      try {
        /** @type {Record<string, string | number>} */
        const start = cursor ? { cursor } : { tail: firstLines };
        const response = await request(`v1/jobs/${this.dataset.job}/log`, { ...start, mixed: "true" }, { signal });
        const bytes = await response.arrayBuffer();
        cursor = response.headers.get("berth-cursor");
        if (bytes.byteLength > 0) this.#take(bytes, response.headers);
        else await pause(response.headers.get("berth-state") === "running" ? idlePause : 3 * idlePause);
      } catch (error) {
        if (error instanceof Refusal && error.status < 500) return this.#write(messageOf(error));
        await pause(5 * idlePause); // the page's banner tells of an outage
      }
    }
  }

  /** @param {ArrayBuffer} bytes @param {Headers} headers */
  #take(bytes, headers) {
    const attempt = Number(headers.get("berth-attempt"));
    if (this.#attempt && attempt !== this.#attempt) this.#write(`\n── attempt ${attempt} ──\n`);
    this.#attempt = attempt;
    this.#write(this.#decoder.decode(bytes, { stream: true }));
  }

  /** Only the unfinished line is rewritten, so a selection in the rest survives. @param {string} piece */
  #write(piece) {
    const wasAtEnd = this.scrollHeight - this.scrollTop - this.clientHeight < 24;
    const text = settled(this.#openLine.data + piece).slice(-mostCharacters);
    const end = text.lastIndexOf("\n") + 1;
    if (end > 0) this.#openLine.before(text.slice(0, end));
    this.#openLine.data = text.slice(end);
    this.#length += end;
    while (this.#length > mostCharacters && this.firstChild instanceof Text) {
      this.#length -= this.firstChild.length;
      this.firstChild.remove();
    }
    if (wasAtEnd) this.scrollTop = this.scrollHeight;
  }
}

customElements.define("job-log", JobLog);
