"""What a confined command may touch, in terms that every backend can enforce."""

import hashlib
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from loop_server.errors import LoopError
from loop_server.workspace import Workspace, is_within

LEFTOVERS_NOTE = "[Processes that the command left running were stopped. To keep one, use `background`, without `&`.]"


class NoSandboxError(LoopError):
    """A backend does not work on this machine."""


@dataclass(frozen=True)
class Launch:
    """A process to start."""

    argv: list[str]
    folder: Path
    environment: dict[str, str]


class Running(Protocol):
    """A command and everything that it starts. Nothing outlives it."""

    @property
    def is_running(self) -> bool: ...

    @property
    def exit_code(self) -> int:
        """Negative for a signal. Only for a command that has ended."""

    async def wait(self, seconds: float | None) -> bool:
        """Return whether it has ended within that time."""

    async def stop(self) -> None: ...


@dataclass
class Layout:
    """A command sees the system's folders and what is named here. The deepest path decides."""

    workspace: Workspace
    home: str  # the user's real one
    roots: list[str] = field(default_factory=list)
    writable: bool = False  # whether the roots are
    readable: list[str] = field(default_factory=list)
    # What a command finds in place of each secret: the text of a file, or None for an empty folder.
    hidden: dict[str, bytes | None] = field(default_factory=dict)
    guarded: list[str] = field(default_factory=list)  # kept read-only where no supervisor decides on each write
    guards_names: bool = True  # whether, there, a path with a guarded name may not be created either
    has_network: bool = False  # the machine's own
    sockets: list[str] = field(default_factory=list)  # that lie in folders which the command sees
    own_sockets: set[tuple[int, int]] = field(default_factory=set)  # the session's, by inode and time; it grows
    agent_socket: str | None = None  # the one socket of the host that it may use

    @property
    def can_mount_home(self) -> bool:
        """The private home takes the real one's place, unless the command is to see the real one."""
        return self.home != "/" and not self.shows(self.home)

    def shows(self, path: str) -> bool:
        """Whether a root or a readable path holds this one. A hidden path inside those still counts."""
        return any(is_within(path, place) for place in (*self.roots, *self.readable))

    def is_in_root(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.roots)

    def is_hosts_socket(self, path: str) -> bool:
        """Whether a path in the folders that the command sees is a socket which no command has made."""
        try:
            status = os.stat(path)
        except OSError:
            return False
        is_own = (status.st_ino, status.st_mtime_ns) in self.own_sockets or path == self.agent_socket
        return stat.S_ISSOCK(status.st_mode) and self.shows(path) and not is_own

    def stand_in_file(self, path: str) -> Path:
        """Return a file that holds what a command reads in place of a hidden one."""
        content = self.hidden[path] or b""
        is_changeable = os.path.basename(path) == "config"  # git's, which the supervisor keeps up to date
        mode = 0o700 if os.stat(path).st_mode & stat.S_IXUSR else 0o600
        name = hashlib.sha256(os.fsencode(path) if is_changeable else content).hexdigest()[:32]
        file = self.workspace.scratch / "stand-ins" / f"{name}-{mode:o}"
        if not file.exists() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(mode)
            file.write_bytes(content)
        return file
