/** @import {Job} from "./types.js" */

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: 2 });
}

/** For a figure of any size, such as a result. @param {number} value */
export function significant(value) {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${number(count) === "1" ? "" : "s"}`;
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** Those that are there, on one line. @param {(string | false | null | undefined)[]} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {string[]} words */
export function oneOf(words) {
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(words);
}

/** It sorts gpu2 before gpu10. */
export const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Like 512M, 10G, 1.5T. @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return Math.round((bytes / 1024 ** power) * 10) / 10 + ["", "K", "M", "G", "T"][power];
}

/** In its two largest units. @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const counts = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = counts.findIndex(Boolean);
  return counts.map((count, i) => (count && i <= first + 1 ? count + "dhms"[i] : "")).join("") || "0s";
}

let aheadOfBrowser = 0;

/** The server's times are set against its own clock, since the browser's may be wrong. @param {string} serversTime */
export function setClock(serversTime) {
  aheadOfBrowser = Date.parse(serversTime) - Date.now();
}

export function now() {
  return Date.now() + aheadOfBrowser;
}

/** @param {string} time */
export function ago(time) {
  return `${duration(now() - Date.parse(time))} ago`;
}

/** @param {string} time */
export function until(time) {
  return `in ${duration(Date.parse(time) - now())}`;
}

/** @type {Intl.DateTimeFormatOptions} */
const timeOfDay = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
/** @type {Intl.DateTimeFormatOptions} */
const dayOfYear = { month: "short", day: "numeric" };
const momentFormat = new Intl.DateTimeFormat([], { ...dayOfYear, ...timeOfDay, second: "2-digit" });

/** @param {string} time */
export function moment(time) {
  return momentFormat.format(Date.parse(time));
}

/** A label on an axis. @param {number} time @param {number} span The length of the axis, which decides how much is told. */
export function clock(time, span, withDate = span > 43_200_000) {
  return new Date(time).toLocaleString([], {
    ...(withDate && dayOfYear),
    ...timeOfDay,
    second: span < 600_000 ? "2-digit" : undefined,
  });
}

/** For a style. @param {number} fraction */
export function percent(fraction) {
  return `${(100 * fraction).toFixed(3)}%`;
}

/** @param {number} fraction */
export function wholePercent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

/** @param {{first_id: number, last_id: number}} range */
export function ids(range) {
  return range.first_id === range.last_id ? `${range.first_id}` : `${range.first_id}-${range.last_id}`;
}

/** @param {string} range As in "7" or "3,7-12". */
export function jobsNamed(range) {
  const parts = range.split(",");
  return `${/[-,]/.test(range) ? "jobs" : "job"} ${parts.length > 12 ? `${parts.slice(0, 10)},…,${parts.at(-1)}` : range}`;
}

/** @param {Job} job */
export function commandLine(job) {
  if (job.shell) return job.command[job.command.length - 1];
  return job.command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** @param {Job} job */
export function titleOf(job) {
  return job.name || commandLine(job).replaceAll("\n", " ⏎ ") || (job.image ?? "");
}

/** @param {Pick<Job, "sweep">} job */
export function sweepOf(job) {
  return Object.entries(job.sweep)
    .map(([key, value]) => `${key}=${value}`)
    .join(" ");
}

/** @param {Job} job */
export function timeLimit(job) {
  return job.time_limit === null ? "no time limit" : `for up to ${duration(1000 * job.time_limit)}`;
}

/** A batch has one colour everywhere. None is red, which means trouble. @param {number} batch */
export function hueOf(batch) {
  return [168, 318, 262, 90, 192, 48, 290, 130, 240, 32, 212][batch % 11];
}
