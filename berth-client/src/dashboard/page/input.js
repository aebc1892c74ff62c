// What clicks and keys mean.

/** @import { Route } from "./types.js" */
import { all, byId } from "./dom.js";
import { focusAdded, leaveCard, neighbour, wrapped } from "./focus.js";
import { FILTERS } from "./model/filters.js";
import { hasShortcuts, switchTheme } from "./preferences.js";
import { CLOSED, VIEWS, hasDrawer, inView } from "./route.js";

/**
 * @typedef {object} Page What input can do to the page.
 * @property {() => Route} route
 * @property {(change: Partial<Route>) => void} go
 * @property {() => void} showMore
 * @property {() => Partial<Route> | null} searched What Enter in the search opens.
 */

const TOAST_MS = 2500;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const [view, drawer, keys] = [byId("view"), byId("drawer"), byId("keys")];
let toastTimer = 0;
/** Whether the last click opened the drawer. */
let hasOpened = false;

/** @param {Page} page */
export function listen(page) {
  document.addEventListener("click", (event) => onClick(event, page));
  document.addEventListener("keydown", (event) => {
    if (event.key === "Tab") leaveCard();
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
    const act = isPlain && meaningOf(event, page);
    if (!act) return;
    event.preventDefault();
    act();
  });
  search.addEventListener("input", () => page.go({ query: search.value }));
}

/** @param {string} text */
async function copy(text) {
  const toast = byId("toast");
  toast.textContent = await navigator.clipboard.writeText(text).then(
    () => `Copied ${text}`,
    () => "The browser refused to copy. Select the text instead.",
  );
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

/**
 * @param {MouseEvent} event
 * @param {Page} page
 */
function onClick(event, { route, go, showMore }) {
  const { target, detail } = event;
  // The rest of a double click would land on whatever the drawer has moved under the pointer.
  if (hasOpened && detail > 1) return event.preventDefault();
  hasOpened = false;
  const control = target instanceof Element && target.closest("a, button, tr");
  if (!(control instanceof HTMLElement)) return;
  const { port, checkout, copy: text, filter, sort, action } = control.dataset;
  // Selecting text in a row of the table ends in a click on that row.
  if (control.matches("tr") && !getSelection()?.isCollapsed) return;
  if (port || checkout) {
    // Closing the drawer returns to what has the focus, and Safari gives a clicked button none.
    (control.querySelector("button") ?? control).focus({ preventScroll: true });
    go({ port: port ? Number(port) : null, checkout: checkout ?? null });
    hasOpened = true;
  }
  if (text) void copy(text);
  if (sort) go({ sort });
  if (action === "close") go(CLOSED);
  if (action === "clear") go({ query: "", filter: null });
  if (action === "more") focusAdded(control, showMore);
  if (filter !== undefined) go({ filter: FILTERS.find((it) => it === filter && it !== route().filter) ?? null });
}

/**
 * @param {KeyboardEvent} event
 * @param {Page} page
 * @returns {(() => void) | undefined} What the key does here, if the page has a use for it.
 */
function meaningOf({ key, target, shiftKey }, page) {
  const { go } = page;
  const route = page.route();
  const focusNeighbour = () => neighbour(view, key)?.focus();
  if (key === "Tab") {
    const next = drawer.ariaModal === "true" ? wrapped(drawer, shiftKey) : undefined;
    return next && (() => next.focus());
  }
  if (key === "Escape") {
    if (keys.matches(":popover-open")) return undefined;
    if (hasDrawer(route)) return () => go(CLOSED);
    return route.query || route.filter ? () => go({ query: "", filter: null }) : undefined;
  }
  if (target === search) {
    const meant = key === "Enter" && page.searched();
    if (meant) return () => go(meant);
    return key === "Enter" || key === "ArrowDown" ? focusNeighbour : undefined;
  }
  const isInRow = target instanceof HTMLElement && target.matches("#view :is([data-port], [data-checkout])");
  const leavesTabs = key === "ArrowDown" && target instanceof HTMLElement && target.matches("#tabs a");
  if (key.startsWith("Arrow")) return isInRow || leavesTabs ? focusNeighbour : undefined;
  return hasShortcuts() ? shortcut(key, page) : undefined;
}

/**
 * @param {string} key
 * @param {Page} page
 * @returns {(() => void) | undefined}
 */
function shortcut(key, { route, go }) {
  const numbered = VIEWS[Number(key) - 1];
  if (numbered) return () => go(inView(route(), numbered));
  switch (key) {
    case "/":
      return () => {
        if (drawer.ariaModal === "true") go(CLOSED);
        search.focus();
        search.select();
      };
    case "?": return () => keys.togglePopover();
    case "c": return () => all(drawer, "[data-copy]")[0]?.click();
    case "t": return switchTheme;
    default: return undefined;
  }
}
