"""`loop loops`."""

import asyncio
import json
from argparse import Namespace
from contextlib import closing, suppress

from loop_server.commands.dispatch import perform
from loop_server.commands.loops import loops_table
from loop_server.engine.engine import Engine
from loop_server.engine.locating import open_workspace
from loop_server.engine.loops.durations import format_interval
from loop_server.engine.loops.managing import local_time, stop_loop
from loop_server.errors import UsageError
from loop_server.frontends.cli.progress import say
from loop_server.frontends.signals import cancel_on_signals
from loop_server.protocol.events import LoopRan
from loop_server.protocol.host import Host
from loop_server.render.terminal import announcement, printable, table_text
from loop_server.store.database import Database
from loop_server.store.loops import Loop, Loops
from loop_server.workspace import Workspace


class LogHost(Host):
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json

    def announce(self, session_id: str, run: LoopRan) -> None:
        line = json.dumps(run.model_dump() | {"sessionId": session_id})
        with suppress(OSError):  # the loops matter more than their log
            print(
                line if self._as_json else printable(f"{announcement(run)}\n(loop --session {session_id})\n"),
                flush=True,
            )


def loops(arguments: Namespace) -> int:
    workspace = Workspace.at(arguments.cwd)
    if (arguments.action == "stop") != (arguments.id is not None):
        raise UsageError("Write `loop loops`, `loop loops stop ID` or `loop loops run`.")
    if arguments.action == "run":
        asyncio.new_event_loop().run_until_complete(_serve(workspace, LogHost(as_json=arguments.json)))
        return 130
    with closing(Database(workspace.home)) as database:
        open_workspace(database, workspace.folder)
        store = Loops(database)
        if arguments.action == "stop":
            print(stop_loop(database, workspace.root, arguments.id, "the user"))
            return 0
        found = store.of_workspace(workspace.root, "active", "paused")
        found += store.of_workspace(workspace.root, "stopped") if arguments.all else []
        if arguments.json:
            print(json.dumps([_as_json(loop, store) for loop in found]))
        else:
            print(table_text(loops_table(found), str.ljust) if found else "This workspace has no loops.")
    return 0


async def _serve(workspace: Workspace, host: Host) -> None:
    cancel_on_signals()
    engine = Engine(host)
    engine.watch(workspace.folder, perform)
    count = len(Loops(engine.database).of_workspace(workspace.root, "active"))
    say(f"loop: running this workspace's loops ({count} active now) until interrupted.")
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await engine.close()


def _as_json(loop: Loop, store: Loops) -> dict[str, object]:
    runs = [
        {"started": local_time(run.started), "result": run.result, "text": run.text} for run in store.runs(loop.id, 100)
    ]
    return {
        "id": loop.id,
        "sessionId": loop.session,
        "prompt": loop.prompt,
        "interval": format_interval(loop.interval),
        "nextFire": local_time(loop.next_fire) if loop.state == "active" else None,
        "state": loop.state,
        "reason": loop.reason,
        "runs": runs,
    }
