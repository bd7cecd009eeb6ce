// A click is meant for what stood under the pointer a moment ago. So a button that has just appeared, moved or changed
// its meaning takes none, and nor does one whose request is under way.

const settlingTime = 500;
// A second tap so soon after an action belongs to the first, so what has moved under it meanwhile waits for longer.
const longestDoubleTap = 1500;

let actedAt = -Infinity;

/** @type {WeakMap<Element, {look: string, since: number}>} */
const seen = new WeakMap();
/** @type {WeakSet<Element>} */
const pending = new WeakSet();

function actionButtons() {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-action]")]);
}

export function hasJustActed() {
  return performance.now() - actedAt < longestDoubleTap;
}

/** @param {Element} button */
export function isSettled(button) {
  const since = seen.get(button)?.since ?? Infinity;
  return performance.now() - since >= settlingTime && !(since > actedAt && hasJustActed());
}

/** @param {Element} button */
export function isPending(button) {
  return pending.has(button);
}

function markButtons() {
  for (const button of actionButtons()) {
    button.ariaBusy = isPending(button) ? "true" : null;
    button.ariaDisabled = isPending(button) || !isSettled(button) ? "true" : null;
  }
}

/** Call it after each drawing. */
export function noteButtons() {
  for (const button of actionButtons()) {
    const { left, top } = button.getBoundingClientRect();
    const look = [Math.round(left), Math.round(top + scrollY), button.dataset.about].join();
    if (seen.get(button)?.look !== look) seen.set(button, { look, since: performance.now() });
  }
  markButtons();
  setTimeout(markButtons, settlingTime + 10);
}

/** @template T @param {Element} button @param {Promise<T>} work */
export async function whilePending(button, work) {
  actedAt = performance.now();
  setTimeout(markButtons, longestDoubleTap + 10);
  pending.add(button);
  markButtons();
  try {
    return await work;
  } finally {
    pending.delete(button);
    markButtons();
  }
}
