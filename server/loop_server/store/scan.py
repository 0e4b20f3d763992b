"""Finds what a command changed by comparing the files before and after it.

This serves the commands that the journal cannot follow: unconfined ones, and those on macOS. A scan cannot tell the
command's changes from anyone else's, so undoing them asks first.
"""

import os
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from loop_server.store.history import CHUNK_BYTES, stamp_of
from loop_server.store.journal import Journal, NotKeptError, Step, without_idle
from loop_server.store.rebuilt import Rebuilt, is_rebuilt_folder
from loop_server.store.versions import ABSENT, database_of, has_content, hash_of, status_of

TIME_LIMIT_SECONDS = 120
SMALL_FILES_PER_TRANSACTION = 200

Picture = dict[str, tuple[str, str]]  # by path, a stamp and a version


@dataclass
class LastScan:
    """What a session's last scan saw, which saves the next one from loading it."""

    of: object = None  # the roots, and the history's state
    picture: Picture = field(default_factory=dict)


class Scan:
    """Its methods block. Setting `stopped` makes one that is running keep nothing more."""

    def __init__(self, journal: Journal, roots: Sequence[str], rebuilt: Rebuilt, last: LastScan) -> None:
        self.left_out: dict[str, str] = {}  # each file that could not be copied, with the reason
        self.stopped = threading.Event()
        self._journal = journal
        self._history = journal.history
        self._roots = roots
        self._rebuilt = rebuilt
        self._last = last
        self._picture: Picture = {}
        self._uncovered: dict[str, tuple[int, int]] = {}  # the size and time of each file that is left out

    def begin(self) -> None:
        for root in self._roots:
            self._journal.note_pending(root, None)
        state = (self._roots, self._history.execute("SELECT max(id) FROM sweeps"))
        if self._last.of == state:
            self._picture = self._last.picture
        else:
            self.resume()
        self._look()
        self._last.of, self._last.picture = state, self._picture

    def resume(self) -> None:
        """Start from the files as the last scan saw them, in any process."""
        query = """SELECT path, stamp, version FROM known WHERE path > ? AND path < ?
            AND (version LIKE '% -' OR EXISTS (SELECT 1 FROM contents WHERE hash = substr(version, 8)))"""
        for root in self._roots:
            start = os.fsencode(os.path.join(root, ""))
            for path, stamp, version in self._history.execute(query, start, start + b"\xff\xff"):
                self._picture[os.fsdecode(path)] = stamp, version

    def take(self, *, is_last: bool) -> list[Step]:
        """Scan the folders again, and return the changes since `begin` or the previous call."""
        if is_last:
            self._journal.take()  # so that the notes of `begin` go once these steps are stored
        before, uncovered = self._picture, self._uncovered
        self._look()
        self._journal.lost += [path for path in uncovered if self._uncovered.get(path) != uncovered[path]]
        if self._last.picture is before:
            self._last.picture = self._picture
        changed = {path for path, seen in self._picture.items() if before.get(path) is not seen}
        changed = (changed | before.keys() - self._picture.keys()) - uncovered.keys()
        changed |= {database_of(path) for path in changed} & before.keys()
        steps = []
        for path in sorted(changed):
            old, new = (picture.get(path, ("", ABSENT))[1] for picture in (before, self._picture))
            if path in self._uncovered:
                with suppress(OSError):
                    new = self._history.version_at(path)
            steps.append(Step(path, old, new, is_certain=False))
        steps = without_idle(steps)
        with self._history.transaction():
            for version in {version for step in steps for version in (step.before, step.after) if has_content(version)}:
                self._history.hold(hash_of(version), self._journal.holder)
        return steps

    def _look(self) -> None:
        earlier, self._picture, self._uncovered = self._picture, {}, {}
        unknown = []
        room = self._journal.allowance.budget // 2  # so that the copies leave the history of turns its place
        for path, status in self._walk():
            known = earlier.get(path)
            stamp = f"{status.st_mode}" if stat.S_ISDIR(status.st_mode) else stamp_of(status)
            if known and stamp and known[0] == stamp:
                self._picture[path] = known
                room -= status.st_size
            else:
                unknown.append((status.st_size, path, stamp, status.st_mtime_ns))
        self._keep(sorted(unknown), room)  # the smallest first, so that a data set does not cost the code its copy
        with self._history.transaction() as connection:
            gone = [(os.fsencode(path),) for path in earlier.keys() - self._picture.keys()]
            connection.executemany("DELETE FROM known WHERE path = ?", gone)

    def _keep(self, files: list[tuple[int, str, str, int]], room: int) -> None:
        deadline = time.monotonic() + TIME_LIMIT_SECONDS

        def keep_one(size: int, path: str, stamp: str, modified: int) -> None:
            nonlocal room
            room -= size
            try:
                if room < 0 and size > CHUNK_BYTES:
                    raise NotKeptError("it does not fit the undo budget (`max_undo_gb`)")
                if self.stopped.is_set() or time.monotonic() > deadline:
                    raise NotKeptError("there was no time to copy it")
                self._picture[path] = stamp, self._journal.allowance.keep(path, None)
            except NotKeptError as error:
                self.left_out[path], self._uncovered[path] = str(error), (size, modified)
            else:
                query = "INSERT OR REPLACE INTO known VALUES (?, ?, ?)"
                self._history.execute(query, os.fsencode(path), *self._picture[path])

        small = [file for file in files if file[0] <= CHUNK_BYTES]
        for start in range(0, len(small), SMALL_FILES_PER_TRANSACTION):
            with self._history.transaction():
                for file in small[start : start + SMALL_FILES_PER_TRANSACTION]:
                    keep_one(*file)
        for file in files[len(small) :]:
            keep_one(*file)

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        loop_home = str(self._history.path.parent)
        waiting = [(root, root) for root in self._roots]
        while waiting:
            folder, root = waiting.pop()
            for path, status in _children(folder):
                if not stat.S_ISDIR(status.st_mode):
                    yield path, status
                elif is_rebuilt_folder(path):
                    tracked = (each for each in self._rebuilt.tracked_in(path, root) if each.startswith(path))
                    yield from ((each, found) for each in tracked if (found := status_of(each)))
                elif path != loop_home:
                    yield path, status
                    waiting.append((path, root))


def _children(folder: str) -> list[tuple[str, os.stat_result]]:
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if not stat.S_ISSOCK(status.st_mode):
                found.append((entry.path, status))
    return found
