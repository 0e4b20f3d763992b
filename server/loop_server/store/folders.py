"""Tells one folder from another whatever its name, and remembers which one was at each project's path."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loop_server.store.database import Database

# From Linux's headers, for 64-bit x86 and ARM. Where the first is wrong, the call fails and the birth time is used.
_FS_IOC_GETVERSION = 0x80087601
_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_STATX_BTIME_OFFSET = 80


class Identity(NamedTuple):
    """What a folder keeps when it is renamed, and what neither a copy nor a later folder has."""

    inode: str  # as text, since it can be too large for SQLite's integers
    stamp: str  # the file system's id, and the generation number or birth time, since inode numbers are reused


class Predecessor(NamedTuple):
    """A folder that another has replaced at its path. It may have been deleted, or may yet turn up elsewhere."""

    path: Path
    replaced: float  # when that was noticed
    notes: str  # the project's `moves.Notes` at that time, as JSON


class Folders:
    """The store's record of which folder was last seen at each project's root."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def at(self, path: Path) -> Identity | None:
        query = "SELECT inode, stamp FROM folders WHERE path = ? AND replaced IS NULL"
        rows = self._database.execute(query, os.fsencode(path))
        return Identity(*rows[0]) if rows else None

    def is_in_place(self, path: Path) -> bool:
        """Return whether the folder that was last seen at this path is still there."""
        recorded = self.at(path)
        return recorded is not None and recorded == identity_of(path)

    def paths_of(self, identity: Identity) -> list[Path]:
        """Return where this folder was last seen. A folder that is mounted twice has two paths."""
        query = "SELECT path FROM folders WHERE inode = ? AND stamp = ? AND replaced IS NULL"
        return [Path(os.fsdecode(path)) for (path,) in self._database.execute(query, *identity)]

    def recognise(self, path: Path) -> Identity | None:
        """Return the identity of the folder now at this path, if the store has seen that folder anywhere."""
        try:
            inode = str(os.lstat(path).st_ino)
        except OSError:
            return None
        stamps = [stamp for (stamp,) in self._database.execute("SELECT stamp FROM folders WHERE inode = ?", inode)]
        identity = identity_of(path) if stamps else None
        return identity if identity and identity.stamp in stamps else None

    def record(self, path: Path) -> None:
        """Note which folder is at this path, unless one has been noted there already."""
        identity = None if self.at(path) else identity_of(path)
        if identity:
            query = "INSERT OR IGNORE INTO folders (path, inode, stamp) VALUES (?, ?, ?)"
            self._database.execute(query, os.fsencode(path), *identity)

    def forget(self, path: Path) -> None:
        self._database.execute("DELETE FROM folders WHERE path = ? AND replaced IS NULL", os.fsencode(path))

    def mark_replaced(self, path: Path, notes: str) -> None:
        """Only the latest predecessor is kept, since a build machine may clone to one path every day."""
        self.forget_predecessor(path)
        query = "UPDATE folders SET replaced = ?, notes = ? WHERE path = ?"
        self._database.execute(query, time.time(), notes, os.fsencode(path))

    def predecessor_at(self, path: Path) -> Predecessor | None:
        return self._predecessor("path = ?", os.fsencode(path))

    def predecessor_with(self, identity: Identity) -> Predecessor | None:
        return self._predecessor("inode = ? AND stamp = ?", *identity)

    def forget_predecessor(self, path: Path) -> None:
        self._database.execute("DELETE FROM folders WHERE path = ? AND replaced IS NOT NULL", os.fsencode(path))

    def _predecessor(self, condition: str, *values: object) -> Predecessor | None:
        query = f"SELECT path, replaced, notes FROM folders WHERE replaced IS NOT NULL AND {condition}"
        for path, replaced, notes in self._database.execute(query, *values):
            return Predecessor(Path(os.fsdecode(path)), replaced, notes)
        return None


def identity_of(path: Path) -> Identity | None:
    """Return None if no folder is there, if a link leads to it, or if its file system cannot tell it from others."""
    try:
        if os.path.realpath(path) != str(path) or not path.is_dir():
            return None
        status = path.stat()
        if sys.platform == "linux":
            stamp = _linux_stamp(path)
        else:
            born = getattr(status, "st_birthtime", 0)
            stamp = f"{status.st_dev} born {born}" if born > 0 else ""
    except OSError:
        return None
    return Identity(str(status.st_ino), stamp) if stamp else None


def look_for(identity: Identity, last_seen: Path) -> Path | None:
    """Return where a folder has gone, if that is near where it was. No system finds a folder by its inode."""
    for candidate in _places_near(last_seen):
        with suppress(OSError):
            if str(os.lstat(candidate).st_ino) == identity.inode and identity_of(Path(candidate)) == identity:
                return Path(candidate)
    return None


def _places_near(path: Path) -> Iterator[str]:
    """Yield where a folder would be after it or a parent was renamed, or it was moved up or into a neighbour."""
    yield os.path.realpath(path)
    for parent in (path, *path.parents):
        below_child = path.relative_to(parent).parts[1:]
        with suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield entry.path
                    yield os.path.join(entry.path, path.name)
                    if len(below_child) > 1:
                        yield os.path.join(entry.path, *below_child)
        if parent == Path.home() or os.path.ismount(parent):  # beyond these are other people's folders and other disks
            return


def _linux_stamp(path: Path) -> str:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        mark = _generation(descriptor) or _birth_time(descriptor)
        # The device number can change at a restart. On most file systems this id does not.
        return f"{os.statvfs(descriptor).f_fsid:x} {mark}" if mark else ""
    finally:
        os.close(descriptor)


def _generation(descriptor: int) -> str:
    """Return the number that changes whenever the inode is reused, or "" if the file system has none."""
    import fcntl

    try:
        number = int.from_bytes(fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)), sys.byteorder)
    except OSError:
        return ""
    return f"generation {number}" if number else ""


def _birth_time(descriptor: int) -> str:
    """Return "" if the file system has none. It is the second choice because Python needs ctypes to call statx."""
    import struct

    try:
        import ctypes

        statx = ctypes.CDLL(None).statx
    except (ImportError, AttributeError):
        return ""
    result = ctypes.create_string_buffer(_STATX_BYTES)
    if statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, result) != 0:
        return ""
    (fields_given,) = struct.unpack_from("I", result)
    seconds, nanoseconds = struct.unpack_from("qI", result, _STATX_BTIME_OFFSET)
    return f"born {seconds}.{nanoseconds:09}" if fields_given & _STATX_BTIME and seconds else ""
