// Pieces that several views share.
/** @import {Attributes, Child} from "./dom.js" */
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
