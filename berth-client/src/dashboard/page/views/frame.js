// What surrounds every view: the title, tabs, the connection's state and notices.

/** @import { Link, Model, Route, Scene, ViewName } from "../types.js" */
import { h } from "../dom.js";
import { prose } from "../parts.js";
import { VIEWS, fragmentOf, inView } from "../route.js";
import { capitalised, dotted } from "../words.js";
import { countIn } from "./index.js";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @type {ViewName[]} The views that say how much they hold even without a search. */
const ALWAYS_COUNTED = ["checkouts", "ports", "sessions"];

/** @param {Link} link */
export function isLost({ status }) {
  return status !== "live" && status !== "connecting";
}

/**
 * @param {Model | null} model
 * @param {Route} route
 * @param {Link} link
 */
export function title(model, route, link) {
  const attention = isLost(link) ? "disconnected" : model?.report.summary.attention;
  const open = route.port ?? model?.places.find((it) => it.key === route.checkout)?.name;
  return `${attention ? `(${attention}) ` : ""}${dotted(open ? `${open}` : null, capitalised(route.view), "berth")}`;
}

/**
 * During a search, each tab says how much it finds in its view.
 * @param {Scene | null} scene
 * @param {Route} route
 */
export function tabs(scene, route) {
  const isSearch = route.query.trim() !== "";
  return VIEWS.map((view) => {
    const total = scene && (isSearch || ALWAYS_COUNTED.includes(view)) ? countIn(scene, view) : null;
    const attributes = { href: fragmentOf(inView(route, view)), "aria-current": view === route.view && "page" };
    const isShown = total !== null && (isSearch || total > 0);
    return h("a", attributes, capitalised(view), isShown && h("small", {}, total.toLocaleString("en")));
  });
}

/** @param {Link} link */
export function linkState(link) {
  const word = isLost(link) ? "disconnected" : link.status;
  return h("span.link", { "data-link": word }, capitalised(word));
}

/**
 * @param {Link} link
 * @returns {[cause: string, advice: string] | null}
 */
function diagnosis(link) {
  switch (link.status) {
    case "daemon-gone":
      return [capitalised(link.reason), "`berth daemon restart` brings it back, and this page with it."];
    case "daemon-silent":
      return ["The daemon is not answering", "It may be busy or suspended. If this lasts, run `berth daemon restart`."];
    case "server-silent":
      return ["The dashboard's server is not answering", "If `berth ui` is suspended, `fg` in its terminal resumes it."];
    case "server-gone":
      return ["The dashboard's server has stopped", "Run `berth ui --open` for a new page."];
    case "expired":
      return ["This link has expired", "Open the URL that the new `berth ui` printed."];
    default:
      return null;
  }
}

/**
 * @param {Link} link
 * @param {Model | null} model
 */
export function outage(link, model) {
  const found = diagnosis(link);
  if (!found) return [];
  const caveat = model && ` What is shown is from ${clock.format(new Date(model.report.generatedAt))}.`;
  return [h("p.notice.lost", {}, h("strong", {}, `${found[0]}. `), prose(found[1]), caveat)];
}

/** @param {Model} model */
export function warnings({ report }) {
  return report.warnings.map((it) => h("p.notice", {}, prose(it)));
}
