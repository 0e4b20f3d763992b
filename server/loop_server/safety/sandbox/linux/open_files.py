"""Learns when a command has finished writing a file, so that a later save by the user is not taken for its own."""

import fcntl
import os
import signal
import struct
import time
from contextlib import suppress
from dataclasses import dataclass

from loop_server.safety.sandbox.linux import kernel
from loop_server.store.journal import Journal
from loop_server.workspace import is_within


@dataclass
class _OpenFile:
    path: str | None  # None once the command has removed or replaced it
    inode: int
    count: int = 0


class OpenFiles:
    """Serves one command, from the supervisor's thread."""

    def __init__(self, journal: Journal) -> None:
        self.events: int | None = None  # an inotify descriptor, which is readable once a watched file is closed
        self._journal = journal
        self._by_watch: dict[int, _OpenFile] = {}

    def opened(self, path: str, descriptor: int) -> None:
        """Note that the command is being given this descriptor. Unwatched, it counts as open to the end."""
        with suppress(OSError):
            if self.events is None:
                self.events = kernel.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
            watch = kernel.call(
                "inotify_add_watch", self.events, b"/proc/self/fd/%d" % descriptor, kernel.IN_CLOSE_WRITE
            )
            file = self._by_watch.setdefault(watch, _OpenFile(path, os.fstat(descriptor).st_ino))
            file.path = path
            file.count += 1

    def changed(self, path: str) -> None:
        """Note a change that is complete, unless the command still has the file open."""
        if all(file.path != path for file in self._by_watch.values()):
            self._journal.after_change(path)

    def moved(self, source: str | None, target: str | None) -> None:
        """Note a rename. A file that is removed has no target, and one that is replaced loses its path."""
        for file in self._by_watch.values():
            if file.path and source and is_within(file.path, source):
                file.path = target and target + file.path[len(source) :]
            elif file.path == target:
                file.path = None

    def read_events(self) -> None:
        with suppress(BlockingIOError):
            while self.events is not None:
                for watch, mask, _, _ in struct.iter_unpack("iIII", os.read(self.events, 65536)):
                    if mask & kernel.IN_CLOSE_WRITE and watch in self._by_watch:
                        self._closed(watch)

    def close(self) -> None:
        if self.events is not None:
            os.close(self.events)

    def _closed(self, watch: int) -> None:
        """The kernel does not say who closed it. If it is still open after the last close, one of them was not ours."""
        file = self._by_watch[watch]
        file.count -= 1
        if file.count > 0:
            return
        if file.path:
            self._journal.after_change(file.path)
            if _is_replaced_or_open(file.path, file.inode):
                self._journal.doubt(file.path)
        del self._by_watch[watch]
        with suppress(OSError):
            kernel.call("inotify_rm_watch", self.events, watch)


def _is_replaced_or_open(path: str, inode: int) -> bool:
    """The kernel grants a read lease only on a file that nobody has open for writing."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return not os.path.exists(path)
    try:
        if os.fstat(descriptor).st_ino != inode:
            return True
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal for a broken lease would end loop
        for pause in (0.0002, 0.002, 0.02, 0):  # the event is sent just before the file stops counting as open
            try:
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                time.sleep(pause)
            else:
                return False
        return True
    except OSError:  # not every file system or owner has leases
        return False
    finally:
        os.close(descriptor)
