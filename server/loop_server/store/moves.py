"""Files a project's sessions, loops, memory and rules under its new path, once its folder has moved.

Everything in the store is keyed by absolute path. `engine.locating` decides when a folder has moved, and calls these
functions inside a transaction.
"""

import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from loop_server.store.database import Database
from loop_server.store.folders import Folders, Predecessor, look_for
from loop_server.store.projects import Project
from loop_server.workspace import Workspace, encodable

Moves = Mapping[Path, Path]  # from old paths to new ones
# Given the digests that were trusted at an old root, that root and the new one, it returns the digests to trust now.
CarryTrust = Callable[[list[str], Path, Path], list[str]]

_SET_ASIDE = re.compile(r" \(replaced [0-9a-f]{8}\)")
_FILE_URL = re.compile(r"((?:sqlite|duckdb)(?:\+\w+)?:///)(/.*)", re.IGNORECASE)


class Notes(NamedTuple):
    """What the store holds for a project apart from its sessions."""

    rules: list[str]
    memories: list[str]
    terms: list[list[str]]  # each is a datasource, a name, a meaning and a query
    trusted: list[str]


def known_roots(database: Database) -> set[Path]:
    """Return the root of every project that the store holds anything for."""
    query = "SELECT workspace FROM sessions UNION SELECT workspace FROM loops UNION SELECT path FROM folders"
    roots = {Path(os.fsdecode(root)) for (root,) in database.execute(query)}
    names = {encodable(str(root)) for root in roots}
    query = " UNION ".join(f"SELECT workspace FROM {table}" for table in ("projects", "rules", "memories", "glossary"))
    return roots | {Path(name) for (name,) in database.execute(query) if name not in names}


def read_notes(database: Database, root: Path) -> Notes:
    project = Project(database, root)
    query = "SELECT datasource, name, meaning, query FROM glossary WHERE workspace = ?"
    terms = [list(row) for row in database.execute(query, encodable(str(root)))]
    return Notes(sorted(project.rules()), project.memories(), terms, project.trusted())


def last_real_path(path: Path) -> Path:
    """Return the path that a project had before it was set aside. Any other path is returned as it is."""
    return Path(_SET_ASIDE.sub("", str(path)))


def plan_moves(database: Database, old: Path, new: Path) -> dict[Path, Path]:
    """Return the new root of each project that is affected by a folder's move from `old` to `new`.

    Projects inside the folder go along. A project that was filed under one of the new paths must make way, or the
    newcomer would get its rules. It goes to wherever its own folder is found, as when two have swapped names. Failing
    that it is set aside, under a path that does not exist, until its folder turns up.
    """
    folders, roots = Folders(database), known_roots(database)
    moves: dict[Path, Path] = {}
    pending = [(old, new)]
    while pending:
        source, destination = pending.pop()
        for root in sorted(roots):
            if root in moves or not root.is_relative_to(source) or folders.is_in_place(root):
                continue
            target = destination / root.relative_to(source)
            if folders.is_in_place(target) or target in moves.values():
                target = _set_aside(root)
            elif target in roots and target not in moves:
                pending.append((target, _way_out(folders, target)))
            moves[root] = target
    return moves


def plan_making_way(database: Database, root: Path) -> dict[Path, Path]:
    """Return the moves that clear a root for another project's folder."""
    return plan_moves(database, root, _way_out(Folders(database), root))


def move_projects(database: Database, moves: Moves, carry_trust: CarryTrust) -> None:
    """Move all at once, so that two can swap. What is already filed under a new root is kept, and added to."""
    sessions = {old: _sessions_of(database, old) for old in moves}
    notes = {old: read_notes(database, old) for old in moves}
    models = {old: _take_models(database, old) for old in moves}
    records = {old: _take_folder_records(database, old) for old in moves}
    _move_orphaned_rows(database, moves)
    for old in moves:
        _remove_notes(database, old, notes[old])
    for old, new in moves.items():
        _move_sessions(database, sessions[old], new, moves)
        for row in models[old]:
            query = "INSERT OR IGNORE INTO projects (workspace, last_model, configured_model) VALUES (?, ?, ?)"
            database.execute(query, encodable(str(new)), *row)
        _add_notes(database, notes[old], old, moves, carry_trust)
        for row in records[old]:
            database.execute("INSERT OR IGNORE INTO folders VALUES (?, ?, ?, ?, ?)", os.fsencode(new), *row)
    _move_private_folders(database.home, moves)


def reclaim(database: Database, predecessor: Predecessor, new: Path, carry_trust: CarryTrust) -> None:
    """Give a folder that was taken for deleted what it had when it was replaced. The rest stays with its successor."""
    old = predecessor.path
    then, now = Notes(*json.loads(predecessor.notes)), read_notes(database, old)
    notes = Notes(  # what the user has revoked or forgotten since then stays so
        [rule for rule in now.rules if rule in then.rules],
        [memory for memory in now.memories if memory in then.memories],
        [term for term in now.terms if term in then.terms],
        [digest for digest in now.trusted if digest in then.trusted],
    )
    _move_sessions(database, _sessions_of(database, old, predecessor.replaced), new, {old: new})
    _remove_notes(database, old, notes)
    _add_notes(database, notes, old, {old: new}, carry_trust)
    Folders(database).forget_predecessor(old)


def move_subfolder(database: Database, root: Path, old: Path, new: Path) -> None:
    """Move the sessions that began in a folder which has been renamed inside its project."""
    rows = database.execute("SELECT id, folder FROM sessions WHERE workspace = ?", os.fsencode(root))
    inside = [session for session, folder in rows if Path(os.fsdecode(folder)).is_relative_to(old)]
    _move_sessions(database, inside, root, {old: new})


def _way_out(folders: Folders, root: Path) -> Path:
    identity = folders.at(root)
    found = look_for(identity, root) if identity else None
    return found or _set_aside(root)


def _set_aside(root: Path) -> Path:
    return Path(f"{last_real_path(root)} (replaced {os.urandom(4).hex()})")


def _sessions_of(database: Database, root: Path, before: float = math.inf) -> list[str]:
    """Return the ids of the project's sessions that began before that time, and of their subagents'."""
    query = (
        "SELECT own.id FROM sessions AS own LEFT JOIN sessions AS parent ON parent.id = own.parent"
        " WHERE own.workspace = ? AND coalesce(parent.created, own.created) < ?"
    )
    return [session for (session,) in database.execute(query, os.fsencode(root), before)]


def _move_sessions(database: Database, sessions: Iterable[str], new_root: Path, moves: Moves) -> None:
    root = os.fsencode(new_root)
    for session in sessions:
        [(old_folder, datasource)] = database.execute("SELECT folder, datasource FROM sessions WHERE id = ?", session)
        folder = _moved_bytes(old_folder, moves)
        query = "UPDATE sessions SET folder = ?, workspace = ?, datasource = ? WHERE id = ?"
        database.execute(query, folder, root, _moved_datasource(datasource, moves), session)
        database.execute("UPDATE ledger SET folder = ? WHERE session = ?", folder, session)
        for loop, workspace in database.execute("SELECT id, workspace FROM loops WHERE session = ?", session):
            moved = _moved_bytes(workspace, moves)  # not the session's root, if `git init` was run above it later
            database.execute("UPDATE loops SET workspace = ? WHERE id = ?", root if moved == workspace else moved, loop)
        database.execute("UPDATE cells SET made_in = ? WHERE session = ? AND made_in IS NULL", old_folder, session)
        # An agent CLI files its conversations by folder, so it will be sent the history instead.
        database.execute("DELETE FROM handles WHERE session = ?", session)
        for change, path in database.execute("SELECT id, path FROM changes WHERE session = ?", session):
            database.execute("UPDATE changes SET path = ? WHERE id = ?", _moved_bytes(path, moves), change)


def _move_orphaned_rows(database: Database, moves: Moves) -> None:
    """Move the costs and the stopped loops that deleted sessions have left."""
    for table, column in (("ledger", "folder"), ("loops", "workspace")):
        query = f"SELECT DISTINCT session, {column} FROM {table} WHERE session NOT IN (SELECT id FROM sessions)"
        for session, path in database.execute(query):
            moved = _moved_bytes(path, moves)
            if moved != path:
                database.execute(f"UPDATE {table} SET {column} = ? WHERE session = ?", moved, session)


def _take_models(database: Database, root: Path) -> list[tuple[object, ...]]:
    query = "DELETE FROM projects WHERE workspace = ? RETURNING last_model, configured_model"
    return database.execute(query, encodable(str(root)))


def _take_folder_records(database: Database, root: Path) -> list[tuple[object, ...]]:
    query = "DELETE FROM folders WHERE path = ? RETURNING inode, stamp, replaced, notes"
    return database.execute(query, os.fsencode(root))


def _remove_notes(database: Database, root: Path, notes: Notes) -> None:
    project = Project(database, root)
    for rule in notes.rules:
        project.revoke_rule(rule)
    for memory in notes.memories:
        project.forget(memory)
    for datasource, name, *_ in notes.terms:
        query = "DELETE FROM glossary WHERE workspace = ? AND datasource = ? AND name = ?"
        database.execute(query, encodable(str(root)), datasource, name)
    if project.trusted():
        project.trust([digest for digest in project.trusted() if digest not in notes.trusted])


def _add_notes(database: Database, notes: Notes, old: Path, moves: Moves, carry_trust: CarryTrust) -> None:
    new = moves[old]
    project, key = Project(database, new), encodable(str(new))
    for rule in notes.rules:
        verb, _, subject = rule.partition(" ")
        project.keep_rule(f"{verb} {_moved_text(subject, moves)}" if verb in ("read", "edit") else rule)
    known = project.memories()
    for memory in notes.memories:
        if memory not in known:  # `remember` would refuse those over its limit, and none may be lost
            database.execute("INSERT INTO memories (workspace, text) VALUES (?, ?)", key, memory)
    for datasource, *term in notes.terms:
        query = "INSERT OR IGNORE INTO glossary VALUES (?, ?, ?, ?, ?)"
        database.execute(query, key, _moved_text(datasource, moves), *term)
    if notes.trusted:
        is_set_aside = last_real_path(new) != new  # then its files cannot be read, so the digests wait as they are
        trusted = notes.trusted if is_set_aside else carry_trust(notes.trusted, last_real_path(old), new)
        project.trust(dict.fromkeys([*project.trusted(), *trusted]))


def _moved(path: Path, moves: Moves) -> Path:
    """Return where a path is now. The innermost moved folder that holds it decides."""
    for folder in (path, *path.parents):
        if folder in moves:
            return moves[folder] / path.relative_to(folder)
    return path


def _moved_bytes(path: bytes, moves: Moves) -> bytes:
    return os.fsencode(_moved(Path(os.fsdecode(path)), moves))


def _moved_text(text: str, moves: Moves) -> str:
    """Return the text as it is, unless it is a path in a moved folder."""
    path = Path(os.path.expanduser(text))
    moved = _moved(path, {Path(encodable(str(old))): new for old, new in moves.items()})
    return text if moved == path else encodable(str(moved))


def _moved_datasource(spec: str, moves: Moves) -> str:
    url = _FILE_URL.fullmatch(spec)
    return url[1] + quote(_moved_text(unquote(url[2]), moves)) if url else _moved_text(spec, moves)


def _workspace(root: Path, home: Path) -> Workspace:
    return Workspace(root, root, home)


def _move_private_folders(home: Path, moves: Moves) -> None:
    """Rename each project's folders in LOOP_HOME. One that cannot be renamed does not hold the sessions back."""
    waiting: list[tuple[Path, Path]] = []
    for old, new in moves.items():
        before, after = _workspace(old, home), _workspace(new, home)
        for source, target in ((before.scratch, after.scratch), (before.old_snapshots, after.old_snapshots)):
            with suppress(OSError):  # by way of another name, since two may swap
                waiting.append((source.rename(source.with_name(f"moving-{os.urandom(8).hex()}")), target))
    for temporary, target in waiting:
        with suppress(OSError):
            if target.exists():
                shutil.rmtree(temporary)
            else:
                temporary.rename(target)
