// The page's address holds the view and all of its choices, so that Back, a reload and a bookmark work.
/** @import {Query} from "./api.js" */
import { queryString } from "./api.js";

/** As in "#/name/subject?query". @param {string} hash */
export function parseAddress(hash = location.hash) {
  const [path, query] = hash.split("?");
  const [, name = "", subject = ""] = path.split("/");
  return { name, subject, query: new URLSearchParams(query) };
}

/** This view's address, with some of its query changed. @param {Query} changes */
export function addressWith(changes) {
  const { name, subject, query } = parseAddress();
  return `#/${name}${subject && "/"}${subject}${queryString({ ...Object.fromEntries(query), ...changes })}`;
}

/** The changes that take a list back to its start, which a new filter or search needs. */
export const firstPage = { from: null, page: null };
