// The views, and the one that a route asks for.

/** @import { Scene, View, ViewName } from "../types.js" */
import { h } from "../dom.js";
import { isNarrowed } from "../model/filters.js";
import { emptyState } from "../parts.js";
import { VIEWS, fragmentOf, inView } from "../route.js";
import { capitalised } from "../words.js";
import { activity } from "./activity.js";
import { checkouts } from "./checkouts.js";
import { filterBar } from "./filters.js";
import { map } from "./map.js";
import { policy } from "./policy.js";
import { ports } from "./ports.js";
import { sessions } from "./sessions.js";

/** @type {Record<ViewName, View>} */
const ALL = { checkouts, map, ports, sessions, activity, policy };

/**
 * How many items the search finds in a view, whatever this one's filter is.
 * @param {Scene} scene
 * @param {ViewName} name
 */
export function countIn(scene, name) {
  return ALL[name].count({ ...scene, route: inView(scene.route, name) });
}

/** @param {Scene} scene */
export function pageOf(scene) {
  const view = ALL[scene.route.view];
  const isEmpty = isNarrowed(scene) && view.count(scene) === 0;
  return h("div.stack", { "data-key": scene.route.view }, filterBar(scene), isEmpty ? noMatch(scene) : view.draw(scene));
}

/** @param {Scene} scene */
function noMatch(scene) {
  const { route } = scene;
  const others = route.query.trim() ? VIEWS.filter((name) => name !== route.view && countIn(scene, name)) : [];
  const links = others.map((name) => {
    return h("a.plain", { href: fragmentOf(inView(route, name)) }, `${countIn(scene, name)} in ${capitalised(name)}`);
  });
  return emptyState(
    others.length > 0 ? "Nothing matches in this view" : "Nothing matches",
    "Search by branch, path, port, role, process, agent or note. Enter on a number opens that port, even a free one.",
    h("div.chips", {}, links, h("button.plain", { "data-action": "clear" }, "Clear the search")),
  );
}
