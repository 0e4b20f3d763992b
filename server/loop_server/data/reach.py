"""Which files a query may read."""

import glob
import os
from pathlib import Path
from typing import NamedTuple

from loop_server.data.errors import ShapeError
from loop_server.data.jobs import Job
from loop_server.errors import RefusedError, ToolError
from loop_server.safety.secrets import LOOP_SECRETS
from loop_server.workspace import Workspace, encodable


def is_store(path: Path, workspace: Workspace) -> bool:
    """The store holds every project's conversations, so no mode or approval opens it to SQL."""
    own = (workspace.home / name for name in LOOP_SECRETS if name.startswith("store."))
    return any(os.path.exists(file) and path.samefile(file) for file in own)


class Reach(NamedTuple):
    """Files in the workspace, its scratch space and the datasource, less the secret ones."""

    workspace: Workspace
    datasource: Path
    job: Job

    def files(self, name: str) -> list[Path]:
        """What a path or glob stands for. A relative one may start at the session's folder or the datasource's."""
        if "://" in name:
            raise ShapeError("SQL reads no URLs. Download the file into the workspace first.")
        own_folder = self.datasource if self.datasource.is_dir() else self.datasource.parent
        name = os.path.expanduser(name)
        folders = [self.workspace.folder, own_folder]
        for folder in folders if own_folder.is_relative_to(self.workspace.root) else reversed(folders):
            if os.path.isfile(path := Path(os.path.abspath(folder / name))):
                return [self.permit(path)]
            if matches := self._matches(Path(os.path.abspath(os.path.join(glob.escape(str(folder)), name)))):
                return matches
        raise ShapeError(f"No file matches {name}.")

    def permit(self, path: Path) -> Path:
        """Returns the path if it may be read."""
        shown = self.workspace.show(path)
        if path != self.datasource:  # the guard has been asked about that one
            if self.job.hides(path) or self.job.hides(Path(os.path.realpath(path))) or is_store(path, self.workspace):
                raise RefusedError(f"Refused: {shown} is a secret file, which SQL cannot read.")
            if not self._covers(path) or not self._covers_target(Path(os.path.realpath(path))):
                raise RefusedError(f"Refused: {shown} is outside the workspace. Pass it or its folder as `datasource`.")
        if encodable(str(path)) != str(path):
            raise ToolError(f"DuckDB cannot open {shown}, whose name is not UTF-8. Rename it.")
        return path

    def _matches(self, pattern: Path) -> list[Path]:
        found = []
        for match in glob.iglob(str(pattern), recursive=True):
            self.job.check()
            if os.path.isfile(match):
                found.append(self.permit(Path(match)))
        return sorted(found)

    def _covers_target(self, target: Path) -> bool:
        return target.is_relative_to(os.path.realpath(self.datasource)) or self.job.opens(target)

    def _covers(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.workspace.root, self.workspace.scratch, self.datasource)))
