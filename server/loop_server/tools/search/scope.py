"""Which files a search takes in, and the walk that finds them without ripgrep."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from loop_server.errors import ToolError
from loop_server.safety.guard import Guard
from loop_server.tools.search.globs import Glob
from loop_server.tools.search.ignore import Rules
from loop_server.workspace import Workspace

_ANY_NAME = "\x01"  # only a rule for every name matches it


@dataclass(frozen=True)
class Scope:
    """The regular files below a folder. They go by their paths from it, with `/` between names."""

    workspace: Workspace
    folder: Path  # resolved
    glob: Glob | None = None
    with_ignored: bool = False
    unreadable: set[str] = field(default_factory=set)  # filled in as the search goes

    @cached_property
    def repository(self) -> Path | None:
        return next((path for path in (self.folder, *self.folder.parents) if os.path.exists(path / ".git")), None)

    @cached_property
    def top(self) -> Path:
        """The highest folder whose rules count."""
        root = self.workspace.root
        return self.repository or (root if self.folder.is_relative_to(root) else self.folder)

    @cached_property
    def rules(self) -> Rules | None:
        """None if nothing is to be ignored. Whoever names an ignored folder wants what is in it."""
        if self.with_ignored:
            return None
        rules = Rules.at(str(self.top)).descend(self.folder.relative_to(self.top).parts)
        if rules is None or self.folder == self.workspace.root:
            return rules
        emptied = rules.ignores(_ANY_NAME, is_folder=True) and rules.ignores(_ANY_NAME, is_folder=False)
        return None if emptied else rules  # as by `logs/*`, or by the `*` that a virtual environment holds

    def fits(self, name: str) -> bool:
        return self.glob is None or self.glob.matches(name)

    def takes_in(self, path: Path) -> bool:
        """Whether the walk would find this file, if it existed."""
        if self.folder not in path.parents:
            return False
        relative = path.relative_to(self.folder)
        if ".git" in relative.parts or not self.fits(relative.as_posix()):
            return False
        if self.rules is None:
            return True
        rules = self.rules.descend(relative.parent.parts)
        return rules is not None and not rules.ignores(path.name, is_folder=False)

    def walk(self) -> Iterator[str | None]:
        """The files in no set order, and None for anything else, so that the caller can stop at any point."""
        pending = [("", self.rules)]
        while pending:
            prefix, rules = pending.pop()
            try:
                with os.scandir(f"{self.folder}/{prefix}") as entries:
                    for entry in entries:
                        name, found = entry.name, None
                        if entry.is_dir(follow_symlinks=False):
                            if _is_wanted(name, rules, is_folder=True):
                                pending.append((f"{prefix}{name}/", rules and rules.enter(name)))
                        elif entry.is_file(follow_symlinks=False) and self.fits(prefix + name):
                            found = prefix + name if _is_wanted(name, rules, is_folder=False) else None
                        yield found
            except OSError:
                self.unreadable.add(prefix.removesuffix("/") or ".")


def _is_wanted(name: str, rules: Rules | None, is_folder: bool) -> bool:
    return not rules.ignores(name, is_folder) if rules else name != ".git"


async def locate(name: str, guard: Guard) -> Path:
    """The resolved path that a tool was given. A secret one needs the user's approval."""
    try:
        return await guard.readable(name)
    except ValueError:
        raise ToolError(f"{name!r} has a character that a path cannot hold.") from None


async def locate_folder(name: str, guard: Guard) -> Path:
    located = guard.workspace.locate(guard.true_name(name))
    if not os.path.isdir(located):
        raise ToolError(f"{name!r} is a file. Give a folder as `path`.") if os.path.exists(located) else missing(name)
    return await locate(name, guard)


def missing(name: str) -> ToolError:
    return ToolError(f"{name!r} does not exist. `path` is one file or folder, not a glob; `find` looks up names.")
