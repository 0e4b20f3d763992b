/** The `loop/editor/*` requests. */

import * as vscode from "vscode";
import { documentAt, holds, isSame, setting, until } from "./editor";
import { noteSharedChange } from "./saving";
import type { Server } from "./server";

const RELOAD_MS = 3000;
const SETTLE_MS = 150;
const SAVE_ACTIONS = [
  "editor.formatOnSave",
  "editor.codeActionsOnSave",
  "files.trimTrailingWhitespace",
  "files.trimFinalNewlines",
  "files.insertFinalNewline",
];

export function lendEditor(server: Server): vscode.Disposable {
  const diagnostics = new Diagnostics();
  server.handle("loop/editor/save", save);
  server.handle("loop/editor/reload", async () => void (await Promise.all(vscode.workspace.textDocuments.map(reload))));
  server.handle("loop/editor/diagnostics", (params) => diagnostics.report(params));
  server.handle("loop/editor/locate", locate);
  return diagnostics.listeners;
}

/** VS Code can skip the save actions only for the active tab, and changing tabs would misdirect the user's typing. */
async function save({ uri, version }: { uri: string; version: number }): Promise<void> {
  const document = documentAt(vscode.Uri.parse(uri));
  if (document?.version !== version) return;
  const settings = vscode.workspace.getConfiguration(undefined, document);
  const hasSaveActions = SAVE_ACTIONS.map((name) => settings.get(name)).some(
    (value) => value === true || Object.keys(value ?? {}).length > 0,
  );
  if (hasSaveActions && vscode.window.activeTextEditor?.document === document) {
    await vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
  } else {
    await document.save();
  }
}

const compared = new WeakMap<vscode.TextDocument, string>();

/** VS Code reloads a clean document by itself, once its watcher has seen the change. This waits for that. */
async function reload(document: vscode.TextDocument): Promise<void> {
  await noteSharedChange(document);
  if (document.uri.scheme !== "file" || document.isDirty) return;
  try {
    const { mtime, size } = await vscode.workspace.fs.stat(document.uri);
    if (compared.get(document) === `${mtime} ${size}`) return;
    const bytes = await vscode.workspace.fs.readFile(document.uri);
    const text = await vscode.workspace.decode(bytes, { encoding: document.encoding });
    await until(() => document.isDirty || holds(document, text), vscode.workspace.onDidChangeTextDocument, RELOAD_MS);
    compared.set(document, `${mtime} ${size}`);
  } catch {
    // The file is gone or is no longer text, so there is nothing to load.
  }
}

class Diagnostics {
  /** Documents that have changed since they were last reported on. */
  private readonly behind = new WeakSet<vscode.TextDocument>();
  private readonly servedLanguages = new Set<string>();
  readonly listeners = vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length) this.behind.add(document);
    }),
    vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      for (const document of uris.flatMap((uri) => documentAt(uri) ?? [])) {
        this.behind.delete(document);
        if (diagnosticsOf(document.uri).length) this.servedLanguages.add(document.languageId);
      }
    }),
  );

  async report({ uri, waitMs }: { uri: string | null; waitMs: number }): Promise<object[]> {
    const file = uri ? vscode.Uri.parse(uri) : undefined;
    const document = file && documentAt(file);
    if (waitMs && document && this.isServed(document.languageId)) {
      const limit = waitMs * setting<number>("diagnosticsPatience");
      await until(() => !this.behind.has(document), vscode.languages.onDidChangeDiagnostics, limit);
      // Servers often report syntax first, and types a moment later.
      if (!this.behind.has(document)) await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
    }
    const files = vscode.languages.getDiagnostics().map(([one]) => one);
    return files.filter((one) => !file || isSame(one, file)).flatMap(diagnosticsOf);
  }

  private isServed(language: string): boolean {
    const serves = (extension: vscode.Extension<unknown>) =>
      extension.isActive && extension.packageJSON.activationEvents?.includes(`onLanguage:${language}`);
    return this.servedLanguages.has(language) || vscode.extensions.all.some(serves);
  }
}

function diagnosticsOf(uri: vscode.Uri): object[] {
  return vscode.languages
    .getDiagnostics(uri)
    .filter(({ source }) => source !== "loop")
    .map(({ range, message, severity, source }) => ({ ...place(uri, range), message, severity: severity + 1, source }));
}

async function locate(params: {
  kind: "definition" | "references";
  uri: string;
  position: { line: number; character: number };
}): Promise<object[]> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(params.uri));
  const found = await vscode.commands.executeCommand<(vscode.Location | vscode.LocationLink)[]>(
    params.kind === "definition" ? "vscode.executeDefinitionProvider" : "vscode.executeReferenceProvider",
    document.uri,
    new vscode.Position(params.position.line, params.position.character),
  );
  return found.map((one) =>
    "targetUri" in one ? place(one.targetUri, one.targetSelectionRange ?? one.targetRange) : place(one.uri, one.range),
  );
}

function place(uri: vscode.Uri, { start, end }: vscode.Range): object {
  const plain = ({ line, character }: vscode.Position) => ({ line, character });
  return { uri: uri.toString(), range: { start: plain(start), end: plain(end) } };
}
