// The view of checkouts. Labels and tooltips are strings, never Markdown, so users' text stays text.

import { basename } from "node:path";
import * as vscode from "vscode";
import { type Arranged, type Checkout, type Data, type Entry, type Server, type Worker, needsAttention } from "./model";
import type { Live } from "./watcher";
import { count, dataSummary, details, dotted, lines, summary, title, workerSummary } from "./words";

/** A line above the checkouts. The view's own message would turn `[a](command:b)` into a link. */
type Notice = { kind: "warning"; text: string } | { kind: "unregistered"; root: string };
export type Row = Notice | Checkout | Entry | Worker | Data | { kind: "elsewhere"; entries: Entry[] };

const { Collapsed, Expanded, None } = vscode.TreeItemCollapsibleState;
const WARNING = new vscode.ThemeIcon("warning", new vscode.ThemeColor("list.warningForeground"));

export function rowsOf(state: Live, { checkouts, elsewhere }: Arranged, warnings: string[]): Row[] {
  const notices = state.folders.flatMap((folder): Notice[] => {
    if (!folder.exported) return [{ kind: "warning", text: folder.refusal }];
    return folder.exported.registered ? [] : [{ kind: "unregistered", root: folder.path }];
  });
  return [
    ...notices,
    ...[...warnings, ...state.report.warnings].map((text): Row => ({ kind: "warning", text })),
    ...checkouts,
    ...(elsewhere.length > 0 ? [{ kind: "elsewhere", entries: elsewhere } as const] : []),
  ];
}

export class Tree implements vscode.TreeDataProvider<Row> {
  private rows: Row[] = [];
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;

  show(rows: Row[]): void {
    // Drawing the same rows again would close a tooltip that the person is reading.
    if (JSON.stringify(rows) === JSON.stringify(this.rows)) return;
    this.rows = rows;
    this.changed.fire();
  }

  getChildren(row?: Row): Row[] {
    if (!row) return this.rows;
    if (row.kind === "checkout") return contents(row);
    return "entries" in row ? row.entries : [];
  }

  getTreeItem(row: Row): vscode.TreeItem {
    switch (row.kind) {
      case "warning":
        return { label: row.text, tooltip: row.text, iconPath: WARNING };
      case "unregistered":
        return {
          label: `Register ${basename(row.root)}…`,
          description: "to give each of its worktrees its own ports",
          iconPath: new vscode.ThemeIcon("add"),
          command: { command: "berth.register", title: "Register", arguments: [row] },
        };
      case "checkout":
        return checkoutItem(row);
      case "elsewhere":
        return {
          id: "elsewhere",
          label: "Outside any checkout",
          description: count(row.entries.length, "port"),
          iconPath: row.entries.some(needsAttention) ? WARNING : new vscode.ThemeIcon("vm"),
          collapsibleState: Collapsed,
        };
      case "worker":
        return {
          label: row.name,
          description: workerSummary(row),
          tooltip: lines(row.name, workerSummary(row)),
          iconPath: row.leftBehind ? WARNING : new vscode.ThemeIcon("gear"),
          contextValue: row.log ? "log" : "",
        };
      case "data":
        return { ...dataSummary(row), iconPath: row.shared.length > 0 ? WARNING : new vscode.ThemeIcon("database") };
      case "server":
      case "problem":
        return entryItem(row);
    }
  }
}

function contents({ entries, workers, data }: Checkout): Row[] {
  return [...entries, ...workers, ...(data ? [data] : [])];
}

function checkoutItem(checkout: Checkout): vscode.TreeItem {
  const { root, name, project, isRemoved, isHere, hasFocus, numbers, entries } = checkout;
  const servers = entries.filter((entry) => entry.kind === "server").map(title);
  const description = dotted(
    project,
    isRemoved && "removed",
    isHere && "this window",
    numbers.length > 0 && `has ${numbers.map((number) => `localhost:${number}`).join(" ")}`,
    servers.join(" "),
  );
  const unfolded = isHere || entries.some(needsAttention) ? Expanded : Collapsed;
  const collapsibleState = contents(checkout).length > 0 ? unfolded : None;
  return {
    // The editor keeps an id folded as it first saw it, and a new problem must unfold the row.
    id: `${collapsibleState} ${root}`,
    label: name,
    description,
    tooltip: lines(name, description, root),
    iconPath: entries.some(needsAttention) ? WARNING : new vscode.ThemeIcon("git-branch"),
    collapsibleState,
    contextValue: isRemoved ? "" : dotted("enter", hasFocus === false && "focus"),
  };
}

function entryItem(entry: Entry): vscode.TreeItem {
  const icon = entry.kind === "server" && entry.holder.container ? "package" : "server-process";
  return {
    label: title(entry),
    description: summary(entry),
    tooltip: details(entry),
    iconPath: needsAttention(entry) ? WARNING : new vscode.ThemeIcon(icon),
    contextValue: dotted(entry.record.advisory?.command && "advice", entry.kind === "server" && actions(entry)),
  };
}

/** The words that the menus in package.json look for. `berth free` stops no container. */
function actions({ record, holder, log }: Server): string {
  return dotted("copy", record.url && "open", log && "log", holder.pid !== null && !holder.container && "stop");
}
