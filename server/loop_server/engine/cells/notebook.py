"""Where in the tree each cell belongs."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from loop_server.engine.cells.checking import calls_in
from loop_server.engine.cells.flags import Flags, Given
from loop_server.engine.cells.inputs import default_catalogue, digest
from loop_server.engine.cells.turn import CellTurn, entries_of, loop_ids
from loop_server.engine.engine import Engine
from loop_server.engine.session import Session
from loop_server.engine.tree import move
from loop_server.errors import UsageError
from loop_server.library.agents import ANALYST
from loop_server.protocol.events import Notice
from loop_server.protocol.methods import Options, Outcome, Prompt
from loop_server.store.cells import CellRecord, CellRecords
from loop_server.store.loops import Loops
from loop_server.tools.sql import Sql

if TYPE_CHECKING:
    from collections.abc import Callable

    from loop_server.engine.loops.scheduler import Perform


@dataclass
class Cell:
    text: str
    flags: Given = field(default_factory=dict)
    id: str | None = None  # `ID#1` for a cell's second prompt. A batch run may give none, and then it goes at the end
    is_fresh: bool = False
    wants_frame: bool = False
    deleted: tuple[str, ...] = ()  # the ids of cells that have been removed from the notebook


@dataclass
class Ran:
    outcome: Outcome
    loops: list[str]  # that the cell made, now or when it first ran
    frame: object = None  # the whole result of its last query


@dataclass(eq=False)
class _Place:
    """A cell as it last ran, or a point where a chain of cells begins."""

    session: Session
    token: str  # stands for all the answers down to here
    last: int | None
    before: _Place | None = None
    parent: int | None = None
    followed: tuple[str, str] = ("", "")  # the session and token that `before` had then
    flags: Given = field(default_factory=dict)  # its own

    def flags_in_force(self) -> Given:
        places: list[_Place] = [self]
        while before := places[-1].before:
            places.append(before)
        return {name: value for place in reversed(places) for name, value in place.flags.items()}


class Notebook:
    """Run one cell at a time. `show` is told of each session that the notebook goes to."""

    def __init__(self, engine: Engine, folder: Path, submit: Perform, show: Callable[[Session], None]) -> None:
        self._engine = engine
        self._submit = submit
        self._show = show
        self._records = CellRecords(engine.database)
        self._places: dict[str, _Place] = {}
        self.session = engine.new(folder, Options(agent=ANALYST.name))
        self._flags = Flags(self.session)
        self._latest = _Place(self.session, "", None)
        show(self.session)

    async def run(self, cell: Cell) -> Ran:
        deleted = [cell_id for cell_id in self._places if cell_id.partition("#")[0] in cell.deleted]
        is_latest_deleted = any(self._places[cell_id] is self._latest for cell_id in deleted)
        self._forget(deleted)
        known = self._places.get(cell.id or "")
        # Straight after a command such as /resume, even a cell that has run before goes on from there.
        before = known.before if known and known.before and self._latest.before else self._latest
        session = self._go_to(before.session.id)
        self._flags.apply(before.flags_in_force(), cell.flags)
        command_key = digest(str(session.workspace.folder), cell.text)
        if running := self._loops_still_running(cell.text):
            session.emit(Notice(text=f"This cell's loop, {running[0]}, is still running. /loop stop ends it."))
            return Ran(Outcome(stop_reason="finished"), running)

        def parent() -> int | None:
            if known and known.followed == (session.id, before.token):
                return known.parent
            if is_latest_deleted or (known and known.before is before):
                return before.last
            return session.log.head  # with whatever an editor or a loop has added

        if is_shell := cell.text.startswith("!"):  # the model is told of it, so it has a place as a turn does
            async with session.exclusive():
                move(session, parent())
        context = digest(before.token, cell.flags.get("model"), cell.flags.get("thinking"))
        turn = CellTurn(session, parent, context, is_fresh=cell.is_fresh)
        head, loops = session.log.head, loop_ids(session)
        session.around_turn = turn.take
        try:
            outcome = await self._submit(self._engine, session, Prompt(text=cell.text))
        finally:
            session.around_turn = None
        if record := turn.record:
            self._place(cell, known, before, record.token, record.parent, record.last)
            made = record.loops
        else:
            self._note_loops(command_key, made := sorted(loop_ids(session) - loops))
            if start := self._new_start(outcome, head, is_command=cell.text.startswith("/")):
                self._latest = start
            elif is_shell:
                self._place(cell, known, before, digest(before.token, cell.text, outcome.text), head, session.log.head)
            elif cell.flags:
                self._place(cell, known, before, before.token, before.last, before.last)
        wants_frame = cell.wants_frame and outcome.stop_reason == "finished"
        return Ran(outcome, made, await self._frame(cell, record) if wants_frame else None)

    async def table_names(self) -> list[str]:
        """Of the default datasource. It never asks and never fails."""
        catalogue = await default_catalogue(self.session)
        return [table.name for table in catalogue.tables] if catalogue else []

    def _place(
        self, cell: Cell, known: _Place | None, before: _Place, token: str, parent: int | None, last: int | None
    ) -> None:
        """In the object that it had, to which the cells after it point."""
        place = self._latest = known or _Place(self.session, "", None)
        place.session, place.token, place.last, place.flags = self.session, token, last, cell.flags
        place.before, place.parent, place.followed = before, parent, (before.session.id, before.token)
        if cell.id:
            self._places[cell.id] = place

    def _new_start(self, outcome: Outcome, earlier_head: int | None, *, is_command: bool) -> _Place | None:
        """A command that leaves the branch begins a new chain of cells."""
        log = self.session.log
        if outcome.session_id:
            session = self._go_to(outcome.session_id)
            start = self._records.before_cells(session.id, session.log.head)
            return _Place(session, f"{session.id} after {start}" if session.log.head else "", session.log.head)
        if is_command and not log.leads_to(earlier_head, log.head):
            token = f"{log.session_id} at {log.head}" if log.head else ""
            return _Place(self.session, token, log.head, flags=self._latest.flags_in_force())
        return None

    def _go_to(self, session_id: str) -> Session:
        if session_id != self.session.id:
            self.session = self._engine.resume(session_id)
            self._flags = Flags(self.session)
            self._show(self.session)
        return self.session

    def _forget(self, cell_ids: list[str]) -> None:
        for gone in map(self._places.pop, cell_ids):
            if gone is self._latest and gone.before:
                self._latest = gone.before
            for place in self._places.values():
                if place.before is gone:
                    place.before = gone.before

    def _note_loops(self, command_key: str, made: list[str]) -> None:
        if made:
            token = os.urandom(12).hex()
            self._records.add(CellRecord(command_key, token, self.session.id, None, None, {}, made, [], []))

    def _loops_still_running(self, command: str) -> list[str]:
        store = Loops(self._engine.database)
        records = self._records.find(self.session.workspace.folder, lambda folder: digest(folder, command), 1)
        loops = (store.get(loop_id) for record in records for loop_id in record.loops)
        return [loop.id for loop in loops if loop and loop.state == "active"]

    async def _frame(self, cell: Cell, record: CellRecord | None) -> object:
        session = self.session
        calls = calls_in(session.log.database, entries_of(session, record)) if record else ()
        queries = [call.arguments for call, result in calls if call.name == "sql" and result.status == "done"]
        if cell.text.split(maxsplit=1)[0] == "/sql":
            queries = [{"query": cell.text.removeprefix("/sql").strip()}]
        if not queries:
            raise UsageError("This cell ran no query, so --out has set nothing.")
        sql = session.toolbox.own["sql"]
        assert isinstance(sql, Sql)
        return await sql.frame(queries[-1]["query"], queries[-1].get("datasource"), session.tool_context("out"))
