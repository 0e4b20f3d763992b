"""Locks between processes. The operating system releases them, however the holder ends."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

from loop_server.store.connections import unusable

POLL_SECONDS = 0.05


class LockHeldError(Exception):
    pass


def refuse_to_wait() -> None:
    """An `on_wait` for a caller that wants the lock only if it is free."""
    raise LockHeldError


@asynccontextmanager
async def locked(home: Path, name: str, on_wait: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
    """Hold the lock of that name. `on_wait` is called once if another holder has it."""
    path = home / "locks" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # An exclusive transaction on an empty database is a file lock that behaves alike on every platform.
        connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise unusable(path, error) from error
    with closing(connection):
        if not _acquire(connection, path):
            on_wait()
            while not _acquire(connection, path):
                await asyncio.sleep(POLL_SECONDS)
        yield


def _acquire(connection: sqlite3.Connection, path: Path) -> bool:
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return False
        raise unusable(path, error) from error
    return True
