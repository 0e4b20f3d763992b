"""Reads a repository, and finds programs such as git, without trusting what a command may have written."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from loop_server.workspace import bare_environment

# git must run nothing that a repository's settings name. A partial clone would, in order to fetch.
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", "protocol.allow=never", "--no-pager")
_OBJECTS = re.compile(r"(/modules/.+?)?(/lfs)?/objects(/|$)")


def find_program(name: str, root: Path | None) -> str | None:
    """A program that loop may run unconfined: not one that a command could have put in the workspace `root`."""
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and not (root and Path(os.path.realpath(folder)).is_relative_to(root))
    ]
    return shutil.which(name, path=os.pathsep.join([*folders, os.defpath]))


def ask_git(root: Path, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes | None:
    """Return the output of a git command that only reads, or None if it fails. `root` is the workspace's."""
    program = find_program("git", root)
    if program is None:
        return None
    environment = bare_environment() | {"GIT_ALLOW_PROTOCOL": ""} | variables
    done = subprocess.run(
        [program, *_NO_PROGRAMS, *arguments], input=stdin, capture_output=True, cwd=root.anchor, env=environment
    )
    return None if done.returncode else done.stdout


def git_folder_of(path: str) -> str | None:
    """Return the `.git` folder that a path is, or lies in."""
    start, separator, _ = (path + os.sep).partition(f"{os.sep}.git{os.sep}")
    return start + separator[:-1] if separator else None


def is_git_object(path: str) -> bool:
    """Whether a path is in a repository's store of objects, where a name always stands for the same content."""
    folder = git_folder_of(path)
    return folder is not None and bool(_OBJECTS.match(path, len(folder)))


def read_plain_file(path: str) -> bytes:
    """The content of a regular file that no link leads to. Anything else, such as a pipe, reads as empty."""
    if not os.access(path, os.R_OK) or not os.path.isfile(path) or os.path.realpath(path) != path:
        return b""
    return Path(path).read_bytes()


@dataclass(frozen=True)
class Repository:
    top: str  # of the working tree
    private: str  # holds HEAD and the index
    common: str  # holds objects, hooks and config; differs from `private` in a linked worktree

    @classmethod
    def at(cls, top: str) -> Repository | None:
        dot_git = os.path.realpath(os.path.join(top, ".git"))
        private = _follow(dot_git, top) or dot_git
        if not os.path.lexists(os.path.join(private, "HEAD")):
            return None
        return cls(top, private, _follow(os.path.join(private, "commondir"), private) or private)

    def index_stamp(self) -> tuple[int, ...]:
        """Return something that changes whenever the set of tracked files may have."""
        try:
            status = os.stat(os.path.join(self.private, "index"))
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns


class TrackedFiles:
    """What the repositories in a workspace track. git is asked again only when an index has changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, tuple[tuple[int, ...], dict[str, str]]] = {}

    def of(self, repository: Repository) -> dict[str, str]:
        """Return the hash in the index of each tracked file, by its absolute path."""
        stamp = repository.index_stamp()
        known = self._listings.get(repository.top)
        if known is None or known[0] != stamp:
            listing = stamp and ask_git(self._root, f"--git-dir={repository.private}", "ls-files", "--stage", "-z")
            rows = (row.partition("\t") for row in os.fsdecode(listing or b"").split("\0")[:-1])
            hashes = {f"{repository.top}{os.sep}{name}": details.split()[1] for details, _, name in rows}
            known = self._listings[repository.top] = stamp, hashes
        return known[1]


def repository_around(path: str, root: str) -> Repository | None:
    """Return the innermost repository whose working tree holds a path, looking no higher than `root`."""
    for folder in map(str, Path(path).parents):
        if len(folder) < len(root):
            break
        if os.path.lexists(os.path.join(folder, ".git")) and (repository := Repository.at(folder)):
            return repository
    return None


def staged_files(root: Path, index_path: str, index: bytes) -> bytes | None:
    """List what an index stages. git rewrites an index whenever it looks at files, and this stays the same then."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "index")
        copy.write_bytes(index)
        git_folder = f"--git-dir={os.path.dirname(index_path)}"
        return ask_git(root, git_folder, "ls-files", "--stage", "-v", "-z", GIT_INDEX_FILE=str(copy))


def _follow(pointer: str, base: str) -> str | None:
    target = read_plain_file(pointer).removeprefix(b"gitdir: ").rstrip(b"\r\n")
    return os.path.realpath(os.path.join(base, os.fsdecode(target))) if target and b"\0" not in target else None


def exact_pattern(relative: str) -> bytes:
    """An ignore or attributes pattern for one path. Whitespace, which the two formats quote differently, is `?`."""
    escaped = "".join("?" if c in " \t\r\n" else "\\" + c if c in "\\*?[" else c for c in Path(relative).as_posix())
    return b"/" + os.fsencode(escaped)
