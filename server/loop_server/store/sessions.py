"""The list of sessions."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from loop_server.errors import UsageError
from loop_server.protocol.modes import Mode, ThinkingLevel
from loop_server.store.database import Database
from loop_server.store.folders import Folders
from loop_server.workspace import Workspace, encodable

MAX_SEARCH_WORDS = 50


class SessionInfo(NamedTuple):
    id: str
    folder: bytes  # since a name need not be valid text
    created: float
    updated: float
    title: str = ""  # the user's name for it, or the start of its first prompt; without one it is not listed
    model: str = ""  # this and the next three are empty until chosen
    mode: Mode | Literal[""] = ""
    thinking: ThinkingLevel | Literal[""] = ""
    datasource: str = ""
    named_hosts: str = ""  # those of the URLs that the user has typed, with spaces between
    max_cost: float | None = None  # None to follow the setting; infinite for no limit
    shared_up_to: int = 0  # the last entry that the user has let a remote model have, though a local one had it first
    agent: str = ""
    model_named_for: str = ""  # the session's agent when the user named `model`, which then comes before its pin
    named_paths: str = "[]"  # the paths outside the workspace that the user has typed, as a JSON list

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.folder))


class Listed(NamedTuple):
    """What a list shows of a session. There may be thousands, and each column costs."""

    id: str
    title: str
    model: str
    created: float
    updated: float


_SELECT = f"SELECT {', '.join(SessionInfo._fields)} FROM sessions"
_IS_LISTED = "parent IS NULL AND title != ''"
_HAS_WORD = " AND EXISTS (SELECT 1 FROM passages WHERE session = sessions.id AND instr(text, ?))"


def list_sessions(database: Database, folder: Path) -> list[Listed]:
    """Most recently used first."""
    query = f"SELECT {', '.join(Listed._fields)} FROM sessions WHERE folder = ? AND {_IS_LISTED} ORDER BY updated DESC"
    return list(map(Listed._make, database.execute(query, os.fsencode(folder))))


def latest_session(database: Database, folder: Path) -> SessionInfo | None:
    """The one last used or switched to, even if it is still empty."""
    is_used = "parent IS NULL AND (title != '' OR updated > created)"
    query = f"{_SELECT} WHERE folder = ? AND {is_used} ORDER BY updated DESC LIMIT 1"
    return next(map(SessionInfo._make, database.execute(query, os.fsencode(folder))), None)


def search_sessions(database: Database, workspace: Workspace, words: Sequence[str], limit: int) -> list[SessionInfo]:
    """Those whose names, prompts and answers hold every word: this folder's, then the rest of the workspace's."""
    words = [word.casefold() for word in words[:MAX_SEARCH_WORDS]]
    query = f"{_SELECT} WHERE workspace = ? AND (folder = ?) = ? AND {_IS_LISTED}{_HAS_WORD * len(words)}"
    found: list[SessionInfo] = []
    for is_here in (True, False):
        where = (os.fsencode(workspace.root), os.fsencode(workspace.folder), is_here, *words)
        rows = database.execute(f"{query} ORDER BY updated DESC LIMIT ?", *where, limit - len(found))
        found += map(SessionInfo._make, rows)
    return found


def sessions_starting_with(database: Database, id_start: str) -> list[SessionInfo]:
    """At most two, which is enough to tell that the id is ambiguous."""
    start = encodable(id_start)
    rows = database.execute(f"{_SELECT} WHERE id >= ? AND id < ? LIMIT 2", start, f"{start}~") if start else []
    return list(map(SessionInfo._make, rows))


def find_session(database: Database, id_start: str) -> SessionInfo:
    found = sessions_starting_with(database, id_start)
    if len(found) != 1:
        problem = "More than one session id starts with" if found else "There is no session"
        raise UsageError(f"{problem} {id_start!r}. `loop sessions` lists this folder's sessions.")
    return found[0]


def place_of_session(database: Database, session_id: str) -> tuple[Path, Path]:
    """Return the session's folder and its project's root."""
    for folder, root in database.execute("SELECT folder, workspace FROM sessions WHERE id = ?", session_id):
        return Path(os.fsdecode(folder)), Path(os.fsdecode(root))
    raise deleted_error(database, session_id)


def deleted_error(database: Database, session_id: str) -> UsageError:
    """Return the error for a session that has no row. A damaged index also hides rows, so that is ruled out first."""
    database.check_table("sessions")
    return UsageError(f"Session {session_id} has been deleted. /new starts another.")


def has_project(database: Database, root: Path) -> bool:
    """Return whether the store holds a session or a decision of the user's for this root."""
    query = "SELECT 1 FROM sessions WHERE workspace = ? UNION ALL SELECT 1 FROM projects WHERE workspace = ? LIMIT 1"
    return bool(database.execute(query, os.fsencode(root), encodable(str(root))))


def create_session(database: Database, workspace: Workspace, parent: str | None = None) -> SessionInfo:
    """A subagent's has a parent. It is not listed, and is deleted with that."""
    Folders(database).record(workspace.root)
    now = time.time()
    info = SessionInfo(os.urandom(6).hex(), os.fsencode(workspace.folder), now, now)
    database.execute(
        "INSERT INTO sessions (id, folder, workspace, created, updated, parent) VALUES (?, ?, ?, ?, ?, ?)",
        *(info.id, info.folder, os.fsencode(workspace.root), now, now, parent),
    )
    return info


def delete_session(database: Database, session_id: str) -> None:
    """Overwrites what it held, since a secret in it may be the reason."""
    database.execute("PRAGMA secure_delete = ON")
    database.execute(
        "UPDATE loops SET state = 'stopped', reason = 'its session was deleted'"
        " WHERE session = ? AND state != 'stopped'",
        session_id,
    )
    database.execute("UPDATE runs SET text = '' WHERE loop IN (SELECT id FROM loops WHERE session = ?)", session_id)
    database.execute(  # with the unlisted ones that hold only a notebook's replays of it
        "DELETE FROM sessions WHERE id = ?1 OR title = '' AND id IN"
        " (SELECT session FROM cells WHERE token IN (SELECT token FROM cells WHERE session = ?1))",
        session_id,
    )
    database.free_space()
