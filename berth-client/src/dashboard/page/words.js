// Records as words.

/** @import { Filter, Holder, Model, PortRecord, State } from "./types.js" */

/**
 * Each state's meaning, most urgent first.
 * @type {Record<State, string>}
 */
export const MEANINGS = {
  conflict: "Two parties want this port",
  orphan: "Its checkout was deleted",
  squatter: "Bound from a checkout that it does not belong to",
  overstay: "Its lease ran out, and its server is still up",
  drift: "What runs is not what was claimed or planned",
  stale: "Leased and unused, and its owner or its time is gone",
  ok: "Listening where it belongs",
  idle: "Spoken for, with nothing listening",
  unmanaged: "Listening, with nothing that ties it to this port",
  free: "Nothing leases it or listens on it",
};

export const STATES = /** @type {State[]} */ (Object.keys(MEANINGS));

/** @type {Filter[]} */
export const FILTERS = ["attention", ...STATES];

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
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
 * @param {string | null | undefined} path
 * @param {Model} model
 */
export function abbreviate(path, { home }) {
  return path && home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

/**
 * A checkout's branch, else its directory's name.
 * @param {string | null} root
 * @param {Model} model
 */
export function checkoutName(root, model) {
  return root && (model.checkouts.get(root)?.branch ?? root.slice(root.lastIndexOf("/") + 1));
}

/**
 * What a port is for, such as `web` or `dynamic`.
 * @param {PortRecord} record
 */
export function purpose(record) {
  return record.role ?? (record.kind === "block" ? null : record.kind);
}

/**
 * Where a port belongs, such as `shop · fix-cart · web`.
 * @param {PortRecord} record
 * @param {Model} model
 */
export function place(record, model) {
  const group = record.stack ?? record.project ?? record.live?.project;
  return dotted(group, checkoutName(record.checkout, model), purpose(record));
}

/** @param {PortRecord} record */
export function holders(record) {
  return record.live ? [record.live, ...record.others] : [];
}

/** @param {Holder} holder */
export function processName(holder) {
  return holder.container ?? holder.holder ?? "unknown owner";
}

/**
 * Whose the listener is or, where none runs, the lease. A lessee need not own what listens.
 * @param {PortRecord} record
 * @returns {{ tool: string, session: string | null } | null}
 */
export function ownerOf({ live, lease }) {
  if (live) return live.tool ? { tool: live.tool, session: live.sessionId } : null;
  return lease && { tool: lease.owner.tool, session: lease.owner.session_id };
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
 * @param {PortRecord} record
 * @param {Model} model
 */
export function complaint(record, model) {
  const { state, live, others, evidence } = record;
  if (!live || state === "drift") return capitalised(evidence.at(-1) ?? "");
  const names = holders(record).map(processName).join(" and ");
  if (others.length > 0) return `Shared by ${names}`;
  const from = live.cwd ? ` from ${abbreviate(live.cwd, model)}` : "";
  if (state === "conflict" || state === "squatter") return `Taken by ${names}${from}`;
  if (record.leftBehind && state !== "orphan") return `Left behind by its agent (${names})`;
  return `${MEANINGS[state]} (${names})`;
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
