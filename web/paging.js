// The ways through a list that is longer than a page.
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { number } from "./format.js";

export const pageSize = 100;

/**
 * For a list whose length is not known.
 * @param {URLSearchParams} query
 * @param {number?} next
 * @param {string} rest Says what is left out.
 */
export function pager(query, next, rest) {
  const first = query.has("from") && h("a", { href: addressWith({ from: null }) }, "First page");
  const onward = next !== null && [
    h("span", {}, rest),
    h("a", { "data-key": "next", href: addressWith({ from: next }) }, "Next page"),
  ];
  return (first || onward) && h("nav.pager", { "aria-label": "Pages" }, first, onward);
}

/**
 * The part of a list of known length that the address asks for, and links to the others.
 * @param {URLSearchParams} query
 * @param {number} count
 */
export function numberedPage(query, count) {
  const last = Math.max(1, Math.ceil(count / pageSize));
  const page = Math.min(last, Math.max(1, Math.floor(Number(query.get("page"))) || 1));
  const start = (page - 1) * pageSize;
  const end = Math.min(count, start + pageSize);
  const link = (/** @type {string} */ text, /** @type {number} */ to) =>
    to !== page && to >= 1 && to <= last && h("a", { "data-key": text, href: addressWith({ page: to }) }, text);
  const position = h("span", {}, `${number(start + 1)} to ${number(end)} of ${number(count)}`);
  const links = [link("First", 1), link("Previous", page - 1), position, link("Next page", page + 1), link("Last", last)];
  return { start, end, links: last > 1 && h("nav.pager", { "aria-label": "Pages" }, links) };
}
