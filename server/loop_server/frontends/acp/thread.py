"""One of the client's conversations, and the updates that draw it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import acp
from acp import schema

from loop_server.config import McpSettings
from loop_server.engine.engine import Engine
from loop_server.engine.replay import replay
from loop_server.engine.session import Session
from loop_server.errors import UsageError
from loop_server.frontends.acp import cards, settings
from loop_server.protocol import events
from loop_server.protocol.views import ImageView, TodoView
from loop_server.render.markdown import actions_text, as_markdown, escaped, fenced
from loop_server.store.threads import move_thread

LIVE_CHARACTERS = 4000  # of a running call's output; each update replaces the last


class Thread:
    """A command such as /new changes which session stands behind it."""

    def __init__(
        self, thread_id: str, client: acp.Client, engine: Engine, session: Session, servers: dict[str, McpSettings]
    ) -> None:
        self.id = thread_id
        self.client = client
        self.cancels = 0  # how many the client has sent
        self._engine = engine
        self._servers = servers
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._sender = asyncio.create_task(self._deliver())
        self._cards: dict[str, str] = {}  # ids of running calls. The engine's repeat between branches and sessions
        self._live: dict[str, str] = {}
        self._count = 0
        self._gap = ""  # what parts the next message from the last
        self._is_replaying = False
        self._unsubscribe: Callable[[], None] = self._follow(session)

    def close(self) -> None:
        self._unsubscribe()
        self._sender.cancel()

    async def flushed(self) -> None:
        """A request or reply that is sent after this follows every update so far."""
        joined = asyncio.ensure_future(self._outbox.join())
        try:
            await asyncio.wait([joined, self._sender], return_when=asyncio.FIRST_COMPLETED)
        finally:
            joined.cancel()

    async def replay(self) -> None:
        log, self._is_replaying = self.session.log, True
        for event in (*replay(log, log.path(log.head), self.session.toolbox.own), *self.session.live.events()):
            self._show(event)
        self._is_replaying = False
        await self.flushed()

    def offer_commands(self) -> None:
        if not self._sender.done():
            self.send(settings.commands(self.session))

    def card_of(self, call_id: str) -> str | None:
        return self._cards.get(call_id)

    def new_card(self) -> str:
        self._count += 1
        return f"call-{id(self):x}-{self._count}"

    def send(self, update: object) -> None:
        self._outbox.put_nowait(update)

    def say(self, markdown: str) -> None:
        """As a paragraph of its own."""
        self.send(schema.AgentMessageChunk(content=cards.text_block(f"{self._gap}{markdown.rstrip()}\n\n")))
        self._gap = ""

    @property
    def _is_prompted(self) -> bool:
        """Whether the current task serves this thread's prompt. Another thread may show the same session."""
        return prompted.get(None) is self

    async def _deliver(self) -> None:
        with suppress(ConnectionError):
            while True:
                await self.client.session_update(self.id, await self._outbox.get())
                self._outbox.task_done()

    def _follow(self, session: Session) -> Callable[[], None]:
        self.session = session
        session.toolbox.lent_servers = self._servers
        session.toolbox.connect_servers()
        return session.subscribe(self._show)

    def _show(self, event: events.Event) -> None:
        self._show_message(event)
        self._show_call(event)
        self._show_state(event)
        if markdown := _aside(event):
            self.say(markdown)

    def _show_message(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                self.send(schema.AgentMessageChunk(content=cards.text_block(event.text)))
                self._gap = "\n\n"
            case events.ReasoningDelta():
                self.send(schema.AgentThoughtChunk(content=cards.text_block(event.text)))
            case events.TurnStarted() | events.Steered() if self._is_replaying or not self._is_prompted:
                self.send(schema.UserMessageChunk(content=cards.text_block(event.text)))  # it was not typed here
            case events.ViewShown(view=ImageView() as image):
                self.send(schema.AgentMessageChunk(content=cards.image_block(image)))
            case events.TurnFinished():
                if event.detail and (self._is_replaying or event.stop_reason != "error" or not self._is_prompted):
                    self.say(escaped(event.detail))  # a prompt's own error is in its reply
                self._gap = ""

    def _show_call(self, event: events.Event) -> None:
        workspace = self.session.workspace
        match event:
            case events.ToolStarted():
                self._cards[event.call_id], self._gap = self.new_card(), ""
                self.send(cards.started(self._cards[event.call_id], event, workspace))
            case events.ToolProgress():
                self._show_progress(event.call_id, event.text)
            case events.TaskActivity(event=events.ToolStarted() as inner):
                self._show_progress(event.call_id, f"{cards.title_of(inner)}\n")
            case events.ToolFinished() if card := self._cards.pop(event.call_id, None):
                self._live.pop(event.call_id, None)
                is_done = event.status == "done"
                content = cards.content_of(event.view if is_done else None, event.text, workspace)
                status: schema.ToolCallStatus = "completed" if is_done else "failed"
                self.send(schema.ToolCallProgress(tool_call_id=card, status=status, content=content))
                if isinstance(event.view, TodoView):
                    self.send(cards.plan_of(event.view))

    def _show_progress(self, call_id: str, text: str) -> None:
        if card := self._cards.get(call_id):
            self._live[call_id] = tail = (self._live.get(call_id, "") + text)[-LIVE_CHARACTERS:]
            if self._outbox.qsize() < 2:  # a client that lags gets it with a later one
                self.send(schema.ToolCallProgress(tool_call_id=card, content=[cards.text_content(fenced(tail))]))

    def _show_state(self, event: events.Event) -> None:
        match event:
            case events.Metered(context_tokens=int(used), context_window=int(size)):
                cost = None if event.cost is None else schema.Cost(amount=event.cost, currency="USD")
                self.send(schema.UsageUpdate(used=used, size=size, cost=cost))
            case events.Status():
                self._show_choices()
            case events.Switched() if event.session_id != self.session.id and self._is_prompted:
                self._unsubscribe()
                self._unsubscribe = self._follow(self._engine.sessions[event.session_id])
                move_thread(self._engine.database, self.id, self.session.id)
                self.say("This thread goes on in that session.")
                self._show_choices()
                self.offer_commands()
            case events.TurnFinished() if not self._is_replaying:
                with suppress(UsageError):  # the session has been deleted
                    self.send(schema.SessionInfoUpdate(title=self.session.log.info().title or None))

    def _show_choices(self) -> None:
        self.send(schema.CurrentModeUpdate(current_mode_id=self.session.permissions.mode))
        self.send(schema.ConfigOptionUpdate(config_options=[*settings.config_options(self.session)]))


prompted: ContextVar[Thread] = ContextVar("prompted")  # the one whose prompt the current task serves


def _aside(event: events.Event) -> str:
    """Markdown, for the events that ACP has no update for."""
    match event:
        case events.ViewShown() if not isinstance(event.view, ImageView):
            return f"{as_markdown(event.view)}\n\n{actions_text(event.actions)}"
        case events.Notice():
            return escaped(event.text)
        case events.Noted():
            return f"**{escaped(event.title)}**\n\n{event.text}"
        case events.Retrying():
            return f"{escaped(event.reason)} Starting this answer again in {event.seconds:.0f} s."
        case events.Moved():
            return "The conversation is on another branch now. Reopen this thread to see what the model sees."
        case events.Returned():
            return f"To send this, copy it into the prompt:\n\n{fenced(event.text)}"
        case events.Download(done=done, total=total) if done in (0, total):
            return f"{'Downloaded' if done else 'Downloading'} {escaped(event.name)} ({total >> 20} MiB)."
    return ""
