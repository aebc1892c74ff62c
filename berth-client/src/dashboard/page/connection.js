// Keeps the overview current, and says when it cannot. The page is live only while its reads are
// answered promptly, because a stream that says nothing may be idle or may be stuck.

/** @import { Link, Overview } from "./types.js" */

/** A branch switch makes no event, so it shows after this long. */
const REREAD_MS = 1500;
/** A tab that is out of sight reads only to keep its title right. */
const HIDDEN_REREAD_MS = 30_000;
/** The least pause between two reads, so that a burst of events costs one or two. */
const PAUSE_MS = 150;
/** With `REREAD_MS`, these two make the longest that a silence goes unnoticed. */
const OVERDUE_MS = 2000;
const PROBE_MS = 700;
/** Longer than `berth ui` waits for the daemon. */
const GIVE_UP_MS = 20_000;

class LinkError extends Error {
  /** @param {Link} link */
  constructor(link) {
    super(link.status);
    this.link = link;
  }
}

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function read(path) {
  return JSON.parse(await readText(path));
}

/** @param {string} path */
async function readText(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (response.status === 403) throw new LinkError({ status: "expired" });
  if (response.ok) return response.text();
  const { code, message } = (await response.json()).error;
  throw new LinkError(code === "timeout" ? { status: "daemon-silent" } : { status: "daemon-gone", reason: message });
}

/** @type {{ timeless: string, overview: Overview } | undefined} */
let latest;

/**
 * While nothing but the time changes, this gives the same object again, with the new time.
 * @param {string} query
 * @returns {Promise<Overview>}
 */
async function readOverview(query) {
  const text = await readText(`overview${query}`);
  const [, time = ""] = /"generatedAt":"([^"]*)"/.exec(text) ?? [];
  // A start is worked out from the uptime and rounded, so it may differ by a second between reads.
  const timeless = text.replaceAll(/"(generatedAt|started)":"[^"]*"/g, "");
  if (latest?.timeless === timeless) latest.overview.machine.report.generatedAt = time;
  else latest = { timeless, overview: JSON.parse(text) };
  return latest.overview;
}

/**
 * @param {Error} error
 * @returns {Link}
 */
function linkAfter(error) {
  if (error instanceof LinkError) return error.link;
  return { status: error.name === "TimeoutError" ? "server-silent" : "server-gone" };
}

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Finds out who keeps a read waiting, by asking `berth ui` for something that needs no daemon.
 * @returns {Promise<Link>}
 */
function whoIsSilent() {
  const probe = fetch("icon.svg", { method: "HEAD", signal: AbortSignal.timeout(PROBE_MS) });
  return probe.then(() => ({ status: "daemon-silent" }), linkAfter);
}

let wake = () => {};

/** Reads again as soon as it can. */
export function reread() {
  wake();
}

/**
 * Reads the overview after each change and at intervals, for as long as the page is open.
 * @param {() => string} query Asks for more about what the drawer shows.
 * @param {(link: Link, overview?: Overview) => void} onNews
 */
export async function follow(query, onNews) {
  let isLive = false;
  new BroadcastChannel(location.pathname).addEventListener("message", () => document.hidden || wake());
  // A browser opens only six connections to a host, so one tab holds the stream for them all.
  void navigator.locks.request(location.pathname, relayEvents);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (isLive) onNews({ status: "connecting" });
    wake();
  });
  for (let isFirst = true; ; isFirst = false) {
    // Listening starts before the read, so that a change during it is not missed.
    const woken = new Promise((resolve) => (wake = () => resolve(null)));
    // The first read must use up the answer that index.html asked for, before that grows old.
    await readOnce(isFirst ? "" : query(), (link, overview) => {
      isLive = link.status === "live";
      onNews(link, overview);
    });
    await Promise.all([sleep(PAUSE_MS), Promise.race([woken, sleep(document.hidden ? HIDDEN_REREAD_MS : REREAD_MS)])]);
  }
}

/**
 * @param {string} query
 * @param {(link: Link, overview?: Overview) => void} onNews
 */
async function readOnce(query, onNews) {
  /** @type {Link} */
  let link = { status: "live" };
  let isWaiting = true;
  const watchdog = setTimeout(async () => {
    link = await whoIsSilent();
    if (isWaiting) onNews(link);
  }, OVERDUE_MS);
  /** @type {Overview | void} */
  const overview = await readOverview(query).catch(async (error) => {
    // A read that was given up on does not say who kept it waiting.
    link = error.name === "TimeoutError" ? await whoIsSilent() : linkAfter(error);
  });
  isWaiting = false;
  clearTimeout(watchdog);
  // A late answer may be an old one. It is shown, and the next read decides whether all is well.
  if (overview && link.status !== "live") wake();
  onNews(link, overview ?? undefined);
}

/** Signals each event, and the end of each stream, to every tab, this one included. */
async function relayEvents() {
  const tabs = new BroadcastChannel(location.pathname);
  for (;;) {
    const events = new EventSource("events");
    events.addEventListener("message", () => tabs.postMessage("changed"));
    await new Promise((resolve) => events.addEventListener("error", resolve));
    events.close();
    tabs.postMessage("ended");
    await sleep(REREAD_MS);
  }
}
