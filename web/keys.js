// Keyboard shortcuts, and the theme that one of them switches.
import { byId } from "./dom.js";
import { focusedRow, rowLinks } from "./place.js";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const root = document.documentElement;
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

function showKeys() {
  /** @type {HTMLDialogElement} */ (byId("keys")).showModal();
}

/** @param {number} step */
function moveAmongRows(step) {
  rowLinks()[Math.max(0, focusedRow() + step)]?.focus();
}

function startSearch() {
  const field = /** @type {HTMLInputElement} */ (byId("search"));
  field.focus();
  field.select();
}

export function listenToKeys() {
  const theme = localStorage.getItem("theme");
  if (theme) document.documentElement.dataset.theme = theme;
  byId("theme").onclick = switchTheme;
  byId("show-keys").onclick = showKeys;
  byId("keys").onclick = () => /** @type {HTMLDialogElement} */ (byId("keys")).close();

  /** @type {Record<string, () => void>} */
  const keys = { "/": startSearch, "?": showKeys, t: switchTheme, j: () => moveAmongRows(1), k: () => moveAmongRows(-1) };
  document.querySelectorAll(".top nav a").forEach((tab, i) => (keys[i + 1] = () => /** @type {HTMLElement} */ (tab).click()));
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target instanceof HTMLInputElement) {
      if (event.key === "Enter") moveAmongRows(1);
      if (event.key === "Enter" || event.key === "Escape") event.preventDefault();
      if (event.key === "Escape") event.target.blur();
    } else if (keys[event.key]) {
      event.preventDefault();
      keys[event.key]();
    }
  });
}
