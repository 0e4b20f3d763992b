"""One command in a box, as loop sees it through the line to its keeper."""

import asyncio
import marshal
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from loop_server.safety.sandbox.layout import LEFTOVERS_NOTE, Launch
from loop_server.safety.sandbox.linux.supervisor import Supervisor

STOP_SECONDS = 1.0  # a process stuck in the kernel must not hold the session
TRICKLE_BYTES, TRICKLE_SECONDS = 1024, 0.003
KILLED = -9


class Command:
    """A command that has a process ready for it. Call `run` to start it, or `dismiss` if it is not to start."""

    def __init__(self, line: socket.socket, on_end: Callable[["Command"], None]) -> None:
        """Wait until the keeper is ready. Raise OSError if it has ended."""
        self.exit_code = KILLED
        self.proxy_socket: socket.socket | None = None  # in the box's network
        self._line = line
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._held_calls: list[int] = []  # the descriptor that a supervisor takes over, if there is to be one
        self._pause: asyncio.TimerHandle | None = None
        try:
            _, self._held_calls = receive(line)
            for descriptor in receive(line)[1]:
                self.proxy_socket = socket.socket(fileno=descriptor)
            watch = select.poll()
            watch.register(line, select.POLLHUP)
            if watch.poll(0):
                raise ConnectionResetError
        except OSError:
            self._close()
            raise

    def run(self, launch: Launch, supervisor: Supervisor | None, listeners: Sequence[Callable[[bytes], None]]) -> None:
        self._listeners = listeners
        self._output, writer = os.pipe()
        with suppress(OSError), in_memory(marshal.dumps((launch.argv, str(launch.folder), launch.environment))) as file:
            socket.send_fds(self._line, [b"run"], [file, writer])  # if it fails, the command counts as killed
        os.close(writer)
        supervised = asyncio.Event()
        if supervisor:
            done = partial(self._loop.call_soon_threadsafe, supervised.set)
            threading.Thread(target=supervisor.run, args=(self._held_calls.pop(), done), daemon=True).start()
        else:
            supervised.set()
        self._lifetime = asyncio.create_task(self._see_out(supervised))

    def dismiss(self) -> None:
        self._close()
        self._on_end(self)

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

    async def _see_out(self, supervised: asyncio.Event) -> None:
        os.set_blocking(self._output, False)
        self._listen()
        try:
            report, _ = await self._next_message()
            await supervised.wait()
            while self._read_output():
                pass
            if report:
                self.exit_code, has_leftovers = map(int, report.split())
                if has_leftovers:
                    self._tell(f"{LEFTOVERS_NOTE}\n".encode())
        finally:
            if self._pause:
                self._pause.cancel()
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._line.close()
            self._on_end(self)

    def _close(self) -> None:
        self._line.close()
        if self.proxy_socket:
            self.proxy_socket.close()
        while self._held_calls:
            os.close(self._held_calls.pop())

    async def _next_message(self) -> tuple[bytes, list[int]]:
        is_readable = asyncio.Event()
        self._loop.add_reader(self._line, is_readable.set)
        try:
            await is_readable.wait()
        finally:
            self._loop.remove_reader(self._line)
        try:
            return receive(self._line)
        except ConnectionResetError:  # it ended without reading "stop", and its last words are still there
            return receive(self._line)

    def _listen(self) -> None:
        self._loop.add_reader(self._output, self._on_output)

    def _on_output(self) -> None:
        """After a trickle it pauses, so that a command which writes line by line does not wake loop for each."""
        count = self._read_output()
        if count is not None and count < TRICKLE_BYTES:
            self._loop.remove_reader(self._output)
            self._pause = self._loop.call_later(TRICKLE_SECONDS, self._listen) if count else None

    def _read_output(self) -> int | None:
        """Return how many bytes there were: 0 at the end, and None if there are none yet."""
        try:
            data = os.read(self._output, 256 * 1024)
        except BlockingIOError:
            return None
        if data:
            self._tell(data)
        return len(data)

    def _tell(self, data: bytes) -> None:
        for listener in self._listeners:
            listener(data)


def receive(line: socket.socket) -> tuple[bytes, list[int]]:
    message, descriptors, _, _ = socket.recv_fds(line, 64, 1)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors


@contextmanager
def in_memory(content: bytes) -> Iterator[int]:
    """Yield the descriptor of a file that holds this, since it may be too long for one message."""
    with open(os.memfd_create("loop"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()
