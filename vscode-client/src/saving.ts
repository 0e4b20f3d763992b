/**
 * An undo changes both an unsaved document and its file. VS Code would then refuse to save the document, because the
 * file is newer, and no API tells it otherwise. So the file gets its earlier time back just before it is overwritten.
 */

import { utimes } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { matchLines, splitLines } from "./lines";

interface OnDisk {
  mtime: number;
  lines: string[];
}

/** The file as it was before loop last edited the document. */
const beforeEdit = new WeakMap<vscode.TextDocument, OnDisk>();
/** The file's times before and after changes that the document has too. */
const shared = new WeakMap<vscode.TextDocument, { from: number; to: number }>();

/** Call it before loop edits a document. Texts are compared, since `isDirty` misses a key pressed during a save. */
export async function noteFile(document: vscode.TextDocument | undefined): Promise<void> {
  const file = document && (await read(document));
  if (file && !isDeepStrictEqual(file.lines, splitLines(document.getText()))) beforeEdit.set(document, file);
}

/** Call it when loop may have changed a document's file. */
export async function noteSharedChange(document: vscode.TextDocument): Promise<void> {
  const before = beforeEdit.get(document);
  beforeEdit.delete(document);
  const after = before && (await read(document));
  if (!before || !after || !hasChange(splitLines(document.getText()), before.lines, after.lines)) return;
  const earlier = shared.get(document);
  shared.set(document, { from: earlier?.to === before.mtime ? earlier.from : before.mtime, to: after.mtime });
}

export function allowSavingOverSharedChanges(): vscode.Disposable {
  return vscode.workspace.onWillSaveTextDocument((event) => event.waitUntil(turnTimeBack(event.document)));
}

async function turnTimeBack(document: vscode.TextDocument): Promise<void> {
  const times = shared.get(document);
  shared.delete(document);
  if (!times || times.from === times.to) return;
  try {
    const { mtime } = await vscode.workspace.fs.stat(document.uri);
    if (mtime === times.to) await utimes(document.uri.fsPath, new Date(), new Date(times.from));
  } catch {
    // The file is gone or belongs to someone else, so VS Code asks as it otherwise would.
  }
}

/** Whether `lines` has every line that was added between `before` and `after`, and none that was removed. */
function hasChange(lines: string[], before: string[], after: string[]): boolean {
  const kept = matchLines(before, after);
  const inBoth = new Set(kept);
  const hasAdded = matchLines(after, lines).every((match, line) => inBoth.has(line) || match !== undefined);
  const hasRemoved = matchLines(before, lines).some((match, line) => kept[line] === undefined && match !== undefined);
  return hasAdded && !hasRemoved;
}

async function read({ uri, encoding }: vscode.TextDocument): Promise<OnDisk | undefined> {
  if (uri.scheme !== "file") return undefined;
  try {
    const { mtime } = await vscode.workspace.fs.stat(uri);
    const text = await vscode.workspace.decode(await vscode.workspace.fs.readFile(uri), { encoding });
    return { mtime, lines: splitLines(text) };
  } catch {
    return undefined;
  }
}
