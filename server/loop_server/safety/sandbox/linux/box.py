"""A sandbox that stays up between commands."""

import asyncio
import fcntl
import marshal
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loop_server.errors import ToolError
from loop_server.safety.sandbox.layout import NoSandboxError
from loop_server.safety.sandbox.linux import kernel
from loop_server.safety.sandbox.linux.command import Command, in_memory, receive
from loop_server.safety.sandbox.linux.landlock import Ruleset
from loop_server.safety.sandbox.linux.seccomp import number_of

START_SECONDS = 20
SPARE_AFTER_SECONDS = 0.006  # by then, the last result is on its way to the model
_NS_GET_USERNS = 0xB701


class Recipe(NamedTuple):
    """All that a box is made from. Commands with equal recipes share a box."""

    wrapper: list[str]  # bubblewrap and its arguments, or nothing
    covered: list[tuple[bytes, bytes]]
    ruleset: Ruleset
    program: bytes  # the compiled seccomp filter that every command in the box runs under
    is_supervised: bool
    inodes: list[int]  # of what is mounted or named in a rule, since a file that is replaced loses both
    has_own_network: bool


class Box:
    def __init__(self, recipe: Recipe, canary: Path, network: int | None) -> None:
        """Start it, which blocks. It must fail to read `canary`. `network` is another box's, which it is to share."""
        self.recipe = recipe
        self.commands: set[Command] = set()
        self._spare: socket.socket | None = None  # the line to a keeper that waits for a command
        self._lock = threading.Lock()
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, in_memory(Path(__file__).with_name("inside.py").read_bytes()) as program:
            wrapper = [*recipe.wrapper, *_network_options(recipe, network), "--"] if recipe.wrapper else []
            self._process = subprocess.Popen(
                [*wrapper, os.path.realpath(sys.executable), "-I", "-S", "-", str(theirs.fileno())],
                stdin=program,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                start_new_session=True,
                preexec_fn=None if network is None else lambda: _join(network),
            )
        setup = (
            recipe.covered,
            *recipe.ruleset,
            os.fsencode(canary),
            (number_of("seccomp"), recipe.program, recipe.is_supervised),
        )
        message, descriptors = b"", list[int]()
        with suppress(OSError), in_memory(marshal.dumps(setup)) as file:
            self._line.settimeout(START_SECONDS)
            socket.send_fds(self._line, [b"setup"], [file])
            message, descriptors = receive(self._line)
        if not message:
            self._line.close()
            self._process.kill()
            complaint = self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
            raise NoSandboxError(complaint.rstrip(".") or "it did not start")
        self.has_filter = message == b"ready 1"
        self.network = descriptors[0]

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def make_socket(self, family: int) -> socket.socket:
        """Return a TCP socket in the box's network. Any thread may call it."""
        with self._lock:
            self._line.send(b"%d" % family)
            _, descriptors = receive(self._line)
        if not descriptors:
            raise OSError("The sandbox has no such network.")
        return socket.socket(fileno=descriptors[0])

    def new_command(self) -> Command:
        """Return a command whose keeper, the process that will start and stop it, is ready."""
        for spare in (self._spare, None):  # a command may have killed the spare keeper
            self._spare = None
            with suppress(OSError):
                command = Command(spare or self._fork_keeper(), self._on_end)
                self.commands.add(command)
                return command
        raise ToolError("The sandbox has just ended. Run the command again.")

    def close(self) -> None:
        """It ends by itself once its line is closed, and is reaped in the background."""
        with self._lock:
            if self._spare:
                self._spare.close()
            self._line.close()
        os.close(self.network)
        threading.Thread(target=self._process.communicate, daemon=True).start()

    def _on_end(self, command: Command) -> None:
        self.commands.discard(command)
        asyncio.get_running_loop().call_later(SPARE_AFTER_SECONDS, self._fork_spare)

    def _fork_spare(self) -> None:
        """A fork and a filter take milliseconds, so the next keeper is made while the model is thinking."""
        with suppress(OSError):
            self._spare = self._spare or self._fork_keeper()

    def _fork_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.settimeout(START_SECONDS)
        try:
            with theirs, self._lock:
                socket.send_fds(self._line, [b"fork"], [theirs.fileno()])
        except OSError:
            ours.close()
            raise
        return ours


def _network_options(recipe: Recipe, network: int | None) -> list[str]:
    if network is None:
        return ["--unshare-net"] if recipe.has_own_network else []
    return ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())] if os.getuid() else []


def _join(network: int) -> None:
    """Enter a box's network, by way of the user namespace that owns it. Only a forked child may call this."""
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        kernel.call("setns", owner, 0)
    kernel.call("setns", network, 0)
