"""Names for what a path holds.

A version is `MODE HASH`: the file's type and permissions in octal, and the hash that git would give its content. A
link's content is its target. A folder or a pipe has no content.
"""

import hashlib
import os
import stat
from pathlib import Path

ABSENT = ""
UNREADABLE = "0 unreadable"  # equal to no version that is kept
NO_CONTENT = "-"
MAX_TEXT_BYTES = 64 * 2**20  # a larger file is never held in memory, shown as a diff or merged
DATABASE_SUFFIXES = ("-wal", "-shm", "-journal", ".wal")  # of the files that SQLite and DuckDB keep beside a database


def new_hash(size: int) -> "hashlib._Hash":
    """Start the hash of a content of that many bytes."""
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def content_hash(content: bytes) -> str:
    digest = new_hash(len(content))
    digest.update(content)
    return digest.hexdigest()


def version_of(mode: int, digest: str = NO_CONTENT) -> str:
    return f"{stat.S_IFLNK if stat.S_ISLNK(mode) else mode:06o} {digest}"


def mode_of(version: str) -> int:
    """Return the `st_mode` of a version, which is 0 for an absent file."""
    return int(version.partition(" ")[0] or "0", 8)


def hash_of(version: str) -> str:
    return version.partition(" ")[2]


def is_file(version: str) -> bool:
    return stat.S_ISREG(mode_of(version))


def is_folder(version: str) -> bool:
    return stat.S_ISDIR(mode_of(version))


def has_content(version: str) -> bool:
    return is_file(version) or stat.S_ISLNK(mode_of(version))


def status_of(path: str | Path) -> os.stat_result | None:
    """Return what `lstat` says of a path, or None if nothing is there. A socket counts as nothing."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if stat.S_ISSOCK(status.st_mode) else status


def database_of(path: str) -> str:
    """Return the database that a log file belongs to. Any other path is returned as it is."""
    for suffix in DATABASE_SUFFIXES:
        if path.endswith(suffix):
            return path.removesuffix(suffix)
    return path
