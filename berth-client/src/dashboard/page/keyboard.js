// Moving among ports. Each card is one stop for Tab, and the arrows move within and between
// cards, so that thousands of ports are not thousands of stops.

import { all } from "./dom.js";

const PORT = "button[data-port]";

/**
 * Leaves each card of a view with one port that Tab stops at.
 * @param {HTMLElement} view
 */
export function withOneStopPerCard(view) {
  const cards = view.matches("[data-roving]") ? [view] : all(view, "[data-roving]");
  for (const card of cards) {
    const ports = all(card, PORT);
    // Narrow windows hide the free ones.
    const stop = ports.find((port) => port.dataset.state !== "free") ?? ports[0];
    for (const port of ports) if (port !== stop) port.tabIndex = -1;
  }
  return view;
}

/** @param {HTMLElement} root */
function portsIn(root) {
  return (root.matches(PORT) ? [root] : all(root, PORT)).filter((it) => it.checkVisibility());
}

/**
 * The port that an arrow key leads to from the focused element.
 * @param {HTMLElement} view
 * @param {string} key
 * @returns {HTMLElement | undefined}
 */
export function neighbour(view, key) {
  const from = document.activeElement;
  const row = from?.closest("[data-row]");
  if (!(from instanceof HTMLElement && row instanceof HTMLElement)) return portsIn(view)[0];
  const step = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1;
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const ports = portsIn(row);
    return ports[ports.indexOf(from) + step];
  }
  const rows = all(view, "[data-row]");
  const at = rows.indexOf(row);
  const ahead = step > 0 ? rows.slice(at + 1) : rows.slice(0, at).toReversed();
  const next = ahead.find((it) => portsIn(it).length > 0);
  const { left } = from.getBoundingClientRect();
  /** @param {HTMLElement} port */
  const distance = (port) => Math.abs(port.getBoundingClientRect().left - left);
  return next && portsIn(next).toSorted((a, b) => distance(a) - distance(b))[0];
}

/**
 * Notes the focused port, and returns a function that focuses it again wherever it has moved.
 * @param {HTMLElement} view
 * @returns {() => void}
 */
export function rememberFocus(view) {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement && focused.dataset.port)) return () => {};
  const { className, dataset: { port } } = focused;
  return () => {
    const twins = all(view, `button[data-port="${port}"]`).filter((it) => it.className === className);
    (twins.includes(focused) ? focused : twins[0])?.focus({ preventScroll: true });
  };
}
