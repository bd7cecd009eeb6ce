// Pieces that several views share.
/** @import {Attributes, Child} from "./dom.js" */
/** @import {Scene} from "./types.js" */
import { addressWith, firstPage } from "./address.js";
import { h } from "./dom.js";

/** @param {string} state @param {string} text */
export function pill(state, text = state) {
  return h("span.pill", { "data-state": state }, text);
}

/** The server's sentences put commands in backticks. @param {string} text */
export function sentence(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {Child} aside @param {Child[]} body */
export function panel(title, aside, ...body) {
  const head = h("header", {}, h("h2", {}, title), h("div.aside", {}, aside));
  return h("section.panel", { "data-key": title, "aria-label": title }, head, ...body);
}

/** @param {string} headline @param {string} advice */
export function emptyNote(headline, advice) {
  return h("div.empty", {}, h("strong", {}, headline), h("p", {}, sentence(advice)));
}

/**
 * Every list that leaves something out ends or begins with one.
 * @param {string} text
 * @param {string} [linkText]
 * @param {string} [href]
 */
export function cutNote(text, linkText, href) {
  return h("p.cut", { "data-key": linkText }, sentence(text), " ", linkText && h("a", { href }, linkText));
}

/**
 * The top of a job's or a batch's page.
 * @param {string} ids
 * @param {string} title
 * @param {Child[]} standing
 * @param {Node} tools
 */
export function heading(ids, title, standing, tools) {
  return h(
    "div.job-head",
    { "data-key": ids },
    h("div", {}, h("h1", {}, h("span.muted", {}, ids), " ", title), ...standing),
    tools,
  );
}

/** @param {string} kind @param {Child[]} headings @param {HTMLElement[]} rows */
export function table(kind, headings, rows) {
  const head = h(
    "tr",
    {},
    headings.map((text) => h("th", { scope: "col" }, text)),
  );
  return h("div.sheet", {}, h(`table.${kind}`, {}, h("thead", {}, head), h("tbody", {}, rows)));
}

/** @param {Child[]} cells */
export function tableRow(cells) {
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}

/** Links of which one is current. @param {string} label @param {[string, string, boolean][]} options Text, address, current. */
export function choices(label, options) {
  const links = options.map(([text, href, current]) => h("a", { href, "aria-current": current && "true" }, text));
  return h("nav.choices", { "aria-label": label }, links);
}

/** A view's own search. @param {Scene} scene @param {string} label @param {string} example */
export function searchField({ subject, query }, label, example) {
  const attributes = { type: "search", value: query.get("search"), placeholder: `${label}, as in ${example}` };
  return h("input", { "data-key": subject, ...attributes, "aria-label": label });
}

/**
 * A heading that sorts its table, and turns the order round at a second click.
 * @param {URLSearchParams} query
 * @param {string} key
 * @param {string} text
 */
export function sortLink(query, key, text) {
  const sort = query.get("sort");
  const mark = sort === key ? " ▲" : sort === `-${key}` ? " ▼" : "";
  return h("a", { href: addressWith({ sort: sort === key ? `-${key}` : key }) }, text + mark);
}

/** The key that the address sorts by, and 1 or -1. @param {URLSearchParams} query */
export function chosenOrder(query) {
  const sort = query.get("sort") ?? "";
  return { key: sort.replace(/^-/, ""), direction: sort.startsWith("-") ? -1 : 1 };
}

/** @param {string[]} spans @param {string} current */
export function spanChoices(spans, current) {
  return choices(
    "Span",
    spans.map((span) => [span, addressWith({ since: span, ...firstPage }), span === current]),
  );
}

/** @param {string | number} ids @param {Attributes} attributes */
export function jobLink(ids, attributes = {}) {
  return h("a.id", { href: `#/jobs/${ids}`, ...attributes }, ids);
}
