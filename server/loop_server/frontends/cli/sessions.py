"""`loop sessions`."""

import json
import sys
from argparse import Namespace
from contextlib import closing
from datetime import datetime

from loop_server.engine.locating import move_by_hand, open_workspace
from loop_server.render.terminal import one_line
from loop_server.store.database import Database
from loop_server.store.sessions import Listed, list_sessions
from loop_server.workspace import loop_home


def show_sessions(arguments: Namespace) -> int:
    with closing(Database(loop_home())) as database:
        workspace = open_workspace(database, arguments.cwd)
        if arguments.moved_from:
            move_by_hand(database, arguments.moved_from, workspace)
            print("This folder now has the sessions that it had at its old path.", file=sys.stderr)
        sessions = list_sessions(database, workspace.folder)
    if arguments.json:
        print(json.dumps([_as_json(info) for info in sessions]))
    elif not sessions:
        print("This folder has no sessions yet.", file=sys.stderr)
    else:
        width = max(len(info.model) for info in sessions)
        for info in sessions:
            time = datetime.fromtimestamp(info.updated).strftime("%Y-%m-%d %H:%M")
            print(info.id, time, one_line(info.model, 200).ljust(width), one_line(info.title, 60), sep="  ")
    return 0


def _as_json(info: Listed) -> dict[str, str]:
    times = {"created": info.created, "updated": info.updated}
    return {"id": info.id, "model": info.model, "title": info.title} | {
        name: datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds") for name, time in times.items()
    }
