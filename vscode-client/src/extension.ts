import * as vscode from "vscode";
import panelKeys from "../../server/loop_server/render/static/panel/keys.json";
import { Chat } from "./chat";
import { mention } from "./context";
import { inert, messageOf } from "./editor";
import { editInline } from "./inline";
import { lendEditor } from "./lending";
import { markChanges } from "./marks";
import { Questions } from "./questions";
import { Review } from "./review";
import { allowSavingOverSharedChanges } from "./saving";
import { Server } from "./server";
import { Session } from "./session";
import { Signals } from "./signals";

interface Contributions {
  commands: { command: string; title: string }[];
  keybindings: { command: string; key: string; mac: string; win?: string }[];
}

let running: Server | undefined;

export function activate(extension: vscode.ExtensionContext): void {
  const server = new Server(hotkeys(extension.extension.packageJSON.contributes));
  const session = new Session(server, extension.workspaceState);
  const questions = new Questions(server);
  const review = new Review(server, session);
  const chat = new Chat(
    vscode.Uri.joinPath(extension.extensionUri, "dist", "static"),
    server,
    session,
    questions,
    review,
  );
  const submit = (text: string) => () => chat.command({ type: "submit", text });
  const commands: Record<string, (given: never) => unknown> = {
    openChat: () => chat.command({ type: "focus" }),
    focusEditor: () => vscode.commands.executeCommand("workbench.action.focusActiveEditorGroup"),
    newSession: submit("/new"),
    sessions: submit("/resume"),
    tree: submit("/tree"),
    stop: () => session.stop(),
    addSelection: (file) => chat.command({ type: "insert", text: mention(file) }),
    inlineEdit: () => editInline(session, review, questions),
    accept: (side) => questions.accept(side),
    reject: (side) => questions.reject(side),
    openChange: (change) => review.open(change),
    keepHunk: (change) => review.decideHunk("keep", change),
    undoHunk: (change) => review.decideHunk("undo", change),
    keepFile: (uri) => review.decideFile("keep", uri),
    undoFile: (uri) => review.decideFile("undo", uri),
    keepAll: () => review.decideAll("keep"),
    undoAll: () => review.decideAll("undo"),
    restart: () => server.start(),
    showLog: () => server.log.show(),
  };
  server.beforeAction = () => chat.command({ type: "focus" });
  server.handle("loop/copy", ({ text }: { text: string }) => vscode.env.clipboard.writeText(text));
  extension.subscriptions.push(
    server.log,
    lendEditor(server),
    markChanges(review),
    review.texts.register(),
    review.listeners,
    allowSavingOverSharedChanges(),
    questions.listeners,
    chat.listeners,
    new Signals(server, session, questions, chat).item,
    vscode.window.registerWebviewViewProvider("loop.chat", chat, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("loop.path") && server.start()),
    ...Object.entries(commands).map(([name, run]) => register(name, run)),
  );
  running = server;
  void server.start();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}

function register(name: string, run: (given: never) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`loop.${name}`, async (given) => {
    try {
      await run(given as never);
    } catch (error) {
      void vscode.window.showErrorMessage(inert(messageOf(error)));
    }
  });
}

/** For /hotkeys. An extension cannot read the user's own rebindings. */
function hotkeys({ commands, keybindings }: Contributions): Record<string, string> {
  const keys: Record<string, string> = { ...panelKeys };
  for (const { command, key, mac, win } of keybindings) {
    const own: Record<string, string | undefined> = { darwin: mac, win32: win };
    const name = (own[process.platform] ?? key).replace(/\b\w/g, (letter) => letter.toUpperCase());
    keys[name] = [keys[name], commands.find((one) => one.command === command)?.title].filter(Boolean).join("; ");
  }
  return keys;
}
