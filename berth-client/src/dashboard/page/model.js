// Indexing, searching and grouping a snapshot. Nothing here touches the document.

/** @import { Model, PortRecord, Project, Route, Snapshot, Worktree } from "./types.js" */
import { parsePort } from "./route.js";
import { STATES, abbreviate, holders, place } from "./words.js";

/**
 * @typedef {object} Group One project on the map.
 * @property {string} name
 * @property {Project | undefined} project Undefined for a repository that is not registered.
 * @property {{ worktree: Worktree, records: PortRecord[] }[]} checkouts
 * @property {PortRecord[]} loose Its ports that belong to none of those checkouts.
 */

/**
 * @param {Snapshot} snapshot
 * @returns {Model}
 */
export function index(snapshot) {
  const { ports } = snapshot.report;
  // A new checkout may sit at a removed one's path, and then has the better claim to it.
  const worktrees = snapshot.worktrees.toSorted((a, b) => +isRemoved(b) - +isRemoved(a));
  /** @type {Model} */
  const model = {
    ...snapshot,
    records: new Map(ports.map((record) => [record.port, record])),
    checkouts: new Map(worktrees.map((worktree) => [worktree.worktree, worktree])),
    texts: new Map(),
  };
  for (const record of ports) model.texts.set(record.port, searchText(record, model));
  return model;
}

/** @param {Worktree} worktree */
export function isRemoved({ status }) {
  return status !== "active" && status !== "overflow";
}

/**
 * @param {PortRecord} record
 * @param {Model} model
 */
function searchText(record, model) {
  const { port, state, kind, project, checkout, lease } = record;
  return [
    [port, state, kind, project, place(record, model), abbreviate(checkout, model)],
    [lease?.note, lease?.owner.tool, lease?.owner.session_id],
    ...holders(record).map((it) => [it.holder, it.pid, it.tool, it.sessionId]),
    holders(record).map((it) => [abbreviate(it.cwd, model), it.container && "container"]),
  ].flat(2).join(" ");
}

/** @param {string} text */
function fold(text) {
  return text.normalize().toLowerCase();
}

/**
 * A test of whether a text has every word of the query.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
export function matcher(query) {
  const words = fold(query).split(/\s+/).filter(Boolean).map((it) => `${parsePort(it) ?? it}`);
  return (text) => words.every((word) => fold(text).includes(word));
}

/**
 * The records that pass the search and the filter.
 * @param {Model} model
 * @param {Route} route
 */
export function select(model, { query, filter }) {
  const matches = matcher(query);
  return model.report.ports.filter((record) => {
    const passes = filter === "attention" ? record.attention : !filter || record.state === filter;
    return passes && matches(model.texts.get(record.port) ?? "");
  });
}

/** @param {PortRecord} record */
export function urgency(record) {
  return STATES.indexOf(record.state) + (record.attention ? 0 : STATES.length);
}

/**
 * Sorts records under their project and checkout. Every project and checkout has a place,
 * with records or without.
 * @param {Model} model
 * @param {PortRecord[]} records
 * @returns {{ groups: Group[], shared: PortRecord[], others: PortRecord[] }}
 */
export function arrange({ policy, worktrees, checkouts }, records) {
  const owners = new Map(worktrees.flatMap((it) => it.ports.map(({ port }) => [port, it])));
  const homes = Map.groupBy(records, (record) => {
    if (record.stack) return policy.shared;
    return owners.get(record.port) ?? checkouts.get(record.checkout ?? "") ?? record.project;
  });
  const byProject = Map.groupBy(worktrees, (worktree) => worktree.project);
  const registered = policy.projects.toSorted((a, b) => (a.P ?? 100) - (b.P ?? 100));
  const names = new Set([...registered.map((project) => project.name), ...byProject.keys()]);
  for (const home of homes.keys()) if (typeof home === "string") names.add(home);
  const groups = [...names].map((name) => ({
    name,
    project: registered.find((project) => project.name === name),
    checkouts: (byProject.get(name) ?? []).map((worktree) => {
      return { worktree, records: homes.get(worktree) ?? [] };
    }),
    loose: homes.get(name) ?? [],
  }));
  return { groups, shared: homes.get(policy.shared) ?? [], others: homes.get(null) ?? [] };
}
