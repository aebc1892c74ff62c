// Keeps what is known up to date: at each event, and now and then to see that the daemon answers.

import { setTimeout as sleep } from "node:timers/promises";
import type { CheckoutData, Exported, Report, Worktree } from "./api";
import { type Daemon, Refusal, isAbsence } from "./daemon";
import { findBerth } from "./program";

/** A suspended daemon keeps its stream open, so only a request shows that it has gone silent. */
const HEARTBEAT_MS = 5000;
const RECONNECT_MS = 500;
/** Events come in bursts, and every window hears each one. */
const BETWEEN_READS_MS = 100;

/** One of the window's folders, with the daemon's answer about it or the reason that it has none. */
export type Folder = { path: string; data?: CheckoutData } & ({ exported: Exported } | { exported?: never; refusal: string });

export interface Live {
  kind: "live";
  report: Report;
  worktrees: Worktree[];
  folders: Folder[];
}

/** Only a live state has data, so old data cannot be shown by mistake. */
export type State = Live | { kind: "missing" | "stopped" | "silent" };

export class Watcher {
  private state?: State;
  /** Something has happened since the last read began. */
  private isStale = true;
  private wake = (): void => {};
  private readonly ended = new AbortController();

  constructor(
    private readonly daemon: Daemon,
    private readonly paths: () => string[],
    private readonly show: (state: State) => Promise<void>,
  ) {
    void this.followEvents();
    void this.keepReading();
  }

  refresh(): void {
    this.isStale = true;
    this.wake();
  }

  dispose(): void {
    this.ended.abort();
    this.wake();
  }

  private async followEvents(): Promise<void> {
    const { signal } = this.ended;
    while (!signal.aborted) {
      // However the stream ends, the next read says why.
      await this.daemon.follow(() => this.refresh(), signal).catch(() => {});
      if (this.state?.kind !== "stopped" && this.state?.kind !== "missing") this.refresh();
      await sleep(RECONNECT_MS);
    }
  }

  /** Reads happen one at a time, so an older answer never replaces a newer one. */
  private async keepReading(): Promise<void> {
    while (!this.ended.signal.aborted) {
      const state = await this.read().catch(whyUnknown);
      if (this.ended.signal.aborted) return;
      if (state !== this.state) await this.show(state).catch(console.error);
      this.state = state;
      await sleep(BETWEEN_READS_MS);
      if (!this.isStale) await this.rest();
    }
  }

  private rest(): Promise<void> {
    return new Promise((resume) => {
      const heartbeat = setTimeout(resume, HEARTBEAT_MS);
      this.wake = () => {
        clearTimeout(heartbeat);
        resume();
      };
    });
  }

  private async read(): Promise<State> {
    const { state, isStale } = this;
    this.isStale = false;
    const report = await this.daemon.report();
    const isWhole = state?.kind === "live" && state.folders.every((folder) => folder.exported);
    if (isWhole && !isStale && state.report === report) return state;
    // Asking about a folder may give it its ports, so the checkouts are listed afterwards.
    const folders = await Promise.all(this.paths().map((path) => this.folder(path)));
    return { kind: "live", report, folders, worktrees: await this.daemon.worktrees() };
  }

  private async folder(path: string): Promise<Folder> {
    try {
      const exported = await this.daemon.exports(path);
      // The ports are worth showing even if the daemon cannot say whose the data is.
      return { path, exported, data: await this.daemon.data(path).catch(() => undefined) };
    } catch (error) {
      if (error instanceof Refusal) return { path, refusal: error.message };
      throw error;
    }
  }
}

function whyUnknown(error: unknown): State {
  if (!isAbsence(error)) return { kind: "silent" };
  return { kind: findBerth() ? "stopped" : "missing" };
}
