// What the page reads of the daemon's replies. docs/openapi.json has them in full.

export type State =
  | "conflict" | "orphan" | "squatter" | "overstay" | "drift"
  | "stale" | "ok" | "idle" | "unmanaged" | "free";

export interface Holder {
  holder: string | null;
  pid: number | null;
  addresses: string[];
  cwd: string | null;
  project: string | null;
  sessionId: string | null;
  tool: string | null;
  container: string | null;
}

export interface Lease {
  owner: { session_id: string | null; tool: string };
  created: string;
  expires: string | null;
  note: string | null;
}

export interface PortRecord {
  port: number;
  state: State;
  attention: boolean;
  leftBehind: boolean;
  project: string | null;
  worktree: number | null;
  checkout: string | null;
  role: string | null;
  stack: string | null;
  url: string | null;
  kind: "block" | "overflow" | "dynamic" | "declared" | "shared" | null;
  lease: Lease | null;
  live: Holder | null;
  others: Holder[];
  evidence: string[];
  advisory: { text: string; command: string | null } | null;
}

export interface Session {
  id: string | null;
  tool: string;
  pid: number | null;
  alive: boolean;
  project: string | null;
  cwd: string | null;
  leases: number[];
  listening: number[];
}

export interface Report {
  version: string;
  ports: PortRecord[];
  sessions: Session[];
  warnings: string[];
  summary: { attention: number; liveSessions: number; byState: Partial<Record<State, number>> };
}

export interface Worktree {
  project: string;
  W: number | null;
  worktree: string;
  ports: { role: string; port: number }[];
  status: "active" | "overflow" | "tombstone" | "missing" | "gone";
  branch: string | null;
}

export interface Project {
  name: string;
  P: number | null;
  block: number | null;
  path: string | null;
  declared: number[];
  extras: Record<string, number>;
  apps: Record<string, string>;
  env: Record<string, string>;
  note: string | null;
}

export interface Policy {
  path: string;
  exists: boolean;
  error: string | null;
  base: number;
  projectMax: number;
  worktreeMax: number;
  throwaway: string[];
  roles: Record<string, number>;
  dynamic: string;
  overflow: string;
  ttlHours: number;
  reservedRanges: string[];
  reservedPorts: number[];
  lint: number[];
  ignoreProcesses: string[];
  namesProvider: string;
  shared: Record<string, { owner: string | null; ports: Record<string, number>; note: string | null }>;
  projects: Project[];
}

export interface PortEvent {
  time: string;
  kind: string;
  port: number | null;
  text: string;
}

export interface Snapshot {
  report: Report;
  policy: Policy;
  worktrees: Worktree[];
  history: PortEvent[];
  home: string | null;
}

export interface Detail {
  record: PortRecord;
  history: PortEvent[];
}

// The page's own.

export type Link =
  | { status: "connecting" | "live" | "client-gone" | "link-expired" }
  | { status: "daemon-gone"; reason: string };

export type Filter = State | "attention";
export type ViewName = "map" | "ports" | "sessions" | "activity" | "policy";

/** What the address's fragment holds, so that a reload keeps it. */
export interface Route {
  view: ViewName;
  query: string;
  filter: Filter | null;
  sort: string;
  /** The port whose drawer is open. */
  port: number | null;
}

/** A snapshot, indexed for drawing. */
export interface Model extends Snapshot {
  records: Map<number, PortRecord>;
  checkouts: Map<string, Worktree>;
  /** What a search looks through, by port. */
  texts: Map<number, string>;
}

/** What a view is drawn from. */
export interface Scene {
  model: Model;
  route: Route;
  /** The records that pass the search and the filter. */
  shown: PortRecord[];
  /** How many rows a long list has been opened to. */
  limit: number;
}
