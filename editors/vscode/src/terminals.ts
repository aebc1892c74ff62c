// Gives each new terminal the variables of the checkout that it opens in, and no other's.

import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Variables } from "./api";
import type { Daemon } from "./daemon";
import { changesFor } from "./program";
import { type Changes, envWords, mutations, withoutInherited } from "./variables";
import type { Folder } from "./watcher";

const ENV = "/usr/bin/env";

export class Terminals {
  /** By folder: the exports that its terminals were last set up for, and why that failed. */
  private readonly applied = new Map<string, { variables: Variables; failure?: string }>();

  constructor(
    private readonly collection: vscode.GlobalEnvironmentVariableCollection,
    private readonly daemon: Daemon,
  ) {
    // Ports that were saved with the window may be another worktree's when it is next opened.
    collection.persistent = false;
    collection.description = "This checkout's ports";
    this.reset();
  }

  get failures(): string[] {
    return [...this.applied.values()].flatMap((it) => it.failure ?? []);
  }

  /** An editor that was started from a shell has inherited the ports of that shell's checkout. */
  reset(): void {
    this.applied.clear();
    for (const folder of vscode.workspace.workspaceFolders ?? []) {
      this.apply(folder, withoutInherited(process.env));
    }
  }

  /** Runs berth only for a folder whose exports have changed, or for which it failed last time. */
  async follow(folders: Folder[]): Promise<void> {
    for (const { path, exported } of folders) {
      const folder = folderAt(path);
      const variables = exported?.variables;
      if (!folder || !variables || isDeepStrictEqual({ variables }, this.applied.get(path))) continue;
      try {
        this.apply(folder, await changesFor(path, environment(folder)));
        this.applied.set(path, { variables });
      } catch (error) {
        this.apply(folder, withoutInherited(process.env));
        const failure = `New terminals get no ports: ${(error as Error).message}`;
        this.applied.set(path, { variables, failure });
      }
    }
  }

  /** Opens a terminal in any directory, with that directory's variables and not the window's. */
  async open(cwd: string): Promise<vscode.Terminal> {
    const folder = folderAt(cwd);
    if (folder) return shown({ cwd: folder.uri });
    // The editor applies the folder's variables last, so only a wrapper can overrule them.
    const changes = await changesFor(cwd, process.env);
    const given = (vscode.workspace.workspaceFolders ?? []).flatMap((workspaceFolder) =>
      [...this.collection.getScoped({ workspaceFolder })].map(([name]) => [name, process.env[name] ?? null]),
    );
    const words = envWords({ ...Object.fromEntries(given), ...changes });
    return shown({ cwd, shellPath: ENV, shellArgs: [...words, vscode.env.shell] });
  }

  /** Types a command and leaves Enter to the person, who is then the one who runs it. */
  async type(command: string, cwd = homedir()): Promise<void> {
    const terminal = await this.open(cwd);
    // A control character could end the line, and so run it.
    terminal.sendText(command.replaceAll(/\p{Cc}/gu, " "), false);
  }

  /**
   * The editor gives a terminal its folder's variables wherever it opens, even in a worktree that
   * lies inside that folder. Such a terminal is replaced while it is still unused.
   */
  async check(terminal: vscode.Terminal): Promise<void> {
    const { cwd, name, shellPath, hideFromUser } = terminal.creationOptions as vscode.TerminalOptions;
    const path = typeof cwd === "string" ? cwd : cwd?.fsPath;
    if (!path || !isAbsolute(path) || shellPath === ENV || hideFromUser) return;
    const around = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(path));
    const { checkout, variables } = await this.daemon.exports(path);
    const given = around ? [this.applied.get(around.uri.fsPath)] : [...this.applied.values()];
    const isForeign = given.some((it) => it?.variables.BERTH_PROJECT && !isSameCheckout(it.variables, variables));
    if (!checkout || !isForeign) return;
    if (name || shellPath || terminal.state.isInteractedWith) {
      void vscode.window.showWarningMessage(
        "A terminal opened in another checkout with this window's ports. Start servers there with `berth run`, which corrects them.",
      );
      return;
    }
    terminal.dispose();
    await this.open(path);
  }

  private apply(workspaceFolder: vscode.WorkspaceFolder, changes: Changes): void {
    const scoped = this.collection.getScoped({ workspaceFolder });
    scoped.clear();
    for (const { how, name, value } of mutations(changes, environment(workspaceFolder))) {
      scoped[how](name, value);
    }
  }
}

function folderAt(path: string): vscode.WorkspaceFolder | undefined {
  return vscode.workspace.workspaceFolders?.find((it) => it.uri.fsPath === path);
}

function isSameCheckout(a: Variables, b: Variables): boolean {
  return a.BERTH_PROJECT === b.BERTH_PROJECT && a.BERTH_CHECKOUT === b.BERTH_CHECKOUT;
}

function shown(options: vscode.TerminalOptions): vscode.Terminal {
  const terminal = vscode.window.createTerminal(options);
  terminal.show();
  return terminal;
}

/** Our environment, with the PYTHONPATH of the terminal's settings, which must not be replaced. */
function environment(folder: vscode.WorkspaceFolder): NodeJS.ProcessEnv {
  const system = process.platform === "darwin" ? "osx" : "linux";
  const settings = vscode.workspace.getConfiguration("terminal.integrated.env", folder);
  const PYTHONPATH = settings.get<Changes>(system)?.PYTHONPATH ?? process.env.PYTHONPATH;
  return { ...process.env, PYTHONPATH };
}
