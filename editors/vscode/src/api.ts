// The parts of the daemon's answers that the extension reads. docs/reference/openapi.json has the whole.

export type Variables = Record<string, string>;

export interface Report {
  ports: PortRecord[];
  commands?: CommandRecord[];
  warnings: string[];
}

/** A command that `berth run` started. */
export interface CommandRecord {
  name: string;
  checkout: string | null;
  owner: { session_id: string | null; tool: string };
  leftBehind: boolean;
  ports: number[];
  /** The file that has its output, if it was detached. */
  log: string | null;
}

export interface CheckoutData {
  own: { engine: string; original: number }[];
  /** Why it shares what it should not. Each line follows "this worktree". */
  shared: string[];
  bytes: number;
}

export interface PortRecord {
  port: number;
  state: string;
  attention: boolean;
  /** The root of the checkout that the port belongs to. Its server may run in another. */
  checkout: string | null;
  role: string | null;
  url: string | null;
  live: Holder | null;
  others: Holder[];
  evidence: string[];
  advisory: { text: string; command: string | null } | null;
  // A daemon of the first release sends none of the keys below.
  routes?: { checkout: string; port: number; focus: boolean }[];
  switchboard?: boolean;
  movedFrom?: number | null;
  container?: { health: string | null; paused: boolean } | null;
}

export interface Holder {
  holder: string | null;
  pid: number | null;
  addresses: string[];
  /** The root of the checkout that it runs in. */
  checkout: string | null;
  sessionId: string | null;
  tool: string | null;
  container: string | null;
  leftBehind?: boolean;
}

export interface Worktree {
  project: string;
  /** The checkout's root. */
  worktree: string;
  status: string;
  main: boolean;
  branch: string | null;
}

export interface Exported {
  checkout: { worktree: string } | null;
  registered: boolean;
  variables: Variables;
}
