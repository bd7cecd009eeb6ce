// Requests. Paths are relative, so each carries the secret that is in the page's own address.

/** @typedef {Record<string, string | number | null>} Query */

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The query string, with its "?", of the values that are set. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  return given.map(([name, value], i) => `${i ? "&" : "?"}${name}=${encodeURIComponent(String(value))}`).join("");
}

/** @param {string} path @param {Query} query @param {RequestInit} options */
export async function request(path, query, options) {
  const response = await fetch(path + queryString(query), options);
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
  throw new Refusal(response.status, body.error);
}

/** @param {string} path @param {Query} query @param {AbortSignal} signal @returns {Promise<any>} */
export async function get(path, query, signal) {
  return (await request(path, query, { signal })).json();
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
export async function post(path, body) {
  return (await request(path, {}, { method: "POST", body: JSON.stringify(body) })).json();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Refusal ? error.message : `\`berth web\` does not answer (${error})`;
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
