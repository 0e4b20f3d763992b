"""`loop cost`."""

import json
from argparse import Namespace
from contextlib import closing

from pydantic.alias_generators import to_camel

from loop_server.commands.cost import cost_report, cost_table
from loop_server.engine.audit import mismatches
from loop_server.engine.locating import open_workspace
from loop_server.render.terminal import table_text
from loop_server.store.database import Database
from loop_server.store.ledger import Total
from loop_server.store.sessions import find_session, latest_session
from loop_server.workspace import loop_home


def show_cost(arguments: Namespace) -> int:
    with closing(Database(loop_home())) as database:
        workspace = open_workspace(database, arguments.cwd)
        if arguments.audit:
            found = mismatches(database)
            print(
                json.dumps(found) if arguments.json else "\n".join(found) or "The ledger agrees with the transcripts."
            )
            return int(bool(found))
        named = arguments.session
        session = find_session(database, named) if named else latest_session(database, workspace.folder)
        scopes, providers = cost_report(database, workspace.folder, session.id if session else None)
    if arguments.json:
        by_provider = {total.name: _as_json(total) for total in providers}
        print(json.dumps({name: _as_json(total) for name, total in scopes.items()} | {"providers": by_provider}))
    else:
        print(table_text(cost_table(scopes, providers, f"Session {session.id}" if session else "No session here")))
    return 0


def _as_json(total: Total) -> dict[str, object]:
    counts = {to_camel(name): value for name, value in total._asdict().items() if name not in ("name", "dollars")}
    return {"cost": None if total.unpriced_calls else total.dollars, "knownCost": total.dollars, **counts}
