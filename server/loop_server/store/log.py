"""A session as a tree of append-only entries."""

import json
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from loop_server.errors import StoreError
from loop_server.protocol.entries import AssistantMessage, Entry, Note, ShellRun, UserMessage
from loop_server.protocol.modes import MODES, THINKING_LEVELS
from loop_server.store.database import Database
from loop_server.store.sessions import SessionInfo, deleted_error, sessions_starting_with
from loop_server.workspace import encodable

TITLE_CHARACTERS = 80

Setting = Literal[
    "title",
    "agent",
    "model",
    "model_named_for",
    "mode",
    "thinking",
    "datasource",
    "named_hosts",
    "named_paths",
    "max_cost",
    "shared_up_to",
]


class SessionLog:
    """One process's view of a tree. It holds the shape, and loads an entry's content only when asked.

    Change the tree only while holding the session's lock, after `catch_up`.
    """

    def __init__(self, database: Database, session_id: str) -> None:
        self.database = database
        self.session_id = session_id
        self.head: int | None = None
        self.parents: dict[int, int | None] = {}  # in order of id, so a parent comes before its children
        self.kinds: dict[int, str] = {}

    def info(self) -> SessionInfo:
        if not (found := sessions_starting_with(self.database, self.session_id)):
            raise deleted_error(self.database, self.session_id)
        if found[0].mode not in ("", *MODES) or found[0].thinking not in ("", *THINKING_LEVELS):
            raise self._damaged()
        return found[0]

    def catch_up(self) -> None:
        """Learn what other processes have written."""
        # The head is read first, so that its entry is among those read next.
        if not (heads := self.database.execute("SELECT head FROM sessions WHERE id = ?", self.session_id)):
            raise deleted_error(self.database, self.session_id)
        query = "SELECT id, parent, kind FROM entries WHERE session = ? AND id > ? ORDER BY id"
        for entry_id, parent, kind in self.database.execute(query, self.session_id, next(reversed(self.parents), 0)):
            if parent is not None and parent not in self.parents:
                raise self._damaged()
            self.parents[entry_id] = parent
            self.kinds[entry_id] = kind
        if heads[0][0] is not None and heads[0][0] not in self.parents:
            raise self._damaged()
        self.head = heads[0][0]

    def path(self, end: int | None, after: int | None = None) -> list[int]:
        """The ids down to `end`: from just below `after` if that is an ancestor, and otherwise from the root."""
        ids = []
        while end is not None and end != after:
            ids.append(end)
            end = self.parents[end]
        return ids[::-1]

    def leads_to(self, ancestor: int | None, entry_id: int | None) -> bool:
        below = self.path(entry_id, ancestor)
        return self.parents[below[0]] == ancestor if below else ancestor == entry_id

    def load(self, ids: Iterable[int]) -> list[tuple[int, Entry]]:
        """In order of id."""
        query = "SELECT id, parent, body FROM entries WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
        parse = entry_parser().validate_json
        rows = self.database.execute(query, json.dumps(list(ids)))
        # `parents` was read from an index, which damage can set apart from its table.
        if any(self.parents.get(entry_id, parent) != parent for entry_id, parent, _ in rows):
            raise self._damaged()
        try:
            return [(entry_id, parse(body)) for entry_id, _, body in rows]
        except ValidationError:
            raise self._damaged() from None

    def entry(self, entry_id: int) -> Entry:
        return self.load([entry_id])[0][1]

    def append(self, entry: Entry, along: Callable[[int], None] | None = None) -> int:
        """Commit the entry as the head's child, and make it the head. `along` is given its id, in that transaction."""
        title = entry.text if isinstance(entry, UserMessage) else entry.command if isinstance(entry, ShellRun) else ""
        with self.database.transaction():
            entry_id = self.insert(self.head, entry, now := time.time(), is_copy=False)
            if along:
                along(entry_id)
            self.database.execute(
                "UPDATE sessions SET head = ?, updated = ?, title = coalesce(nullif(title, ''), ?) WHERE id = ?",
                *(entry_id, now, " ".join(title.strip()[:TITLE_CHARACTERS].split()), self.session_id),
            )
        self.parents[entry_id], self.kinds[entry_id] = self.head, entry.type
        self.head = entry_id
        return entry_id

    def insert(self, parent: int | None, entry: Entry, created: float, *, is_copy: bool) -> int:
        """Store an entry anywhere in the tree. This view learns of it at its next `catch_up`."""
        [(entry_id,)] = self.database.execute(
            "INSERT INTO entries (session, parent, kind, is_copy, created, body)"
            " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
            *(self.session_id, parent, entry.type, is_copy, created, entry.model_dump_json()),
        )
        if isinstance(entry, UserMessage | AssistantMessage | Note) and entry.text:
            self._index(entry.text)
        return int(entry_id)

    def move_head(self, entry_id: int | None) -> None:
        query = "UPDATE sessions SET head = ?, updated = ? WHERE id = ?"
        self.database.execute(query, entry_id, time.time(), self.session_id)
        self.head = entry_id

    def touch(self) -> None:
        self.database.execute("UPDATE sessions SET updated = ? WHERE id = ?", time.time(), self.session_id)

    def set(self, setting: Setting, value: str | float) -> None:
        value = encodable(value) if isinstance(value, str) else value
        self.database.execute(f"UPDATE sessions SET {setting} = ? WHERE id = ?", value, self.session_id)
        if setting == "title":
            self._index(str(value))

    def times(self) -> dict[int, float]:
        return dict(self.database.execute("SELECT id, created FROM entries WHERE session = ?", self.session_id))

    def labels(self) -> dict[int, str]:
        query = "SELECT entry, label FROM labels WHERE session = ? AND label != ''"
        return dict(self.database.execute(query, self.session_id))

    def set_label(self, entry_id: int, label: str) -> None:
        self.database.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", self.session_id, entry_id, label)

    def _index(self, text: str) -> None:
        self.database.execute("INSERT INTO passages VALUES (?, ?)", self.session_id, text.casefold())

    def _damaged(self) -> StoreError:
        return StoreError(
            f"Session {self.session_id} is damaged, or from a newer loop. Upgrade loop, or start a new session."
        )


@cache
def entry_parser() -> TypeAdapter[Entry]:
    return TypeAdapter(Entry)
