// The commands of package.json. The extension itself asks the daemon for nothing that is human-only.

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { openLog } from "./logs";
import { type Checkout, type Entry, type Server, type Worker, addressOf } from "./model";
import { startDaemon } from "./program";
import type { Terminals } from "./terminals";
import { title } from "./words";

/** Where the person is working. A command from the palette has no row, and is about this. */
export interface Here {
  path: string | undefined;
  checkout: Checkout | undefined;
}

export function registerCommands(terminals: Terminals, here: () => Here): vscode.Disposable[] {
  const commands = {
    open: async (row?: Server): Promise<void> => {
      const server = row ?? (await pick(here(), (it) => it.record.url !== null));
      if (server) await vscode.env.openExternal(vscode.Uri.parse(addressOf(server)));
    },
    copy: async (row?: Server): Promise<void> => {
      const server = row ?? (await pick(here(), () => true));
      if (server) await vscode.env.clipboard.writeText(addressOf(server));
    },
    log: ({ log }: Server | Worker) => log && openLog(log),
    terminal: ({ root }: Checkout) => terminals.open(root),
    window: ({ root }: Checkout) =>
      vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(root), { forceNewWindow: true }),
    advice: (entry: Entry) => terminals.type(entry.record.advisory?.command ?? "", directoryOf(entry)),
    stop: (server: Server) => terminals.type(`berth free ${server.record.port} --tree`, directoryOf(server)),
    focus: (row?: Checkout) => terminals.type("berth focus", row?.root ?? here().path),
    register: (row?: { root: string }) => terminals.type("berth project add", row?.root ?? here().path),
    doctor: () => terminals.type("berth doctor", here().path),
    start: startDaemon,
  };
  return Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`berth.${name}`, run));
}

/** Advice such as `berth adopt` is about the checkout that it is run in. */
function directoryOf(entry: Entry): string | undefined {
  const root = entry.kind === "server" ? entry.holder.checkout : entry.record.checkout;
  return root && existsSync(root) ? root : undefined;
}

async function pick({ checkout }: Here, fits: (server: Server) => boolean): Promise<Server | undefined> {
  const servers = checkout?.entries.filter((entry) => entry.kind === "server").filter(fits) ?? [];
  if (servers.length === 0) void vscode.window.showInformationMessage("berth knows of no such server in this checkout.");
  if (servers.length <= 1) return servers[0];
  const items = servers.map((server) => ({ label: title(server), description: addressOf(server), server }));
  return (await vscode.window.showQuickPick(items))?.server;
}
