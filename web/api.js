// Requests. Paths are relative, so each carries the secret that is in the page's own address.

/** @typedef {Record<string, string | number | null>} Query */

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let answeredAt = Date.now();

/** For how many milliseconds the server has said nothing. */
export function silence() {
  return Date.now() - answeredAt;
}

/** The query string, with its "?", of the values that are set. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  return given.map(([name, value], i) => `${i ? "&" : "?"}${name}=${encodeURIComponent(String(value))}`).join("");
}

/** @param {string} path @param {Query} query @param {RequestInit} options */
export async function request(path, query, options) {
  const response = await fetch(path + queryString(query), options);
  if (response.ok) {
    answeredAt = Date.now();
    return response;
  }
  const body = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
  throw new Refusal(response.status, body.error);
}

/** The requests of one drawing of a view. */
export class Reader {
  /** The milliseconds that the server has spent on them. */
  cost = 0;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;
  }

  /** @param {string} path @param {Query} query @returns {Promise<{body: any, next: number?}>} */
  async page(path, query = {}) {
    const response = await request(path, query, { signal: this.signal });
    this.cost += Number(response.headers.get("server-timing")?.split("=")[1] ?? 0);
    const body = await response.json();
    return { body, next: Number(response.headers.get("berth-next") ?? body.next) || null };
  }

  /** @param {string} path @param {Query} query @returns {Promise<any>} */
  async get(path, query = {}) {
    return (await this.page(path, query)).body;
  }

  /**
   * The server looks at only so many jobs for each reply, so a page can be empty and not the last.
   * @param {string} path
   * @param {Query} query
   */
  async *pages(path, query) {
    let page = await this.page(path, query);
    yield page;
    while (page.next !== null) yield (page = await this.page(path, { ...query, from: page.next }));
  }
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
export async function post(path, body) {
  return (await request(path, {}, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Asking again would not help. @param {unknown} error */
export function isFinal(error) {
  return error instanceof Refusal && error.status < 500;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Refusal ? error.message : `\`berth web\` does not answer (${error})`;
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
