"""How loop sets up its SQLite files, and explains why one cannot be used."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from loop_server.errors import StoreError

BUSY_SECONDS = 15
NEARLY_FULL_BYTES = 2**20
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "lustre", "gpfs", "beegfs", "virtiofs", "fuse.")


def set_journal(connection: sqlite3.Connection, home: Path) -> None:
    # WAL needs shared memory, which the machines on a network file system do not have.
    journal, synchronous = ("DELETE", "FULL") if is_on_network(home) else ("WAL", "NORMAL")
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {journal}")
            break
        except sqlite3.OperationalError as error:  # a change of journal does not wait for other processes
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute(f"PRAGMA synchronous = {synchronous}")


def unusable(path: Path, error: Exception) -> StoreError:
    """SQLite often has only "disk I/O error" for a full or read-only disk, so the disk is asked."""
    from shutil import disk_usage

    cause, advice = str(error), "Check its disk and permissions"
    with suppress(OSError):
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not os.access(nearest, os.W_OK):
            cause, advice = f"{nearest} is read-only", "Make it writable"
        elif "is full" in cause or disk_usage(nearest).free < NEARLY_FULL_BYTES:
            cause, advice = "its disk is full", "Free some space"
        elif "is locked" in cause:
            cause = f"another process has held it for {BUSY_SECONDS} seconds"
            advice = "Resume or end that process"
    return StoreError(f"{path} cannot be used: {cause}. {advice}, or set LOOP_HOME elsewhere.")


def is_on_network(path: Path, mount_table: Path = Path("/proc/self/mounts")) -> bool:
    """False where there is no mount table to say."""
    if not mount_table.exists():
        return False
    mounts = (line.split() for line in os.fsdecode(mount_table.read_bytes()).splitlines())
    kinds = {mount[1].replace("\\040", " "): mount[2] for mount in mounts}
    kind = next((kinds[folder] for folder in map(str, (path, *path.parents)) if folder in kinds), "")
    return kind.startswith(NETWORK_FILE_SYSTEMS)
