"""From a name to a regular file, or to the reason why there is none."""

import os
import stat
from itertools import islice
from pathlib import Path

from loop_server.errors import ToolError
from loop_server.workspace import Workspace

_MOST_NAMES_COMPARED = 2000
_KINDS = {
    stat.S_IFDIR: "a folder, not a file. Use ls to list it",
    stat.S_IFIFO: "a named pipe, not a file. Use bash, with a timeout",
    stat.S_IFSOCK: "a socket, not a file",
}


def file_size(path: Path, workspace: Workspace) -> int | None:
    """None if nothing is there. Anything but a regular file is refused, since opening it could block or act."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{workspace.show(path)} is {_KINDS.get(stat.S_IFMT(status.st_mode), 'a device, not a file')}.")
    return status.st_size


def missing_file(path: Path, workspace: Workspace) -> ToolError:
    near = " or ".join(
        workspace.show(candidate) for candidate in _near_paths(path) if workspace.root in candidate.parents
    )
    advice = f"Did you mean {near}?" if near else "Check the name, or look for it with find."
    return ToolError(f"{workspace.show(path)} does not exist. {advice}")


def _near_paths(path: Path) -> list[Path]:
    """Existing paths that are spelled almost alike, in the file's name or in its folders'."""
    from difflib import get_close_matches

    if os.path.exists(path):
        return [path]
    for folder in _near_paths(path.parent):
        try:
            names = {name.lower(): name for name in islice(os.listdir(folder), _MOST_NAMES_COMPARED)}
        except OSError:
            continue
        if os.path.exists(folder / path.name):
            return [folder / path.name]
        if close := get_close_matches(path.name.lower(), names, cutoff=0.7):
            return [folder / names[name] for name in close]
    return []
