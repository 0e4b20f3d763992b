"""Runs a step's tool calls, and sees that each gets a result."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from loop_server.engine.bugs import report_bug
from loop_server.engine.replay import call_started
from loop_server.errors import StoreError
from loop_server.protocol.entries import Facts, ToolCall, ToolResult, TurnEnd
from loop_server.protocol.events import Notice, ToolProgress
from loop_server.protocol.views import View
from loop_server.store.checkpoints import Checkpoints
from loop_server.tools.base import ToolContext, ToolOutput
from loop_server.workspace import encodable

if TYPE_CHECKING:
    from loop_server.engine.session import Session

MAX_SIDE_BY_SIDE = 16
MAX_SAME_FAILURES = 4
CANCELLED_TAIL_CHARACTERS = 4000


class CallRunner:
    """Serves one turn."""

    def __init__(self, session: Session, checkpoints: Checkpoints) -> None:
        self._session = session
        self._checkpoints = checkpoints
        self._slots = asyncio.Semaphore(MAX_SIDE_BY_SIDE)
        self._failures: list[tuple[str, object]] = []  # since the last change that might have mended them
        self.stuck_on: str | None = None  # the tool whose same call keeps failing
        self._looking: asyncio.Future[object] | None = None
        self.plan = ""  # once there is one, the turn is over

    async def run(self, calls: list[ToolCall]) -> None:
        """Neighbouring calls that only read run side by side. Any other waits for all before it."""
        for company, neighbours in groupby(calls, self._company):
            group = list(neighbours)
            if self.plan:
                return
            if company and len(group) > 1:
                await self._run_together(group)
            else:
                for call in takewhile(lambda _: not self.plan, group):
                    await self._run_one(call)

    def _company(self, call: ToolCall) -> str:
        """Neighbours with the same one run side by side. A call with none runs alone."""
        tool = self._session.toolbox.own.get(call.name)
        return "" if tool is None else "reading" if tool.only_reads else tool.name if tool.runs_with_its_kind else ""

    async def _run_together(self, calls: list[ToolCall]) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(self._run_one(call))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _run_one(self, call: ToolCall) -> None:
        async with self._slots:
            self._session.emit(call_started(call, self._session.toolbox.own))
            await self.perform(call, self._session.record)

    async def perform(self, call: ToolCall, keep: Callable[[ToolResult], object]) -> None:
        """`keep` is given the result, even if the call is cancelled."""
        session, tail, started = self._session, "", time.monotonic()
        views: list[View] = []
        withholding = session.permissions.boundary.withholding

        def report(text: str) -> None:
            nonlocal tail
            tail = (tail + text)[-CANCELLED_TAIL_CHARACTERS:]
            session.emit(ToolProgress(call_id=call.id, text=encodable(withholding.from_text(text))))

        context = replace(session.tool_context(call.id, self._checkpoints, report), set_view=views.append)
        try:
            await self._learn_secrets()
            output = await self._output(call, context)
        except asyncio.CancelledError:
            text = f"{tail}\n[Cancelled by the user; it may have partly run.]".lstrip()
            keep(self._result(call, ToolOutput(text, views[-1] if views else None, "cancelled"), started))
            raise
        keep(self._result(call, output, started))
        for text in output.notices:
            session.emit(Notice(text=withholding.from_text(encodable(text))))
        self.plan = output.plan or self.plan
        self._track_failures(call, output)

    async def _learn_secrets(self) -> None:
        """Look for secret files once a turn, so that their values are known before any output is."""
        self._looking = self._looking or asyncio.ensure_future(
            asyncio.to_thread(self._session.permissions.boundary.look)
        )
        await asyncio.shield(self._looking)

    async def _output(self, call: ToolCall, context: ToolContext) -> ToolOutput:
        session = self._session
        tools = session.toolbox.offered()
        if call.defect:
            return ToolOutput(call.defect, status="failed")
        try:
            if call.name not in tools and session.agent.allows(call.name):
                await session.toolbox.wait_for(call.name)
                tools = session.toolbox.offered()
            if call.name in tools:
                return await tools[call.name].call(call.arguments, context)
        except StoreError:
            raise
        except Exception as error:
            return ToolOutput(report_bug(error), status="failed")
        if call.name in session.toolbox.own:
            return ToolOutput(
                f"Refused: this agent may not use `{call.name}`. It has: {', '.join(tools)}.", status="refused"
            )
        return ToolOutput(f"There is no tool `{call.name}`. The tools are: {', '.join(tools)}.", status="failed")

    def _result(self, call: ToolCall, output: ToolOutput, started: float) -> ToolResult:
        return ToolResult(
            call_id=call.id,
            name=call.name,
            status=output.status,
            text=encodable(output.text),
            images=output.images,
            view=output.view,
            seen=output.seen,
            facts=self._new_instructions(call) if output.status == "done" else {},
            seconds=round(time.monotonic() - started, 3),
        )

    def _new_instructions(self, call: ToolCall) -> Facts:
        """A subfolder's, when the agent first works there."""
        session, name = self._session, call.arguments.get("path")
        if not isinstance(name, str) or "\0" in name:
            return {}
        found = session.instructions.for_path(Path(os.path.normpath(session.workspace.locate(name))))
        return {name: text for name, text in found.items() if text not in session.conversation.facts.values()}

    def _track_failures(self, call: ToolCall, output: ToolOutput) -> None:
        if output.status != "done":
            self._failures.append((call.name, call.arguments))
            if self._failures.count(self._failures[-1]) >= MAX_SAME_FAILURES:
                self.stuck_on = call.name
        elif self._company(call) != "reading":
            self._failures.clear()


def abandon_calls(session: Session, reason: str) -> None:
    """Answer the calls that will never be run."""
    for call in session.conversation.unanswered():
        session.emit(call_started(call, session.toolbox.own))
        session.record(ToolResult(call_id=call.id, name=call.name, status="cancelled", text=reason))


def close_unfinished_turn(session: Session, reason: str) -> None:
    """For a branch that ends inside a turn which nobody is running."""
    if session.conversation.is_mid_turn:
        abandon_calls(session, reason)
        session.record(TurnEnd(stop_reason="cancelled", detail="This turn was left unfinished."))
