"""A command that is a child of loop, and everything that it starts. Nothing outlives it."""

from __future__ import annotations

import asyncio
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress

from loop_server.safety.sandbox.layout import LEFTOVERS_NOTE, Launch
from loop_server.tools.shell.tree import ProcessTree

GRACE_SECONDS = 0.05  # between SIGTERM and SIGKILL
DRAIN_SECONDS = 0.1  # for output that is still on its way when the shell exits
# Leaves a watcher on stdin, a pipe from loop. If loop is killed the pipe closes, and the watcher kills the group.
# The watcher goes without the tree's mark, which is the first argument, and so does not count as a leftover.
LIFELINE = """
exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & )
export "$1"
shift
exec "$@" 3<&-
"""


class Process(asyncio.SubprocessProtocol):
    """A protocol, because asyncio's own `wait` also waits for pipes, which a stray child can hold for ever."""

    def __init__(self, listeners: Sequence[Callable[[bytes], None]]) -> None:
        self._listeners = listeners
        self._tree = ProcessTree()
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
        self._is_stopping = False
        self._transport: asyncio.SubprocessTransport
        self._lifetime: asyncio.Task[None]

    @classmethod
    async def start(cls, launch: Launch, listeners: Sequence[Callable[[bytes], None]]) -> Process:
        self = cls(listeners)
        spawning = asyncio.create_task(self._spawn(launch))
        try:
            await asyncio.shield(spawning)
        except asyncio.CancelledError:  # asyncio would kill the first process alone, and then wait for the others
            with suppress(OSError):
                await spawning
                await self.stop()
            raise
        return self

    @property
    def is_running(self) -> bool:
        return not self._lifetime.done()

    @property
    def exit_code(self) -> int:
        """Negative for a signal. Only for a process that has ended."""
        return self._transport.get_returncode() or 0

    async def wait(self, seconds: float | None) -> bool:
        """Whether it has ended within that time."""
        await asyncio.wait([self._lifetime], timeout=seconds)
        return not self.is_running

    async def stop(self) -> None:
        if not self._exited.is_set():
            self._is_stopping = True
            self._tree.terminate()
            try:
                await self.wait(GRACE_SECONDS)
            finally:
                if self.is_running:
                    self._tree.kill()
        await self.wait(DRAIN_SECONDS * 10)  # a process stuck in the kernel must not hold the session

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        for listener in self._listeners:
            listener(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()

    async def _spawn(self, launch: Launch) -> None:
        needs_lifeline = os.name == "posix"
        self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *(("/bin/sh", "-c", LIFELINE, "sh", f"{self._tree.mark}=1") if needs_lifeline else ()),
            *launch.argv,
            cwd=launch.folder,
            env=launch.environment,
            stdin=subprocess.PIPE if needs_lifeline else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._tree.begin(self._transport.get_pid())
        self._lifetime = asyncio.create_task(self._see_out())

    async def _see_out(self) -> None:
        try:
            await self._exited.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), DRAIN_SECONDS)
        finally:
            had_leftovers = self._tree.kill()
            self._transport.close()
        if had_leftovers and not self._is_stopping:
            self.pipe_data_received(1, f"{LEFTOVERS_NOTE}\n".encode())
