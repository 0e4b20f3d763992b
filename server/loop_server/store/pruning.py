"""Frees space: the undo history beyond its budget, and all that a deleted session held."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from loop_server.store.database import Database
from loop_server.store.history import History, Holder
from loop_server.workspace import Workspace

DROPPED = "This turn's changes are no longer kept: the undo history had reached its budget (`max_undo_gb`)."


async def keep_within_budget(database: Database, budget_bytes: int, latest: Holder) -> None:
    """Drop the history of the oldest turns, in whichever session, until the rest fits. Conversations stay."""
    history = database.history
    if history.used_bytes() <= budget_bytes:
        return
    await asyncio.to_thread(_free_unheld, history)
    query = """SELECT session, turn, sum(size) FROM holds JOIN contents ON content = id
        WHERE (session, turn) NOT IN (SELECT session, turn FROM pending) GROUP BY session, turn ORDER BY turn DESC"""
    turns = [row for row in history.execute(query) if Holder(*row[:2]) != latest]
    while turns and (excess := history.used_bytes() - budget_bytes) > 0:
        while turns and excess > 0:  # a turn frees at most the size of its contents, and often less
            session, turn, size = turns.pop()
            _drop_turn(database, Holder(session, turn))
            excess -= max(size, 1)
        await asyncio.to_thread(_free_unheld, history)


async def free_deleted(database: Database) -> None:
    """Remove whatever is kept for sessions that no longer exist, and for workspaces that have none left."""
    rows = database.execute("SELECT id, workspace, title FROM sessions")
    sessions = {session for session, _, _ in rows}
    roots = {Path(os.fsdecode(root)) for _, root, title in rows if title}
    keys = {Workspace(root, root, database.home).key for root in roots}
    unused = [log for log in database.home.glob("scratch/*/output/*") if log.name.partition("-")[0] not in sessions]
    for kind in ("scratch", "snapshots"):
        unused += [folder for folder in database.home.glob(f"{kind}/*") if folder.name not in keys]
    query = "SELECT 1 FROM entries WHERE kind = 'user' AND instr(body, ?) LIMIT 1"
    unused += [file for file in database.home.glob("attachments/*") if not database.execute(query, file.name)]
    await asyncio.to_thread(_remove, unused)
    history = database.history
    if history.path.exists():
        for (session,) in history.execute("SELECT session FROM holds UNION SELECT session FROM pending"):
            if not database.execute("SELECT 1 FROM sessions WHERE id = ?", session):
                history.execute("DELETE FROM holds WHERE session = ?", session)
                history.execute("DELETE FROM pending WHERE session = ?", session)
        await asyncio.to_thread(_free_unheld, history)


def _drop_turn(database: Database, holder: Holder) -> None:
    with database.transaction():
        if database.execute("DELETE FROM changes WHERE session = ? AND turn = ? RETURNING 1", *holder):
            database.execute("INSERT OR IGNORE INTO gaps VALUES (?, ?, ?, 0)", *holder, DROPPED)
    database.history.execute("DELETE FROM holds WHERE session = ? AND turn = ?", *holder)


def _free_unheld(history: History) -> None:
    """A scan holds its copies only once it knows which of them changed, so nothing is freed while one runs."""
    with history.transaction():
        if history.execute("SELECT 1 FROM pending WHERE before IS NULL LIMIT 1"):
            return
        history.execute("INSERT INTO sweeps VALUES (NULL)")
        history.execute("DELETE FROM contents WHERE id NOT IN (SELECT content FROM holds)")
        history.execute("DELETE FROM known WHERE substr(version, 8) NOT IN (SELECT hash FROM contents WHERE hash > '')")
    history.free_unused_chunks()


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if not path.is_dir() or path.is_symlink():
            path.unlink(missing_ok=True)
            continue
        for folder, inside, _ in os.walk(path):  # Go, for one, makes its cache read-only
            for child in (os.path.join(folder, name) for name in inside):
                with suppress(OSError):
                    if not os.path.islink(child):
                        os.chmod(child, 0o700)
        shutil.rmtree(path, ignore_errors=True)
