// The route, to and from the address's fragment: `#ports?q=vite&state=conflict&port=11000`.

/** @import { Route, ViewName } from "./types.js" */
import { FILTERS } from "./words.js";

/** @type {ViewName[]} */
export const VIEWS = ["map", "ports", "sessions", "activity", "policy"];

/**
 * Reads `3000`, `:3000`, `localhost:3000` or a URL.
 * @param {string} text
 * @returns {number | null}
 */
export function parsePort(text) {
  const port = Number(/(?:^|:)(\d{1,5})(?:\/.*)?$/.exec(text.trim())?.[1]);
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
    view: VIEWS.find((view) => view === name) ?? "map",
    query: values.get("q") ?? "",
    filter: FILTERS.find((filter) => filter === values.get("state")) ?? null,
    sort: values.get("sort") ?? "",
    port: parsePort(values.get("port") ?? ""),
  };
}

/**
 * @param {Route} route
 * @returns {string}
 */
export function fragmentOf({ view, query, filter, sort, port }) {
  const entries = Object.entries({ q: query, state: filter, sort, port });
  const values = new URLSearchParams(entries.flatMap(([key, it]) => (it ? [[key, `${it}`]] : [])));
  return values.size > 0 ? `#${view}?${values}` : `#${view}`;
}
