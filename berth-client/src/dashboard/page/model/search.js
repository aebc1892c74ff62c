// What a search looks through: for each thing, every word that the page can show about it.

/** @import { Agent, Entry, Findable, Model, Place, Port, PortEvent, Server } from "../types.js" */
import { parsePort } from "../route.js";
import { abbreviate, dotted, marksOf, placeMarks, urlOf } from "../words.js";

/** @param {unknown[]} parts Words, in lists to any depth. */
export function textOf(...parts) {
  return joined(parts).normalize().toLowerCase();
}

/**
 * This runs for every word of every port, and `flat` would take several times as long.
 * @param {unknown} part
 * @returns {string}
 */
function joined(part) {
  if (!Array.isArray(part)) return part ? `${part} ` : "";
  let text = "";
  for (const inner of part) text += joined(inner);
  return text;
}

/**
 * The words of each thing, put together once however many others mention it.
 * @template {object} T
 * @param {(it: T) => unknown[]} words
 * @returns {(it: T | null | undefined) => string}
 */
function once(words) {
  /** @type {Map<T, string>} */
  const known = new Map();
  return (it) => {
    if (!it) return "";
    if (!known.has(it)) known.set(it, joined(words(it)));
    return known.get(it) ?? "";
  };
}

/** @type {WeakSet<Model>} */
const searchable = new WeakSet();

/**
 * A test of whether something has every word of the query. A pasted address counts as its port.
 * @param {string} query
 * @returns {(it: Findable) => boolean}
 */
export function matcher(query) {
  const words = textOf(query).split(/\s+/).filter(Boolean).map((word) => {
    return { word, port: word.includes(":") ? parsePort(word) : null };
  });
  return ({ text }) => words.every(({ word, port }) => text.includes(word) || (port && text.includes(`${port}`)));
}

/**
 * Fills in the `text` of each port, checkout and agent. Only a search needs it, so it is put off.
 * @param {Model} model
 */
export function prepareSearch(model) {
  if (searchable.has(model)) return;
  searchable.add(model);
  /** @param {string | null} path */
  const spellings = (path) => path && [path, abbreviate(path, model)];
  const ofPlace = once((/** @type {Place} */ it) => [it.group, it.name, it.commit, spellings(it.root), placeMarks(it)]);
  const ofAgent = once((/** @type {Agent} */ it) => [it.tool, it.id, it.earlierIds, it.pid, it.liveness]);
  const ofServer = once((/** @type {Server} */ server) => {
    const { holder: it, port, agent } = server;
    const process = [it.holder, it.pid, it.addresses, spellings(it.cwd), it.tool, it.sessionId];
    const container = it.container && ["container", port.container?.project, port.container?.service];
    return [process, container, urlOf(server), marksOf(server), ofAgent(agent)];
  });
  /** @param {Port} it */
  const ofNumber = (it) => [it.port, it.state, it.leftBehind && "left behind", it.kind, it.role, it.stack, it.movedFrom];
  /** @param {Port} port */
  const ofLease = ({ lease }) => lease && [
    lease.note, lease.owner.tool, lease.owner.session_id, ofAgent(model.bySession.get(lease.owner.session_id ?? "")),
  ];

  for (const it of model.ports.values()) {
    const servers = it.servers.map((server) => [ofServer(server), ofPlace(server.place)]);
    const advice = [it.evidence, it.advisory?.text, it.advisory?.command];
    const routes = it.routes.map((route) => model.byRoot.get(route.checkout)?.name);
    it.text = textOf(ofNumber(it), it.project, ofPlace(it.home), ofLease(it), servers, advice, routes);
  }
  for (const it of model.places) {
    const servers = it.servers.map((server) => [ofNumber(server.port), ofServer(server)]);
    const ports = it.ports.map((port) => [ofNumber(port), ofLease(port)]);
    it.text = textOf(ofPlace(it), it.roles.map((role) => role.port), servers, ports, it.agents.map(ofAgent));
  }
  for (const it of model.agents) {
    const servers = it.servers.map((server) => [ofNumber(server.port), ofServer(server), ofPlace(server.place)]);
    const leases = it.leases.flatMap((port) => model.ports.get(port) ?? []);
    const leased = leases.map((port) => [ofNumber(port), ofLease(port), ofPlace(port.home)]);
    it.text = textOf(ofAgent(it), it.project, spellings(it.cwd), ofPlace(it.place), servers, leased);
  }
}

/**
 * The history, newest first, with each event under the name that its checkout has now. An event
 * about a lease names its checkout only at the end of its text.
 * @param {PortEvent[]} events
 * @param {Model} model
 * @returns {Entry[]}
 */
export function entriesOf(events, model) {
  const homes = new Map(model.places.flatMap((it) => it.roles.map(({ port }) => [port, it])));
  const byPath = new Map([...model.byRoot].map(([root, it]) => [abbreviate(root, model), it]));
  return events.map((event, position) => {
    const { time, kind, port, project, role, holder, text } = event;
    const home = port === null ? null : (homes.get(port) ?? null);
    const place = (holder ? model.byRoot.get(holder.checkout ?? "") : byPath.get(/\) in (.*)$/s.exec(text)?.[1] ?? "")) ?? null;
    const where = dotted(place?.group ?? project, place?.name, (!home || home === place) && role);
    const words = textOf(port, kind, where, project, role, text, place?.root, holder?.sessionId);
    return { ...event, key: `${position} ${time}`, place, where, said: text, text: words };
  }).toReversed();
}
