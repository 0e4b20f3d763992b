"""Where a session works, and where loop keeps its own files."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from loop_server.errors import UsageError


def loop_home() -> Path:
    return Path(os.environ.get("LOOP_HOME") or "~/.loop").expanduser().resolve()


def real_home() -> Path:
    return Path.home().resolve()


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it. Both must be normalised."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in ("", os.sep) or folder.endswith(os.sep))


def bare_environment() -> dict[str, str]:
    """For a program that loop runs for its own ends, such as git. It holds no key."""
    needed = (
        "PATH",
        "HOME",
        "LANG",
        "LC_ALL",
        "TMPDIR",
        "XDG_CONFIG_HOME",
        "LD_LIBRARY_PATH",
        "SYSTEMROOT",
        "USERPROFILE",
    )
    return {name: os.environ[name] for name in needed if name in os.environ}


def encodable(text: str) -> str:
    """The text with its lone surrogates (undecodable bytes of a name or an argument) spelled as escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Workspace:
    folder: Path  # where the session began; relative paths start here
    root: Path  # the folder's git root, or else the folder
    home: Path  # LOOP_HOME

    @classmethod
    def at(cls, folder: Path) -> Workspace:
        try:
            folder = Path(os.path.realpath(os.path.expanduser(folder)))
        except FileNotFoundError:
            raise UsageError("The current folder no longer exists. Change to one that does.") from None
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.")
        # A repository of dotfiles in the home folder does not make all that lies below it one project.
        above = takewhile(lambda path: not real_home().is_relative_to(path), folder.parents)
        root = next((path for path in (folder, *above) if _is_git_root(path)), folder)
        return cls(folder, root, loop_home())

    @cached_property
    def key(self) -> str:
        """A file name that stands for this workspace."""
        return hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]

    @cached_property
    def scratch(self) -> Path:
        """The folder of this workspace's private /tmp, private home and logs. It may not exist yet."""
        return self.home / "scratch" / self.key

    @cached_property
    def private_tmp(self) -> Path:
        return self.scratch / "tmp"

    @cached_property
    def private_home(self) -> Path:
        return self.scratch / "home"

    @property
    def old_snapshots(self) -> Path:
        """The git directory in which a store of format 1 kept this workspace's snapshots."""
        return self.home / "snapshots" / self.key

    @cached_property
    def is_broad(self) -> bool:
        """Whether this is the user's home folder or above it, rather than a project."""
        return real_home().is_relative_to(self.root)

    def locate(self, name: str) -> Path:
        """The absolute path that a name stands for. Links are not followed."""
        return self.folder / os.path.expanduser(name)

    def show(self, path: Path) -> str:
        """The name by which the model and the user know an absolute path."""
        if path.is_relative_to(self.private_tmp):
            return encodable(str("/tmp" / path.relative_to(self.private_tmp)))
        return encodable(os.path.relpath(path, self.folder) if path.is_relative_to(self.root) else str(path))


def _is_git_root(path: Path) -> bool:
    return os.path.isfile(path / ".git") or os.path.isfile(path / ".git" / "HEAD")
