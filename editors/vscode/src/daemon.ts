// Requests to the daemon's socket. Nothing here starts a process.

import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { Agent, type IncomingMessage, type RequestOptions, request } from "node:http";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import type { CheckoutData, Exported, Report, Worktree } from "./api";

const SOCKET = "berthd.sock";
/** What fits in a socket address on every system that berth supports. */
const SOCKET_ADDRESS_BYTES = 103;
const PATIENCE_MS = 5000;

/** The daemon answered, with an error of its own. */
export class Refusal extends Error {}

/** Whether a request failed because no daemon listens. */
export function isAbsence(error: unknown): boolean {
  return ["ENOENT", "ECONNREFUSED"].includes((error as NodeJS.ErrnoException).code ?? "");
}

export class Daemon {
  private readonly socketPath: string;
  /** A temporary directory with a link to the state directory, if that one's path is too long. */
  private readonly shortcut?: string;
  /** The editor sends requests that have no agent of their own through the user's proxy. */
  private readonly agent = new Agent();
  private last?: { tag: string; report: Report };

  constructor() {
    const configured = process.env.BERTH_STATE_DIR || "~/.local/state/berth";
    const state = resolve(configured.replace(/^~(?=\/|$)/, homedir));
    this.socketPath = join(state, SOCKET);
    if (Buffer.byteLength(this.socketPath) > SOCKET_ADDRESS_BYTES) {
      this.shortcut = mkdtempSync("/tmp/berth-");
      symlinkSync(state, join(this.shortcut, "state"));
      this.socketPath = join(this.shortcut, "state", SOCKET);
    }
  }

  /** Gives the same object again for as long as the report is unchanged. */
  async report(): Promise<Report> {
    const { last } = this;
    const headers = last ? { "if-none-match": last.tag } : {};
    const response = await this.send({ path: "/v1/report", headers, signal: deadline() });
    if (last && response.statusCode === 304) {
      response.resume();
      return last.report;
    }
    this.last = { tag: response.headers.etag ?? "", report: await answer<Report>(response) };
    return this.last.report;
  }

  worktrees(): Promise<Worktree[]> {
    return this.call("worktrees-list", {});
  }

  exports(cwd: string): Promise<Exported> {
    return this.call("exports", { cwd });
  }

  data(cwd: string): Promise<CheckoutData> {
    return this.call("data-here", { cwd });
  }

  /** Calls `changed` after each event, until the stream ends or `signal` is aborted. */
  async follow(changed: () => void, signal: AbortSignal): Promise<void> {
    const stream = await this.send({ path: "/v1/events", signal });
    let unfinished = "";
    for await (const chunk of stream.setEncoding("utf8")) {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      if (lines.some((line) => line.startsWith("data:"))) changed();
    }
  }

  dispose(): void {
    this.agent.destroy();
    if (this.shortcut) rmSync(this.shortcut, { recursive: true, force: true });
  }

  private async call<T>(operation: string, body: object): Promise<T> {
    const options = { method: "POST", path: `/v1/${operation}`, signal: deadline() };
    return answer(await this.send(options, JSON.stringify(body)));
  }

  private send(options: RequestOptions, body?: string): Promise<IncomingMessage> {
    const { socketPath, agent } = this;
    return new Promise((respond, fail) => {
      request({ ...options, socketPath, agent }, respond).on("error", fail).end(body);
    });
  }
}

function deadline(): AbortSignal {
  return AbortSignal.timeout(PATIENCE_MS);
}

async function answer<T>(response: IncomingMessage): Promise<T> {
  const body = JSON.parse(await text(response));
  if (response.statusCode === 200) return body;
  throw new Refusal([body.error.message, body.error.hint].filter(Boolean).join(". "));
}
