"""`loop storage`."""

import json
from argparse import Namespace
from contextlib import closing

from loop_server.engine.locating import open_workspace
from loop_server.render.terminal import one_line
from loop_server.safety.trust import load_config
from loop_server.store import usage
from loop_server.store.database import Database
from loop_server.store.projects import Project
from loop_server.workspace import encodable, loop_home


def show_storage(arguments: Namespace) -> int:
    with closing(Database(loop_home())) as database:
        workspace = open_workspace(database, arguments.cwd)
        budget = load_config(workspace, Project(database, workspace.root))[0].undo_budget_bytes
        projects = usage.projects(database)
    parts = usage.parts(workspace.home)
    total = sum(part.size for part in parts)
    if arguments.json:
        print(json.dumps(_as_json(parts, projects) | {"bytes": total, "undoBudgetBytes": budget}))
        return 0
    print(f"{encodable(str(workspace.home))} holds {_size(total)}. The undo budget is {_size(budget)}.\n")
    for part in parts:
        print(f"{_size(part.size):>9}  {part.name:<32}{part.advice}".rstrip())
    if projects:
        print(f"\n{'Undo':>9}  {'Private':>9}  {'Sessions':>8}  Project")
    for project in projects:
        name = one_line(encodable(str(project.root)), 200) + ("" if project.root.is_dir() else " (gone)")
        print(f"{_size(project.undo_size):>9}  {_size(project.scratch_size):>9}  {project.sessions:>8}  {name}")
    return 0


def _as_json(parts: list[usage.Part], projects: list[usage.ProjectUsage]) -> dict[str, object]:
    return {
        "parts": [{"name": part.name, "path": str(part.path), "bytes": part.size} for part in parts],
        "projects": [
            {"root": str(root), "sessions": sessions, "undoBytes": undo_size, "privateBytes": scratch_size}
            for root, sessions, undo_size, scratch_size in projects
        ],
    }


def _size(count: int) -> str:
    unit, scale = next((unit for unit in (("GB", 10**9), ("MB", 10**6)) if count >= unit[1]), ("kB", 10**3))
    return f"{count / scale:,.1f} {unit}"
