"""AGENTS.md and the like, as facts for the model."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from loop_server.library.text import cut, read_unasked
from loop_server.protocol.entries import Facts
from loop_server.safety.secrets import Secrets
from loop_server.workspace import Workspace

INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md")
INSTRUCTION_BYTES = 32 * 1024  # of each
INTRODUCTION_FILES = ("GUIDE.md", "README.md")
INTRODUCTION_BYTES = 5 * 1024  # of both together
_BADGES = re.compile(r"\[!\[[^]\n]*\]\([^)\n]*\)\]\([^)\n]*\)\s*|<a [^<>]*>\s*<img [^<>]*>\s*</a>\s*")
_PREFIX = "instructions in "


class Instructions:
    def __init__(self, workspace: Workspace, secrets: Secrets) -> None:
        self._workspace = workspace
        self._secrets = secrets
        self._standing_folders = self._folders_down_to(workspace.folder)

    def standing(self) -> Facts:
        """The user's own, the project's from its root down to the working folder, and then its introduction."""
        paths = [self._workspace.home / "AGENTS.md", *_files_in(self._standing_folders)]
        return self._read(paths) | self._introduction()

    def for_path(self, path: Path) -> Facts:
        """Those of the other folders that lead to this file or folder."""
        folders = [folder for folder in self._folders_down_to(path) if folder not in self._standing_folders]
        return self._read(_files_in(folders))

    def again(self, told: Facts) -> Facts:
        """As they are now, the instruction files among these facts."""
        paths = [self._workspace.locate(name.removeprefix(_PREFIX)) for name in told if name.startswith(_PREFIX)]
        inside = [path for path in map(Path, map(os.path.normpath, paths)) if path.is_relative_to(self._workspace.root)]
        return self._read(
            path for path in inside if path.name in INSTRUCTION_FILES and path.parent not in self._standing_folders
        )

    def _folders_down_to(self, path: Path) -> list[Path]:
        root = self._workspace.root
        parts = path.relative_to(root).parts if path.is_relative_to(root) else ()
        return [root.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]

    def _read(self, paths: Iterable[Path]) -> Facts:
        facts: Facts = {}
        for path in paths:
            if (
                text := read_unasked(path, self._workspace, self._secrets, INSTRUCTION_BYTES)
            ) and text not in facts.values():
                facts[_PREFIX + self._workspace.show(path)] = text
        return facts

    def _introduction(self) -> Facts:
        facts, room = {}, INTRODUCTION_BYTES
        for name in INTRODUCTION_FILES:
            for path in (self._workspace.folder / name, self._workspace.root / name):
                if text := cut(
                    _BADGES.sub("", read_unasked(path, self._workspace, self._secrets, INSTRUCTION_BYTES) or ""), room
                ):
                    facts[self._workspace.show(path)] = text
                    room = max(room - len(text.encode()), 0)
                    break
        return facts


def _files_in(folders: list[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in INSTRUCTION_FILES]
