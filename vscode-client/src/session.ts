import * as vscode from "vscode";
import type { EditorContext, Event, Opened, Outcome, State } from "./protocol";
import type { Server } from "./server";

/** This workspace's conversation, which the chat, the inline edit and the list of changes share. */
export class Session {
  private readonly events = new vscode.EventEmitter<Event>();
  private readonly switches = new vscode.EventEmitter<void>();
  readonly onEvent = this.events.event;
  readonly onSwitch = this.switches.event;
  /** While the chat has the session open. */
  chatState?: State;
  /** Whether the last turn that was seen has ended. The chat reports that a moment later. */
  private hasEnded = false;

  constructor(
    private readonly server: Server,
    private readonly memory: vscode.Memento,
  ) {
    server.onEvent(({ sessionId, event }) => {
      if (sessionId !== this.id) return;
      if (event.type === "turn_started" || event.type === "turn_finished") {
        this.hasEnded = event.type === "turn_finished";
      }
      this.events.fire(event);
      if (event.type === "switched") this.remember(event.sessionId);
    });
  }

  get id(): string | undefined {
    return this.memory.get("sessionId");
  }

  /** As far as the chat has reported. */
  get isBusy(): boolean {
    return this.chatState?.isBusy === true && !this.hasEnded;
  }

  remember(id: string): void {
    if (id === this.id) return;
    void this.memory.update("sessionId", id);
    this.hasEnded = false;
    this.switches.fire();
  }

  /** For a command that names lines or hunks. Behind a running turn, they would be other ones by the time it ran. */
  async requireIdle(): Promise<void> {
    const { isBusy } = this.chatState ?? (await this.open());
    if (isBusy && !this.hasEnded) throw new Error("loop is still working. Wait for it, or stop it.");
  }

  private async open(): Promise<Opened> {
    const open = (params: object) => this.server.request<Opened>("loop/session/open", { ...params, html: true });
    const opened = await open({ sessionId: this.id, latest: true }).catch(() => open({ latest: true }));
    this.remember(opened.sessionId);
    return opened;
  }

  /** Throws if the command fails. */
  async run(text: string, context?: EditorContext): Promise<Outcome> {
    const outcome = await this.server.request<Outcome>("loop/session/prompt", { sessionId: this.id, text, context });
    if (!["finished", "cancelled"].includes(outcome.stopReason)) throw new Error(outcome.detail);
    return outcome;
  }

  async stop(): Promise<void> {
    if (this.id) await this.server.request("loop/session/cancel", { sessionId: this.id });
  }
}
