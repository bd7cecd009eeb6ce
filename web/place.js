// Keeps the reader's place, which is the scroll position and the focus, across redraws and Back.
import { parseAddress } from "./address.js";
import { byId } from "./dom.js";

/** @type {Map<string, {top: number, link: string | null | undefined}>} */
const places = new Map();
/** @type {(() => "anew" | "back")?} */
let arrive = null;

export function rowLinks() {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]);
}

/** -1 if the focus is in none. */
export function focusedRow() {
  return rowLinks().findIndex((link) => link.closest("[data-key]")?.contains(document.activeElement));
}

/** Only another view or page starts at the top; a sort or a filter does not. @param {string} hash */
function pageOf(hash) {
  const { name, subject, query } = parseAddress(hash);
  return [name, subject, query.get("from"), query.get("page")].join();
}

/** Call it once the address has changed. The next drawing then goes to the right place. @param {string} oldHash */
export function leave(oldHash) {
  places.set(oldHash, { top: scrollY, link: byId("view").querySelector(":focus")?.getAttribute("href") });
  // An entry of the history has a state once it has been visited.
  const known = history.state ? places.get(location.hash) : null;
  history.replaceState({ visited: true }, "");
  arrive = () => {
    if (known)
      rowLinks()
        .find((link) => link.getAttribute("href") === known.link)
        ?.focus();
    if (known || pageOf(oldHash) !== pageOf(location.hash)) scrollTo(0, known?.top ?? 0);
    return known ? "back" : "anew";
  };
}

/**
 * If the focused button goes, its row's link takes over, so that a second Enter never acts.
 * @param {() => void} redraw
 * @param {boolean} isWhole
 */
export function keepingPlace(redraw, isWhole) {
  const focused = byId("view").querySelector(":focus");
  const row = focusedRow();
  const link = rowLinks()[row];
  redraw();
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    const neighbour = arrive || row < 0 ? null : (rowLinks()[row] ?? rowLinks().at(-1));
    [focused, link, neighbour, byId("view")].find((element) => element?.isConnected)?.focus({ preventScroll: true });
  }
  // A view that is still loading can be too short for the old place, so that is sought again.
  if (arrive?.() === "anew" || isWhole) arrive = null;
}

history.scrollRestoration = "manual";
history.replaceState({ visited: true }, "");
