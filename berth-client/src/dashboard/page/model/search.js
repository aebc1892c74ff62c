// What a search looks through: for each thing, every word that the page can show about it.

/** @import { Agent, Entry, Findable, Model, Place, Port, PortEvent, Route, Server } from "../types.js" */
import { parsePort } from "../route.js";
import { abbreviate, dataMark, dotted, inWords, marksOf, placeMarks, urlOf } from "../words.js";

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
    const port = word.includes(":") || word.length >= 4 ? parsePort(word) : null;
    // A number of four digits is no part of a longer one, or 3000 would find 13000.
    return { part: port && /^\d+$/.test(word) ? null : word, whole: port && new RegExp(`(?<!\\d)0*${port}(?!\\d)`) };
  });
  return ({ text }) => words.every(({ part, whole }) => (part && text.includes(part)) || (whole && whole.test(text)));
}

/**
 * What Enter in the search opens. Branches often start with a number, so a bare one is a port only
 * if that is in use, or no checkout has the number in its name.
 * @param {string} query
 * @param {Model | null} model
 * @returns {Pick<Route, "port" | "checkout"> | null}
 */
export function meantBy(query, model) {
  const [port, matches] = [parsePort(query), matcher(query)];
  if (port && (query.includes(":") || model?.ports.has(port))) return { port, checkout: null };
  const [first, second] = model?.places.filter((it) => query.trim() && matches({ text: textOf(it.name) })) ?? [];
  if (first) return second ? null : { port: null, checkout: first.key };
  return port ? { port, checkout: null } : null;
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
  const ofNumber = (it) => [it.port, it.state, inWords(it.state), it.leftBehind && "left behind", it.kind, it.role, it.stack, it.movedFrom];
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
    const commands = it.commands.map(({ name, leftBehind }) => [name, leftBehind && "left behind"]);
    const numbers = it.roles.map((role) => role.port);
    it.text = textOf(ofPlace(it), dataMark(it), numbers, servers, commands, ports, it.agents.map(ofAgent));
  }
  for (const it of model.agents) {
    const servers = it.servers.map((server) => [ofNumber(server.port), ofServer(server), ofPlace(server.place)]);
    const leases = it.leases.flatMap((port) => model.ports.get(port) ?? []);
    const leased = leases.map((port) => [ofNumber(port), ofLease(port), ofPlace(port.home)]);
    it.text = textOf(ofAgent(it), it.project, spellings(it.cwd), ofPlace(it.place), servers, leased);
  }
}

/**
 * The history, newest first, with each event under the name that its checkout has now.
 * @param {PortEvent[]} events
 * @param {Model} model
 * @returns {Entry[]}
 */
export function entriesOf(events, model) {
  const homes = new Map(model.places.flatMap((it) => it.roles.map(({ port }) => [port, it])));
  return events.map((event, position) => {
    const { time, kind, port, project, role, checkoutId, branch, holder, text } = event;
    const home = port === null ? null : (homes.get(port) ?? null);
    const place = model.byId.get(checkoutId ?? "") ?? null;
    const where = dotted(place?.group ?? project, place?.name ?? branch, (!home || home === place) && role);
    const words = textOf(port, kind, where, project, branch, role, text, place?.root, holder?.sessionId);
    return { ...event, key: `${position} ${time}`, place, where, said: text, text: words };
  }).toReversed();
}
