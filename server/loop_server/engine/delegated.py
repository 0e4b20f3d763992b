"""A turn that another agent takes. loop runs its tools and keeps the record, so any model can go on from it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

from loop_server.engine.calls import CallRunner
from loop_server.engine.ending import out_of_steps, stuck_on
from loop_server.engine.replay import call_started
from loop_server.engine.step import OnReply
from loop_server.protocol.entries import (
    AssistantMessage,
    Message,
    ToolResult,
    TurnEnd,
    Usage,
    UserMessage,
)
from loop_server.protocol.events import Notice, StepStarted
from loop_server.providers.agent import AgentProvider, AgentRequest
from loop_server.providers.draft import Draft, Spent
from loop_server.providers.errors import UnknownConversationError
from loop_server.store.handles import Handles

if TYPE_CHECKING:
    from loop_server.engine.session import Session


class _LimitError(Exception):
    def __init__(self, end: TurnEnd) -> None:
        self.end = end


class DelegatedTurn:
    """Begins when the user's message has been stored. It is the agent's `AgentSink`."""

    def __init__(self, session: Session, agent: AgentProvider, calls: CallRunner, on_reply: OnReply) -> None:
        self._session = session
        self._agent = agent
        self._calls = calls
        self._on_reply = on_reply
        self._handles = Handles(session.log)
        self._resume_id: str | None = None
        self._steps = count(1)
        self._is_calling = False
        self._waiting: list[AssistantMessage] = []
        self._used_ids = set(session.conversation.call_order)
        self._spent: Spent | None = None
        self.draft = Draft(session.emit, self._used_ids)

    async def run(self) -> TurnEnd:
        session = self._session
        session.emit(StepStarted(model=self._agent.model.name))
        try:
            try:
                await self._agent.run(self._request(self._handles.take(self._agent.model.provider)), self)
            except UnknownConversationError:
                session.emit(Notice(text=f"{self._agent.title} has lost this conversation, so it is told it again."))
                await self._agent.run(self._request(None), self)
            self.end_message()
            session.models.confirm()
            return TurnEnd(stop_reason="finished")
        except _LimitError as limit:
            self.end_message()
            return limit.end
        except (asyncio.CancelledError, Exception):
            self._keep(AssistantMessage(parts=self.draft.interrupted_parts()))
            raise

    def finish(self, end: TurnEnd) -> int:
        """Store the turn's end, with its one charge. The agent's conversation then stands at that entry."""
        session = self._session
        charge = session.meter.price("turn", self._spent, 0) if self._spent or self._resume_id else None
        end_id, _ = session.store(end, charge)
        if self._resume_id:
            self._handles.keep(self._agent.model.provider, self._resume_id, end_id)
        session.emit(session.meter.reading(with_context=False))
        return end_id

    def identify(self, resume_id: str) -> None:
        self._resume_id = resume_id
        self._session.announce(resume_id)

    def end_message(self) -> None:
        self._keep(self._take_draft())

    async def run_tool(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """An agent does not say where its steps begin, so each call counts as one."""
        session = self._session
        if self._calls.stuck_on:
            raise _LimitError(stuck_on(self._calls.stuck_on))
        if next(self._steps) > session.choices.max_steps:
            raise _LimitError(out_of_steps(session.choices.max_steps))
        self.draft.begin("call", name=name).pieces.append(json.dumps(arguments))
        self._keep(message := self._take_draft())
        call, results = message.calls[-1], []
        self._used_ids.add(call.id)
        session.emit(call_started(call, session.toolbox.own))

        def keep(result: ToolResult) -> None:
            results.append(result)
            session.record(result)

        self._is_calling = True
        try:
            await self._calls.perform(call, keep)
        finally:
            self._is_calling = False
            self._store_waiting()
        result = session.scrubbed(results[0])
        assert isinstance(result, ToolResult)
        return result

    def charge(self, usage: Usage, dollars: float | None = None) -> None:
        self._spent = Spent(usage, 0, dollars)

    def _take_draft(self) -> AssistantMessage:
        self.draft.flush()
        message = AssistantMessage(parts=self.draft.parts())
        self.draft = Draft(self._session.emit, self._used_ids)
        return message

    def _keep(self, message: AssistantMessage) -> None:
        if message.parts:
            message.model = self._agent.model.name
            self._on_reply(message)
            self._waiting.append(message)
            self._store_waiting()

    def _store_waiting(self) -> None:
        """The agent may talk on while a call runs, but a history must answer a call before the next message."""
        while self._waiting and not self._is_calling:
            self._session.record(self._waiting.pop(0))

    def _request(self, handle: tuple[str, int] | None) -> AgentRequest:
        session = self._session
        conversation = session.conversation
        *earlier, message = conversation.messages
        assert isinstance(message, UserMessage)
        resume_id, unseen = self._unseen(handle, earlier)
        changed = {name for told in (*unseen, message) if not isinstance(told, AssistantMessage) for name in told.facts}
        facts = conversation.facts.items()
        return AgentRequest(
            snapshot={name: value for name, value in facts if (name in changed if resume_id else value)},
            history=unseen,
            message=message.model_copy(update={"facts": {}}),
            resume_id=resume_id,
            thinking=session.choices.thinking,
            workspace=session.workspace,
            instructions=session.agent.prompt,
            tools=session.prefix.tools,
        )

    def _unseen(self, handle: tuple[str, int] | None, earlier: list[Message]) -> tuple[str | None, Sequence[Message]]:
        """An agent's conversation is a line, so it serves only while its end is on this branch, and not compacted."""
        log, conversation = self._session.log, self._session.conversation
        if handle is None or not log.leads_to(handle[1], log.head):
            return None, earlier
        if any(log.kinds[entry_id] == "compaction" for entry_id in log.path(log.head, handle[1])):
            return None, earlier
        return handle[0], [
            message for id, message in zip(conversation.entry_ids, earlier, strict=False) if id > handle[1]
        ]
