"""One open conversation, and the parts that serve it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from loop_server.config import Config
from loop_server.data.sources import Datasources
from loop_server.engine.choices import Choices
from loop_server.engine.context.message import build_message, check_prompt
from loop_server.engine.context.system import PrefixCache
from loop_server.engine.conversation import Conversation
from loop_server.engine.live import Live
from loop_server.engine.lock import SessionLock
from loop_server.engine.loops.firing import Firing
from loop_server.engine.meter import Charge, Meter
from loop_server.engine.models import Models
from loop_server.engine.queue import PromptQueue
from loop_server.engine.recovery import recover
from loop_server.engine.replay import history_page, replay, stored
from loop_server.engine.scoping import ScopedModels
from loop_server.engine.scrubbing import text_without_keys, without_keys, without_secrets
from loop_server.engine.status import status_of
from loop_server.engine.toolbox import Toolbox
from loop_server.engine.turn import run_turn
from loop_server.errors import UsageError
from loop_server.library.agents import DEFAULT, Agent
from loop_server.library.instructions import Instructions
from loop_server.library.shelves import Library
from loop_server.protocol.entries import Billed, Entry
from loop_server.protocol.events import Emit, Event, Moved, Notice, Status
from loop_server.protocol.host import Host
from loop_server.protocol.methods import HistoryPage, Outcome, Prompt
from loop_server.protocol.questions import Answer, Question
from loop_server.providers.base import Prefix
from loop_server.providers.vendors import key_variables, known_keys
from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Guard
from loop_server.safety.permissions import Permissions
from loop_server.safety.secrets import Secrets
from loop_server.store.checkpoints import Checkpoints
from loop_server.store.database import Database
from loop_server.store.log import SessionLog
from loop_server.store.projects import Project
from loop_server.store.sessions import SessionInfo
from loop_server.tools.base import ToolContext
from loop_server.workspace import Workspace

_WAITING = "Waiting for this session's turn in another process to end."

AskModel = Callable[[Prompt], Awaitable[Outcome]]


class Session:
    def __init__(self, database: Database, info: SessionInfo, workspace: Workspace, host: Host) -> None:
        self.id = info.id
        self.workspace = workspace
        self.host = host
        self.log = SessionLog(database, self.id)
        self.project = Project(database, workspace.root)
        self.agent = DEFAULT  # of the running turn, or else of the last
        self.firing: Firing | None = None  # while a loop's turn runs
        self.around_turn: Callable[[Prompt, str, AskModel], Awaitable[Outcome]] | None = None  # a notebook cell's
        self.live = Live()
        self._listeners: list[Emit] = []
        self._announced: Status | None = None
        self._keys: set[str] = set()
        self._conversation = Conversation(self.log)
        self._prefix = PrefixCache(self)
        self.lock = SessionLock(workspace.home, self.id, lambda: self.emit(Notice(text=_WAITING)))
        self.queue = PromptQueue(self.emit)
        self.scoped_models = ScopedModels(self)
        self._equip(info)

    def _equip(self, info: SessionInfo) -> None:
        """The parts that a subagent borrows instead."""
        workspace = self.workspace
        self.choices = Choices(self)
        boundary = Boundary(workspace, Secrets(workspace.home, key_variables(self.config)))
        boundary.settings = self.config.sandbox
        mode = self.config.mode or ("ask" if workspace.is_broad else "auto")
        self.permissions = Permissions(mode, boundary, self.project, self.config.allow, self.ask)
        self.datasources = Datasources(workspace, self.config.datasources, self.log.database, self.host.variables)
        self.instructions = Instructions(workspace, boundary.secrets)
        self.library = Library(workspace, boundary.secrets, self.project, lambda text: self.emit(Notice(text=text)))
        self.meter = Meter(self)
        self.toolbox = Toolbox(self)
        self.toolbox.connect_servers()
        if info.mode == "full":
            self.choices.notices.append("This session is still in full mode: no sandbox, no approvals. See /mode.")
        self.catch_up()

    @property
    def config(self) -> Config:
        return self.choices.config

    @property
    def models(self) -> Models:
        return self.scoped_models.current

    @property
    def conversation(self) -> Conversation:
        self._conversation.sync()
        return self._conversation

    @property
    def prefix(self) -> Prefix:
        return self._prefix.current()

    @property
    def is_followed(self) -> bool:
        """Whether a front end is showing it."""
        return bool(self._listeners)

    def subscribe(self, listener: Emit) -> Callable[[], None]:
        """Returns the way to unsubscribe. A listener must not block or raise."""
        self._announced = self._announced if self._listeners else status_of(self)
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def emit(self, event: Event) -> None:
        self.live.note(event)
        for listener in tuple(self._listeners):
            listener(event)

    def announce(self, resume_id: str = "") -> None:
        """Tell front ends if anything in their header has changed."""
        if self._listeners and (status := status_of(self, resume_id)) != self._announced:
            self._announced = status
            self.emit(status)

    async def ask(self, question: Question) -> Answer | None:
        asking = partial(self.host.ask, self.id, question)
        return await (self.firing.limit_wait(asking) if self.firing else asking())

    def history(self, up_to: int | None = None) -> HistoryPage:
        if up_to is not None and up_to not in self.log.parents:
            raise UsageError(f"This session has no entry {up_to}.")
        return history_page(self.log, up_to or self.log.head, self.toolbox.own)

    async def run_turn(self, prompt: Prompt, expansion: str = "", agent: Agent | None = None) -> Outcome:
        """Call it only from work that the queue is running. `expansion` is sent in place of what was typed, and
        `agent` takes this turn in place of the session's."""
        check_prompt(prompt)
        self.choices.refresh()
        async with self.exclusive():
            self.choices.pin_mode()
            self.agent = agent or self.library.agent(self.firing.loop.agent if self.firing else self.choices.agent)
            ask_model = partial(self._ask_model, expansion=expansion)
            if self.around_turn and not self.firing:
                return await self.around_turn(prompt, expansion, ask_model)
            return await ask_model(prompt)

    async def _ask_model(self, prompt: Prompt, expansion: str) -> Outcome:
        self.library.warn_of_typos(self.agent, self.toolbox.own)
        with self.scoped_models.for_agent(self.agent):
            provider = await self.models.provider()
            self._keys = known_keys(self.config)  # connecting may have opened the keychain
            self.announce()
            return await run_turn(self, provider, await build_message(self, prompt, expansion))

    def record(self, entry: Entry, charge: Charge | None = None) -> int:
        """Commit first, so that whatever a user has been shown as done is in the store."""
        entry_id, entry = self.store(entry, charge)
        self.emit(stored(entry_id, entry))
        return entry_id

    def store(self, entry: Entry, charge: Charge | None = None) -> tuple[int, Entry]:
        """With its ledger row, if a call to the model wrote it, and without keys and secrets."""
        if charge and isinstance(entry, Billed):
            entry.model, entry.usage, entry.dollars = charge.model.name, charge.usage, charge.dollars
            entry.is_private = charge.is_private
        entry = self.scrubbed(entry)
        return self.conversation.append(entry, partial(self.meter.book, charge) if charge else None), entry

    def scrubbed(self, entry: Entry) -> Entry:
        return without_secrets(without_keys(entry, self._keys), self.permissions.boundary.withholding)

    def without_keys(self, text: str) -> str:
        """For text that is stored or sent other than as an entry."""
        return self.permissions.boundary.withholding.from_text(text_without_keys(text, known_keys(self.config)))

    def new_checkpoints(self) -> Checkpoints:
        """Return the recorder for a turn that begins at the head."""
        return Checkpoints(self.log, self.workspace, self.config.undo_budget_bytes)

    def guard(self, call_id: str) -> Guard:
        return Guard(
            self.workspace, self.permissions.read_only() if self.agent.is_read_only else self.permissions, call_id
        )

    def tool_context(
        self, call_id: str, checkpoints: Checkpoints | None = None, report: Callable[[str], None] = lambda _: None
    ) -> ToolContext:
        return ToolContext(self.workspace, self.host, self.guard(call_id), checkpoints, self.conversation.seen, report)

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Keep other processes from writing to the session, and take in what they have written."""
        async with self.lock.held():
            if self.firing and self.firing.is_called_off():  # while it waited for another process
                raise asyncio.CancelledError
            self.catch_up()
            self._keys = known_keys(self.config)
            await recover(self)
            await self.toolbox.bash.settle()
            while self.choices.notices:
                self.emit(Notice(text=self.choices.notices.pop(0)))
            yield

    def catch_up(self) -> None:
        """Show what other processes have done to the session, and take on their choices."""
        log, known_head = self.log, self.log.head
        log.catch_up()
        self.meter.forget()
        if self._listeners and log.head != known_head:
            is_forward = log.leads_to(known_head, log.head)
            for event in replay(log, log.path(log.head, known_head), self.toolbox.own) if is_forward else [Moved()]:
                self.emit(event)
            self.emit(self.meter.stored_reading())
        self.choices.adopt(log.info())
        if not self.queue.is_busy:
            self.announce()

    async def close(self) -> None:
        await self.queue.cancel()
        await self.lock.released()
        await self.toolbox.close()
        await self.scoped_models.close()
