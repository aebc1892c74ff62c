// What the page reads of the daemon's replies. docs/reference/openapi.json has them in full.

export type State =
  | "conflict" | "orphan" | "squatter" | "overstay" | "drift"
  | "stale" | "ok" | "idle" | "unmanaged" | "free";

export interface Holder {
  holder: string | null;
  pid: number | null;
  addresses: string[];
  cwd: string | null;
  project: string | null;
  checkout: string | null;
  sessionId: string | null;
  tool: string | null;
  container: string | null;
  leftBehind: boolean;
  adopted: boolean;
}

export interface Command {
  name: string;
  /** Null once it has ended. */
  pid: number | null;
  started: string;
  checkoutId: string | null;
  owner: Lease["owner"];
  leftBehind: boolean;
  ports: number[];
  log: string | null;
}

export interface Lease {
  owner: { session_id: string | null; tool: string };
  created: string;
  expires: string | null;
  note: string | null;
}

export interface Container {
  project: string | null;
  service: string | null;
  health: "starting" | "healthy" | "unhealthy" | null;
  paused: boolean;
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
  routes: { checkout: string; port: number; focus: boolean }[];
  switchboard: boolean;
  movedFrom: number | null;
  protocol: "tcp" | "udp" | null;
  container: Container | null;
  started: string | null;
  command: { pids: number[]; memoryBytes: number } | null;
}

export interface Session {
  id: string | null;
  tool: string;
  pid: number | null;
  liveness: "running" | "ended" | "unknown";
  earlierIds: string[];
  checkoutId: string | null;
  project: string | null;
  cwd: string | null;
  leases: number[];
  listening: number[];
}

export interface Report {
  version: string;
  generatedAt: string;
  ports: PortRecord[];
  sessions: Session[];
  commands: Command[];
  warnings: string[];
  summary: { attention: number };
}

export interface Checkout {
  id: string;
  root: string;
  repository: string;
  project: string | null;
  main: boolean;
  removed: boolean;
  displaced: boolean;
  branch: string | null;
  commit: string | null;
  status: "active" | "overflow" | "tombstone" | "missing" | "gone" | null;
  slot: number | null;
  roles: { role: string; port: number; env: string }[];
  ports: number[];
  servers: { port: number; holder: number }[];
  databases: { engine: "postgres" | "redis" | "mysql" | "mongodb"; port: number; own: boolean }[];
}

export interface Routing {
  project: string;
  focus: string | null;
  suspended: boolean;
  numbers: MovedNumber[];
}

export interface MovedNumber {
  number: number;
  role: string | null;
  routes: PortRecord["routes"];
  heldBy: string | null;
  leadsTo: { project: string; checkout: string; port: number | null } | null;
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
  isolate: boolean;
  usual: Record<string, string>;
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
}

export interface Settings {
  policy: Policy;
  projects: Project[];
  systemActors: string[];
  trustedRooms: string[];
  mark: string;
}

export interface Machine {
  report: Report;
  asked: PortRecord | null;
  opened: { id: string; commands: Command[]; dataBytes: number } | null;
  checkouts: Checkout[];
  routing: Routing[];
  settings: Settings;
  historyMark: string;
}

export interface Overview {
  machine: Machine;
  home: string | null;
  /** The last lines of each log of the opened checkout, by its path. */
  logs: Record<string, string[]>;
}

export interface PortEvent {
  time: string;
  kind: string;
  port: number | null;
  project: string | null;
  role: string | null;
  checkoutId: string | null;
  branch: string | null;
  holder: Holder | null;
  text: string;
}

export interface Finding {
  check: string;
  status: "ok" | "info" | "warn" | "fail";
  message: string;
  fix: string | null;
}

// The page's own.

export type Link =
  | { status: "connecting" | "live" | "daemon-silent" | "server-silent" | "server-gone" | "expired" }
  | { status: "daemon-gone"; reason: string };

/** How a port is drawn. */
export type Standing = State | "left behind";

export type Filter = State | "attention" | "running" | "agent" | "left-behind";
export type ViewName = "checkouts" | "map" | "ports" | "sessions" | "activity" | "policy";

/** What the address's fragment holds, so that a reload and Back keep it. */
export interface Route {
  view: ViewName;
  query: string;
  filter: Filter | null;
  sort: string;
  /** The port, or else the key of the checkout, whose drawer is open. */
  port: number | null;
  checkout: string | null;
}

/** Something that a search can find, by its `text`, which is in lower case. */
export interface Findable {
  text: string;
}

export interface Port extends PortRecord, Findable {
  /** The checkout that the number belongs to. Its servers may be another's. */
  home: Place | null;
  servers: Server[];
}

/** One listener, with the checkout that the daemon says it serves. */
export interface Server {
  port: Port;
  holder: Holder;
  place: Place | null;
  agent: Agent | null;
}

/** A checkout, with all that is in it. */
export interface Place extends Omit<Checkout, "ports" | "servers">, Findable {
  /** A removed checkout and a new one may have one root, and never have one key. */
  key: string;
  name: string;
  /** The name of its project, or the path of a repository that is none. */
  group: string;
  /** It has its project's focus, and no other project has taken one of its numbers. */
  inFocus: boolean;
  commands: Command[];
  ports: Port[];
  servers: Server[];
  agents: Agent[];
}

export interface Agent extends Session, Findable {
  key: string;
  place: Place | null;
  servers: Server[];
}

export interface Entry extends PortEvent, Findable {
  key: string;
  place: Place | null;
  /** The event's own words. */
  said: string;
  /** Its project, checkout and role. */
  where: string;
}

/** An overview, with its parts linked to each other. */
export interface Model extends Omit<Machine, "checkouts" | "asked"> {
  home: string | null;
  logs: Overview["logs"];
  ports: Map<number, Port>;
  asked: Port | null;
  places: Place[];
  byId: Map<string, Place>;
  byRoot: Map<string, Place>;
  agents: Agent[];
  bySession: Map<string, Agent>;
}

/** What is read only once it is needed. */
export type Loaded<T> = T | "loading" | "failed";

/** What a view is drawn from. */
export interface Scene {
  model: Model;
  route: Route;
  history: Loaded<Entry[]>;
  findings: Loaded<Finding[]>;
  /** Whether something has every word of the search. */
  matches: (it: Findable) => boolean;
  /** How many pages of a long list have been opened. */
  pages: number;
}

export interface View {
  draw: (scene: Scene) => HTMLElement;
  /** How many of its items the search finds, or null until they have been read. */
  count: (scene: Scene) => number | null;
}
