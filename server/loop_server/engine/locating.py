"""Finds the workspace for a folder or a session, and follows its project if that has been renamed or moved.

Whatever looks things up in the store by folder gets its workspace from here. While nothing has moved, that costs a few
system calls and one query.
"""

import json
import os
import shlex
from pathlib import Path

from loop_server.errors import UsageError
from loop_server.store.database import Database
from loop_server.store.folders import Folders, identity_of, look_for
from loop_server.store.sessions import has_project, place_of_session
from loop_server.workspace import Workspace, encodable, loop_home


def open_workspace(database: Database, folder: Path) -> Workspace:
    """Return the folder's workspace, with all that the store holds for its project filed under its present path."""
    workspace = Workspace.at(folder)
    folders = Folders(database)
    if not folders.is_in_place(workspace.root):
        # Outermost first, since a parent's move takes the projects inside it along.
        for path in (*reversed(workspace.folder.parents), workspace.folder):
            _follow_arrival(database, path)
        _follow_departure(database, workspace.root)
        if has_project(database, workspace.root):
            folders.record(workspace.root)
    return workspace


def workspace_of_session(database: Database, session_id: str) -> Workspace:
    """Return where the session works now. If its folder is gone, the workspace's paths do not exist."""
    _, root = place_of_session(database, session_id)
    if not Folders(database).is_in_place(root):
        _follow_arrival(database, root)
        _follow_departure(database, place_of_session(database, session_id)[1])
    folder, root = place_of_session(database, session_id)
    return open_workspace(database, folder) if os.path.isdir(folder) else Workspace(folder, root, database.home)


def require_folder(database: Database, session_id: str, workspace: Workspace) -> None:
    """Raise UsageError unless an open session can still work in the workspace that it was opened with."""
    now = workspace_of_session(database, session_id)
    if not os.path.isdir(now.folder):
        missing = now.folder if os.path.isdir(now.root) else now.root
        raise UsageError(
            f"This session's folder, {_shown(missing)}, is gone. If it was moved, run"
            f" `loop sessions --moved-from {_shown(missing)}` in its new place."
            " Until then the session can only be read, or saved with /export."
        )
    if now.folder != workspace.folder:
        raise UsageError(
            f"This session's folder has moved to {_shown(now.folder)} since the session was opened."
            f" Open that folder in your editor, or run `loop --session {session_id}`."
        )


def move_by_hand(database: Database, given: Path, workspace: Workspace) -> None:
    """Take the user's word that the workspace's folder used to be at the given path. Raises UsageError."""
    from loop_server.store import moves

    folders = Folders(database)
    with database.transaction():
        roots = moves.known_roots(database)
        old = _as_stored(given, roots)
        set_aside = [root for root in roots if root != old and moves.last_real_path(root) == old]
        predecessor = folders.predecessor_at(old)
        is_there = os.path.isdir(old) and os.path.realpath(old) == str(old)
        is_taken = is_there and (folders.at(old) is None or folders.is_in_place(old))
        holds_projects = any(root.is_relative_to(old) for root in roots)

        if holds_projects and not is_taken:
            _require_root(workspace)
            inside = [root for root in roots if root.is_relative_to(old) and not folders.is_in_place(root)]
            _move_to_other_folders(database, {root: workspace.root / root.relative_to(old) for root in inside})
        elif set_aside:
            _require_root(workspace)
            _move_to_other_folders(database, dict.fromkeys(set_aside, workspace.root))
        elif old == workspace.folder:
            raise UsageError(f"{_shown(old)} is this folder. Give the path that it had before it was moved.")
        elif predecessor:
            _require_root(workspace)
            moves.reclaim(database, predecessor, workspace.root, _retrust)
            folders.record(workspace.root)
        elif is_there:
            raise UsageError(
                f"{_shown(old)} still exists, and keeps its sessions. If this folder is a copy that replaces it,"
                " rename or delete the original, and then run this again."
            )
        else:
            _check_subfolder(database, old, workspace)
            moves.move_subfolder(database, workspace.root, old, workspace.folder)


def _move_to_other_folders(database: Database, new_roots: dict[Path, Path]) -> None:
    """Move projects to folders that are not the ones recorded for them, such as their copies on another disk."""
    from loop_server.store.moves import move_projects

    folders = Folders(database)
    for old in new_roots:
        folders.forget(old)
    move_projects(database, new_roots, _retrust)
    for new in new_roots.values():
        folders.record(new)


def _follow_arrival(database: Database, path: Path) -> None:
    """If the folder now at this path was last seen at another, bring its project here."""
    folders = Folders(database)
    identity = folders.recognise(path)
    if identity is None or identity == folders.at(path):
        return
    last_seen = folders.paths_of(identity)
    if last_seen and all(map(folders.is_in_place, last_seen)):  # it is mounted in two places, and has not moved
        return
    from loop_server.store import moves

    with database.transaction():
        if identity == folders.at(path):  # another process got here first
            return
        left = [old for old in folders.paths_of(identity) if not folders.is_in_place(old)]
        predecessor = folders.predecessor_with(identity)
        if left:
            moves.move_projects(database, moves.plan_moves(database, left[0], path), _retrust)
        elif predecessor and predecessor.path != path:
            moves.move_projects(database, moves.plan_making_way(database, path), _retrust)
            moves.reclaim(database, predecessor, path, _retrust)
            folders.record(path)


def _follow_departure(database: Database, root: Path) -> None:
    """If the folder last seen at this root has left, send its project after it.

    If it is not found nearby, it is taken for deleted, and a folder now in its place inherits the project, as a fresh
    clone should. What the project had is noted, in case the first folder turns up after all.
    """
    folders = Folders(database)
    recorded, present = folders.at(root), identity_of(root)
    if recorded is None or recorded == present:
        return
    found = look_for(recorded, root)
    if found:
        _follow_arrival(database, found)
        _follow_arrival(database, root)  # the folder now here may be the one that the other had replaced
    elif present:
        from loop_server.store.moves import read_notes

        with database.transaction():
            if folders.at(root) == recorded:  # or else another process got here first
                folders.mark_replaced(root, json.dumps(read_notes(database, root)))
                folders.record(root)


def _retrust(trusted: list[str], old_root: Path, new_root: Path) -> list[str]:
    """Return the new digest of each file that is still exactly what the user trusted. A digest covers the path."""
    from loop_server.safety.trust import digest_of, project_files

    try:
        files = project_files(Workspace(new_root, new_root, loop_home()))
    except UsageError:  # one cannot be read, which opening the project will report
        return []
    return [
        digest_of(path, content)
        for path, content in files.items()
        if digest_of(old_root / path.relative_to(new_root), content) in trusted
    ]


def _as_stored(given: Path, roots: set[Path]) -> Path:
    """Resolve the links in a path, unless the store knows it as it is: a move may have left a link behind."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    for candidate in (path, Path(os.path.realpath(path.parent), path.name)):
        if any(root.is_relative_to(candidate) for root in roots):
            return candidate
    return Path(os.path.realpath(path))


def _require_root(workspace: Workspace) -> None:
    if workspace.folder != workspace.root:
        raise UsageError(f"This is not the project's root. Run this in {_shown(workspace.root)}.")


def _check_subfolder(database: Database, old: Path, workspace: Workspace) -> None:
    """Raise UsageError unless sessions of this very project began in that folder."""
    rows = database.execute("SELECT DISTINCT folder, workspace FROM sessions")
    roots = {Path(os.fsdecode(root)) for folder, root in rows if Path(os.fsdecode(folder)).is_relative_to(old)}
    if not roots:
        raise UsageError(
            f"loop has nothing for {_shown(old)}. Give the whole path that this folder had,"
            " which `loop run --session ID /session` shows for any of its sessions."
        )
    if workspace.root not in roots:
        root = _shown(min(roots))
        raise UsageError(
            f"{_shown(old)} was part of the project {root}."
            f" Run `loop sessions --moved-from {root}` where that project's root is now."
        )


def _shown(path: Path) -> str:
    return shlex.quote(encodable(str(path)))
