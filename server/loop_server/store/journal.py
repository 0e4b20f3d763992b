"""The record of what one command does to files.

The sandbox tells the journal of each change before it is made, so the record holds the command's changes and nobody
else's. What a file held is on disk before the file is touched, and so outlives a crash.
"""

import os
import stat
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from loop_server.errors import LoopError, StoreError
from loop_server.store.history import CHUNK_BYTES, History, Holder
from loop_server.store.versions import (
    ABSENT,
    MAX_TEXT_BYTES,
    UNREADABLE,
    database_of,
    status_of,
)

NOTED_AT_ONCE_BYTES = 2**20  # a larger file's new content is read only when the record is taken

open_journals: set[str] = set()  # the ids of those that this process is still writing


class Step(NamedTuple):
    """A change that a command made to one path: what the path held before it, and after."""

    path: str
    before: str
    after: str
    is_certain: bool = True  # otherwise someone else may have had a part in it


class NotKeptError(LoopError):
    """What a path holds cannot be kept, so a change to it could not be undone. The text says why."""


class Allowance:
    """How much more history one turn may add."""

    def __init__(self, history: History, budget_bytes: int) -> None:
        self._history = history
        self.budget = budget_bytes
        self._spent = 0

    def spend(self, size: int) -> None:
        """Raise NotKeptError unless there is room for that many more bytes."""
        if self._spent + size > self.budget:
            raise NotKeptError(f"it does not fit the undo budget of {self.budget / 1e9:g} GB (`max_undo_gb`)")
        if size > self._history.spare_bytes():
            raise NotKeptError(f"the disk of {self._history.path.parent} has no room for a copy")
        self._spent += size

    def keep(self, path: str, holder: Holder | None) -> str:
        """Keep what is at a path, and return its version. Raise NotKeptError if that cannot be done."""
        try:
            status = status_of(path)
            if status and stat.S_ISREG(status.st_mode):
                if status.st_size > CHUNK_BYTES and (version := self._history.hold_if_known(path, status, holder)):
                    return version
                self.spend(status.st_size)
            return self._history.keep_path(path, holder)
        except OSError as error:
            raise NotKeptError(f"it cannot be copied: {error.strerror or error}") from error
        except StoreError as error:
            raise NotKeptError(str(error).rstrip(".")) from error


Stamp = tuple[int, ...]


@dataclass
class _Entry:
    before: str
    stamp: Stamp | None = None  # of the file as the command left it; None while the command may be writing it
    after: str | None = None  # the version that goes with the stamp, once it has been read
    is_certain: bool = True


class Journal:
    """Any thread may use it."""

    def __init__(self, history: History, allowance: Allowance, holder: Holder, entry_id: int) -> None:
        self.id = os.urandom(8).hex()
        self.history = history
        self.allowance = allowance
        self.holder = holder
        self.entry_id = entry_id  # of the call that started the command
        self.lost: list[str] = []  # paths whose changes went ahead with nothing kept
        self._lock = threading.RLock()
        self._entries: dict[str, _Entry] = {}
        self._unread: set[str] = set()
        self._steps: list[Step] = []
        self._noted_up_to = 0  # these two are row ids in the table `pending`
        self._taken_up_to = 0

    def before_change(self, path: str) -> None:
        """Call it before the command changes a path. Raise NotKeptError if the change could not be undone."""
        with self._lock:
            entry = self._entries.get(path)
            if entry and entry.stamp in (None, _stamp(path)):
                entry.stamp = entry.after = None
                return
            if entry:  # someone else has written it since
                self._steps.append(self._finished(path, self._entries.pop(path)))
            self._begin(path, self.allowance.keep(path, self.holder))

    def after_change(self, path: str) -> None:
        """Call it once the command has made its change, and no longer has the file open for writing."""
        with self._lock:
            entry = self._entries.get(path)
            if entry and entry.stamp is None:
                entry.stamp = _stamp(path)
                if entry.stamp:
                    self._unread.add(path)
                else:
                    entry.after = ABSENT

    def doubt(self, path: str) -> None:
        """Note that someone else wrote a file while the command had it open."""
        with self._lock:
            if entry := self._entries.get(path):
                entry.is_certain = False

    def version_before(self, path: str) -> str | None:
        """Return what a path held before the command changed it, or None if it has not."""
        with self._lock:
            entry = self._entries.get(path)
            return entry.before if entry else None

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to take."""
        return not self._entries and not self._steps

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def read_one(self) -> None:
        """Read what the command left in one small file, so that a later save by the user can be told from it."""
        with self._lock:
            path = self._unread.pop() if self._unread else ""
            entry = self._entries.get(path)
            if entry and entry.stamp and _size(path) <= NOTED_AT_ONCE_BYTES:
                version = self.version_now(path)
                entry.after = version if _stamp(path) == entry.stamp else None

    def take(self) -> list[Step]:
        """Return the steps made since the last call. A file that is still open goes on into a new step."""
        with self._lock:
            entries, self._entries = self._entries, {}
            steps = self._steps + [self._finished(path, entry) for path, entry in entries.items()]
            self._steps = []
            self._unread.clear()
            self._taken_up_to, self._noted_up_to = self._noted_up_to or self._taken_up_to, 0
            for step in steps[len(steps) - len(entries) :]:
                if entries[step.path].stamp is None:
                    self._begin(step.path, step.after)
        return without_idle(steps)

    def confirm(self) -> None:
        """Call it once the steps that were taken are in the store."""
        if self._taken_up_to:
            self.history.execute("DELETE FROM pending WHERE journal = ? AND rowid <= ?", self.id, self._taken_up_to)
            self._taken_up_to = 0

    def close(self) -> None:
        """Call it when the command has ended. Whatever has not been confirmed is left to `recover_changes`."""
        open_journals.discard(self.id)

    def note_pending(self, path: str, before: str | None) -> None:
        """Write down a change that may follow. With no version, `path` is a folder that is being scanned."""
        open_journals.add(self.id)
        row = (self.id, os.getpid(), *self.holder, self.entry_id, os.fsencode(path), before)
        query = "INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING rowid"
        [(self._noted_up_to,)] = self.history.execute(query, *row)

    def _begin(self, path: str, before: str) -> None:
        try:
            self.note_pending(path, before)
        except StoreError as error:
            raise NotKeptError(str(error).rstrip(".")) from error
        self._entries[path] = _Entry(before)

    def _finished(self, path: str, entry: _Entry) -> Step:
        if entry.after is not None:
            return Step(path, entry.before, entry.after, entry.is_certain)
        is_as_left = entry.stamp in (None, _stamp(path))
        return Step(path, entry.before, self.version_now(path), entry.is_certain and is_as_left)

    def version_now(self, path: str) -> str:
        """Return a path's version, and keep it for diffs and merges. A large one is kept only when it is replaced."""
        if _size(path) <= MAX_TEXT_BYTES:
            with suppress(NotKeptError):
                return self.allowance.keep(path, self.holder)
        try:
            return self.history.version_at(path)
        except (OSError, StoreError):
            return UNREADABLE


def without_idle(steps: list[Step]) -> list[Step]:
    """Drop the steps that changed nothing, but for those of a database that did change: its files go together."""
    changed = {database_of(step.path) for step in steps if step.before != step.after and step.path[-4:] != "-shm"}
    return [
        step for step in steps if database_of(step.path) in changed and (step.before, step.after) != (ABSENT, ABSENT)
    ]


def _stamp(path: str) -> Stamp:
    """Unlike the time of change, none of these is altered by renaming the file or by adding to the folder."""
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    if not stat.S_ISREG(status.st_mode):
        return status.st_mode, status.st_ino
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0
