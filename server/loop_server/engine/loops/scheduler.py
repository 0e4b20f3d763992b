"""Fires a workspace's loops. Any number of processes may run one: the store decides who gets each slot.

A firing holds its loop's lock from claim to end. So runs never overlap, and a run left open with the lock free is known
to have died.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from loop_server.engine.loops.firing import Firing
from loop_server.engine.queue import outcome_of
from loop_server.errors import BudgetError, StoreError
from loop_server.protocol.events import LoopRan
from loop_server.protocol.methods import Outcome, Prompt
from loop_server.protocol.views import Action
from loop_server.store.locks import LockHeldError, locked, refuse_to_wait
from loop_server.store.loops import INTERRUPTED, RUNNING, SKIPPED, Loop, Loops

if TYPE_CHECKING:
    from loop_server.engine.engine import Engine
    from loop_server.engine.session import Session

Perform = Callable[["Engine", "Session", Prompt], Awaitable[Outcome]]  # does a typed prompt, from within the queue

HOLDERS_HEAD_START_SECONDS = 0.75
STAGGER_SECONDS = 1  # between overdue loops, as after a night's sleep
RESULT_CHARACTERS = 2000
_NOT_FAILURES = ("finished", "cancelled")


class _Sighting(NamedTuple):
    """When this process noticed that a slot was due."""

    slot: float
    moment: float
    overdue_ahead: int


class Scheduler:
    def __init__(self, engine: Engine, perform: Perform) -> None:
        self._engine = engine
        self._perform = perform
        self._loops = Loops(engine.database)
        self._first_seen: dict[str, _Sighting] = {}  # by loop
        self._running: dict[str, asyncio.Task[None]] = {}
        self._announced = self._loops.last_finish_order()

    def tick(self, roots: set[Path]) -> None:
        now, overdue = time.time(), count()
        for loop in (loop for root in roots for loop in self._loops.of_workspace(root, "active")):
            if loop.next_fire > now + loop.interval + 1:  # the clock has been put back
                self._loops.update(loop.id, next_fire=now + loop.interval)
            elif loop.next_fire > now or self._engine.holds_from_before_move(loop.session):
                continue
            elif loop.id in self._running:
                self._loops.claim(loop, now, SKIPPED)
            elif self._may_claim(loop, next(overdue) if loop.is_late(now) else 0):
                self._running[loop.id] = asyncio.create_task(self._fire(loop))
        self._cancel_stopped()
        self._announce(roots)

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _cancel_stopped(self) -> None:
        for firing in filter(None, (session.firing for session in self._engine.sessions.values())):
            task = self._running.get(firing.loop.id)
            if task and not task.cancelling() and firing.is_called_off():
                task.cancel()

    def _is_shown_here(self, loop: Loop) -> bool:
        return loop.session in self._engine.sessions and self._engine.sessions[loop.session].is_followed

    def _may_claim(self, loop: Loop, overdue_ahead: int) -> bool:
        """A process that shows the session claims first. Any other gives such a one time to."""
        seen = self._first_seen.get(loop.id)
        if seen is None or seen.slot != loop.next_fire:
            seen = self._first_seen[loop.id] = _Sighting(loop.next_fire, time.monotonic(), overdue_ahead)
        wait = seen.overdue_ahead * STAGGER_SECONDS + (0 if self._is_shown_here(loop) else HOLDERS_HEAD_START_SECONDS)
        return time.monotonic() - seen.moment >= wait

    async def _fire(self, loop: Loop) -> None:
        try:
            with suppress(LockHeldError, StoreError):  # the holder of the lock records the skip
                async with locked(self._engine.database.home, f"loop-{loop.id}", refuse_to_wait):
                    for run in self._loops.runs(loop.id, 1, with_skips=False):
                        if run.result == RUNNING:
                            self._finish(loop, run.id, INTERRUPTED, "loop stopped during this run.", is_attended=False)
                    if (run_id := self._loops.claim(loop, time.time(), RUNNING)) is not None:
                        is_attended = self._is_shown_here(loop)
                        outcome = await outcome_of(lambda: self._run(loop, is_attended=is_attended))
                        self._finish(
                            loop, run_id, outcome.stop_reason, outcome.detail or outcome.text, is_attended=is_attended
                        )
        finally:
            del self._running[loop.id]

    async def _run(self, loop: Loop, *, is_attended: bool) -> Outcome:
        engine = self._engine
        session = engine.resume(loop.session)
        prompt = Prompt(text=loop.prompt, literal=not loop.is_typed)
        firing = Firing(loop, engine.database, is_attended)

        async def take_turn() -> Outcome:
            if firing.is_called_off():
                return Outcome(stop_reason="cancelled", detail=f"Loop {loop.id} was stopped or moved while it waited.")
            engine.require_folder(session)
            session.firing = firing
            try:
                return await (self._perform(engine, session, prompt) if loop.is_typed else session.run_turn(prompt))
            finally:
                session.firing = None

        try:
            outcome = await session.queue.run(prompt, take_turn, is_the_users=False)
            return outcome.model_copy(update={"text": session.without_keys(outcome.text)})
        finally:
            await engine.release(session)

    def _finish(self, loop: Loop, run_id: int, result: str, text: str, *, is_attended: bool) -> None:
        with self._engine.database.transaction():
            self._loops.finish(run_id, result, text[:RESULT_CHARACTERS], needs_announcing=not is_attended)
            if reason := self._reason_to_pause(self._loops.get(loop.id) or loop):
                self._loops.update(loop.id, state="paused", reason=f"Paused. {reason}")
                self._loops.finish(run_id, result, text[:RESULT_CHARACTERS], needs_announcing=True)

    def _reason_to_pause(self, loop: Loop) -> str:
        limits = self._engine.loop_limits(loop)
        try:
            Firing(loop, self._engine.database, False).check_spending(limits)
        except BudgetError as error:
            return str(error)
        runs = [
            run for run in self._loops.runs(loop.id, limits.max_failures, with_skips=False) if run.started >= loop.since
        ]
        has_only_failed = len(runs) == limits.max_failures and not any(run.result in _NOT_FAILURES for run in runs)
        return f"It failed {limits.max_failures} times in a row." if has_only_failed else ""

    def _announce(self, roots: set[Path]) -> None:
        for run in self._loops.finished_after(self._announced):
            self._announced = run.finish_order or self._announced
            loop = self._loops.get(run.loop)
            if loop is None or Path(os.fsdecode(loop.workspace)) not in roots:
                continue
            if run.needs_announcing:
                actions = [Action(label="Open", command=f"/resume {loop.session}")]
                actions += [Action(label="Resume it", command=f"/loop resume {loop.id}")] * (loop.state == "paused")
                paused = loop.reason if loop.state == "paused" else ""
                event = LoopRan(
                    loop_id=loop.id,
                    prompt=loop.prompt,
                    result=run.result,
                    text=run.text,
                    paused=paused,
                    actions=actions,
                )
                self._engine.host.announce(loop.session, event)
            if self._is_shown_here(loop):
                self._engine.sessions[loop.session].announce()
