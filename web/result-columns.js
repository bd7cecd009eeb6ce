// The sweep values and the results of several jobs, as columns.
/** @import {ResultsRow} from "./types.js" */
import { inNaturalOrder, significant } from "./format.js";

/** @typedef {{key: string, name: string, valueOf: (row: ResultsRow) => unknown}} Column */

/** NaN for what is not a number, or text that spells one. @param {unknown} value */
export function numberIn(value) {
  const parsed = typeof value === "number" || (typeof value === "string" && value.trim()) ? Number(value) : NaN;
  return Number.isFinite(parsed) ? parsed : NaN;
}

/** @param {unknown} value */
export function hasDiverged(value) {
  return value === "NaN" || value === "Infinity" || value === "-Infinity";
}

/** @param {unknown} value */
export function textOf(value) {
  if (typeof value === "number") return significant(value);
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** Nested keys are joined by dots, as in `berth results`. @param {object} values @returns {[string, unknown][]} */
export function flattened(values, prefix = "") {
  return Object.entries(values).flatMap(([key, value]) =>
    value instanceof Object && !Array.isArray(value) ? flattened(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );
}

/** @param {ResultsRow[]} rows @param {"sweep" | "results"} part @returns {Column[]} */
export function columnsOf(rows, part) {
  const values = new Map(rows.map((row) => [row, new Map(flattened(row[part] ?? {}))]));
  const names = new Set([...values.values()].flatMap((ofRow) => [...ofRow.keys()]));
  return [...names].map((name) => ({ key: `${part}.${name}`, name, valueOf: (row) => values.get(row)?.get(name) }));
}

/**
 * In either direction, numbers come before text such as NaN, then jobs with no value, and last those that have failed.
 * @param {ResultsRow[]} rows
 * @param {Column} column
 * @param {number} direction
 */
export function sorted(rows, column, direction) {
  const rank = (/** @type {unknown} */ value) => (value === undefined || value === null ? 2 : Number(isNaN(numberIn(value))));
  return rows.toSorted((one, other) => {
    const [a, b] = [column.valueOf(one), column.valueOf(other)];
    const byValue = direction * (rank(a) ? inNaturalOrder(textOf(a), textOf(b)) : numberIn(a) - numberIn(b));
    return Number(one.state === "failed") - Number(other.state === "failed") || rank(a) - rank(b) || byValue;
  });
}

/** @param {Column} column */
export function isSeed({ name }) {
  return /seed/i.test(name);
}
