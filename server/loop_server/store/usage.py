"""What loop keeps on disk, and how much room each part takes."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loop_server.store.database import Database
from loop_server.workspace import Workspace

# By the start of their names in LOOP_HOME: what the files hold, and how to free their room.
PARTS = {
    "store.sqlite": ("Conversations", "/delete removes a session, with all that it holds"),
    "history.sqlite": ("Undo history", "the oldest turns go once it passes `max_undo_gb`"),
    "scratch": ("Private homes, /tmp and logs", "a project's go with its last session; safe to delete"),
    "attachments": ("Long piped input", "it goes with its session"),
    "overwritten": ("Your overwritten versions", "yours to delete"),
    "models": ("Downloaded models", "safe to delete"),
    "snapshots": ("Snapshots of an earlier release", "undo no longer needs them; safe to delete"),
}
OTHER = ("Settings and the rest", "")


class Part(NamedTuple):
    name: str
    path: Path
    size: int  # bytes on disk
    advice: str


class ProjectUsage(NamedTuple):
    root: Path
    sessions: int
    undo_size: int  # of the chunks that its turns hold, some of which another project may share
    scratch_size: int


def parts(home: Path) -> list[Part]:
    sizes = dict.fromkeys([*PARTS, ""], 0)
    for path in home.iterdir():
        sizes[next((start for start in PARTS if path.name.startswith(start)), "")] += _size_on_disk(path)
    described = ((start, *PARTS.get(start, OTHER)) for start in sizes)
    return [Part(name, home / start, sizes[start], advice) for start, name, advice in described if sizes[start]]


def projects(database: Database) -> list[ProjectUsage]:
    """Return the space that each project uses, largest first."""
    found = []
    query = "SELECT workspace, json_group_array(id), sum(parent IS NULL) FROM sessions WHERE title != '' GROUP BY 1"
    for name, sessions, count in database.execute(query):
        root = Path(os.fsdecode(name))
        scratch = Workspace(root, root, database.home).scratch
        found.append(ProjectUsage(root, count, _undo_size(database, sessions), _size_on_disk(scratch)))
    return sorted(found, key=lambda project: project.undo_size + project.scratch_size, reverse=True)


def _undo_size(database: Database, sessions_as_json: str) -> int:
    if not database.history.path.exists():
        return 0
    query = """SELECT coalesce(sum(length(data)), 0) FROM chunks WHERE id IN (SELECT chunk FROM parts WHERE content IN
        (SELECT content FROM holds WHERE session IN (SELECT value FROM json_each(?))))"""
    return int(database.history.execute(query, sessions_as_json)[0][0])


def _size_on_disk(top: Path) -> int:
    total = 0
    for path in (str(top), *(os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)):
        with suppress(OSError):
            if not os.path.isdir(path):
                total += os.lstat(path).st_size
    return total
