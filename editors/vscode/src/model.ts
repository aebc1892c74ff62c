// Sorts the report under the checkouts in which its servers really run.

import { basename } from "node:path";
import type { CheckoutData, CommandRecord, Holder, PortRecord, Worktree } from "./api";
import type { Live } from "./watcher";

/** A listener, under the checkout that it runs in. */
export interface Server {
  kind: "server";
  record: PortRecord;
  holder: Holder;
  /** The file that has the output of its command, if that was detached. */
  log?: string;
}

/** A command that listens on no port. */
export interface Worker extends CommandRecord {
  kind: "worker";
}

export interface Data extends CheckoutData {
  kind: "data";
}

/** A port of this checkout that needs attention, and on which no server of this checkout runs. */
export interface Problem {
  kind: "problem";
  record: PortRecord;
}

export type Entry = Server | Problem;

export interface Checkout {
  kind: "checkout";
  root: string;
  /** Its branch, or else its directory's name. */
  name: string;
  project: string | undefined;
  isRemoved: boolean;
  /** It is one of this window's folders. */
  isHere: boolean;
  /** Null if none of its servers was moved. */
  hasFocus: boolean | null;
  /** The usual numbers on which browsers reach it. */
  numbers: number[];
  entries: Entry[];
  workers: Worker[];
  /** Known only for this window's checkouts, since it is slow to measure. */
  data: Data | undefined;
}

export interface Arranged {
  /** This window's come first. */
  checkouts: Checkout[];
  /** What runs in no checkout. */
  elsewhere: Entry[];
}

export function arrange({ report, worktrees, folders }: Live): Arranged {
  const commands = report.commands ?? [];
  const entries = entriesByRoot(report.ports, commands);
  const held = report.ports.filter((record) => record.switchboard);
  const routes = report.ports.flatMap((record) => record.routes ?? []);
  const here = new Set(folders.map((folder) => folder.exported?.checkout?.worktree));
  // A new checkout may sit at a removed one's path, and then has the better claim to it.
  const goneFirst = [...worktrees].sort((a, b) => +isGone(b) - +isGone(a));
  const known = new Map(goneFirst.map((it) => [it.worktree, it]));
  const roots = new Set([...known.keys(), ...entries.keys()].filter((root) => root !== null));
  const checkouts = [...roots].map((root): Checkout => {
    const worktree = known.get(root);
    const data = folders.find((folder) => folder.exported?.checkout?.worktree === root)?.data;
    const own = routes.filter((route) => route.checkout === root);
    const workers = commands.filter((it) => it.checkout === root && it.ports.length === 0);
    return {
      kind: "checkout",
      root,
      name: worktree?.branch ?? basename(root),
      project: worktree?.project,
      isRemoved: worktree !== undefined && isGone(worktree),
      isHere: here.has(root),
      hasFocus: own.length > 0 ? own.every((route) => route.focus) : null,
      numbers: held.filter((it) => it.routes?.some((route) => route.focus && route.checkout === root)).map((it) => it.port),
      entries: entries.get(root) ?? [],
      workers: workers.map((it) => ({ ...it, kind: "worker" })),
      data: data && data.own.length + data.shared.length > 0 ? { ...data, kind: "data" } : undefined,
    };
  });
  const isMain = (it: Checkout): boolean => known.get(it.root)?.main ?? false;
  checkouts.sort(
    (a, b) =>
      +b.isHere - +a.isHere ||
      +!a.project - +!b.project ||
      (a.project ?? "").localeCompare(b.project ?? "") ||
      +isMain(b) - +isMain(a) ||
      a.name.localeCompare(b.name, undefined, { numeric: true }),
  );
  return {
    checkouts: checkouts.filter((it) => !it.isRemoved || it.entries.length + it.workers.length > 0),
    elsewhere: entries.get(null) ?? [],
  };
}

function isGone({ status }: Worktree): boolean {
  return status !== "active" && status !== "overflow";
}

function entriesByRoot(records: PortRecord[], commands: CommandRecord[]): Map<string | null, Entry[]> {
  const entries = new Map<string | null, Entry[]>();
  const add = (root: string | null, entry: Entry): void => {
    entries.set(root, [...(entries.get(root) ?? []), entry]);
  };
  for (const record of records) {
    const servers = record.switchboard ? record.others : holders(record);
    for (const holder of servers) {
      const command = commands.find((it) => it.ports.includes(record.port) && it.checkout === holder.checkout);
      add(holder.checkout, { kind: "server", record, holder, log: command?.log ?? undefined });
    }
    const isShown = record.checkout
      ? servers.some((holder) => holder.checkout === record.checkout)
      : servers.length > 0;
    if (record.attention && !isShown) add(record.checkout, { kind: "problem", record });
  }
  return entries;
}

export function holders({ live, others }: PortRecord): Holder[] {
  return live ? [live, ...others] : others;
}

export function needsAttention({ record }: Entry): boolean {
  return record.attention;
}

/** A server on another checkout's port does not play that port's role. */
export function roleOf(entry: Entry): string | null {
  const { checkout, role } = entry.record;
  return entry.kind === "server" && checkout && checkout !== entry.holder.checkout ? null : role;
}

/** A URL, or a host and port for what does not speak HTTP, that reaches this very server. */
export function addressOf({ record, holder }: Server): string {
  const hosts = holder.addresses.map((it) => it.replace(/:\d+$/, ""));
  const reachable = hosts.map((it) => ({ "0.0.0.0": "127.0.0.1", "[::]": "[::1]" })[it] ?? it);
  const isLocalhost = reachable.some((it) => it === "127.0.0.1" || it === "[::1]");
  // Where two servers share the port, `localhost` could be either.
  const host = isLocalhost && record.others.length === 0 ? "localhost" : reachable[0];
  return `${record.url ? "http://" : ""}${host ?? "localhost"}:${record.port}`;
}
