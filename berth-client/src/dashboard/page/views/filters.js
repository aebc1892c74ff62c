// The row of filters above a view. For ports it is also the legend of their states.

/** @import { Filter, Scene } from "../types.js" */
import { h } from "../dom.js";
import { placePasses, portPasses } from "../model/filters.js";
import { MEANINGS, STATES, count, inWords } from "../words.js";

/** @type {Partial<Record<Filter, string>>} */
const LABELS = {
  running: "Running",
  agent: "With an agent",
  attention: "Needs attention",
  "left-behind": "Left behind",
};

/** @param {Scene} scene */
export function filterBar({ model, route, matches }) {
  if (route.view === "checkouts" && model.places.length > 0) {
    const found = model.places.filter(matches);
    const tally = (/** @type {Filter | null} */ filter) => found.filter((it) => placePasses(it, filter)).length;
    return bar(["running", "agent", "attention", "left-behind"], route.filter, tally, "checkout");
  }
  if ((route.view === "map" || route.view === "ports") && model.ports.size > 0) {
    const found = [...model.ports.values()].filter(matches);
    const tally = (/** @type {Filter | null} */ filter) => found.filter((it) => portPasses(it, filter)).length;
    return bar(["attention", "left-behind", ...STATES], route.filter, tally, "port");
  }
  return null;
}

/**
 * @param {Filter[]} offered
 * @param {Filter | null} chosen
 * @param {(filter: Filter | null) => number} tally
 * @param {string} noun What is counted. The card under the bar counts ports, whatever this does.
 */
function bar(offered, chosen, tally, noun) {
  const buttons = [...new Set([null, ...offered, chosen])].map((filter) => {
    const total = tally(filter);
    const state = STATES.find((it) => it === filter);
    const attributes = {
      "data-filter": filter ?? "",
      "data-key": filter ?? "",
      "aria-pressed": `${filter === chosen}`,
      "data-state": state,
      title: state && MEANINGS[state],
    };
    const amount = filter === "attention" ? count(total, noun) : total.toLocaleString("en");
    const label = [filter ? (LABELS[filter] ?? inWords(filter)) : "All", h("small", {}, amount)];
    return (total > 0 || !filter || filter === chosen) && h(state ? "button.shape" : "button", attributes, label);
  });
  return h("div.filters", { role: "group", "aria-label": "Filter" }, buttons);
}
