// Joins the watcher to the status bar, the view and the terminals.

import * as vscode from "vscode";
import { type Here, registerCommands } from "./commands";
import { Daemon } from "./daemon";
import { provideLogs } from "./logs";
import { type Checkout, arrange } from "./model";
import { type Status, UNKNOWN, statusOf } from "./status";
import { Terminals } from "./terminals";
import { Tree, rowsOf } from "./tree";
import { type Folder, type State, Watcher } from "./watcher";

export function activate(context: vscode.ExtensionContext): void {
  const daemon = new Daemon();
  const terminals = new Terminals(context.environmentVariableCollection, daemon);
  const tree = new Tree();
  const bar = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  bar.name = "berth";
  bar.command = "berth.checkouts.focus";
  let state: State | undefined;
  let checkouts: Checkout[] = [];

  function here(): Here & { folder: Folder | undefined } {
    const path = activeFolder()?.uri.fsPath;
    const folder = state?.kind === "live" ? state.folders.find((it) => it.path === path) : undefined;
    return { path, folder, checkout: checkouts.find((it) => it.root === folder?.exported?.checkout?.worktree) };
  }

  function drawBar(): void {
    const { folder, checkout } = here();
    if (state && state.kind !== "live") draw(bar, UNKNOWN[state.kind]);
    else if (folder) draw(bar, statusOf(folder, checkout));
    else bar.hide();
  }

  async function show(next: State): Promise<void> {
    if (next.kind === "live") {
      // The terminals come first, so that they have the ports once the status bar shows them.
      await terminals.follow(next.folders);
      const arranged = arrange(next);
      checkouts = arranged.checkouts;
      tree.show(rowsOf(next, arranged, terminals.failures));
    } else {
      checkouts = [];
      tree.show([]);
    }
    state = next;
    drawBar();
    await vscode.commands.executeCommand("setContext", "berth.state", next.kind);
  }

  const paths = (): string[] => vscode.workspace.workspaceFolders?.map((it) => it.uri.fsPath) ?? [];
  const watcher = new Watcher(daemon, paths, show);
  context.subscriptions.push(
    watcher,
    daemon,
    bar,
    provideLogs(),
    vscode.window.registerTreeDataProvider("berth.checkouts", tree),
    vscode.window.onDidChangeActiveTextEditor(drawBar),
    vscode.window.onDidOpenTerminal((terminal) => terminals.check(terminal).catch(console.error)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => {
      terminals.reset();
      watcher.refresh();
    }),
    ...registerCommands(terminals, here),
  );
}

/** In a window with several folders, it is the one that holds the file being edited. */
function activeFolder(): vscode.WorkspaceFolder | undefined {
  const file = vscode.window.activeTextEditor?.document.uri;
  return (file && vscode.workspace.getWorkspaceFolder(file)) ?? vscode.workspace.workspaceFolders?.[0];
}

function draw(bar: vscode.StatusBarItem, { text, tooltip, isWarning }: Status): void {
  bar.text = text;
  bar.tooltip = tooltip;
  bar.backgroundColor = isWarning ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
  bar.show();
}
