"""Blocking database work, kept off the event loop and stopped by a timeout or a cancel."""

import asyncio
import atexit
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from loop_server.errors import ToolError

_WIND_DOWN_SECONDS = 0.1
_INTERRUPT_EVERY_SECONDS = 0.01

T = TypeVar("T")


class Job:
    """One call's work, as the thread that does it sees it."""

    def __init__(self, hides: Callable[[Path], bool], opens: Callable[[Path], bool]) -> None:
        self.hides = hides  # whether an absolute path is secret
        self.opens = opens  # whether a resolved path lies where tools read without a question
        self.seconds = 0.0  # its time limit, once it runs
        self._stopped = False
        self._interrupt: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def check(self) -> None:
        """Call it now and then during long work in Python."""
        if self._stopped:
            raise ToolError("The query was stopped.")

    @contextmanager
    def interruptible(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """`interrupt` is called from another thread, and never after the block has ended."""
        with self._lock:
            self.check()
            self._interrupt = interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None

    async def run(self, work: Callable[[], T], seconds: float) -> T:
        """Raises TimeoutError after `seconds`."""
        outcome: Future[T] = Future()
        self.seconds = seconds

        def perform() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            finally:
                _running.pop(self)

        finished = asyncio.wrap_future(outcome)
        finished.add_done_callback(asyncio.Future.exception)  # how stopped work ends is of no interest
        thread = _running[self] = threading.Thread(target=perform, name="loop-sql", daemon=True)
        thread.start()
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.shield(finished)
        finally:
            if not finished.done():
                threading.Thread(target=self.stop, daemon=True).start()
                await asyncio.wait([finished], timeout=_WIND_DOWN_SECONDS)

    def stop(self) -> None:
        """Blocks, interrupting again and again: a driver forgets an interrupt that arrives between two statements."""
        self._stopped = True
        while True:
            with self._lock:
                if self._interrupt is None:
                    return
                with suppress(Exception):  # a server may be out of reach, or the query over
                    self._interrupt()
            time.sleep(_INTERRUPT_EVERY_SECONDS)


_running: dict[Job, threading.Thread] = {}


@atexit.register
def _stop_all() -> None:
    """DuckDB aborts the process if one of its calls returns while Python is shutting down."""
    for job, thread in _running.copy().items():
        job.stop()
        thread.join()
