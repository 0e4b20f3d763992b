"""The user's sessions, models and so on, for completion. No server is asked."""

from contextlib import closing
from pathlib import Path

from loop_server.engine.locating import open_workspace
from loop_server.store.database import Database
from loop_server.store.sessions import list_sessions
from loop_server.workspace import Workspace, loop_home

MAX_SESSIONS = 200


def known_names(kind: str, folder: Path) -> dict[str, str]:
    """Each with a few words about it."""
    if kind not in ("session", "loop", "model", "provider", "agent", "datasource"):
        return {}
    with closing(Database(loop_home())) as database:
        workspace = open_workspace(database, folder)
        if kind == "session":
            return {info.id: info.title for info in list_sessions(database, workspace.folder)[:MAX_SESSIONS]}
        return _from_settings(kind, workspace, database)


def _from_settings(kind: str, workspace: Workspace, database: Database) -> dict[str, str]:
    from loop_server.library.shelves import Library
    from loop_server.providers.menu import Menu
    from loop_server.providers.vendors import vendors
    from loop_server.safety.secrets import Secrets
    from loop_server.safety.trust import load_config
    from loop_server.store.ledger import Ledger
    from loop_server.store.loops import Loops
    from loop_server.store.projects import Project

    project = Project(database, workspace.root)
    config, _ = load_config(workspace, project)
    match kind:
        case "loop":
            return {loop.id: loop.prompt for loop in Loops(database).of_workspace(workspace.root, "active", "paused")}
        case "provider":
            return {name: vendor.title for name, vendor in vendors(config).items()}
        case "agent":
            agents = Library(workspace, Secrets(workspace.home), project, lambda _: None).agents()
            return {name: agent.description for name, agent in agents.items()}
        case "datasource":
            return dict.fromkeys(config.datasources, "")
    used = dict.fromkeys(filter(None, [config.model, *config.models, *Ledger(database).recent_models(20)]), "")
    return used | {offer.name: offer.group for offer in Menu(config, workspace, database).known()}
