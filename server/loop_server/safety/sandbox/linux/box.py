"""A sandbox that stays up between commands, and a command that runs in it."""

import asyncio
import fcntl
import marshal
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loop_server.errors import ToolError
from loop_server.safety.sandbox.layout import LEFTOVERS_NOTE, Launch, NoSandboxError
from loop_server.safety.sandbox.linux import kernel
from loop_server.safety.sandbox.linux.landlock import Ruleset
from loop_server.safety.sandbox.linux.seccomp import number_of
from loop_server.safety.sandbox.linux.supervisor import Supervisor

START_SECONDS = 20
STOP_SECONDS = 1.0  # a process stuck in the kernel must not hold the session
KILLED = -9
_NS_GET_USERNS = 0xB701


class Recipe(NamedTuple):
    """All that a box is made from. Commands with equal recipes share a box."""

    wrapper: list[str]  # bubblewrap and its arguments, or nothing
    covered: list[tuple[bytes, bytes]]
    ruleset: Ruleset
    inodes: list[int]  # of what is mounted or named in a rule, since a file that is replaced loses both
    has_own_network: bool


class Box:
    def __init__(self, recipe: Recipe, canary: Path, network: int | None) -> None:
        """Start it, which blocks. It must fail to read `canary`. `network` is another box's, which it is to share."""
        self.recipe = recipe
        self.commands: set[Command] = set()
        self._lock = threading.Lock()
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, _in_memory(Path(__file__).with_name("inside.py").read_bytes()) as program:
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
        setup = (recipe.covered, *recipe.ruleset, os.fsencode(canary), number_of("seccomp"))
        message, descriptors = b"", list[int]()
        with suppress(OSError), _in_memory(marshal.dumps(setup)) as file:
            self._line.settimeout(START_SECONDS)
            socket.send_fds(self._line, [b"setup"], [file])
            message, descriptors = _receive(self._line)
        if not message:
            self._line.close()
            self._process.kill()
            complaint = self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
            raise NoSandboxError(complaint.rstrip(".") or "it did not start")
        self.can_be_supervised = message == b"ready 1"
        self.network = descriptors[0]

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def make_socket(self, family: int) -> socket.socket:
        """Return a TCP socket in the box's network. Any thread may call it."""
        with self._lock:
            self._line.send(b"%d" % family)
            _, descriptors = _receive(self._line)
        if not descriptors:
            raise OSError("The sandbox has no such network.")
        return socket.socket(fileno=descriptors[0])

    def run(
        self,
        launch: Launch,
        program: bytes,
        supervisor: Supervisor | None,
        listeners: Sequence[Callable[[bytes], None]],
    ) -> "Command":
        """Start a command under that seccomp program."""
        request = (launch.argv, str(launch.folder), launch.environment, program, supervisor is not None)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        reader, writer = os.pipe()
        try:
            with theirs, self._lock, _in_memory(marshal.dumps(request)) as file:
                socket.send_fds(self._line, [b"run"], [theirs.fileno(), file, writer])
        except OSError as error:
            ours.close()
            os.close(reader)
            raise ToolError("The sandbox has just ended. Run the command again.") from error
        finally:
            os.close(writer)
        return Command(self, ours, reader, supervisor, listeners)

    def close(self) -> None:
        """It ends by itself once its line is closed, and is reaped in the background."""
        self._line.close()
        os.close(self.network)
        threading.Thread(target=self._process.communicate, daemon=True).start()


class Command:
    """A `Running` command in a box."""

    def __init__(
        self,
        box: Box,
        line: socket.socket,
        output: int,
        supervisor: Supervisor | None,
        listeners: Sequence[Callable[[bytes], None]],
    ) -> None:
        self.exit_code = KILLED
        self._line = line
        self._output = output
        self._listeners = listeners
        self._loop = asyncio.get_running_loop()
        box.commands.add(self)
        self._lifetime = asyncio.create_task(self._see_out(supervisor))
        self._lifetime.add_done_callback(lambda _: box.commands.discard(self))

    @property
    def is_running(self) -> bool:
        return not self._lifetime.done()

    async def wait(self, seconds: float | None) -> bool:
        await asyncio.wait([self._lifetime], timeout=seconds)
        return not self.is_running

    async def stop(self) -> None:
        if self.is_running:
            with suppress(OSError):
                self._line.send(b"stop")
            await self.wait(STOP_SECONDS)

    async def _see_out(self, supervisor: Supervisor | None) -> None:
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output)
        supervised = asyncio.Event()
        try:
            _, listener = await self._next_message()
            if supervisor and listener:
                done = partial(self._loop.call_soon_threadsafe, supervised.set)
                threading.Thread(target=supervisor.run, args=(listener[0], done), daemon=True).start()
            else:
                supervised.set()
            report, _ = await self._next_message()
            await supervised.wait()
            while self._read_output():
                pass
            if report:
                self.exit_code, has_leftovers = map(int, report.split())
                if has_leftovers:
                    self._tell(f"{LEFTOVERS_NOTE}\n".encode())
        finally:
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._line.close()

    async def _next_message(self) -> tuple[bytes, list[int]]:
        is_readable = asyncio.Event()
        self._loop.add_reader(self._line, is_readable.set)
        try:
            await is_readable.wait()
        finally:
            self._loop.remove_reader(self._line)
        try:
            return _receive(self._line)
        except ConnectionResetError:  # it ended without reading "stop", and its last words are still there
            return _receive(self._line)

    def _read_output(self) -> bool:
        """Return whether there was any."""
        try:
            data = os.read(self._output, 256 * 1024)
        except BlockingIOError:
            return False
        if data:
            self._tell(data)
        else:
            self._loop.remove_reader(self._output)
        return bool(data)

    def _tell(self, data: bytes) -> None:
        for listener in self._listeners:
            listener(data)


def _receive(line: socket.socket) -> tuple[bytes, list[int]]:
    message, descriptors, _, _ = socket.recv_fds(line, 64, 1)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors


@contextmanager
def _in_memory(content: bytes) -> Iterator[int]:
    """Yield the descriptor of a file that holds this, since it may be too long for one message."""
    with open(os.memfd_create("loop"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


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
