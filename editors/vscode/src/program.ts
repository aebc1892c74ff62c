// The `berth` command: finding it, and the two things that the socket cannot do.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import type { Changes } from "./variables";

const PATIENCE_MS = 15_000;

/** A relative entry of `PATH` is skipped, because it would let a repository supply the program. */
export function findBerth(): string | undefined {
  const directories = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return directories.map((directory) => join(directory, "berth")).find(existsSync);
}

/** Any command that needs the daemon starts it. `daemon restart` would also stop a running one. */
export async function startDaemon(): Promise<void> {
  await berth(["project", "list"], "/", process.env);
}

/** What turns `environment` into that of the checkout at `directory`. */
export async function changesFor(directory: string, environment: NodeJS.ProcessEnv): Promise<Changes> {
  return JSON.parse(await berth(["env", "--changes"], directory, environment));
}

async function berth(words: string[], cwd: string, env: NodeJS.ProcessEnv): Promise<string> {
  const program = findBerth();
  if (!program) throw new Error("berth is not on this editor's PATH");
  return (await promisify(execFile)(program, words, { cwd, env, timeout: PATIENCE_MS })).stdout;
}
