"""A command's output: bounded for the model, throttled for the user."""

import asyncio
import codecs
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from loop_server.workspace import encodable

HEAD_BYTES = 8_000
TAIL_BYTES = 16_000
MAX_LOG_BYTES = 20_000_000
LOGS_KEPT = 20
LIVE_CHUNK_BYTES = 4_000
LIVE_SECONDS = 0.05
LIVE_FLOOD_BYTES = 100_000  # after this much, reports slow down
LIVE_FLOOD_SECONDS = 2.0

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\(B)")
_LINE_END = re.compile(r"\r+\n?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Without anything that a terminal would obey."""
    return _CONTROL.sub("\ufffd", _LINE_END.sub("\n", _ESCAPE_SEQUENCE.sub("", text)))


class Capture:
    """Keeps the start and the end in memory. Longer output also goes to a file in `folder`."""

    def __init__(self, folder: Path, session_id: str) -> None:
        self._folder = folder
        self._session_id = session_id  # a log is named after its session, and is deleted with it
        self._kept = bytearray()
        self._total = 0
        self._log: BinaryIO | None = None

    def feed(self, data: bytes) -> None:
        before = self._total
        self._total += len(data)
        self._kept += data
        if self._total <= HEAD_BYTES + TAIL_BYTES:
            return
        try:
            if before <= HEAD_BYTES + TAIL_BYTES:
                self._log = self._new_log()
                self._log.write(self._kept)
            elif self._log and before < MAX_LOG_BYTES:
                self._log.write(data[: MAX_LOG_BYTES - before])
            if self._log and self._log.tell() < min(self._total, MAX_LOG_BYTES):  # the write that fills a disk is short
                self.close()
        except OSError:  # a full disk costs the log, not the command
            self.close()
        del self._kept[HEAD_BYTES:-TAIL_BYTES]

    @property
    def is_empty(self) -> bool:
        return not self._total

    def take(self) -> str:
        """What has come since the last call."""
        text = self.peek()
        self.close()
        self._kept, self._total = bytearray(), 0
        return text

    def peek(self) -> str:
        kept = bytes(self._kept)
        if self._total > len(kept):
            head, tail = kept[:HEAD_BYTES], kept[HEAD_BYTES:]
            head = head[: head.rfind(b"\n", HEAD_BYTES // 2) + 1] or head
            tail = tail[tail.find(b"\n", 0, TAIL_BYTES // 2) + 1 :]
            gap = f"[{self._total - len(head) - len(tail):,} of {self._total:,} bytes left out. {self._where()}]"
            kept = b"\n".join((head.removesuffix(b"\n"), encodable(gap).encode(), tail))
        return plain(kept.decode(errors="replace"))

    def close(self) -> None:
        if self._log:
            self._log.close()
            self._log = None

    def _where(self) -> str:
        if self._log is None:
            return "Run it again with a filter, such as grep or tail."
        if self._total > MAX_LOG_BYTES:
            return f"The first {MAX_LOG_BYTES // 1_000_000} MB are in {self._log.name}; for the rest, use a filter."
        return f"All of it is in {self._log.name}"

    def _new_log(self) -> BinaryIO:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # another process is pruning too
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True)[LOGS_KEPT - 1 :]:
                old.unlink()
        return (self._folder / f"{self._session_id}-{os.urandom(3).hex()}.log").open("wb", buffering=0)


class LiveOutput:
    """Reports the first output at once, and then the newest at intervals."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._pending = b""
        self._skipped = 0
        self._reported = 0
        self._timer: asyncio.TimerHandle | None = None

    def feed(self, data: bytes) -> None:
        self._skipped += max(0, len(self._pending) + len(data) - LIVE_CHUNK_BYTES)
        self._pending = (self._pending + data[-LIVE_CHUNK_BYTES:])[-LIVE_CHUNK_BYTES:]
        if self._timer is None:
            self._tick()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._flush()

    def _tick(self) -> None:
        self._timer = None
        if self._pending:
            self._flush()
            pause = LIVE_SECONDS if self._reported < LIVE_FLOOD_BYTES else LIVE_FLOOD_SECONDS
            self._timer = asyncio.get_running_loop().call_later(pause, self._tick)

    def _flush(self) -> None:
        gap = f"\n[{self._skipped:,} bytes not shown]\n" if self._skipped else ""
        text = gap + plain(self._decoder.decode(self._pending))
        self._reported += len(self._pending)
        self._pending, self._skipped = b"", 0
        if text:
            self._report(text)
