// The page's state, and what changes it.

/** @import { Detail, Link, Model, Route, Scene, ViewName } from "./types.js" */
import { follow, readDetail } from "./connection.js";
import { all, byId, patch } from "./dom.js";
import { neighbour, rememberFocus, withOneStopPerCard } from "./keyboard.js";
import { index, select } from "./model.js";
import { VIEWS, fragmentOf, parsePort, parseRoute } from "./route.js";
import { activityView } from "./views/activity.js";
import { drawerView } from "./views/drawer.js";
import { filters, linkState, notices, tabs } from "./views/frame.js";
import { mapView } from "./views/map.js";
import { policyView } from "./views/policy.js";
import { portsView } from "./views/ports.js";
import { sessionsView } from "./views/sessions.js";
import { FILTERS } from "./words.js";

/** @type {Record<ViewName, (scene: Scene) => HTMLElement>} */
const DRAW = {
  map: mapView,
  ports: portsView,
  sessions: sessionsView,
  activity: activityView,
  policy: policyView,
};
const PAGE_ROWS = 200;
const TOAST_MS = 1800;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const [view, drawer] = [byId("view"), byId("drawer")];

let route = parseRoute(location.hash);
let limit = PAGE_ROWS;
/** @type {Link} */
let link = { status: "connecting" };
/** @type {Model | null} */
let model = null;
/** @type {Detail | null} */
let detail = null;
/** Gives the focus back to what opened the drawer. */
let returnFocus = () => {};
let toastTimer = 0;

function render() {
  const isLost = link.status !== "live" && link.status !== "connecting";
  const attention = model?.report.summary.attention;
  document.title = isLost ? "berth (disconnected)" : attention ? `(${attention}) berth` : "berth";
  document.body.classList.toggle("disconnected", isLost);
  if (search.value !== route.query) search.value = route.query;
  patch(byId("tabs"), tabs(model, route));
  patch(byId("link"), [linkState(link)]);
  patch(byId("notices"), notices(model, link));
  if (!model) return;
  const hasFilters = (route.view === "map" || route.view === "ports") && model.records.size > 0;
  const scene = { model, route, limit, shown: select(model, route) };
  const restoreFocus = rememberFocus(view);
  patch(byId("filters"), hasFilters ? [filters(model, route)] : []);
  patch(view, [withOneStopPerCard(DRAW[route.view](scene))]);
  restoreFocus();
  renderDrawer();
}

function renderDrawer() {
  const { port } = route;
  const known = detail?.record.port === port ? detail : null;
  patch(drawer, model && port ? drawerView(model, port, known) : []);
  drawer.hidden = !drawer.hasChildNodes();
}

async function refreshDetail() {
  const fresh = route.port && (await readDetail(route.port));
  if (fresh && fresh.record.port === route.port) {
    detail = fresh;
    renderDrawer();
  }
}

/** @param {Partial<Route>} change */
function go(change) {
  const before = route;
  route = { ...route, ...change };
  if (route.view !== before.view || route.query !== before.query) limit = PAGE_ROWS;
  render();
  if (route.view !== before.view) scrollTo(0, 0);
  if (route.port !== before.port) void refreshDetail();
  history.replaceState(null, "", fragmentOf(route));
}

/** @param {number} port */
function openDrawer(port) {
  returnFocus = document.activeElement === search ? () => search.focus() : rememberFocus(view);
  go({ port });
  drawer.focus();
}

function closeDrawer() {
  go({ port: null });
  returnFocus();
}

/** @param {string} text */
async function copy(text) {
  const toast = byId("toast");
  toast.textContent = await navigator.clipboard.writeText(text).then(
    () => `Copied ${text}`,
    () => "The browser refused to copy. Select the command instead.",
  );
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem("theme") === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}

/** @type {Record<string, () => void>} */
const ACTIONS = {
  close: closeDrawer,
  clear: () => go({ query: "", filter: null }),
  more: () => {
    limit *= 2;
    render();
  },
};

/** @type {Record<string, () => void>} */
const KEYS = {
  "/": () => {
    search.focus();
    search.select();
  },
  "?": () => byId("keys").togglePopover(),
  c: () => all(drawer, "[data-copy]")[0]?.click(),
  t: switchTheme,
  ...Object.fromEntries(VIEWS.map((name, at) => [at + 1, () => go({ view: name, port: null })])),
};

/** @param {MouseEvent} event */
function onClick({ target }) {
  const control = target instanceof Element && target.closest("button, tr");
  if (!(control instanceof HTMLElement)) return;
  const { port, copy: text, filter, sort, action } = control.dataset;
  if (port) openDrawer(Number(port));
  if (text) void copy(text);
  if (sort) go({ sort });
  if (action) ACTIONS[action]?.();
  if (filter !== undefined) {
    go({ filter: FILTERS.find((it) => it === filter && it !== route.filter) ?? null });
  }
}

/**
 * @param {KeyboardEvent} event
 * @returns {(() => void) | undefined} What the key does here, if the page has a use for it.
 */
function meaningOf({ key, target }) {
  const focusNeighbour = () => neighbour(view, key)?.focus();
  if (key === "Escape") {
    if (byId("keys").matches(":popover-open")) return undefined;
    if (route.port) return closeDrawer;
    return route.query || route.filter ? ACTIONS.clear : () => search.blur();
  }
  if (target === search) {
    const port = parsePort(search.value);
    if (key === "Enter" && port) return () => openDrawer(port);
    return key === "Enter" || key === "ArrowDown" ? focusNeighbour : undefined;
  }
  const isOnPort = target instanceof HTMLElement && target.dataset.port;
  const entersView = target === document.body && key === "ArrowRight";
  return key.startsWith("Arrow") && (isOnPort || entersView) ? focusNeighbour : KEYS[key];
}

document.addEventListener("click", onClick);
document.addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
  const act = isPlain && meaningOf(event);
  if (!act) return;
  event.preventDefault();
  act();
});
search.addEventListener("input", () => go({ query: search.value }));
byId("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", () => go(parseRoute(location.hash)));

applyTheme();
render();
await follow(
  (snapshot) => {
    [model, link] = [index(snapshot), { status: "live" }];
    render();
    void refreshDetail();
  },
  (lost) => {
    link = lost;
    render();
  },
);
