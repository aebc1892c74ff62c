// Entries as plain text. Branches, notes and process names pass through here unchanged.

import type { Holder } from "./api";
import { type Data, type Entry, type Server, type Worker, addressOf, holders, roleOf } from "./model";

/** Enough to tell sessions apart, even where an id starts with the time. */
const SESSION_ID_CHARS = 13;

/** The states whose JSON names people would not know, as the command line says them. */
const STATES_IN_WORDS: Record<string, string> = {
  orphan: "checkout gone",
  squatter: "wrong checkout",
  overstay: "overdue",
  drift: "mismatch",
};

type Part = string | false | null | undefined;

export function dotted(...parts: Part[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function lines(...parts: Part[]): string {
  return parts.filter(Boolean).join("\n");
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** `web:11000`, or the number alone. berth allows no markup in a role's name. */
export function title(entry: Entry): string {
  const role = roleOf(entry);
  return `${role ? `${role}:` : ""}${entry.record.port}`;
}

/** Such as `wrong checkout · vite · claude-code 7f3a`. */
export function summary(entry: Entry): string {
  const { record } = entry;
  const state = record.attention && (STATES_IN_WORDS[record.state] ?? record.state);
  if (entry.kind === "server") {
    return dotted(state, condition(entry), name(entry.holder), owner(entry.holder));
  }
  if (record.switchboard) return dotted(state, "the checkout in focus has no server");
  const takers = holders(record).map(name).join(" and ");
  return dotted(state, takers ? `taken by ${takers}` : "nothing listens");
}

/** All that is known, a fact to a line. */
export function details(entry: Entry): string {
  const { evidence, advisory } = entry.record;
  return lines(
    entry.kind === "server" && addressOf(entry),
    ...evidence,
    advisory?.text,
    advisory?.command,
  );
}

export function workerSummary({ owner: { tool, session_id }, leftBehind }: Worker): string {
  return dotted(leftBehind && "left behind", "no port", owner({ tool, sessionId: session_id }));
}

/** Such as `own data`, with `postgres:5432 · 48 MB`. */
export function dataSummary({ own, shared, bytes }: Data): { label: string; description: string; tooltip: string } {
  const servers = own.map((it) => `${it.engine}:${it.original}`).join(" ");
  const description = dotted(servers, bytes > 0 && `${Math.ceil(bytes / 1e6)} MB`);
  const label = shared.length === 0 ? "own data" : own.length > 0 ? "partly shared data" : "shared data";
  return { label, description, tooltip: lines(description, ...shared.map((line) => `This worktree ${line}`)) };
}

function name({ holder }: Holder): string {
  return holder ?? "an unknown process";
}

function owner({ tool, sessionId }: Pick<Holder, "tool" | "sessionId">): Part {
  if (tool === "human") return "a person";
  if (tool === "unknown") return "an unknown owner";
  return tool && sessionId ? `${tool} ${sessionId.slice(0, SESSION_ID_CHARS)}` : tool;
}

function condition({ record, holder }: Server): Part {
  if (holder.leftBehind) return "left behind";
  if (holder !== record.live) return undefined;
  return record.container?.paused ? "paused" : record.container?.health;
}
