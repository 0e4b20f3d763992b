"""An agent CLI or an MCP server: a process that speaks in lines of JSON. Nothing that it starts outlives it."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from loop_server.errors import LoopError
from loop_server.safety.sandbox.layout import Launch
from loop_server.tools.shell.tree import ProcessTree
from loop_server.workspace import Workspace

Json = dict[str, Any]

COMPLAINT_BYTES = 1000
SAVE_SECONDS = 3.0  # for a CLI whose turn is over to write its transcript and exit
GRACE_SECONDS = 0.15  # between SIGTERM and SIGKILL
# Waits on a pipe from loop, which closes if loop is killed. A CLI ends its own commands when it is told to end.
LIFELINE = 'read -r _; kill -TERM "-$1"; sleep 2; kill -KILL "-$1"'


class Child(asyncio.SubprocessProtocol):
    def __init__(self, title: str, error: type[LoopError]) -> None:
        self.title = title
        self._error = error
        self._tree = ProcessTree()
        self._lines = asyncio.StreamReader(limit=sys.maxsize)
        self._complaints = b""  # the end of stderr, and of whatever on stdout was not JSON
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()
        self._is_stopping = False
        self._watcher: subprocess.Popen[bytes] | None = None
        self._transport: asyncio.SubprocessTransport
        self._stdin: asyncio.WriteTransport

    @classmethod
    @asynccontextmanager
    async def running(cls, title: str, launch: Launch, error: type[LoopError]) -> AsyncIterator[Child]:
        """`error` is raised if it does not start, or ends while it is listened to."""
        self = cls(title, error)
        spawning = asyncio.create_task(self._spawn(launch))
        try:
            await asyncio.shield(spawning)
            yield self
        finally:
            with suppress(error):  # raised above already
                await spawning
                await self._stop()

    @property
    def complaints(self) -> str:
        return self._complaints.decode(errors="replace").strip()

    def send(self, message: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json:
        """The next object, of any size. It raises when there are no more."""
        while line := await self._lines.readline():
            with suppress(ValueError):
                if isinstance(message := json.loads(line.decode(errors="replace")), dict):
                    return message
            self.pipe_data_received(2, line)
        code = await self.finish()
        raise self._error(f"{self.title} ended early (exit code {code}). {' '.join(self.complaints.split())}".strip())

    async def finish(self) -> int | None:
        """Close its input and let it exit. Gives its exit code, or None if it is taking too long."""
        self._stdin.close()
        await _within(SAVE_SECONDS, self._closed)
        return self._transport.get_returncode()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            self._lines.feed_data(data)
        else:
            self._complaints = (self._complaints + data)[-COMPLAINT_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._lines.feed_eof()

    def process_exited(self) -> None:
        self._exited.set()
        if not self._is_stopping:
            self._tree.kill()  # a stray child would hold the pipes open

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def _spawn(self, launch: Launch) -> None:
        try:
            self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *launch.argv,
                cwd=launch.folder,
                env=launch.environment | {self._tree.mark: "1"},
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise self._error(f"{self.title} could not be started: {error}.") from None
        self._tree.begin(self._transport.get_pid())
        self._stdin = self._transport.get_pipe_transport(0)  # type: ignore[assignment]
        if os.name == "posix":
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", LIFELINE, "sh", str(self._transport.get_pid())],
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    async def _stop(self) -> None:
        self._is_stopping = True
        try:
            if not self._exited.is_set():
                self._tree.terminate()
                await _within(GRACE_SECONDS, self._closed)
        finally:
            self._tree.kill()
            if self._watcher:
                with self._watcher:
                    self._watcher.kill()
            try:
                await _within(1, self._exited)
            finally:
                self._transport.close()


def path_outside(workspace: Workspace, path: str) -> str:
    """A PATH for a process that runs others unconfined: none may be one that a command put in the workspace."""
    return os.pathsep.join(
        folder
        for folder in path.split(os.pathsep)
        if os.path.isabs(folder) and (workspace.is_broad or not Path(folder).resolve().is_relative_to(workspace.root))
    )


async def _within(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
