/** @import {Job} from "./types.js" */

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: 2 });
}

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

/** @param {string} time */
export function ago(time) {
  return `${duration(Date.now() - Date.parse(time))} ago`;
}

/** @param {number} time @param {number} span The length of the axis, which decides how much is told. */
export function clock(time, span) {
  const weekday = span > 86_400_000 ? "short" : undefined;
  const second = span < 600_000 ? "2-digit" : undefined;
  return new Date(time).toLocaleTimeString([], { weekday, hour: "2-digit", minute: "2-digit", second, hourCycle: "h23" });
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${(100 * fraction).toFixed(3)}%`;
}

/** @param {{first_id: number, last_id: number}} range */
export function ids(range) {
  return range.first_id === range.last_id ? `${range.first_id}` : `${range.first_id}-${range.last_id}`;
}

/** @param {string} range "7" or "7-12" */
export function jobsNamed(range) {
  return `${/[-,]/.test(range) ? "jobs" : "job"} ${range}`;
}

/** @param {Job} job */
export function commandLine(job) {
  if (job.shell) return job.command[job.command.length - 1];
  return job.command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** @param {Job} job */
export function titleOf(job) {
  return job.name || commandLine(job);
}

/** A batch has one colour everywhere. None is red, which means trouble. @param {number} batch */
export function hueOf(batch) {
  return [168, 318, 262, 90, 192, 48, 290, 130, 240, 32, 212][batch % 11];
}
