"""One item of a turn's changes, as a diff whose hunks can be kept or undone singly."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from loop_server.engine.files.merging import Contents, Shift
from loop_server.engine.files.plans import Planner
from loop_server.engine.files.timeline import Item
from loop_server.errors import StoreError, ToolError, UsageError
from loop_server.protocol.views import DiffView
from loop_server.store.git import is_git_object
from loop_server.store.versions import ABSENT, hash_of, is_file, mode_of
from loop_server.tools.files.alignment import Block, changed_blocks
from loop_server.tools.files.diff import diff_view, with_hunks
from loop_server.tools.files.document import Document
from loop_server.tools.files.notebook import is_notebook
from loop_server.tools.files.text import printable, split_lines, with_lf
from loop_server.tools.files.unsaved import buffer_text
from loop_server.workspace import encodable

if TYPE_CHECKING:
    from loop_server.engine.session import Session

GIT_NAMES_SHOWN = 6


class Review:
    """It shows the file as it is now against the same file without the agent's changes, so the user's never appear."""

    def __init__(self, item: Item, name: str, contents: Contents, shown: Shift, present: str | None) -> None:
        """`present` is the version that the user sees, if it may differ from the one that is shown."""
        self.contents = contents
        self.shown = shown
        self._item = item
        self._name = name
        self._present = present
        self._is_split = False

    @classmethod
    async def of(cls, session: Session, item: Item) -> Review:
        contents, file = Contents(session.log.database.history), item.parts[0]
        shown = Shift(file.before, file.after, any(shift.in_buffer for shift in file.shifts), file.is_certain)
        if len(file.shifts) > 1:  # from the first version to the last, it holds what the user wrote in between
            shown = shown._replace(is_certain=False)
        present, is_split = None, False
        if item.is_file and is_file(file.before) and is_file(file.after):
            planner = Planner(contents, session.workspace, dict(session.host.buffers()))
            plan = await asyncio.to_thread(planner.plan, file.undoing._replace(shifts=_as_certain(file.undoing.shifts)))
            is_in_buffer = plan.buffer is not None and plan.buffer.changes
            layer = plan.buffer if plan.buffer and is_in_buffer else plan.disk
            present, is_split = (plan.buffer or plan.disk).now, plan.is_split
            if layer.changes and not plan.is_doubtful:
                shown = Shift(layer.wanted, layer.now, is_in_buffer or shown.in_buffer, file.is_certain)
        review = cls(item, session.workspace.show(item.path), contents, shown, present)
        review._is_split = is_split
        return review

    async def view(self) -> DiffView:
        if not self._item.is_file:
            return DiffView(path=self._name, diff=f"\\ {self._summary()}\n", added=0, removed=0)
        try:
            before, after = await asyncio.to_thread(self._documents)
        except ToolError:
            diff = f"\\ {self._summary()}; its content cannot be shown\n"
            return DiffView(path=self._name, diff=diff, added=0, removed=0)
        view = await asyncio.to_thread(diff_view, self._name, before.text, after.text)
        if not view.diff or ABSENT in self.shown[:2]:
            view.diff = f"\\ {self._summary()}\n{view.diff}"
        return view

    async def texts(self) -> tuple[str | None, str | None]:
        try:
            before, after = await asyncio.to_thread(self._documents)
        except ToolError:
            return None, None
        return printable(before.text), printable(after.text)

    async def lines_now(self, lines: list[int]) -> list[int]:
        """Return where these lines of the diff's new side are in the text that the user sees. They count from 1."""
        if self._present in (None, self.shown.end) or is_notebook(self._name):
            return lines
        blocks = await asyncio.to_thread(self._changes_since_shown)
        return [_moved(line - 1, blocks) + 1 for line in lines]

    async def with_only(self, hunk: int) -> str:
        """The version that has that hunk and no other."""
        return await self._version(hunk, lambda number: number == hunk)

    async def without(self, hunk: int) -> str:
        return await self._version(hunk, lambda number: number != hunk)

    async def _version(self, hunk: int, wanted: Callable[[int], bool]) -> str:
        count = sum(line.startswith("@@") for line in (await self.view()).diff.split("\n"))
        if not 1 <= hunk <= count:
            raise UsageError(f"{self._name} has no hunk {hunk}. /diff shows them, and they count from 1.")
        if self._is_split:
            raise UsageError(
                f"{self._name} has changes on the disk that its buffer lacks. Keep or undo the whole file."
            )
        if count == 1:
            return self.shown.end if wanted(1) else self.shown.start
        before, after = self._documents()
        if is_notebook(self._name) or before.codec != after.codec:
            raise UsageError(f"Part of this change could leave {self._name} broken. Keep or undo the whole file.")
        text = after.bom + with_hunks(before.text, after.text, wanted)
        return self.contents.remember(text.encode(after.codec, "surrogateescape"), mode_of(self.shown.end))

    def _documents(self) -> tuple[Document, Document]:
        """Raises ToolError unless both versions are at hand, and are text."""
        try:
            before, after = map(self.contents.load, self.shown[:2])
        except StoreError as error:
            raise ToolError(str(error)) from error
        if before is None or after is None or not self._item.is_file:
            raise ToolError("it is not a text that is kept")
        return Document.decoded(self._name, before, None), Document.decoded(self._name, after, None)

    def _changes_since_shown(self) -> list[Block]:
        try:
            content = self.contents.load(self._present) if self._present and is_file(self._present) else None
            shown = self._documents()[1].text
        except (StoreError, ToolError):
            return []
        if content is None:
            return []
        return changed_blocks(split_lines(with_lf(shown)), split_lines(with_lf(buffer_text(content))))

    def _summary(self) -> str:
        if self._item.is_git:
            return encodable(f"git's own state changed: {self._git_names()}")
        if self._item.is_group:
            files = [file for file in self._item.parts if not file.is_folder]
            deleted = sum(file.after == ABSENT for file in files)
            return f"An ignored folder: {len(files) - deleted:,} files written, {deleted:,} deleted"
        before, after = self.shown[:2]
        if ABSENT in (before, after):
            return ("Created" if after else "Deleted") + (" folder" if self._item.parts[0].is_folder else "")
        return "Its mode changed" if hash_of(before) == hash_of(after) else "Changed"

    def _git_names(self) -> str:
        files = (file for file in self._item.parts if not file.is_folder and not is_git_object(str(file.path)))
        names = [os.path.relpath(file.path, self._item.path) for file in files]
        names = sorted((name for name in names if not name.startswith("logs/")), key=lambda name: name[:4] != "refs")
        more = f" and {len(names) - GIT_NAMES_SHOWN:,} more" if len(names) > GIT_NAMES_SHOWN else ""
        return ", ".join(names[:GIT_NAMES_SHOWN]) + more if names else "its objects"


def _moved(line: int, blocks: Sequence[Block]) -> int:
    """Return a line's index after these changes. A line that was replaced goes to the start of its replacement."""
    distance = 0
    for block in blocks:
        if line < block.old_start:
            break
        if line < block.old_end:
            return block.new_start
        distance = block.new_end - block.old_end
    return line + distance


def _as_certain(shifts: Sequence[Shift]) -> list[Shift]:
    return [shift._replace(is_certain=True) for shift in shifts]
