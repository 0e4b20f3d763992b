import * as vscode from "vscode";
import { editorContext, selectedPlace } from "./context";
import { asOpened, messageOf, until } from "./editor";
import type { Calls, ToExtension, ToWebview } from "./messages";
import type { Command, State } from "./protocol";
import type { Questions } from "./questions";
import type { Review } from "./review";
import type { Server } from "./server";
import type { Session } from "./session";

const OPENING_MS = 60_000;

/** The side bar's webview. It runs the panel that the browser runs too, and is its way to the server and the editor. */
export class Chat implements vscode.WebviewViewProvider {
  private readonly changes = new vscode.EventEmitter<void>();
  /** Of its state, or of whether it shows. */
  readonly onChange = this.changes.event;
  view?: vscode.WebviewView;
  /** Whether the panel has opened its session. Until then it cannot take questions or commands. */
  private isReady = false;
  private readonly readiness = new vscode.EventEmitter<void>();
  private shownPlace = "";
  readonly listeners = vscode.Disposable.from(
    vscode.window.onDidChangeTextEditorSelection(() => this.showSelection()),
    vscode.window.onDidChangeActiveTextEditor(() => this.showSelection()),
    vscode.window.tabGroups.onDidChangeTabs(() => this.showSelection()),
    vscode.workspace.onDidChangeConfiguration(() => this.showSelection()),
  );

  constructor(
    private readonly assets: vscode.Uri,
    private readonly server: Server,
    private readonly session: Session,
    private readonly questions: Questions,
    private readonly review: Review,
  ) {
    server.onEvent((params) => params.event.type !== "loop_ran" && this.post({ type: "event", params }));
    server.onChange((state) => state === "running" && this.isReady && this.post({ type: "reconnect" }));
    // The chat's buttons name hunks by number, and it fetches its list anew when it reconnects.
    review.onRegroup(() => this.isReady && this.post({ type: "reconnect" }));
    questions.onAsk(({ id, params }) => this.isReady && this.post({ type: "ask", id, params }));
    questions.onEnd((id) => this.post({ type: "withdraw", id }));
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.webview.options = { enableScripts: true, localResourceRoots: [this.assets] };
    view.webview.onDidReceiveMessage((message) => (message === "loaded" ? this.start() : this.serve(message)));
    view.onDidChangeVisibility(() => this.changes.fire());
    view.onDidDispose(() => {
      this.view = undefined;
      this.setState(undefined);
      this.isReady = false;
    });
    view.webview.html = this.page(view.webview);
    this.changes.fire();
  }

  /** Shows the chat first. */
  async command(command: Command): Promise<void> {
    await vscode.commands.executeCommand(this.server.problem ? "loop.setup.focus" : "loop.chat.focus");
    if (this.server.problem) return;
    await until(() => this.isReady, this.readiness.event, OPENING_MS);
    this.post({ type: "command", command });
  }

  private setState(state: State | undefined): void {
    this.session.chatState = state;
    this.changes.fire();
  }

  private start(): void {
    this.isReady = false;
    this.post({ type: "start", sessionId: this.session.id });
    this.shownPlace = "";
    this.showSelection();
  }

  private showSelection(): void {
    const place = selectedPlace();
    if (place !== this.shownPlace) this.post({ type: "selection", place });
    this.shownPlace = place;
  }

  private becomeReady(): void {
    if (this.isReady) return;
    this.isReady = true;
    for (const { id, params } of this.questions.all) this.post({ type: "ask", id, params });
    this.readiness.fire();
  }

  private readonly calls: Calls = {
    request: (method, params) => {
      if (!method.startsWith("loop/")) throw new Error(`The chat cannot call ${method}.`);
      return this.server.request(method, params);
    },
    context: editorContext,
    remember: (sessionId) => {
      this.session.remember(sessionId);
      this.becomeReady();
    },
    openFile: async (path, line) => {
      const selection = line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined;
      await vscode.commands.executeCommand("vscode.open", asOpened(vscode.Uri.file(path)), { selection });
    },
    openDiff: (diff) => this.questions.show(diff),
    openChange: async (uri) => {
      await this.review.refresh();
      const file = this.review.fileAt(asOpened(vscode.Uri.parse(uri)));
      if (file) await this.review.open({ file });
    },
    openLink: async (url) => {
      if (/^(https?|mailto):/i.test(url)) await vscode.env.openExternal(vscode.Uri.parse(url));
    },
    copy: async (text) => vscode.env.clipboard.writeText(text),
    showState: (state) => this.setState(state),
    answer: (id, answer) => this.questions.answer(id, answer),
    quit: () => vscode.commands.executeCommand("workbench.action.closeSidebar"),
  };

  private async serve({ id, name, args }: ToExtension): Promise<void> {
    try {
      this.post({ type: "reply", id, result: await Reflect.apply(this.calls[name], undefined, args) });
    } catch (error) {
      this.post({ type: "reply", id, error: messageOf(error) });
    }
  }

  private post(message: ToWebview): void {
    void this.view?.webview.postMessage(message);
  }

  private page(webview: vscode.Webview): string {
    const url = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.assets, name));
    const own = webview.cspSource;
    const policy = `default-src 'none'; script-src ${own}; style-src ${own}; img-src data:; base-uri 'none'; form-action 'none'`;
    const sheets = ["transcript.css", "panel/panel.css"];
    return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>loop</title>
${sheets.map((name) => `<link rel="stylesheet" href="${url(name)}">`).join("\n")}
</head>
<body><div id="root"></div><script type="module" src="${url("bridge.js")}"></script></body>
</html>`;
  }
}
