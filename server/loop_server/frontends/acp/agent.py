"""The methods that an ACP client calls."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import acp
from acp import schema

from loop_server import __version__
from loop_server.commands.base import number_in
from loop_server.commands.dispatch import perform, submit
from loop_server.commands.sessions import delete_unless_busy
from loop_server.engine.engine import Engine
from loop_server.engine.session import Session
from loop_server.errors import LoopError, UsageError
from loop_server.frontends.acp import settings
from loop_server.frontends.acp.given import Block, mcp_settings, prompt_of
from loop_server.frontends.acp.host import ClientHost
from loop_server.frontends.acp.thread import Thread, prompted
from loop_server.protocol.methods import Options
from loop_server.store.log import TITLE_CHARACTERS
from loop_server.store.sessions import list_sessions, sessions_starting_with
from loop_server.store.threads import session_behind, thread_showing
from loop_server.workspace import encodable

PAGE_SESSIONS = 100
GREETING_SECONDS = 0.05  # a client drops updates for a session until it has read the reply that names it
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
_STOP_REASONS: dict[str, schema.StopReason] = {
    "cancelled": "cancelled",
    "max_tokens": "max_tokens",
    "max_steps": "max_turn_requests",
}

P = ParamSpec("P")
R = TypeVar("R")
Servers = Sequence[object] | None


def _explained(method: Callable[P, Awaitable[R]]) -> Callable[P, Awaitable[R]]:
    """The SDK would log a traceback, and answer only "Internal error"."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return await method(*args, **kwargs)
        except LoopError as error:
            code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
            raise acp.RequestError(code, str(error)) from None

    return call


class LoopAgent:
    def __init__(self, folder: Path, options: Options) -> None:
        """`options` are for new sessions."""
        self._folder = folder
        self._options = options
        self._threads: dict[str, Thread] = {}
        self._host = ClientHost(self._threads)
        self.engine = Engine(self._host)

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._host.abilities = client_capabilities or self._host.abilities
        abilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {name: {} for name in ("list", "resume", "close", "delete", "title")},
        }
        return schema.InitializeResponse(
            protocol_version=1,
            agent_capabilities=schema.AgentCapabilities.model_validate(abilities),
            auth_methods=[],
            agent_info=schema.Implementation(name="loop", version=__version__),
        )

    @_explained
    async def new_session(
        self, cwd: str, mcp_servers: Servers = None, config_options: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = self.engine.new(Path(cwd), self._options)
        state = await self._open(session.id, session, mcp_servers, config_options)
        return schema.NewSessionResponse(session_id=session.id, **state)

    @_explained
    async def load_session(
        self,
        session_id: str,
        cwd: str = "",
        mcp_servers: Servers = None,
        config_options: Sequence[Any] | None = None,
        **_: Any,
    ) -> schema.LoadSessionResponse:
        state = await self._open(session_id, self._resume(session_id, cwd), mcp_servers, config_options)
        await self._threads[session_id].replay()
        return schema.LoadSessionResponse(**state)

    @_explained
    async def resume_session(
        self,
        session_id: str,
        cwd: str = "",
        mcp_servers: Servers = None,
        config_options: Sequence[Any] | None = None,
        **_: Any,
    ) -> schema.ResumeSessionResponse:
        state = await self._open(session_id, self._resume(session_id, cwd), mcp_servers, config_options)
        return schema.ResumeSessionResponse(**state)

    @_explained
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if (start := number_in(cursor or "0")) is None:
            raise UsageError("That cursor is not one that session/list gave.")
        folder = self.engine.workspace_at(Path(cwd or self._folder)).folder
        found = list_sessions(self.engine.database, folder)
        end = start + PAGE_SESSIONS
        page = [
            schema.SessionInfo(
                session_id=thread_showing(self.engine.database, info.id),
                cwd=cwd or encodable(str(folder)),
                title=info.title,
                updated_at=datetime.fromtimestamp(info.updated, UTC).isoformat(),
            )
            for info in found[start:end]
        ]
        return schema.ListSessionsResponse(sessions=page, next_cursor=str(end) if found[end:] else None)

    @_explained
    async def close_session(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.pop(session_id, None):
            await thread.session.queue.cancel()
            thread.close()
            await self.engine.release(thread.session)

    @_explained
    async def delete_session(self, session_id: str, **_: Any) -> None:
        await self.close_session(session_id)
        shown = session_behind(self.engine.database, session_id)
        if shown in (info.id for info in sessions_starting_with(self.engine.database, shown)):
            await delete_unless_busy(self.engine.database, shown)

    @_explained
    async def set_session_title(self, session_id: str, title: str, **_: Any) -> schema.SetSessionTitleResponse:
        session = self._thread(session_id).session
        if name := encodable(" ".join(title.split()))[:TITLE_CHARACTERS]:  # one without a name is not listed
            session.log.set("title", name)
        return schema.SetSessionTitleResponse.model_validate({"title": session.log.info().title})

    @_explained
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        settings.choose(self._thread(session_id).session, "mode", mode_id)

    @_explained
    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._thread(session_id).session
        settings.choose(session, config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=[*settings.config_options(session)])

    @_explained
    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        thread = self._thread(session_id)
        prompted.set(thread)
        given, cancels = prompt_of(prompt, thread.session.workspace), thread.cancels
        await self._host.reload_buffers()
        if thread.cancels != cancels:  # before there was a turn to stop
            return schema.PromptResponse(stop_reason="cancelled")
        outcome = await submit(self.engine, session := thread.session, given)
        if session is not thread.session:
            await self.engine.release(session)
        await thread.flushed()
        if outcome.stop_reason == "error":
            raise acp.RequestError(INTERNAL_ERROR, outcome.detail)
        return schema.PromptResponse(stop_reason=_STOP_REASONS.get(outcome.stop_reason, "end_turn"))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.cancels += 1
            await thread.session.queue.cancel()

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise UsageError(f"Session {session_id} is not open. Load or resume it first.")
        return self._threads[session_id]

    def _resume(self, thread_id: str, cwd: str = "") -> Session:
        session_id = session_behind(self.engine.database, thread_id)
        return self.engine.resume(session_id, opened_from=Path(cwd or self._folder))

    async def _open(
        self, thread_id: str, session: Session, servers: Servers, chosen: Sequence[Any] | None
    ) -> dict[str, Any]:
        """Returns what every reply that opens a session holds."""
        self.engine.watch(session.workspace.folder, perform)
        for option in chosen or ():
            settings.choose(session, option.config_id, str(option.value))
        if earlier := self._threads.get(thread_id):
            earlier.close()
        thread = Thread(thread_id, self._client, self.engine, session, mcp_settings(servers or ()))
        self._threads[thread_id] = thread
        await settings.menu_of(session).offers()
        asyncio.get_running_loop().call_later(GREETING_SECONDS, thread.offer_commands)
        return {"modes": settings.modes(session), "config_options": settings.config_options(session)}
