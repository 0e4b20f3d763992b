import * as vscode from "vscode";
import {
  CancellationToken,
  LanguageClient,
  type Middleware,
  RevealOutputChannelOn,
  State,
  TextDocumentEdit,
} from "vscode-languageclient/node";
import { documentAt, inert, setting, setWhen } from "./editor";
import { guardedAgainstTyping } from "./edits";
import { findLoop } from "./executable";
import { showMessagesAsText } from "./notices";
import type { EventParams } from "./protocol";
import { noteFile } from "./saving";

const OBSTACLES = {
  folder: "loop works in a folder. Open one first.",
  missing: "The loop command was not found. Run `uv tool install .` in a clone of loop, or set loop.path.",
  stopped: "The loop server has stopped. Run “loop: Restart Server”.",
};

type Handler = (params: never, cancelled: vscode.CancellationToken) => unknown;

/** `loop lsp`. Its client starts it again after a crash, up to four times in three minutes. */
export class Server {
  readonly log = vscode.window.createOutputChannel("loop", { log: true });
  private readonly events = new vscode.EventEmitter<EventParams>();
  private readonly changes = new vscode.EventEmitter<"running" | "stopped">();
  readonly onEvent = this.events.event;
  readonly onChange = this.changes.event;
  /** Awaited before a code action that starts a turn. */
  beforeAction?: () => Promise<void>;
  private readonly handlers = new Map<string, Handler>();
  private client?: LanguageClient;
  private launched = Promise.resolve();
  private obstacle?: keyof typeof OBSTACLES;

  constructor(private readonly hotkeys: Record<string, string>) {}

  get isRunning(): boolean {
    return this.client?.isRunning() ?? false;
  }

  /** Why it is not running, unless it is starting. */
  get problem(): string | undefined {
    return this.obstacle && OBSTACLES[this.obstacle];
  }

  /** Call it before `start`. */
  handle(method: string, handler: Handler): void {
    this.handlers.set(method, handler);
  }

  async request<T>(method: string, params: object): Promise<T> {
    await this.launched;
    if (!this.client || this.obstacle) throw new Error(this.problem);
    return this.client.sendRequest<T>(method, params);
  }

  /** Stops the one that is running first. */
  start(): Promise<void> {
    this.launched = this.launched.then(() => this.stop()).then(() => this.launch());
    return this.launched;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error) => this.log.warn(error));
  }

  private async launch(): Promise<void> {
    const folder = vscode.workspace.workspaceFolders?.[0];
    const command = findLoop(setting("path"));
    if (!folder || !command) return this.report(folder ? "missing" : "folder");
    const client = new LanguageClient(
      "loop",
      "loop",
      { command, args: ["lsp"], options: { cwd: folder.uri.fsPath } },
      {
        documentSelector: [{ scheme: "file" }],
        initializationOptions: { editor: true, hotkeys: this.hotkeys },
        middleware: this.middleware,
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
      },
    );
    this.client = client;
    showMessagesAsText(client);
    client.onNotification("loop/event", (params) => this.events.fire(params));
    for (const [method, handler] of this.handlers) {
      client.onRequest(method, async (params, cancelled) => (await handler(params as never, cancelled)) ?? null);
    }
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Running) this.report(undefined);
      else if (newState !== State.Starting) this.changes.fire("stopped");
      // After a crash the client is starting again by now, unless it has given up.
      setImmediate(() => {
        const isDown = client.state === State.Stopped || client.state === State.StartFailed;
        if (isDown && client === this.client) this.report("stopped");
      });
    });
    await client.start().catch(() => this.report("stopped"));
  }

  private readonly middleware: Middleware = {
    executeCommand: async (command, args, next) => {
      if (!["loop.action.runSql", "loop.action.stop"].includes(command)) await this.beforeAction?.();
      return next(command, args);
    },
    workspace: {
      handleApplyEdit: async (params, next) => {
        for (const change of params.edit.documentChanges ?? []) {
          if (TextDocumentEdit.is(change)) await noteFile(documentAt(vscode.Uri.parse(change.textDocument.uri)));
        }
        return next(guardedAgainstTyping(params), CancellationToken.None);
      },
    },
    handleWorkDoneProgress: (token, progress, next) =>
      next(token, { ...progress, message: inert(progress.message ?? "") }),
  };

  private report(obstacle: Server["obstacle"]): void {
    this.obstacle = obstacle;
    setWhen("obstacle", obstacle);
    this.changes.fire(obstacle ? "stopped" : "running");
  }
}
