// How a card and a worker stand, in words.
/** @import {Card, Worker} from "./types.js" */
import { ago } from "./format.js";

/** What is wrong with the card itself, as a word and its cause. @param {Card} card @returns {[string, string]?} */
export function troubleOf(card) {
  if (card.mode === "lost") return ["lost", card.health_detail ?? "the driver has lost it"];
  if (card.mode === "prohibited") return ["prohibited", "its compute mode allows no process"];
  if (card.health !== "ok") return [card.health, card.health_detail ?? ""];
  return card.driver_trouble ? ["unreadable", card.driver_trouble] : null;
}

/** Why a card without jobs is not free for everyone. @param {Card} card */
export function keptFor({ reserved_for, only_for }) {
  return reserved_for !== null ? "reserved" : only_for && `only ${only_for}`;
}

/** One word for why no job starts on it. @param {Worker} worker @param {Card} card */
export function whyUnavailable(worker, card) {
  if (card.switched_off) return "switched off";
  return card.draining || worker.state === "offline" ? worker.state : (troubleOf(card)?.[0] ?? "unavailable");
}

/** @param {Worker} worker */
export function absenceOf({ state, last_seen, drain_reason }) {
  if (state === "offline") return last_seen ? `last seen ${ago(last_seen)}` : "it has not joined yet";
  return state === "draining" ? (drain_reason ?? "it takes no more jobs") : null;
}
