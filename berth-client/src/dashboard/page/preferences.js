// What the reader has chosen, which the browser keeps.

import { byId } from "./dom.js";

const shortcuts = /** @type {HTMLInputElement} */ (byId("shortcuts"));

/** Switching back to the system's theme follows the system again. */
export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem("theme") === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

/** Dictation sets off single keys by accident, so they can be turned off. */
export function hasShortcuts() {
  return shortcuts.checked;
}

export function applyPreferences() {
  applyTheme();
  byId("theme").addEventListener("click", switchTheme);
  shortcuts.checked = localStorage.getItem("shortcuts") !== "false";
  shortcuts.addEventListener("change", () => localStorage.setItem("shortcuts", `${shortcuts.checked}`));
}
