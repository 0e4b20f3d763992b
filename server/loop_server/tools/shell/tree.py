"""Finds and signals all the processes of one command."""

import os
import signal
from contextlib import suppress

import psutil


class ProcessTree:
    """Create it before the command starts."""

    def __init__(self) -> None:
        # A daemon leaves its parent, group and session, but keeps its environment.
        self.mark = f"LOOP_COMMAND_{os.urandom(6).hex()}"
        self._older = set(psutil.pids())
        self._seen: set[psutil.Process] = set()
        self._group = 0
        self._leader: psutil.Process | None = None

    def begin(self, pid: int) -> None:
        self._group = pid
        with suppress(psutil.Error):
            self._leader = psutil.Process(pid)  # unlike a number, it cannot come to mean another process

    def terminate(self) -> None:
        """Parents come first, so that no shell goes on to its next command."""
        for process in self._members():
            with suppress(psutil.Error):
                process.terminate()

    def kill(self) -> bool:
        """Whether there was anything to kill."""
        killed: set[psutil.Process] = set()
        while members := [process for process in self._members() if process not in killed]:
            killed.update(members)
            for process in members:
                with suppress(psutil.Error):
                    process.kill()
        if os.name == "posix" and self._group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)
        return bool(killed)

    def _members(self) -> list[psutil.Process]:
        members = []
        if self._leader and self._leader.is_running():
            with suppress(psutil.Error):
                members = [self._leader, *self._leader.children(recursive=True)]
        members += [process for process in self._seen if process.is_running()]
        for pid in sorted(set(psutil.pids()) - self._older):
            with suppress(psutil.Error, OSError):
                if self.mark in (process := psutil.Process(pid)).environ():
                    members.append(process)
        self._seen.update(members)  # one that cleared its environment is lost once its parent dies
        return list(dict.fromkeys(members))
