// The filters that narrow a view, and what each lets through.

/** @import { Filter, Place, Port, Scene } from "../types.js" */
import { STATES } from "../words.js";
import { isRunning } from "./index.js";

/** @type {Filter[]} */
export const FILTERS = ["attention", "running", "agent", "left-behind", ...STATES];

/**
 * @param {Port} port
 * @param {Filter | null} filter
 */
export function portPasses(port, filter) {
  switch (filter) {
    case null: return true;
    case "attention": return port.attention;
    case "running": return port.servers.length > 0;
    case "agent": return port.servers.some((it) => it.agent);
    case "left-behind": return port.leftBehind;
    default: return port.state === filter;
  }
}

/**
 * @param {Place} place
 * @param {Filter | null} filter
 */
export function placePasses(place, filter) {
  const { agents, servers, ports, commands } = place;
  switch (filter) {
    case null: return true;
    case "agent": return agents.some((it) => it.liveness !== "ended");
    case "running": return isRunning(place);
    case "left-behind": return [...servers.map((it) => it.holder), ...commands].some((it) => it.leftBehind);
    default: return [...servers.map((it) => it.port), ...ports].some((it) => portPasses(it, filter));
  }
}

/** @param {Scene} scene */
export function shownPorts({ model, route, matches }) {
  return [...model.ports.values()].filter((it) => portPasses(it, route.filter) && matches(it));
}

/** @param {Scene} scene */
export function shownPlaces({ model, route, matches }) {
  return model.places.filter((it) => placePasses(it, route.filter) && matches(it));
}

/** @param {Scene} scene */
export function isNarrowed({ route }) {
  return route.query.trim() !== "" || route.filter !== null;
}

/** @param {Port} port */
export function urgency(port) {
  return STATES.indexOf(port.state) + (port.attention ? 0 : STATES.length);
}
