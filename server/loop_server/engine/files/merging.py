"""Applies a change to a file that has since become something else, keeping what others have done to it."""

from collections.abc import Sequence
from typing import NamedTuple

from loop_server.store.history import History, Holder
from loop_server.store.versions import (
    MAX_TEXT_BYTES,
    content_hash,
    has_content,
    hash_of,
    is_file,
    is_folder,
    mode_of,
    version_of,
)
from loop_server.tools.files.alignment import Block, changed_blocks
from loop_server.tools.files.text import split_lines


class Shift(NamedTuple):
    """A change to one path that is to be made."""

    start: str  # a version
    end: str
    in_buffer: bool = False  # it was first made in an editor, and may never have been saved
    is_certain: bool = True  # otherwise the user may have had a part in it

    def reversed(self) -> "Shift":
        return self._replace(start=self.end, end=self.start)


class Contents:
    """The history, and versions that exist only in memory until they are needed there: buffers and merges."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._unsaved: dict[str, bytes] = {}

    def remember(self, content: bytes, mode: int) -> str:
        self._unsaved[digest := content_hash(content)] = content
        return version_of(mode, digest)

    def load(self, version: str) -> bytes | None:
        """Return None for a content that is too large to hold, or is not kept."""
        if not has_content(version):
            return b""
        if hash_of(version) in self._unsaved:
            return self._unsaved[hash_of(version)]
        size = self.history.size_of(version)
        return None if size is None or size > MAX_TEXT_BYTES else b"".join(self.history.chunks_of(version))

    def hold(self, version: str, holder: Holder) -> bool:
        """See that the history keeps a version. Return False if nothing here has it."""
        if not has_content(version) or self.history.hold(hash_of(version), holder):
            return True
        if hash_of(version) in self._unsaved:
            self.history.keep_bytes(self._unsaved[hash_of(version)], holder)
            return True
        return False

    def shifted(self, version: str, shift: Shift) -> str | None:
        """Return what a version becomes, or None if the shift collides with other changes in it."""
        if version == shift.start or (is_folder(version) and is_folder(shift.start) and not is_folder(shift.end)):
            return shift.end
        if shift.end in (version, shift.start) or (is_folder(version) and is_folder(shift.end)):
            return version
        if not is_file(version) or not is_file(shift.start):
            return version if is_file(version) and hash_of(version) == hash_of(shift.end) else None
        if not is_file(shift.end):
            return shift.end if hash_of(version) == hash_of(shift.start) else None
        changed_bits = mode_of(shift.start) ^ mode_of(shift.end)
        mode = mode_of(version) & ~changed_bits | mode_of(shift.end) & changed_bits
        now, start, end = map(hash_of, (version, shift.start, shift.end))
        if now == start or end in (now, start):
            return version_of(mode, end if now == start else now)
        return self._merged(shift.start, version, shift.end, mode)

    def _merged(self, base: str, ours: str, theirs: str, mode: int) -> str | None:
        texts = []
        for version in (base, ours, theirs):
            if (content := self.load(version)) is None or b"\0" in content:
                return None
            texts.append(content.decode("latin-1"))  # which keeps every byte as it is
        text = merged(*texts)
        return None if text is None else self.remember(text.encode("latin-1"), mode)


def joined(shifts: Sequence[Shift]) -> list[Shift]:
    """Make one shift of each run in which the next begins where the last ended. Between runs, someone else wrote."""
    runs: list[Shift] = []
    for shift in shifts:
        if runs and runs[-1].end == shift.start:
            last = runs.pop()
            shift = Shift(
                last.start, shift.end, last.in_buffer or shift.in_buffer, last.is_certain and shift.is_certain
            )
        runs.append(shift)
    return runs


def merged(base: str, ours: str, theirs: str) -> str | None:
    """Return `base` with the changes of both, or None if they change the same lines differently."""
    lines = split_lines(base)
    edits: list[tuple[Block, list[str]]] = []
    for side in map(split_lines, (ours, theirs)):
        edits += ((block, side[block.new_start : block.new_end]) for block in changed_blocks(lines, side))
    result: list[str] = []
    position, previous = 0, None
    for block, replacement in sorted(edits, key=lambda edit: edit[0][:2]):
        edit = (block.old_start, block.old_end, replacement)
        if edit == previous:
            continue
        is_at_same_gap = previous is not None and previous[:2] == edit[:2]
        if block.old_start < position or is_at_same_gap:
            return None
        result += lines[position : block.old_start] + replacement
        position, previous = block.old_end, edit
    result += lines[position:]
    return "".join(result) if all(line.endswith(("\n", "\r")) for line in result[:-1]) else None
