"""What the user is asked while a command runs, and what the model is told of the things that were refused."""

import asyncio
import concurrent.futures
import time
from pathlib import Path

from loop_server.errors import NobodyToAskError, RefusedError
from loop_server.protocol.views import DiffView
from loop_server.safety.guard import Guard

MAX_BLOCKED = 200


class Questions:
    """Serves one command. Each question is asked once, and its answer holds until the command ends."""

    def __init__(self, guard: Guard, command: str) -> None:
        self.guard = guard
        self.command = command
        self.notes: list[str] = []  # for the model, in the command's next result
        self.blocked: dict[str, str] = {}  # by each path that was not written, the reason and the way out
        self.refusals: list[str] = []  # for the user, who could not be asked
        self.loop = asyncio.get_running_loop()
        self._answers: dict[tuple[str, ...], asyncio.Task[bool]] = {}
        self._is_closed = False
        self._waited = 0.0
        self._waiting_since: list[float] = []

    @property
    def seconds_waited(self) -> float:
        """The time spent waiting for the user, which does not count towards the command's timeout."""
        return self._waited + (time.monotonic() - self._waiting_since[0] if self._waiting_since else 0)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting_since)

    def show(self, path: str) -> str:
        return self.guard.workspace.show(Path(path))

    def block(self, path: str, advice: str) -> None:
        if len(self.blocked) < MAX_BLOCKED:
            self.blocked[path] = advice

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def allows(self, title: str, subject: str, rules: list[str], diff: DiffView | None = None) -> bool:
        key = tuple(rules)
        if key not in self._answers:
            if self._is_closed:
                return False
            self._answers[key] = asyncio.create_task(self._ask(title, subject, rules, diff))
        await asyncio.wait([self._answers[key]])
        return not self._answers[key].cancelled() and self._answers[key].result()

    def allows_from_thread(self, title: str, subject: str, rules: list[str]) -> bool:
        try:
            return asyncio.run_coroutine_threadsafe(self.allows(title, subject, rules), self.loop).result()
        except (concurrent.futures.CancelledError, RuntimeError):  # loop is closing
            return False

    def withdraw(self) -> None:
        """Take back the questions that are still open, which counts as a no."""
        for task in self._answers.values():
            task.cancel()

    def close(self) -> None:
        """Withdraw the open questions, and answer any later one with no."""
        self._is_closed = True
        self.withdraw()

    async def _ask(self, title: str, subject: str, rules: list[str], diff: DiffView | None) -> bool:
        self._waiting_since.append(time.monotonic())
        try:
            await self.guard.ask(title, subject, rules, diff)
        except RefusedError as refusal:
            text = f"Blocked: {title}. {str(refusal).replace(f' ({title})', '')}"
            self.note(f"[{text}]")
            if isinstance(refusal, NobodyToAskError):
                self.refusals.append(text)
            return False
        finally:
            started = self._waiting_since.pop()
            if not self._waiting_since:
                self._waited += time.monotonic() - started
        return True
