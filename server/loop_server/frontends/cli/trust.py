"""`loop trust`."""

from argparse import Namespace
from contextlib import closing
from textwrap import indent

from loop_server.engine.locating import open_workspace
from loop_server.render.terminal import printable
from loop_server.safety.trust import digest_of, parse_project_file, project_files
from loop_server.store.database import Database
from loop_server.store.folders import Folders
from loop_server.store.projects import Project
from loop_server.workspace import Workspace


def trust(arguments: Namespace) -> int:
    workspace = Workspace.at(arguments.cwd)
    files = {} if arguments.revoke else project_files(workspace)
    for path, content in files.items():
        if path.suffix != ".md":
            parse_project_file(path, content)
    with closing(Database(workspace.home)) as database:
        open_workspace(database, workspace.folder)
        Project(database, workspace.root).trust(digest_of(path, content) for path, content in files.items())
        Folders(database).record(workspace.root)
    for path, content in files.items():
        text = "the model that it names, if any" if path.suffix == ".md" else content.decode(errors="replace")
        print(printable(f"{workspace.show(path)}\n{indent(text.strip().lstrip(chr(0xFEFF)), '    ')}\n"))
    if files:
        print("Each of these now applies, until it changes or you run `loop trust --revoke`.")
    else:
        print(
            "This project's own settings are ignored." if arguments.revoke else "This project has no settings to trust."
        )
    return 0
