"""What files held before and after the agent changed them.

It is a database of its own, so that copying a large file never holds up a conversation. Contents are cut into chunks
where their bytes say, and each chunk is kept once, so a new version costs about as much as what changed in it.
"""

import hashlib
import io
import os
import shutil
import sqlite3
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from loop_server.errors import StoreError
from loop_server.store.connections import BUSY_SECONDS, set_journal, unusable
from loop_server.store.versions import (
    ABSENT,
    content_hash,
    has_content,
    hash_of,
    new_hash,
    status_of,
    version_of,
)

FILE_NAME = "history.sqlite"
CHUNK_BYTES = 64 * 1024  # on average
BATCH_BYTES = 4 * 2**20  # in one transaction, so that other processes get their turn
PAGES_FREED_AT_ONCE = 2000
LEAST_RESERVED_BYTES = 3 * BATCH_BYTES  # the write-ahead log holds a second copy of what is newest
MOST_RESERVED_BYTES = 2**30

_SCHEMA = """
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, hash TEXT UNIQUE, size INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, digest BLOB UNIQUE NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS parts (
    content INTEGER REFERENCES contents ON DELETE CASCADE, position INTEGER, chunk INTEGER NOT NULL,
    PRIMARY KEY (content, position)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS parts_by_chunk ON parts (chunk);
-- A content is kept for as long as a turn holds it.
CREATE TABLE IF NOT EXISTS holds (
    content INTEGER REFERENCES contents ON DELETE CASCADE, session TEXT, turn INTEGER,
    PRIMARY KEY (content, session, turn)
) WITHOUT ROWID;
-- The version that a path had when it was last read, so that an unchanged file is not read again.
CREATE TABLE IF NOT EXISTS known (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, version TEXT NOT NULL) WITHOUT ROWID;
-- A row for each time that contents were freed, which tells a process that what it remembers may be gone.
CREATE TABLE IF NOT EXISTS sweeps (id INTEGER PRIMARY KEY);
-- What a running command has begun to change, in case loop dies before the command ends. See `journal.py`.
CREATE TABLE IF NOT EXISTS pending (
    journal TEXT NOT NULL, process INTEGER NOT NULL, session TEXT NOT NULL, turn INTEGER NOT NULL,
    entry INTEGER NOT NULL, path BLOB NOT NULL, before TEXT
);
"""


class Holder(NamedTuple):
    """A turn that needs some file contents for its undo. A content is freed once no turn holds it."""

    session: str
    turn: int


class History:
    """Any thread may use it. A failure of the database is a StoreError, and one of a user's file an OSError."""

    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        self._lock = threading.RLock()
        self._opened: sqlite3.Connection | None = None

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as connection:
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
                self._opened = None

    def keep_bytes(self, content: bytes, holder: Holder | None) -> str:
        """Return the content's hash."""
        digest = content_hash(content)
        if len(content) <= CHUNK_BYTES:
            with self.transaction() as connection:
                if not self.hold(digest, holder):
                    self._add_parts(self._add_content(connection, digest, len(content), holder), 0, [content])
        elif not self.hold(digest, holder):
            self.keep_stream(io.BytesIO(content), len(content), holder)
        return digest

    def keep_stream(self, stream: BinaryIO, size: int, holder: Holder | None) -> str:
        """Keep the next `size` bytes in constant memory, and return their hash. A failure leaves nothing behind."""
        with self.transaction() as connection:
            content = self._add_content(connection, None, size, holder)
        try:
            digest, position = new_hash(size), 0
            for batch in _batches_of_chunks(stream, size):
                for chunk in batch:
                    digest.update(chunk)
                self._add_parts(content, position, batch)
                position += len(batch)
            with self.transaction():
                if self.hold(digest.hexdigest(), holder):
                    self.execute("DELETE FROM contents WHERE id = ?", content)
                else:
                    self.execute("UPDATE contents SET hash = ? WHERE id = ?", digest.hexdigest(), content)
        except BaseException:
            with suppress(StoreError):
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # on a full disk, this makes the room to delete
                self.execute("DELETE FROM contents WHERE id = ?", content)
                self.free_unused_chunks()
            raise
        return digest.hexdigest()

    def keep_path(self, path: str | Path, holder: Holder | None) -> str:
        """Keep what is at a path now, and return its version. A link is not followed."""
        status = status_of(path)
        if status is None:
            return ABSENT
        if stat.S_ISLNK(status.st_mode):
            return version_of(status.st_mode, self.keep_bytes(os.fsencode(os.readlink(path)), holder))
        if not stat.S_ISREG(status.st_mode):
            return version_of(status.st_mode)
        stamp = stamp_of(status)
        with _open_regular(path) as file:
            if status.st_size <= CHUNK_BYTES:
                return version_of(status.st_mode, self.keep_bytes(file.read(), holder))
            version = version_of(status.st_mode, self.keep_stream(file, status.st_size, holder))
        self.execute("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", os.fsencode(path), stamp, version)
        return version

    def hold_if_known(self, path: str | Path, status: os.stat_result, holder: Holder | None) -> str | None:
        """Return a file's version if its content is here already, and the file need not be read to tell."""
        known = self._known_version(path, status)
        return known if known and self.hold(hash_of(known), holder) else None

    def version_at(self, path: str | Path) -> str:
        """Return the version at a path, without keeping its content."""
        status = status_of(path)
        if status is None:
            return ABSENT
        if stat.S_ISLNK(status.st_mode):
            return version_of(status.st_mode, content_hash(os.fsencode(os.readlink(path))))
        if not stat.S_ISREG(status.st_mode):
            return version_of(status.st_mode)
        if status.st_size > CHUNK_BYTES and (known := self._known_version(path, status)):
            return known
        with _open_regular(path) as file:
            digest = hashlib.file_digest(file, lambda: new_hash(status.st_size))
        return version_of(status.st_mode, digest.hexdigest())

    def hold(self, digest: str, holder: Holder | None) -> bool:
        """Keep a content that is already here for one more turn. Return False if it is not here."""
        with self.transaction() as connection:
            found = connection.execute("SELECT id FROM contents WHERE hash = ?", (digest,)).fetchone()
            if found and holder:
                connection.execute("INSERT OR IGNORE INTO holds VALUES (?, ?, ?)", (found[0], *holder))
        return bool(found)

    def size_of(self, version: str) -> int | None:
        """Return the bytes in a version, or None if its content is not kept."""
        if not has_content(version):
            return 0
        rows = self.execute("SELECT size FROM contents WHERE hash = ?", hash_of(version))
        return rows[0][0] if rows else None

    def chunks_of(self, version: str) -> Iterator[bytes]:
        """Yield a version's content piece by piece. Raise StoreError, at the latest at its end, unless it is whole."""
        import zstandard

        query = "SELECT chunk FROM parts JOIN contents ON content = id WHERE hash = ? ORDER BY position"
        digest, decompressor = new_hash(self.size_of(version) or 0), zstandard.ZstdDecompressor()
        with suppress(zstandard.ZstdError):
            for (chunk,) in self.execute(query, hash_of(version)):
                for (data,) in self.execute("SELECT data FROM chunks WHERE id = ?", chunk):
                    piece = decompressor.decompress(data)
                    digest.update(piece)
                    yield piece
        if digest.hexdigest() != hash_of(version):
            raise StoreError(f"its content is missing from {self.path}, or is damaged")

    def spare_bytes(self) -> int:
        """Return how much more may be kept on this disk, which is never filled to the brim."""
        disk = shutil.disk_usage(self.path.parent)
        return disk.free - max(min(disk.total // 20, MOST_RESERVED_BYTES), LEAST_RESERVED_BYTES)

    def used_bytes(self) -> int:
        if not self.path.exists():
            return 0
        query = "SELECT (page_count - freelist_count) * page_size"
        return int(self.execute(f"{query} FROM pragma_page_count, pragma_freelist_count, pragma_page_size")[0][0])

    def free_unused_chunks(self) -> None:
        """Delete the chunks that no content has, and give their space back to the disk a little at a time."""
        unused = self.execute("SELECT id FROM chunks WHERE id NOT IN (SELECT chunk FROM parts)")
        per_batch = BATCH_BYTES // CHUNK_BYTES
        for start in range(0, len(unused), per_batch):
            with self.transaction() as connection:
                query = "DELETE FROM chunks WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM parts WHERE chunk = ?1)"
                connection.executemany(query, unused[start : start + per_batch])
        while self.execute("PRAGMA freelist_count")[0][0]:
            with self._connected() as connection:
                connection.executescript(f"PRAGMA incremental_vacuum({PAGES_FREED_AT_ONCE})")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _known_version(self, path: str | Path, status: os.stat_result) -> str | None:
        query = "SELECT version FROM known WHERE path = ? AND stamp = ? AND stamp != ''"
        rows = self.execute(query, os.fsencode(path), stamp_of(status))
        return rows[0][0] if rows else None

    def _add_content(self, connection: sqlite3.Connection, digest: str | None, size: int, holder: Holder | None) -> int:
        content = connection.execute("INSERT INTO contents VALUES (NULL, ?, ?)", (digest, size)).lastrowid
        assert content
        if holder:
            connection.execute("INSERT INTO holds VALUES (?, ?, ?)", (content, *holder))
        return content

    def _add_parts(self, content: int, first_position: int, chunks: Iterable[bytes]) -> None:
        import zstandard

        with self.transaction() as connection:
            for position, chunk in enumerate(chunks, first_position):
                digest = hashlib.sha256(chunk).digest()
                found = connection.execute("SELECT id FROM chunks WHERE digest = ?", (digest,)).fetchone()
                if found is None:
                    query = "INSERT INTO chunks VALUES (NULL, ?, ?) RETURNING id"
                    [found] = connection.execute(query, (digest, zstandard.compress(chunk, 1))).fetchall()
                connection.execute("INSERT INTO parts VALUES (?, ?, ?)", (content, position, found[0]))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._opened = self._opened or self._open()
                yield self._opened
            except sqlite3.Error as error:
                if type(error) is sqlite3.DatabaseError:
                    raise StoreError(
                        f"The undo history {self.path} is damaged: {error}. Move it and its -wal file aside."
                        " No conversation is lost by that."
                    ) from error
                raise unusable(self.path, error) from error

    def _open(self) -> sqlite3.Connection:
        try:
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except OSError as error:
            raise unusable(self.path, error) from error
        connection = sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            set_journal(connection, self.path.parent)
            connection.executescript(
                f"PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = {4 * BATCH_BYTES};"
                f" BEGIN IMMEDIATE; {_SCHEMA} COMMIT"
            )
        except BaseException:
            connection.close()
            raise
        return connection


def stamp_of(status: os.stat_result) -> str:
    """Return a text that differs whenever the file does. It is empty while the file could change within one tick."""
    has_coarse_clock = status.st_ctime_ns % 10**9 == 0
    if time.time_ns() - status.st_ctime_ns < (2 * 10**9 if has_coarse_clock else 2 * 10**7):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _open_regular(path: str | Path) -> io.BufferedReader:
    """Open a file that was regular a moment ago. If it has since become a link or a pipe, that leads nowhere."""
    careful = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

    def opener(name: str, flags: int) -> int:
        try:
            return os.open(name, flags | careful)
        except PermissionError:  # a command may have taken the permission away, and the owner can lend it back
            mode = stat.S_IMODE(os.lstat(name).st_mode)
            os.chmod(name, mode | stat.S_IRUSR)
            try:
                return os.open(name, flags | careful)
            finally:
                os.chmod(name, mode)

    return open(path, "rb", opener=opener)


def _batches_of_chunks(stream: BinaryIO, size: int) -> Iterator[list[bytes]]:
    from pyfastcdc import FastCDC

    chunker, unfinished = FastCDC(CHUNK_BYTES), b""
    while size:
        block = stream.read(min(size, BATCH_BYTES))
        if not block:
            raise OSError("it became shorter while it was being copied")
        size -= len(block)
        chunks = [bytes(chunk.data) for chunk in chunker.cut_buf(unfinished + block)]
        unfinished = chunks.pop() if size else b""
        yield chunks
