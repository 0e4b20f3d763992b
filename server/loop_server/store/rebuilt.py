"""The folders that a tool can build again. They are the one thing that undo does not cover."""

import os
from pathlib import Path

from loop_server.store.git import TrackedFiles, repository_around

NAMES = frozenset(
    {
        *("node_modules", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
        *("__pycache__", ".venv", ".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    }
)
# People also give these names to folders of their own, so one counts only with its tool's file in it.
MARKERS = {"venv": "pyvenv.cfg", "env": "pyvenv.cfg", ".env": "pyvenv.cfg", "target": "CACHEDIR.TAG"}


def is_rebuilt_folder(path: str) -> bool:
    name = os.path.basename(path)
    return name in NAMES or (name in MARKERS and os.path.isfile(os.path.join(path, MARKERS[name])))


class Rebuilt:
    """Tells which paths lie in such a folder. It remembers its answers, so make one for each command."""

    def __init__(self, tracked: TrackedFiles) -> None:
        self._tracked = tracked
        self._tracked_inside: dict[str, set[str]] = {}

    def covers(self, path: str, root: str) -> bool:
        """A file that git tracks is someone's work, wherever it lies."""
        folder = root
        for name in path[len(root) + 1 :].split(os.sep):
            folder = f"{folder}{os.sep}{name}"
            if name == ".git":
                return False
            if name in NAMES or (name in MARKERS and is_rebuilt_folder(folder)):
                is_own_file = folder == path and os.path.lexists(path) and not os.path.isdir(path)
                return not is_own_file and path not in self.tracked_in(folder, root)
        return False

    def tracked_in(self, folder: str, root: str) -> set[str]:
        """Return the tracked files in a rebuilt folder, with the folders that lead to them."""
        if folder not in self._tracked_inside:
            repository = repository_around(folder, root) if os.path.isdir(folder) else None
            inside = [path for path in self._tracked.of(repository) if path.startswith(folder)] if repository else []
            parents = (str(parent) for path in inside for parent in Path(path).parents)
            self._tracked_inside[folder] = {*inside, *parents}
        return self._tracked_inside[folder]
