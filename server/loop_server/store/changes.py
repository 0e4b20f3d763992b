"""What each turn did to files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from loop_server.store.log import SessionLog
from loop_server.workspace import encodable


class Change(NamedTuple):
    turn: int  # the prompt whose work this is, or takes back
    entry: int  # it belongs to every branch through this entry
    path: Path
    before: str  # a version
    after: str
    in_buffer: bool = False  # made in an editor, and not on disk
    is_certain: bool = True  # otherwise the user may have made it
    is_applied: bool = True  # the workspace has it now; moving in the tree changes this
    # Set when the user keeps or undoes something: what is left of the turn's change to the path is `base` to `after`.
    base: str | None = None
    id: int = 0  # until it is stored


class Gap(NamedTuple):
    """Something that a turn did and that cannot be undone."""

    turn: int
    text: str
    is_passed: bool  # /undo has stopped here once, and now goes on to earlier turns


class ChangeLog:
    def __init__(self, log: SessionLog) -> None:
        self._log = log
        self._database = log.database
        self._session = log.session_id

    def all(self) -> list[Change]:
        """Oldest first."""
        query = f"SELECT {', '.join(Change._fields)} FROM changes WHERE session = ? ORDER BY id"
        rows = self._database.execute(query, self._session)
        return [Change(turn, entry, Path(os.fsdecode(path)), *rest) for turn, entry, path, *rest in rows]

    def add(self, change: Change) -> Change:
        columns = ", ".join(Change._fields[:-1])
        [(change_id,)] = self._database.execute(
            f"INSERT INTO changes (session, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(self._session, change.turn, change.entry, os.fsencode(change.path), *change[3:-1]),
        )
        return change._replace(id=change_id)

    def remove(self, change: Change) -> None:
        self._database.execute("DELETE FROM changes WHERE id = ?", change.id)

    def flip(self, changes: Iterable[Change]) -> None:
        with self._database.transaction():
            for change in changes:
                self._database.execute("UPDATE changes SET is_applied = NOT is_applied WHERE id = ?", change.id)

    def belonging_to(self, entry_id: int | None, *, as_it_began: bool = False) -> set[int]:
        """The ids of the changes that the files had at that entry."""
        owners = self._database.execute("SELECT id, entry FROM changes WHERE session = ?", self._session)
        baselines, branch = self._baselines(), self._log.path(entry_id) if owners else []
        start = next((index for index in reversed(range(len(branch))) if branch[index] in baselines), None)
        since = set(branch[start : -1 if as_it_began else None])
        inherited = [] if start is None else baselines[branch[start]]
        return {*inherited, *(change_id for change_id, entry in owners if entry in since)}

    def pin_baseline(self) -> None:
        """Call at a new head. If the conversation has moved without the files, or they without it, note their state."""
        rows = self._database.execute("SELECT id FROM changes WHERE session = ? AND is_applied", self._session)
        if (applied := {change_id for (change_id,) in rows}) != self.belonging_to(self._log.head):
            self._set_baseline(self._log.head, applied)

    def add_gap(self, turn: int, text: str) -> None:
        """Note something that a turn did and that cannot be undone."""
        self._database.execute("INSERT OR IGNORE INTO gaps VALUES (?, ?, ?, 0)", self._session, turn, encodable(text))

    def gaps(self) -> list[Gap]:
        query = "SELECT turn, text, is_passed FROM gaps WHERE session = ? ORDER BY turn"
        return list(map(Gap._make, self._database.execute(query, self._session)))

    def pass_gaps(self, turn: int) -> None:
        self._database.execute("UPDATE gaps SET is_passed = 1 WHERE session = ? AND turn = ?", self._session, turn)

    def copy_to(self, target: "ChangeLog", new_ids: Mapping[int, int]) -> None:
        """Changes of entries that are not copied are left out."""
        copies = {
            change.id: target.add(change._replace(turn=new_ids[change.turn], entry=new_ids[change.entry])).id
            for change in self.all()
            if change.entry in new_ids
        }
        for entry, ids in self._baselines().items():
            if entry in new_ids:
                target._set_baseline(new_ids[entry], [copies[id] for id in ids if id in copies])
        for gap in self.gaps():
            if gap.turn in new_ids:
                target.add_gap(new_ids[gap.turn], gap.text)
        if copies:
            history = self._database.history
            with history.transaction() as connection:
                held = history.execute("SELECT content, turn FROM holds WHERE session = ?", self._session)
                rows = [(content, target._session, new_ids[turn]) for content, turn in held if turn in new_ids]
                connection.executemany("INSERT OR IGNORE INTO holds VALUES (?, ?, ?)", rows)

    def _baselines(self) -> dict[int, list[int]]:
        rows = self._database.execute("SELECT entry, changes FROM baselines WHERE session = ?", self._session)
        return {entry: json.loads(ids) for entry, ids in rows}

    def _set_baseline(self, entry_id: int | None, ids: Iterable[int]) -> None:
        query = "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?)"
        self._database.execute(query, self._session, entry_id, json.dumps(sorted(ids)))
