// Links the parts of an overview to each other. Whose a server is comes from the daemon.

/** @import { Agent, Checkout, Model, MovedNumber, Overview, Place, Port, PortRecord, Routing } from "../types.js" */
import { abbreviate } from "../words.js";

export const collator = new Intl.Collator("en", { numeric: true });

/**
 * @param {Overview} overview
 * @returns {Model}
 */
export function index({ machine, home, logs }) {
  const ports = new Map(machine.report.ports.map((record) => [record.port, portOf(record)]));
  const places = placesOf({ machine, home, logs }, ports);
  const byId = new Map(places.map((it) => [it.id, it]));
  for (const it of machine.report.commands) byId.get(it.checkoutId ?? "")?.commands.push(it);
  // A new checkout may sit at a removed one's path, and then has the better claim to it.
  const byRoot = new Map(places.toSorted((a, b) => +b.removed - +a.removed).map((it) => [it.root, it]));
  /** @type {Agent[]} */
  const agents = machine.report.sessions.map((it) => {
    const key = `${it.tool} ${it.pid ?? it.id ?? it.checkoutId}`;
    return { ...it, key, place: byId.get(it.checkoutId ?? "") ?? null, servers: [], text: "" };
  });
  const bySession = new Map(agents.flatMap((it) => idsOf(it).map((id) => [id, it])));
  for (const agent of agents) {
    agent.servers = agent.listening.flatMap((port) => ports.get(port)?.servers ?? []).filter(({ holder }) => {
      return holder.sessionId ? bySession.get(holder.sessionId) === agent : holder.tool === agent.tool;
    });
    for (const server of agent.servers) server.agent = agent;
    // An agent that works outside every checkout may still serve one.
    agent.place ??= agent.servers[0]?.place ?? null;
    const homes = agent.leases.map((port) => ports.get(port)?.home);
    for (const place of new Set([agent.place, ...homes, ...agent.servers.map((it) => it.place)])) {
      place?.agents.push(agent);
    }
  }
  const asked = machine.asked && portOf(machine.asked);
  if (asked) asked.home = byRoot.get(asked.checkout ?? "") ?? null;
  return { ...machine, home, logs, ports, asked, places, byId, byRoot, agents, bySession };
}

/** @param {Agent} agent */
function idsOf({ id, earlierIds }) {
  return id ? [id, ...earlierIds] : earlierIds;
}

/** @param {PortRecord} record */
function portOf(record) {
  /** @type {Port} */
  const port = { ...record, home: null, servers: [], text: "" };
  const holders = record.live ? [record.live, ...record.others] : [];
  port.servers = holders.map((holder) => ({ port, holder, place: null, agent: null }));
  return port;
}

/**
 * Each repository's main checkout comes first and its removed ones last. The order does not depend
 * on what runs, so that rows stay where they are.
 * @param {Overview} overview
 * @param {Map<number, Port>} ports
 */
function placesOf({ machine, home }, ports) {
  const focused = new Set(machine.routing.map((it) => !it.numbers.some((number) => isLost(number, it)) && it.focus));
  const places = machine.checkouts.map((it) => {
    /** @type {Place} */
    const place = {
      ...it,
      key: it.removed ? `${it.root} removed ${it.id}` : it.root,
      name: it.branch ?? directoryName(it),
      group: it.project ?? abbreviate(it.repository, { home }),
      inFocus: !it.removed && focused.has(it.root),
      ports: it.ports.flatMap((port) => ports.get(port) ?? []),
      servers: it.servers.flatMap(({ port, holder }) => ports.get(port)?.servers[holder] ?? []),
      agents: [],
      commands: [],
      text: "",
    };
    for (const port of place.ports) port.home = place;
    for (const server of place.servers) server.place = place;
    return place;
  });
  return places.toSorted((a, b) => {
    return +a.removed - +b.removed || +b.main - +a.main || collator.compare(a.name, b.name);
  });
}

/**
 * Whether a number that the project serves leads to another project.
 * @param {MovedNumber} number
 * @param {Routing} routing
 */
function isLost({ routes, leadsTo }, { project }) {
  return routes.length > 0 && leadsTo !== null && leadsTo.project !== project;
}

/**
 * Some tools name every worktree's directory after the repository. Its parent then tells it apart.
 * @param {Checkout} checkout
 */
function directoryName({ root, repository, main }) {
  const parts = root.split("/");
  const isNamesake = !main && parts.at(-1) === repository.split("/").at(-1);
  return parts.slice(isNamesake ? -2 : -1).join("/");
}

/**
 * Checkouts by project: the registered ones in the order of their ports, and then the rest.
 * @param {Model} model
 * @param {Place[]} places
 */
export function byProject({ settings }, places) {
  const groups = Map.groupBy(places, (place) => place.group);
  const registered = settings.projects.toSorted((a, b) => (a.P ?? Infinity) - (b.P ?? Infinity));
  const names = new Set([...registered.map((it) => it.name), ...[...groups.keys()].toSorted()]);
  return [...names].map((name) => {
    return { name, project: registered.find((it) => it.name === name), places: groups.get(name) ?? [] };
  });
}

/**
 * The ports that need attention and are a checkout's own, or have one of its servers on them.
 * @param {Place} place
 */
export function problemsOf({ ports, servers }) {
  return [...new Set([...ports, ...servers.map((it) => it.port)])].filter((it) => it.attention);
}

/**
 * The commands of a checkout that listen on no port.
 * @param {Place} place
 */
export function workersOf({ commands }) {
  return commands.filter((it) => it.ports.length === 0);
}

/** @param {Place} place */
export function isRunning({ servers, commands }) {
  return servers.length + commands.length > 0;
}
