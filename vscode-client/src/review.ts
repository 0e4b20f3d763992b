import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { showDiff, Texts } from "./diffs";
import { asOpened, inert, isSame, setWhen } from "./editor";
import { changesByHunk, hunksIn } from "./hunks";
import type { ChangedFile, Changes } from "./protocol";
import type { Server } from "./server";
import type { Session } from "./session";

/** A changed file, or one of its hunks, from 1. */
export interface Change {
  file: ChangedFile;
  hunk?: number;
}

type Verb = "keep" | "undo";

const SCHEME = "loop-change";
const TYPING_PAUSE_MS = 700;

/** What is left to keep or undo of the last turn that changed files. The server holds it, so it outlives a restart. */
export class Review {
  readonly texts = new Texts(SCHEME);
  private readonly updates = new vscode.EventEmitter<void>();
  readonly onUpdate = this.updates.event;
  private readonly hunkChanges = new vscode.EventEmitter<void>();
  /** Unlike `onUpdate`, it does not fire when typing has only moved the hunks. */
  readonly onHunksChange = this.hunkChanges.event;
  private readonly regroupings = new vscode.EventEmitter<void>();
  /** Fires when typing has split or joined hunks, which renumbers them. */
  readonly onRegroup = this.regroupings.event;
  readonly listeners = vscode.Disposable.from(
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length) this.refreshAfterPause(document);
    }),
    vscode.workspace.onDidCloseTextDocument((document) => this.refreshAfterPause(document)),
    new vscode.Disposable(() => clearTimeout(this.pause)),
  );
  private pause?: NodeJS.Timeout;
  private files: ChangedFile[] = [];
  private refreshed = Promise.resolve();
  private decided: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly server: Server,
    private readonly session: Session,
  ) {
    session.onEvent(({ type }) => (type === "turn_finished" || type === "moved") && this.refresh());
    session.onSwitch(() => this.refresh());
    server.onChange((state) => state === "running" && this.refresh());
  }

  fileAt(uri: vscode.Uri | undefined): ChangedFile | undefined {
    return this.files.find((file) => isSame(vscode.Uri.parse(file.uri), uri));
  }

  refresh(): Promise<void> {
    this.refreshed = this.refreshed.then(() => this.load()).catch((error) => this.server.log.warn(error));
    return this.refreshed;
  }

  /** The right side is the file itself, so that it can be edited there. An open notebook's file may lack the change. */
  async open(change: Change): Promise<void> {
    await this.refresh();
    const uri = vscode.Uri.parse(change.file.uri);
    const file = this.fileAt(uri);
    if (!file) return;
    if (file.before === null) return openWithoutDiff(file);
    const line = (file.hunks[Math.max(this.numberNow(change), 1) - 1]?.line ?? 1) - 1;
    const isNotebook = vscode.workspace.notebookDocuments.some((notebook) => isSame(notebook.uri, uri));
    const isCopy = isNotebook || file.view.diff.startsWith("\\ Deleted");
    const after = isCopy ? this.texts.put(file.uri, "after", file.after ?? "") : uri;
    await showDiff(this.before(file), after, "changed by loop", { selection: new vscode.Range(line, 0, line, 0) });
  }

  async decideFile(verb: Verb, uri = vscode.window.activeTextEditor?.document.uri): Promise<void> {
    const file = this.fileAt(uri?.scheme === SCHEME ? uri.with({ scheme: "file", query: "" }) : uri);
    if (file) await this.decide(() => this.areCurrent([file]) && `/diff ${verb} "${file.view.path}"`);
  }

  /** Unless a code lens gives the hunk, it is the one nearest the cursor. */
  async decideHunk(verb: Verb, given?: Change | vscode.Uri): Promise<void> {
    const change = given && "file" in given ? given : this.atCursor();
    await this.decide(() => {
      const hunk = this.numberNow(change);
      return hunk > 0 && `/diff ${verb} "${change.file.view.path}" ${hunk}`;
    });
  }

  async decideAll(verb: Verb): Promise<void> {
    const seen = this.files;
    if (seen.length) await this.decide(() => this.areCurrent(seen) && `/diff ${verb}`);
  }

  /** Hunks and turns are named by their place, so a command is written only once the list is fresh, or not at all. */
  private decide(write: () => string | false): Promise<void> {
    const deciding = this.decided.then(async () => {
      await this.session.requireIdle();
      await this.refresh();
      const command = write();
      if (!command) throw new Error("The changes are no longer as they were shown. Look at them again.");
      await this.session.run(command);
      await this.refresh();
    });
    this.decided = deciding.catch(() => {});
    return deciding;
  }

  /** A diff's left side has the user's typing too, and typing can split or join hunks. A turn refreshes at its end. */
  private refreshAfterPause(document: vscode.TextDocument): void {
    if (!this.fileAt(document.uri)) return;
    clearTimeout(this.pause);
    this.pause = setTimeout(() => this.refreshAfterTyping(), TYPING_PAUSE_MS);
  }

  private async refreshAfterTyping(): Promise<void> {
    if (this.session.isBusy) return;
    await this.refreshed;
    const seen = this.files;
    await this.refresh();
    if (!haveSameHunks(seen, this.files)) this.regroupings.fire();
  }

  private areCurrent(seen: ChangedFile[]): boolean {
    return seen.every((file) => {
      const now = this.fileAt(vscode.Uri.parse(file.uri));
      return now !== undefined && allChanges(now) === allChanges(file);
    });
  }

  /** A code lens lags behind the last decision, so its hunk is found again by its text. 0 if that is in doubt. */
  private numberNow({ file, hunk = 1 }: Change): number {
    const seen = changesByHunk(file);
    const now = changesByHunk(this.fileAt(vscode.Uri.parse(file.uri)));
    const text = seen[hunk - 1] ?? "";
    if (seen.join("") === now.join("")) {
      // Typing may have split the hunk. Its code lens then stands above the first part.
      const above = seen.slice(0, hunk - 1).join("");
      return now.findIndex((part, index) => text.startsWith(part) && now.slice(0, index).join("") === above) + 1;
    }
    const isUnique = [seen, now].every((texts) => texts.filter((one) => one === text).length === 1);
    return isUnique ? now.indexOf(text) + 1 : 0;
  }

  private atCursor(): Change {
    const editor = vscode.window.activeTextEditor;
    const file = this.fileAt(editor?.document.uri);
    const hunks = editor && file ? hunksIn(editor.document, file) : [];
    const line = editor?.selection.active.line ?? 0;
    const distances = hunks.map(({ first, last }) => Math.max(first - line, line - last, 0));
    const nearest = hunks[distances.indexOf(Math.min(...distances))];
    if (!file || !nearest) throw new Error("This editor shows no change of loop's. Choose one in the chat's list.");
    return { file, hunk: nearest.number };
  }

  private before(file: ChangedFile): vscode.Uri {
    return this.texts.put(file.uri, "before", file.before ?? "");
  }

  private async load(): Promise<void> {
    const sessionId = this.session.id;
    if (!sessionId) return;
    const { files } = await this.server.request<Changes>("loop/session/changes", { sessionId, withText: true });
    const latest = files.map((file) => ({ ...file, uri: asOpened(vscode.Uri.parse(file.uri)).toString() }));
    if (isDeepStrictEqual(latest, this.files)) return;
    const areSameHunks = haveSameHunks(latest, this.files);
    this.files = latest;
    const paths = this.files.map((file) => this.before(file).path);
    setWhen("hasChanges", paths.length > 0);
    // In a remote window the `resourcePath` key is a URI's path, and in a local one it is the system's.
    setWhen("changedPaths", [...paths, ...this.files.map(({ uri }) => vscode.Uri.parse(uri).fsPath)]);
    this.updates.fire();
    if (!areSameHunks) this.hunkChanges.fire(); // a click on a code lens is lost while it is being replaced
    await this.texts.discard((uri) => !paths.includes(uri.path));
  }
}

function haveSameHunks(some: ChangedFile[], others: ChangedFile[]): boolean {
  const outline = (file: ChangedFile) => [file.uri, ...changesByHunk(file)];
  return isDeepStrictEqual(some.map(outline), others.map(outline));
}

/** What loop did to the file, whichever lines it is on by now. */
function allChanges(file: ChangedFile): string {
  return changesByHunk(file).join("") || file.view.diff;
}

/** Opens a file that is not text. For `.git`, a folder or a file that is gone, it says what happened. */
async function openWithoutDiff({ uri, view }: ChangedFile): Promise<void> {
  const target = vscode.Uri.parse(uri);
  const isFile = await vscode.workspace.fs.stat(target).then(
    ({ type }) => (type & vscode.FileType.File) !== 0,
    () => false,
  );
  if (isFile) await vscode.commands.executeCommand("vscode.open", target);
  else void vscode.window.showInformationMessage(inert(`${view.path}: ${view.diff.replace(/^\\ /, "").trim()}`));
}
