// Where the reader was in each entry of the browser's history, for Back and for a reload. The
// browser cannot restore that itself, since the page is drawn only once the daemon has answered.

/** @typedef {{ pages: number, top: number }} Position */

/** Browsers limit how often an entry may be rewritten. */
const SETTLE_MS = 150;

/** @returns {Position} A link leads to the top of its view. */
export function savedPosition() {
  return { pages: history.state?.pages ?? 1, top: history.state?.top ?? 0 };
}

/**
 * Keeps the current entry's position up to date.
 * @param {() => number | null} pages Null until the page has gone back to the saved position.
 * @returns {() => void} Saves it at once, as is needed before the entry is left.
 */
export function keepPosition(pages) {
  const save = () => {
    if (pages() !== null) history.replaceState({ pages: pages(), top: scrollY }, "");
  };
  let timer = 0;
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, SETTLE_MS);
  });
  addEventListener("click", save, { capture: true });
  addEventListener("beforeunload", save);
  return save;
}

/**
 * Changes the layout, and scrolls so that `anchor` stays at its height in the window.
 * @param {Element | undefined} anchor
 * @param {() => void} change
 */
export function holding(anchor, change) {
  const before = anchor?.getBoundingClientRect().top;
  change();
  if (before !== undefined && anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - before);
}
