// The page's state, and what changes it.

/** @import { Entry, Finding, Link, Model, Overview, PortEvent, Route, Scene } from "./types.js" */
import { follow, reread } from "./connection.js";
import { byId, patch } from "./dom.js";
import { currentStop, currentTab, rememberFocus, withOneStopPerCard } from "./focus.js";
import { listen } from "./input.js";
import { Lazy } from "./lazy.js";
import { index } from "./model/index.js";
import { entriesOf, matcher, meantBy, prepareSearch } from "./model/search.js";
import { applyPreferences } from "./preferences.js";
import { fragmentOf, hasDrawer, parseRoute } from "./route.js";
import { drawerView } from "./views/drawer.js";
import { isLost, linkState, outage, tabs, title, warnings } from "./views/frame.js";
import { pageOf } from "./views/index.js";
import { holding, keepPosition, savedPosition } from "./visits.js";

/** `berth doctor` runs other programs, so its findings are renewed only this often. */
const CHECKUP_MS = 60_000;
const REDRAW_MS = 10_000;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const [view, drawer] = [byId("view"), byId("drawer")];
/** Below this width the drawer fills the window. drawer.css has the same figure. */
const narrow = matchMedia("(width < 900px)");

let route = parseRoute(location.hash);
let { pages } = savedPosition();
/** @type {number | null} Where to scroll to, once there is enough on the page. */
let wantedTop = savedPosition().top;
const savePosition = keepPosition(() => (wantedTop === null ? pages : null));
/** @type {Link} */
let link = { status: "connecting" };
/** @type {Model | null} */
let model = null;
/** @type {{ overview?: Overview, at: number }} What the model was made from, and when it was last drawn. */
let shown = { at: 0 };
/** @type {Lazy<PortEvent[]>} */
const events = new Lazy("history", render);
/** @type {Lazy<{ findings: Finding[] }>} */
const checkup = new Lazy("checkup", render);
/** @type {{ events: PortEvent[], names: string, entries: Entry[] } | null} */
let indexed = null;
/** Gives the focus back to what opened the drawer. */
let returnFocus = () => {};
/** @type {HTMLElement | undefined} The control in the view that last opened the drawer. */
let opener;

/**
 * The history is long, so it is indexed again only when it or a checkout's name has changed.
 * @param {Model} current
 */
function historyOf(current) {
  if (typeof events.value === "string") return events.value;
  const names = current.places.map((it) => `${it.key} ${it.name}`).join();
  if (indexed?.events !== events.value || indexed.names !== names) {
    indexed = { events: events.value, names, entries: entriesOf(events.value, current) };
  }
  return indexed.entries;
}

/**
 * @param {Model} current
 * @returns {Scene}
 */
function sceneOf(current) {
  if (route.query) prepareSearch(current);
  if (link.status === "live") {
    if (route.query || route.view === "activity" || hasDrawer(route)) void events.want(current.historyMark);
    if (route.query || route.view === "policy") {
      const period = Math.floor(performance.now() / CHECKUP_MS);
      void checkup.want(JSON.stringify([current.settings, current.report.warnings, period]));
    }
  }
  const findings = typeof checkup.value === "string" ? checkup.value : checkup.value.findings;
  return { model: current, route, pages, findings, history: historyOf(current), matches: matcher(route.query) };
}

function render() {
  const restoreFocus = rememberFocus();
  const scene = model && sceneOf(model);
  document.title = title(model, route, link);
  document.body.classList.toggle("disconnected", isLost(link));
  if (search.value !== route.query) search.value = route.query;
  patch(byId("tabs"), tabs(scene, route));
  patch(byId("link"), [linkState(link)]);
  patch(byId("outage"), outage(link, model));
  if (!scene) return;
  patch(byId("warnings"), warnings(scene.model));
  patch(view, [withOneStopPerCard(pageOf(scene))]);
  patch(drawer, drawerView(scene));
  drawer.hidden = !hasDrawer(route);
  drawer.ariaModal = `${narrow.matches && hasDrawer(route)}`;
  restoreFocus();
  if (wantedTop === null) return;
  scrollTo(0, wantedTop);
  if (route.view !== "activity" || scene.history !== "loading") wantedTop = null;
}

/** @param {Route} next */
function show(next) {
  const before = route;
  route = next;
  const opens = hasDrawer(route) && (route.port !== before.port || route.checkout !== before.checkout);
  const closes = hasDrawer(before) && !hasDrawer(route);
  const focused = document.activeElement;
  if (opens && !drawer.contains(focused)) returnFocus = rememberFocus();
  if (opens) opener = focused instanceof HTMLElement && view.contains(focused) ? focused : undefined;
  const stop = opener?.isConnected ? opener : currentStop(view);
  // The drawer takes its room from the view, whose rows then wrap anew.
  const anchor = opens ? opener : closes && isOnScreen(stop) ? stop : undefined;
  holding(wantedTop === null ? anchor : undefined, render);
  if (opens) {
    drawer.scrollTo(0, 0);
    drawer.focus();
    reread();
    return;
  }
  if (closes) {
    (stop?.isConnected ? stop : currentTab())?.focus({ preventScroll: true });
    returnFocus();
    returnFocus = () => {};
  }
  const isAdrift = route.view !== before.view || document.activeElement === document.body;
  if (isAdrift && document.activeElement !== search) currentTab()?.focus({ preventScroll: true });
}

/** @param {Element | undefined} element */
function isOnScreen(element) {
  const top = element?.getBoundingClientRect().top ?? -1;
  return top >= 0 && top < innerHeight;
}

/**
 * Each step is one for Back, except that a search is one step however many keys it took.
 * @param {Partial<Route>} change
 */
function go(change) {
  const next = { ...route, ...change };
  const fragment = fragmentOf(next);
  if (fragment === fragmentOf(route)) return;
  const isTyping = route.query !== "" && Object.keys(change).join() === "query";
  if (!isTyping) savePosition();
  if (next.view !== route.view || next.query !== route.query) {
    pages = 1;
    scrollTo(0, 0);
  }
  history[isTyping ? "replaceState" : "pushState"]({ pages, top: scrollY }, "", fragment);
  show(next);
}

/** What the daemon is asked for, beyond the overview. */
function drawerQuery() {
  if (route.port) return `?port=${route.port}`;
  const place = model?.places.find((it) => it.key === route.checkout);
  return place ? `?checkout=${encodeURIComponent(place.id)}` : "";
}

addEventListener("popstate", () => {
  ({ pages, top: wantedTop } = savedPosition());
  show(parseRoute(location.hash));
});
narrow.addEventListener("change", render);
search.addEventListener("focus", () => model && prepareSearch(model));
// The drawer and the headings of columns sit below the top bar, which grows when it has a notice.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--head", `${byId("head").offsetHeight}px`);
}).observe(byId("head"));
listen({
  route: () => route,
  go,
  showMore: () => {
    pages *= 2;
    render();
    savePosition();
  },
  searched: () => meantBy(route.query, model),
});
applyPreferences();
render();
await follow(drawerQuery, (news, overview) => {
  const isFirst = !model && overview;
  const isSame = overview !== undefined && overview === shown.overview;
  // Drawing the same again would hold up a key. It is done now and then, to renew the ages.
  if (isSame && link.status === news.status && performance.now() - shown.at < REDRAW_MS) return;
  link = news;
  if (overview && !isSame) model = index(overview);
  if (overview) shown = { overview, at: performance.now() };
  render();
  if (!isFirst || !hasDrawer(route)) return;
  drawer.focus();
  reread();
});
