// Keeps a snapshot current. An event only says that something changed; the snapshot says what.

/** @import { Detail, Link, Snapshot } from "./types.js" */

const RETRY_MS = 1000;
/** The least pause between two reads, so that a burst of events costs one or two. */
const PAUSE_MS = 150;
/** Ages move on, and a hung daemon shows, without any event. */
const REREAD_MS = 30_000;

class LinkError extends Error {
  /** @param {Link} link */
  constructor(link) {
    super(link.status);
    this.link = link;
  }
}

/**
 * @param {string} path
 * @returns {Promise<unknown>}
 */
async function read(path) {
  const response = await fetch(path);
  if (response.status === 403) throw new LinkError({ status: "link-expired" });
  const body = await response.json();
  if (!response.ok) throw new LinkError({ status: "daemon-gone", reason: body.error.message });
  return body;
}

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * @param {number} port
 * @returns {Promise<Detail | null>} Null while disconnected, which `follow` reports.
 */
export function readDetail(port) {
  return /** @type {Promise<Detail>} */ (read(`ports/${port}`)).catch(() => null);
}

/**
 * Reads a snapshot after each change, and reconnects for as long as the page is open.
 * @param {(snapshot: Snapshot) => void} onSnapshot
 * @param {(link: Link) => void} onLost
 */
export async function follow(onSnapshot, onLost) {
  const signals = new BroadcastChannel(location.pathname);
  // A browser opens only six connections to a host, so one tab holds the stream for them all.
  void navigator.locks.request(location.pathname, relayEvents);
  for (;;) {
    // Listening starts before the read, so that a change during it is not missed.
    const changed = nextSignal(signals);
    const snapshot = await read("snapshot").then(
      (body) => /** @type {Snapshot} */ (body),
      (error) => onLost(error instanceof LinkError ? error.link : { status: "client-gone" }),
    );
    if (snapshot) onSnapshot(snapshot);
    await (snapshot ? Promise.all([changed, sleep(PAUSE_MS)]) : sleep(RETRY_MS));
  }
}

/** Signals each event, and each end of the stream, to every tab, this one included. */
async function relayEvents() {
  const tabs = new BroadcastChannel(location.pathname);
  for (;;) {
    const events = new EventSource("events");
    events.addEventListener("message", () => tabs.postMessage("changed"));
    await new Promise((resolve) => events.addEventListener("error", resolve));
    events.close();
    tabs.postMessage("ended");
    await sleep(RETRY_MS);
  }
}

/**
 * Resolves on the next signal, or when it is time to read regardless.
 * @param {BroadcastChannel} signals
 * @returns {Promise<unknown>}
 */
function nextSignal(signals) {
  const done = new AbortController();
  return new Promise((resolve) => {
    signals.addEventListener("message", resolve, { signal: done.signal });
    setTimeout(resolve, REREAD_MS);
  }).finally(() => done.abort());
}
