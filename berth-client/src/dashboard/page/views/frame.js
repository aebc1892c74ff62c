// What surrounds every view: tabs, the connection's state, notices and filters.

/** @import { Filter, Link, Model, Route } from "../types.js" */
import { h } from "../dom.js";
import { VIEWS, fragmentOf } from "../route.js";
import { MEANINGS, STATES, capitalised, count } from "../words.js";

/**
 * @param {Model | null} model
 * @param {Route} route
 */
export function tabs(model, route) {
  /** @type {Record<string, number | undefined>} */
  const totals = { ports: model?.report.ports.length, sessions: model?.report.sessions.length };
  return VIEWS.map((view) => {
    const href = fragmentOf({ ...route, view, port: null });
    const total = totals[view] ? h("small", {}, totals[view].toLocaleString("en")) : null;
    return h("a", { href, "aria-current": view === route.view && "page" }, capitalised(view), total);
  });
}

/** @param {Link} link */
export function linkState({ status }) {
  const word = status === "live" || status === "connecting" ? status : "disconnected";
  return h("span.link", { "data-link": word }, capitalised(word));
}

/**
 * @param {Link} link
 * @returns {[cause: string, remedy: string] | null}
 */
function outage(link) {
  switch (link.status) {
    case "daemon-gone":
      return [capitalised(link.reason), "`berth daemon restart` brings it back, and this page with it."];
    case "client-gone":
      return ["The dashboard's server has stopped", "Run `berth ui --open` for a new page."];
    case "link-expired":
      return ["This link has expired", "Open the URL that the new `berth ui` printed."];
    default:
      return null;
  }
}

/**
 * Text with its `quoted commands` set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * @param {Model | null} model
 * @param {Link} link
 */
export function notices(model, link) {
  const warnings = (model?.report.warnings ?? []).map((it) => h("p.notice", {}, prose(it)));
  const lost = outage(link);
  if (!lost) return warnings;
  const [cause, remedy] = lost;
  const caveat = model && " What is shown may be out of date.";
  return [h("p.notice.lost", {}, h("strong", {}, `${cause}. `), prose(remedy), caveat), ...warnings];
}

/**
 * The states with their counts, which are also the map's legend.
 * @param {Model} model
 * @param {Route} route
 */
export function filters({ report }, route) {
  const { attention, byState } = report.summary;
  /** @param {Filter | null} filter */
  const choosing = (filter) => ({
    "data-filter": filter ?? "",
    "aria-pressed": `${route.filter === filter}`,
  });
  const present = STATES.filter((state) => byState[state] || state === route.filter);
  const states = present.map((state) => {
    const attributes = { ...choosing(state), "data-state": state, title: MEANINGS[state] };
    return h("button.shape", attributes, state, h("small", {}, byState[state] ?? 0));
  });
  return h("div.filters", { role: "group", "aria-label": "Filter by state" },
    h("button", choosing(null), `All ${count(report.ports.length, "port")}`),
    h("button", choosing("attention"), "Needs attention", h("small", {}, attention)),
    h("span.divider"),
    states,
  );
}
