// A detached command's log, as a read-only document of plain text.

import { readFile } from "node:fs/promises";
import { stripVTControlCharacters } from "node:util";
import * as vscode from "vscode";

const SCHEME = "berth-log";
const changed = new vscode.EventEmitter<vscode.Uri>();

export function provideLogs(): vscode.Disposable {
  return vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    onDidChange: changed.event,
    provideTextDocumentContent: async ({ path }) => stripVTControlCharacters(await readFile(path, "utf8")),
  });
}

/** Shows the end of a log. One that is open already is read again. */
export async function openLog(path: string): Promise<void> {
  const uri = vscode.Uri.from({ scheme: SCHEME, path });
  changed.fire(uri);
  const document = await vscode.workspace.openTextDocument(uri);
  const end = new vscode.Position(document.lineCount - 1, 0);
  await vscode.window.showTextDocument(document, { selection: new vscode.Range(end, end) });
}
