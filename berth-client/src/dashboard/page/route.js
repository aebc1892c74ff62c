// The route, to and from the address's fragment: `#ports?q=vite&state=conflict&port=11000`.

/** @import { Route, ViewName } from "./types.js" */
import { FILTERS } from "./model/filters.js";

/** @type {ViewName[]} */
export const VIEWS = ["checkouts", "map", "ports", "sessions", "activity", "policy"];

/**
 * Reads `3000`, `:3000`, `localhost:3000` or a URL.
 * @param {string} text
 * @returns {number | null}
 */
export function parsePort(text) {
  const port = Number(/(?:^(?=\d+$)|:)(\d{1,5})(?:\/.*)?$/.exec(text.trim())?.[1]);
  return port >= 1 && port <= 65535 ? port : null;
}

/**
 * @param {string} fragment
 * @returns {Route}
 */
export function parseRoute(fragment) {
  const [name, search] = fragment.slice(1).split("?");
  const values = new URLSearchParams(search);
  return {
    view: VIEWS.find((view) => view === name) ?? "checkouts",
    query: values.get("q") ?? "",
    filter: FILTERS.find((filter) => filter === values.get("state")) ?? null,
    sort: values.get("sort") ?? "",
    port: parsePort(values.get("port") ?? ""),
    checkout: values.get("checkout"),
  };
}

/**
 * @param {Route} route
 * @returns {string}
 */
export function fragmentOf({ view, query, filter, sort, port, checkout }) {
  const entries = Object.entries({ q: query, state: filter, sort, port, checkout });
  const values = new URLSearchParams(entries.flatMap(([key, it]) => (it ? [[key, `${it}`]] : [])));
  return values.size > 0 ? `#${view}?${values}` : `#${view}`;
}

/** The part of a route that says that no drawer is open. */
export const CLOSED = { port: null, checkout: null };

/** @param {Route} route */
export function hasDrawer({ port, checkout }) {
  return port !== null || checkout !== null;
}

/**
 * The same search in another view. Each view has filters of its own.
 * @param {Route} route
 * @param {ViewName} view
 * @returns {Route}
 */
export function inView(route, view) {
  return { ...route, ...CLOSED, view, filter: null };
}
