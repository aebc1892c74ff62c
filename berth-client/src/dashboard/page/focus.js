// Where the focus is, across updates and under the arrow keys.

import { all } from "./dom.js";

const STOP = "button[data-port], button[data-checkout]";

/** @param {HTMLElement} root */
function stopsIn(root) {
  return (root.matches(STOP) ? [root] : all(root, STOP)).filter((it) => it.checkVisibility());
}

/**
 * Leaves each `data-roving` card with one control that Tab stops at, so that thousands of ports
 * are not thousands of stops. The arrows reach the rest.
 * @param {HTMLElement} view
 */
export function withOneStopPerCard(view) {
  for (const card of all(view, "[data-roving]")) {
    for (const stop of all(card, STOP).slice(1)) stop.tabIndex = -1;
  }
  return view;
}

/**
 * Before Tab leaves a roving card's control, makes that the card's one stop. Tab then leaves the
 * card in either direction.
 */
export function leaveCard() {
  const from = document.activeElement;
  const card = from?.closest("[data-roving]");
  if (!card || !from?.matches(STOP)) return;
  for (const stop of all(card, STOP)) stop.tabIndex = stop === from ? 0 : -1;
}

/**
 * The control that an arrow key leads to from the focused element.
 * @param {HTMLElement} view
 * @param {string} key
 * @returns {HTMLElement | undefined}
 */
export function neighbour(view, key) {
  const from = document.activeElement;
  const row = from?.closest("[data-row]");
  if (!(from instanceof HTMLElement && row instanceof HTMLElement)) return stopsIn(view)[0];
  const step = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1;
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const stops = stopsIn(row);
    return stops[stops.indexOf(from) + step];
  }
  const rows = all(view, "[data-row]");
  const at = rows.indexOf(row);
  const ahead = step > 0 ? rows.slice(at + 1) : rows.slice(0, at).toReversed();
  const next = ahead.find((it) => stopsIn(it).length > 0);
  const { left } = from.getBoundingClientRect();
  /** @param {HTMLElement} stop */
  const distance = (stop) => Math.abs(stop.getBoundingClientRect().left - left);
  return next && stopsIn(next).toSorted((a, b) => distance(a) - distance(b))[0];
}

/**
 * Notes the focused control, and returns a function that gives it the focus again. If the control
 * has gone by then, its row gets the focus, else a row beside that, else the drawer or the
 * view's tab.
 * @returns {() => void}
 */
export function rememberFocus() {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement) || focused === document.body) return () => {};
  const row = focused.closest("[data-row]");
  const rows = [row, row?.nextElementSibling, row?.previousElementSibling];
  const part = focused.parentElement?.closest("#drawer");
  return () => {
    if (document.activeElement === focused) return;
    const near = rows.flatMap((it) => (it instanceof HTMLElement ? stopsIn(it) : []));
    const candidates = [focused, ...near, part, currentTab()];
    const heir = candidates.find((it) => it?.checkVisibility({ visibilityProperty: true }));
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  };
}

export function currentTab() {
  return all(document, "#tabs [aria-current]")[0];
}

/**
 * The control in the view that stands for what the drawer shows.
 * @param {HTMLElement} view
 */
export function currentStop(view) {
  return all(view, "[aria-current]").flatMap(stopsIn)[0];
}

/**
 * Lengthens a list, and moves the focus from its button to the first of what is new.
 * @param {HTMLElement} button
 * @param {() => void} lengthen
 */
export function focusAdded(button, lengthen) {
  const list = button.parentElement ?? button;
  const known = new Set(all(list, STOP));
  lengthen();
  stopsIn(list).find((it) => !known.has(it))?.focus();
}

/**
 * Where Tab wraps to, if it would otherwise leave `dialog`.
 * @param {HTMLElement} dialog
 * @param {boolean} isBackwards
 */
export function wrapped(dialog, isBackwards) {
  const stops = all(dialog, "a, button");
  const [first, last] = isBackwards ? [stops.at(-1), stops[0]] : [stops[0], stops.at(-1)];
  const from = document.activeElement;
  return from === last || (isBackwards && from === dialog) || !dialog.contains(from) ? first : undefined;
}
