"""The `loop/*` methods, whatever carries them."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from loop_server.commands.completion import Completer
from loop_server.commands.dispatch import perform, submit
from loop_server.commands.review import changed_files
from loop_server.engine.engine import Engine
from loop_server.engine.session import Session
from loop_server.engine.status import status_of
from loop_server.errors import UsageError, explain_invalid
from loop_server.protocol import methods, names
from loop_server.protocol.base import Wire
from loop_server.protocol.events import Event, Queued, Switched
from loop_server.protocol.questions import Question
from loop_server.protocol.review import Changes, ChangesParams
from loop_server.store.sessions import latest_session
from loop_server.workspace import encodable

if TYPE_CHECKING:
    from loop_server.frontends.drawing import Drawing

Notify = Callable[[str, dict[str, Any]], None]


class Service:
    """Serves one client."""

    def __init__(self, engine: Engine, folder: Path, notify: Notify) -> None:
        self._engine = engine
        self._folder = folder
        self._notify = notify
        self._completer = Completer()
        self._has_left = False
        self._drawing: Drawing | None = None  # once the client has asked for HTML
        self._followed: dict[Session, Callable[[], None]] = {}  # with the way to unsubscribe
        self._methods: dict[str, tuple[type[Wire], Callable[[Any], Awaitable[Wire | None]]]] = {
            names.OPEN: (methods.OpenParams, self._open),
            names.PROMPT: (methods.PromptParams, self._prompt),
            names.CANCEL: (methods.SessionParams, self._cancel),
            names.HISTORY: (methods.HistoryParams, self._history),
            names.CLOSE: (methods.SessionParams, self._close),
            names.CHANGES: (ChangesParams, self._changes),
            names.COMPLETE: (methods.CompleteParams, self._complete),
        }
        engine.watch(folder, perform)

    async def call(self, method: str, params: object) -> dict[str, Any] | None:
        """Takes and gives plain JSON. Raises LoopError."""
        params_type, handler = self._methods[method]
        try:
            parsed = params_type.model_validate(params or {})
        except ValidationError as error:
            raise UsageError(f"In the parameters of {method}, {explain_invalid(error)}.") from None
        result = await handler(parsed)
        if result and self._drawing:
            return self._drawing.result(result)
        return result.model_dump(mode="json") if result else None

    def ask_params(self, session_id: str, question: Question) -> dict[str, Any]:
        drawn = self._drawing.question(question) if self._drawing else question.model_dump(mode="json")
        return {"sessionId": session_id, "question": drawn}

    def follows(self, session_id: str) -> bool:
        return any(session.id == session_id for session in self._followed)

    @property
    def showing(self) -> Session | None:
        """The session that the client opened or prompted last, of those that it has not closed."""
        return next(reversed(self._followed), None)

    def close(self) -> None:
        """The client has left. Its turns go on."""
        self._has_left = True
        for session in list(self._followed):
            self._unfollow(session)

    async def _open(self, params: methods.OpenParams) -> methods.OpenResult:
        if params.html and not self._drawing:
            from loop_server.frontends.drawing import Drawing

            self._drawing = Drawing(self._send_event)
        if params.session_id is None and params.latest:
            latest = latest_session(self._engine.database, self._engine.workspace_at(self._folder).folder)
            params.session_id = latest.id if latest else None
        if params.session_id is None:
            session = self._engine.new(self._folder, params)
        else:
            session = self._engine.resume(params.session_id, params, self._folder)
        page = session.history()
        self._follow(session)
        return methods.OpenResult(
            session_id=session.id,
            folder=encodable(str(session.workspace.folder)),
            model=session.models.name,
            mode=session.permissions.mode,
            title=session.log.info().title,
            is_busy=session.queue.is_busy,
            live=[
                *session.live.events(),
                *(Queued(text=encodable(one.prompt.text)) for one in session.queue.waiting()),
            ],
            status=status_of(session),
            usage=session.meter.stored_reading(),
            history=page.history,
            earlier=page.earlier,
        )

    async def _prompt(self, params: methods.PromptParams) -> methods.Outcome:
        session = self._session(params)
        self._follow(session)
        return await submit(self._engine, session, params)

    async def _cancel(self, params: methods.SessionParams) -> None:
        await self._session(params).queue.cancel()

    async def _close(self, params: methods.SessionParams) -> None:
        if session := self._engine.sessions.get(params.session_id):
            self._unfollow(session)
            await self._engine.release(session)

    async def _history(self, params: methods.HistoryParams) -> methods.HistoryPage:
        return self._session(params).history(params.up_to)

    async def _changes(self, params: ChangesParams) -> Changes:
        return await changed_files(self._session(params), with_text=params.with_text)

    async def _complete(self, params: methods.CompleteParams) -> methods.Completions:
        return await self._completer.complete(self._session(params), params.text)

    def _session(self, params: methods.SessionParams | methods.PromptParams) -> Session:
        session = self._engine.sessions.get(params.session_id)
        return session or self._engine.resume(params.session_id, opened_from=self._folder)

    def _follow(self, session: Session) -> None:
        def forward(event: Event) -> None:
            if self._drawing:
                self._drawing.forward(session, event)
            else:
                self._send_event(session.id, event.model_dump(mode="json"))
            if isinstance(event, Switched):
                self._follow(self._engine.sessions[event.session_id])
                if event.session_id != session.id:  # so that its loops are announced, and not shown to nobody
                    asyncio.get_running_loop().call_soon(self._unfollow, session)

        if not self._has_left:
            is_followed = session in self._followed
            self._followed[session] = self._followed.pop(session) if is_followed else session.subscribe(forward)

    def _unfollow(self, session: Session) -> None:
        if unsubscribe := self._followed.pop(session, None):
            unsubscribe()
        if self._drawing:
            self._drawing.forget(session.id)

    def _send_event(self, session_id: str, event: dict[str, Any]) -> None:
        self._notify(names.EVENT, {"sessionId": session_id, "event": event})
