// Records as words.

/** @import { Holder, Lease, Model, Place, Port, Server, Standing, State } from "./types.js" */

/**
 * Each state's meaning, most urgent first.
 * @type {Record<State, string>}
 */
export const MEANINGS = {
  conflict: "Two parties want this port",
  orphan: "Its checkout was deleted",
  squatter: "Its server runs in a checkout that the port does not belong to",
  overstay: "Its claim ran out, and its server is still up",
  drift: "What runs is not what was claimed or planned",
  stale: "Claimed and unused, and its owner or its time is gone",
  ok: "Listening where it belongs",
  idle: "Spoken for, with nothing listening",
  unmanaged: "Listening, with nothing that ties it to this port",
  free: "Nobody has claimed it, and nothing listens on it",
};

export const STATES = /** @type {State[]} */ (Object.keys(MEANINGS));

/** @type {Record<string, string>} */
const IN_WORDS = { orphan: "checkout gone", squatter: "wrong checkout", overstay: "overdue", drift: "mismatch" };

/**
 * A state as people read it, in the words that the command line uses.
 * @param {string} state
 */
export function inWords(state) {
  return IN_WORDS[state] ?? state;
}

/**
 * A port's state, except that a server which was left behind is not shown as `ok`.
 * @param {Port} port
 * @returns {Standing}
 */
export function standing({ state, leftBehind }) {
  return leftBehind && (state === "ok" || state === "unmanaged") ? "left behind" : state;
}

/** @param {Standing} it */
export function meaning(it) {
  return it === "left behind" ? "Its agent has ended, and its server is still up" : MEANINGS[it];
}

/**
 * What a port's state means. On a number that the switchboard holds, it is about where that leads.
 * @param {Port} port
 */
export function verdict(port) {
  if (!port.switchboard) return meaning(standing(port));
  if (port.state === "ok") return "It leads to the checkout in focus";
  return port.routes.length > 0 ? "It leads nowhere: the checkout in focus has no server" : "No checkout serves it";
}

/**
 * @param {number} number
 * @param {string} noun
 * @param {string} [plural]
 */
export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/** @param {(string | false | null | undefined)[]} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} word */
export function capitalised(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

/**
 * @param {string} path
 * @param {{ home: string | null }} model
 */
export function abbreviate(path, { home }) {
  return home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

/**
 * A path as it is typed at a shell.
 * @param {string} path
 * @param {Model} model
 */
export function typed(path, model) {
  const [, home = "", rest = ""] = /^(~\/?)?(.*)$/s.exec(abbreviate(path, model)) ?? [];
  return home + (/^[\w./-]*$/.test(rest) ? rest : `'${rest.replaceAll(/['\\]/g, String.raw`'\$&'`)}'`);
}

/**
 * What a port is for, such as `web` or `spare`.
 * @param {Port} port
 */
export function purpose({ role, kind }) {
  return role ?? (kind && { block: null, overflow: null, dynamic: "spare", declared: "hardcoded", shared: "shared" }[kind]);
}

/**
 * Whose the number is, such as `shop · fix-cart · web`.
 * @param {Port} port
 */
export function belonging(port) {
  return dotted(port.stack ?? port.home?.group ?? port.project, port.home?.name, purpose(port));
}

/**
 * Where a server runs: its checkout, else its directory.
 * @param {Server} server
 * @param {Model} model
 */
export function whereabouts({ place, holder }, model) {
  return place ? dotted(place.group, place.name) : holder.cwd && abbreviate(holder.cwd, model);
}

/**
 * A checkout's name, with its project unless the reader is looking at that project already.
 * @param {Place} place
 * @param {string | null | undefined} group
 */
export function nameFrom(place, group) {
  return dotted(place.group !== group && place.group, place.name);
}

/** @param {Holder} holder */
export function processName(holder) {
  return holder.container ?? holder.holder ?? "unknown owner";
}

/**
 * An owner, under the id that it has now, which after `/clear` is not the one it started with.
 * @param {string} tool
 * @param {string | null} session
 * @param {Model} model
 */
export function ownerName(tool, session, model) {
  return session ? `${tool} ${brief(model.bySession.get(session)?.id ?? session)}` : tool;
}

/**
 * @param {Lease} lease
 * @param {Model} model
 */
export function lessee({ owner }, model) {
  return ownerName(owner.tool, owner.session_id, model);
}

/**
 * The address that reaches this very server. `localhost` does not if the server listens elsewhere,
 * as on 127.0.0.2, and may not if another shares its port.
 * @param {Server} server
 */
export function urlOf({ port, holder: { addresses } }) {
  if (!port.url) return null;
  const [first] = addresses;
  const isLocalhost = addresses.some((it) => /^(127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):/.test(it));
  if (!first || (isLocalhost && port.servers.length === 1)) return port.url;
  return `http://${first.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")}`;
}

/**
 * What else there is to know of a server at a glance.
 * @param {Server} server
 * @returns {string[]}
 */
export function marksOf({ port, holder }) {
  // The daemon says these things of a port's first listener only.
  const { container, protocol } = holder === port.live ? port : {};
  const marks = [
    protocol === "udp" && "UDP",
    container?.paused ? "paused" : container?.health,
    holder.leftBehind && standing(port) !== "left behind" && port.state !== "orphan" && "left behind",
  ];
  return marks.filter((it) => typeof it === "string");
}

/**
 * @param {Place} place
 * @returns {string[]}
 */
export function placeMarks({ inFocus, commit, removed, displaced }) {
  const absence = displaced ? "moved or deleted" : removed && "removed";
  const marks = [inFocus && "in focus", commit && `detached at ${commit.slice(0, 7)}`, absence];
  return marks.filter((it) => typeof it === "string");
}

/**
 * Whose data a worktree works on. The main checkout always has the machine's.
 * @param {Place} place
 */
export function dataMark({ main, databases }) {
  if (main || databases.length === 0) return null;
  if (databases.every((it) => it.own)) return "own data";
  return databases.some((it) => it.own) ? "partly shared data" : "shared data";
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

/**
 * The daemon's words, with each agent under the one short id that the rest of the page gives it.
 * @param {string} text
 * @param {Model} model
 */
export function retold(text, model) {
  return brief(text.replaceAll(/(?<=session )[\w-]+/g, (id) => model.bySession.get(id)?.id ?? id));
}

/**
 * Text with each UUID cut to its first two groups, which tell sessions apart even where an id
 * starts with the time.
 * @param {string} text
 */
export function brief(text) {
  return text.replaceAll(/(?<=^|session )([\da-f]{8}-[\da-f]{4})[\da-f-]{23}/g, "$1");
}

/**
 * Why a port needs attention, in a line.
 * @param {Port} port
 * @param {Model} model
 * @param {Place | null} [here] The checkout that the line is shown under.
 */
export function complaint(port, model, here = port.home) {
  const { state, servers, evidence, home } = port;
  const [server] = servers;
  if (!server || state === "drift") return capitalised(retold(evidence.at(-1) ?? "", model));
  const names = servers.map((it) => processName(it.holder)).join(" and ");
  if (servers.length > 1) return `Shared by ${names}`;
  if (state === "conflict" || state === "squatter") {
    if (home && here !== home) return `${names} is on a port of ${nameFrom(home, here?.group)}`;
    const { place } = server;
    const from = place !== here && (place ? nameFrom(place, here?.group) : whereabouts(server, model));
    return from ? `Taken by ${names} from ${from}` : `Taken by ${names}`;
  }
  return `${meaning(standing(port))} (${names})`;
}

/** @type {[string, number][]} */
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]];

/**
 * `just now`, `5 min ago` or `in 7 h`.
 * @param {string} time
 */
export function age(time) {
  const elapsed = Date.now() - Date.parse(time);
  const unit = UNITS.find(([, length]) => Math.abs(elapsed) >= length);
  if (!unit) return elapsed < -1000 ? "in under a minute" : "just now";
  const span = `${Math.round(Math.abs(elapsed) / unit[1])} ${unit[0]}`;
  return elapsed < 0 ? `in ${span}` : `${span} ago`;
}
