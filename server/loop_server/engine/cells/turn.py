"""A cell's turn: a saved one if that still holds, and otherwise the model's."""

import asyncio
import os
import time
from collections.abc import Callable

from loop_server.data.sources import WORKSPACE
from loop_server.engine.cells.checking import Checker, calls_in, is_unchecked
from loop_server.engine.cells.inputs import Inputs, default_catalogue, digest
from loop_server.engine.cells.mentions import mentioned_variables
from loop_server.engine.replay import replay
from loop_server.engine.session import AskModel, Session
from loop_server.engine.tree import move
from loop_server.protocol.entries import AssistantMessage, Compaction, Entry
from loop_server.protocol.events import Notice
from loop_server.protocol.methods import Outcome, Prompt
from loop_server.store.cells import CellRecord, CellRecords
from loop_server.store.log import SessionLog
from loop_server.store.loops import Loops

MAX_CANDIDATES = 5  # notebooks in one folder may have the same cell over different data
REPLAYED = "Replayed with no model call, since its results are unchanged. --fresh asks again."
CHANGED = "What the saved answer rested on has changed, so the model is asked again."


class CellTurn:
    def __init__(self, session: Session, parent: Callable[[], int | None], context: str, *, is_fresh: bool) -> None:
        """`parent` gives the entry to go on from. `context` stands for the flags and the answers before it."""
        self._session = session
        self._parent = parent
        self._context = context
        self._is_fresh = is_fresh
        self._records = CellRecords(session.log.database)
        self.record: CellRecord | None = None  # once it has run; it is stored only if the turn finished

    async def take(self, prompt: Prompt, expansion: str, ask_model: AskModel) -> Outcome:
        """Call it while the session's lock is held."""
        session, text = self._session, expansion or prompt.text
        if (parent := self._parent()) != session.log.head:
            move(session, parent)
        shares_data = session.permissions.shares_data
        mentioned = await asyncio.to_thread(
            mentioned_variables, text, session.host.variables() or {}, shares_data=shares_data
        )
        settings = (session.agent.name, session.agent.prompt, session.choices.datasource or WORKSPACE, shares_data)

        def key_in(folder: str) -> str:
            return digest(folder, self._context, text, mentioned, settings)

        key = key_in(str(session.workspace.folder))
        inputs, checker = Inputs(session, text, await default_catalogue(session)), Checker(session)
        candidates = [] if self._is_fresh else self._records.find(session.workspace.folder, key_in, MAX_CANDIDATES)
        for record in candidates:
            entries = entries_of(session, record)
            if inputs.match(record.inputs) and await checker.still_holds(record, entries):
                return self._replay(record._replace(key=key), entries)
        if candidates:
            session.emit(Notice(text=CHANGED))
        parent, loops = session.log.head, loop_ids(session)
        outcome = await ask_model(
            prompt.model_copy(update={"attachments": [*prompt.attachments, *mentioned, *checker.already_run()]})
        )
        made = sorted(loop_ids(session) - loops)
        self.record = CellRecord(key, os.urandom(12).hex(), session.id, parent, session.log.head, {}, made, [], [])
        if outcome.stop_reason == "finished":
            entries = entries_of(session, self.record)
            calls = checker.calls(prelude := checker.prelude(entries), entries)
            used, outdated = inputs.used_by(entries, calls), await checker.outdated(entries[0], calls)
            self._records.add(self.record._replace(inputs=used, prelude=prelude, outdated=outdated))
        return outcome

    def _replay(self, record: CellRecord, entries: list[Entry]) -> Outcome:
        session, log = self._session, self._session.log
        with log.database.transaction():
            if record.session != session.id:
                record = record._replace(session=session.id, parent=log.head, last=_copy(log, entries))
            self._records.add(record)
        log.catch_up()
        move(session, record.last)
        self.record = record
        for event in replay(log, log.path(record.last, record.parent), session.toolbox.own):
            session.emit(event)
        session.emit(Notice(text=REPLAYED))
        if skipped := dict.fromkeys(
            call.name for call, _ in calls_in(log.database, entries) if is_unchecked(call.name)
        ):
            session.emit(Notice(text=f"Not run again: {', '.join(skipped)}."))
        answers = [entry.text for entry in entries if isinstance(entry, AssistantMessage)]
        return Outcome(stop_reason="finished", text="".join(answers[-1:]))


def entries_of(session: Session, record: CellRecord) -> list[Entry]:
    """Less any compaction, which sums up a history that a copy may not have."""
    if (log := session.log).session_id != record.session:
        (log := SessionLog(log.database, record.session)).catch_up()
    entries = (entry for _, entry in log.load(log.path(record.last, record.parent)))
    return [entry for entry in entries if not isinstance(entry, Compaction)]


def loop_ids(session: Session) -> set[str]:
    return {loop.id for loop in Loops(session.log.database).of_session(session.id)}


def _copy(log: SessionLog, entries: list[Entry]) -> int | None:
    """Each kernel has a session of its own, so that two notebooks never share a head or a mode.

    Copies give it no title, so it is listed only once it has a turn of its own.
    """
    last = log.head
    for entry in entries:
        if isinstance(entry, AssistantMessage):
            entry.prefix = ""  # its signed reasoning is bound to the history that it had
        last = log.insert(last, entry, time.time(), is_copy=True)
    return last
