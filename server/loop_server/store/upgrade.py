"""Moves what a store of format 1 kept for undo into the history.

That format had what edits replaced in the table `contents`, and what commands replaced in a git directory for each
workspace, `snapshots/<key>`. The directories are only read, so an upgrade that fails can be tried again.
"""

import os
import sqlite3
import stat
from collections import defaultdict
from pathlib import Path

from loop_server.store.git import ask_git
from loop_server.store.history import History, Holder
from loop_server.store.versions import hash_of, is_file, version_of
from loop_server.workspace import Workspace

BLOBS_AT_ONCE = 20  # each is under 50 MB


def move_contents_to_history(store: sqlite3.Connection, history: History) -> None:
    for (root,) in store.execute("SELECT DISTINCT workspace FROM sessions").fetchall():
        workspace = Workspace(Path(os.fsdecode(root)), Path(os.fsdecode(root)), history.path.parent)
        holders: dict[str, set[Holder]] = defaultdict(set)
        query = """SELECT session, turn, version FROM sessions JOIN (
            SELECT session, turn, before AS version FROM changes UNION SELECT session, turn, after FROM changes
            UNION SELECT session, turn, version FROM kept
        ) ON session = id WHERE workspace = ? AND version != ''"""
        for session, turn, version in [*store.execute(query, (root,)), *_unfinished(store, history, workspace)]:
            holders[hash_of(version)].add(Holder(session, turn))
        _copy_contents(store, history, workspace, holders)
        _restore_permissions(store, workspace)


def _copy_contents(
    store: sqlite3.Connection, history: History, workspace: Workspace, holders: dict[str, set[Holder]]
) -> None:
    def keep(digest: str, content: bytes) -> None:
        for holder in holders[digest]:
            history.keep_bytes(content, holder)

    in_snapshots = []
    for digest, its_holders in holders.items():
        query = "SELECT content FROM contents WHERE session = ? AND hash = ?"
        rows = (store.execute(query, (holder.session, digest)).fetchone() for holder in its_holders)
        if row := next(filter(None, rows), None):
            keep(digest, row[0])
        else:
            in_snapshots.append(digest)
    for start in range(0, len(in_snapshots), BLOBS_AT_ONCE):
        batch = in_snapshots[start : start + BLOBS_AT_ONCE]
        output = _ask_snapshots(workspace, "cat-file", "--batch", stdin="".join(f"{each}\n" for each in batch).encode())
        for digest in batch:
            header, _, output = output.partition(b"\n")
            if (size := header.rpartition(b" ")[2]).isdigit():
                keep(digest, output[: int(size)])
                output = output[int(size) + 1 :]


def _unfinished(store: sqlite3.Connection, history: History, workspace: Workspace) -> list[tuple[str, int, str]]:
    """Leave the commands of turns that were killed for `recover_changes`. Return the versions that it will need."""
    query = """SELECT session, turn, entry, tree FROM snapshots JOIN sessions ON session = id
        WHERE workspace = ? AND NOT is_settled"""
    needed = []
    for session, turn, entry, tree in store.execute(query, (os.fsencode(workspace.root),)).fetchall():
        fields = _ask_snapshots(workspace, f"--work-tree={workspace.root}", "diff-index", "-z", tree).split(b"\0")
        for summary, name in zip(fields[0::2], fields[1::2], strict=False):
            mode, _, digest, _, kind = summary.decode().removeprefix(":").split()
            if kind != "A":
                row = (f"{session}-{turn}", session, turn, entry, os.fsencode(workspace.root / os.fsdecode(name)))
                history.execute("INSERT INTO pending VALUES (?, 0, ?, ?, ?, ?, ?)", *row, f"{mode} {digest}")
                needed.append((session, turn, f"{mode} {digest}"))
    return needed


def _restore_permissions(store: sqlite3.Connection, workspace: Workspace) -> None:
    """git keeps no permissions, so those of files that not everyone could read were listed beside it."""
    listing = workspace.old_snapshots / "private"
    lines = listing.read_bytes().split(b"\0")[:-1] if listing.exists() else []
    permissions = {
        os.fsencode(workspace.root / os.fsdecode(name)): int(bits, 8)
        for bits, _, name in (line.partition(b" ") for line in lines)
    }
    for change, path, *versions in store.execute("SELECT id, path, before, after FROM changes").fetchall():
        if path in permissions:
            mode = stat.S_IFREG | permissions[path]
            private = [version_of(mode, hash_of(each)) if is_file(each) else each for each in versions]
            store.execute("UPDATE changes SET before = ?, after = ? WHERE id = ?", (*private, change))


def _ask_snapshots(workspace: Workspace, *arguments: str, stdin: bytes = b"") -> bytes:
    return ask_git(workspace.root, f"--git-dir={workspace.old_snapshots}", *arguments, stdin=stdin) or b""
