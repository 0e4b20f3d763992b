"""The one SQLite database that every loop process of a user shares."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from loop_server.errors import StoreError
from loop_server.store.connections import BUSY_SECONDS, set_journal, unusable
from loop_server.store.history import History
from loop_server.store.schema import MIGRATIONS

_WRONG_SCHEMA = r"no such (table|column)|table \w+ has|unsupported file format"


class Database:
    """Use it from the thread that opened it. Every failure is a StoreError."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "store.sqlite"
        self.history = History(home)
        with self._explained():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._vet_write_ahead_log()
            self._connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
            version = self._version(self._connection)
            if not version:
                self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            set_journal(self._connection, home)
            self._connection.execute("PRAGMA foreign_keys = ON")
            if version < len(MIGRATIONS):
                self._migrate()

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        with self._explained():
            if not self._connection.in_transaction:
                self._refuse_newer()
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Never await inside one: all of a process's sessions share the connection."""
        if self._connection.in_transaction:  # it joins the one around it
            yield
            return
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            self._refuse_newer()
            yield

    def outside_writes(self) -> int:
        """A number that changes whenever another connection commits."""
        return int(self.execute("PRAGMA data_version")[0][0])

    def check_table(self, name: str) -> None:
        """Reads all of it and its indexes, for damage that a query would not notice."""
        if (verdict := self.execute(f"PRAGMA integrity_check({name})")[0][0]) != "ok":
            raise self._damaged(" ".join(verdict.split())[:200])

    def free_space(self) -> None:
        """Give the pages of deleted rows back to the disk. Call it outside a transaction."""
        with self._explained():
            self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.history.close()
        self._connection.close()

    def _vet_write_ahead_log(self) -> None:
        """A connection that may write folds the log into the file as it closes, or deletes it if the file is empty."""
        with suppress(FileNotFoundError):
            if os.path.getsize(f"{self.path}-wal"):
                if not self.path.stat().st_size:
                    raise self._damaged("it is empty, but its write-ahead log is not")
                with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", BUSY_SECONDS, uri=True)) as reader:
                    self._version(reader)

    def _version(self, connection: sqlite3.Connection) -> int:
        query = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_user_version"
        version, has_tables = connection.execute(query).fetchone()
        if version > len(MIGRATIONS):
            raise self._newer()
        if version < 0 or bool(version) != has_tables:
            raise self._damaged("its tables are not loop's")
        return int(version)

    def _refuse_newer(self) -> None:
        """Another release may upgrade the store while this process runs."""
        if self._connection.execute("PRAGMA user_version").fetchone()[0] > len(MIGRATIONS):
            raise self._newer()

    def _migrate(self) -> None:
        with self.transaction():
            version = self._version(self._connection)  # another process may have got here first
            if version == 1:
                from loop_server.store.upgrade import move_contents_to_history

                move_contents_to_history(self._connection, self.history)
            for migration in MIGRATIONS[version:]:
                for statement in migration:
                    self._connection.execute(statement)
            self._connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        if version == 1:
            with suppress(sqlite3.OperationalError):  # it only frees space, and needs some to do so
                self._connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            if type(error) is sqlite3.DatabaseError or re.match(_WRONG_SCHEMA, str(error)):
                raise self._damaged(str(error)) from error
            if isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode"):  # which quotes it
                raise self._damaged("it holds text that is not UTF-8") from error
            raise unusable(self.path, error) from error

    def _damaged(self, sign: str) -> StoreError:
        return StoreError(
            f"The store {self.path} is damaged: {sign}. To start a new one, move it and its -wal file aside,"
            " or set LOOP_HOME elsewhere."
        )

    def _newer(self) -> StoreError:
        return StoreError(f"{self.path} was written by a newer loop. Upgrade loop, or set LOOP_HOME elsewhere.")
