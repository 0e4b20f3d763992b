"""What each notebook cell did, so that running it again need not ask the model. An import brings none of it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from loop_server.store.database import Database


class CellRecord(NamedTuple):
    key: str  # a digest of the folder, the cell and the answers before it
    token: str  # names this answer; a replay's copy has the same one
    session: str
    parent: int | None  # its entries are those below this one, down to `last`
    last: int | None  # None for a command, which has no entries
    inputs: dict[str, str]  # by name, a digest of each thing that it used and that no call of its shows
    loops: list[str]  # the ids of those that it made
    prelude: list[str]  # entries, as JSON: the calls of a failed replay, which the model was told not to repeat
    outdated: list[int]  # the places, among its calls, of look-ups that its own changes made differ


class CellRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, record: CellRecord) -> None:
        values = (*record[:5], *map(json.dumps, record[5:]))
        self._database.execute("INSERT INTO cells VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", *values)

    def find(self, folder: Path, key_in: Callable[[str], str], limit: int) -> list[CellRecord]:
        """Return the newest copy of each answer that this folder's sessions have, most recently used first.

        `key_in` gives the cell's key for a folder's path. It is asked about each path that the folder has had.
        """
        here = "session IN (SELECT id FROM sessions WHERE folder = ?)"
        query = f"SELECT DISTINCT made_in FROM cells WHERE made_in IS NOT NULL AND {here}"
        earlier = [os.fsdecode(path) for (path,) in self._database.execute(query, os.fsencode(folder))]
        keys = [key_in(path) for path in (str(folder), *earlier)]
        rows = self._database.execute(
            f"SELECT {', '.join(CellRecord._fields)}, max(id) FROM cells"
            f" WHERE key IN (SELECT value FROM json_each(?)) AND {here} GROUP BY token ORDER BY max(id) DESC LIMIT ?",
            *(json.dumps(keys), os.fsencode(folder), limit),
        )
        return [CellRecord._make((*row[:5], *map(json.loads, row[5:-1]))) for row in rows]

    def before_cells(self, session: str, entry: int | None) -> int | None:
        """The nearest entry, at or above this one, that no cell wrote."""
        query = "SELECT last, parent FROM cells WHERE session = ? AND last IS NOT NULL"
        parents = dict(self._database.execute(query, session))
        while entry in parents:
            entry = parents[entry]
        return entry
