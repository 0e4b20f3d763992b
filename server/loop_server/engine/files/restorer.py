"""Carries out plans for files, without ever losing what the user has done to them."""

from __future__ import annotations

import asyncio
import os
import shutil
import stat
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from loop_server.engine.files.merging import Contents
from loop_server.engine.files.plans import Plan, Planner, Target
from loop_server.errors import StoreError, ToolError
from loop_server.store.git import git_folder_of
from loop_server.store.history import Holder
from loop_server.store.placing import place
from loop_server.store.versions import ABSENT, UNREADABLE, has_content, is_file, is_folder, version_of

if TYPE_CHECKING:
    from loop_server.engine.session import Session

MayOverwrite = Callable[[list[Path]], Awaitable[bool]]


@dataclass
class Report:
    restored: list[Plan] = field(default_factory=list)  # those already as wanted too
    left: list[Path] = field(default_factory=list)  # because the user may have changed them
    held_back: list[Path] = field(default_factory=list)  # because they go together with one that was left, or failed
    failed: dict[Path, str] = field(default_factory=dict)
    backups: list[tuple[Path, Path]] = field(default_factory=list)  # each overwritten file, and the user's version


class Restorer:
    def __init__(self, session: Session, contents: Contents, turn: int) -> None:
        """What it replaces is kept for as long as that turn's history is."""
        self._session = session
        self._contents = contents
        self._history = contents.history
        self._holder = Holder(session.id, turn)
        self._planner = Planner(contents, session.workspace, dict(session.host.buffers()))

    async def restore(self, targets: Sequence[Target], may_overwrite: MayOverwrite, report: Report) -> None:
        """Fills `report` as it goes, so that it is true even after a cancel."""
        groups = await asyncio.to_thread(self._planner.plan_all, targets)
        report.failed |= {plan.path: plan.obstacle for group in groups for plan in group if plan.obstacle}
        possible = [group for group in groups if not any(plan.obstacle for plan in group)]
        doubtful = [plan.path for group in possible for plan in group if plan.is_doubtful and _changes(group)]
        if doubtful and not await may_overwrite(doubtful):
            report.left = doubtful
        blocked = {*report.left}
        plans = [plan for group in possible if blocked.isdisjoint(plan.path for plan in group) for plan in group]
        # All that is about to be replaced is kept first, so that nothing is half done for want of room.
        await asyncio.to_thread(self._make_ready, plans, report)
        blocked |= report.failed.keys()
        if any(git_folder_of(str(path)) for path in report.failed):
            groups = [[plan for group in groups for plan in group]]
        plans = []
        for group in groups:
            if blocked.isdisjoint(plan.path for plan in group):
                plans += group
            else:
                report.held_back += (plan.path for plan in group if plan.changes and plan.path not in blocked)
        report.restored += (plan for plan in plans if not plan.changes)
        for plan in sorted((plan for plan in plans if plan.changes), key=_order):
            await self._carry_out(plan, report)
        await self._session.host.reload_buffers()

    def _make_ready(self, plans: list[Plan], report: Report) -> None:
        for plan in plans:
            try:
                if plan.disk.changes:
                    self._keep_both_sides(plan)
                for version in (plan.buffer.now, plan.buffer.wanted) if plan.buffer else ():
                    self._contents.hold(version, self._holder)
            except (ToolError, StoreError, OSError) as error:
                report.failed[plan.path] = getattr(error, "strerror", None) or str(error)

    def _keep_both_sides(self, plan: Plan) -> None:
        if plan.disk.now == UNREADABLE:
            raise ToolError("what is there now cannot be read, so it could not be kept")
        if not self._contents.hold(plan.disk.wanted, self._holder):
            raise ToolError("its earlier content is not in the undo history")
        if not self._contents.hold(plan.disk.now, self._holder):
            if os.lstat(plan.path).st_size > self._history.spare_bytes():
                raise ToolError(f"the disk of {self._history.path.parent} has no room to keep what is there now")
            self._history.keep_path(plan.path, self._holder)

    async def _carry_out(self, plan: Plan, report: Report) -> None:
        try:
            if plan.is_doubtful:
                await asyncio.to_thread(self._back_up, plan, report)
            if plan.buffer and plan.buffer.changes:
                now, wanted = (self._text(version) for version in (plan.buffer.now, plan.buffer.wanted))
                await self._session.host.edit_buffer(plan.path, now, wanted)
            writing = asyncio.ensure_future(asyncio.to_thread(self._write, plan))
            try:
                await asyncio.shield(writing)
            except asyncio.CancelledError:  # a write cannot be called back
                await asyncio.wait([writing])
                report.restored += [] if writing.exception() else [plan]
                raise
        except (ToolError, StoreError, OSError) as error:
            if not plan.is_optional:
                report.failed[plan.path] = getattr(error, "strerror", None) or str(error)
                return
            plan.disk.wanted = plan.disk.now
        report.restored.append(plan)

    def _write(self, plan: Plan) -> None:
        path, disk = plan.path, plan.disk
        if not disk.changes:
            return
        found = self._planner.version_on_disk(path)
        if found == disk.wanted:
            return
        if found != disk.now and plan.buffer and plan.buffer.changes:
            disk.wanted = disk.now  # the editor has saved the buffer's change
            return
        if found != disk.now and not (is_folder(found) and is_folder(disk.wanted)):
            raise ToolError("it changed just now")
        if os.path.realpath(path.parent) != str(path.parent):
            raise ToolError("its folder is now a link")
        place(path, disk.wanted, self._history.chunks_of(disk.wanted) if has_content(disk.wanted) else ())

    def _back_up(self, plan: Plan, report: Report) -> None:
        """Copy the user's version to where they can find it without loop."""
        for layer in filter(None, (plan.disk, plan.buffer)):
            if layer.changes and is_file(layer.now):
                folder = self._session.workspace.home / "overwritten"
                folder.mkdir(mode=0o700, exist_ok=True)
                backup = folder / os.urandom(4).hex() / plan.path.name
                try:
                    place(backup, version_of(stat.S_IFREG | 0o600), self._history.chunks_of(layer.now))
                except OSError:
                    shutil.rmtree(backup.parent, ignore_errors=True)
                    raise
                report.backups.append((plan.path, backup))

    def _text(self, version: str) -> str:
        content = self._contents.load(version)
        if content is None:
            raise ToolError("its earlier content is not in the undo history")
        return content.decode(errors="surrogatepass")


def _changes(group: list[Plan]) -> bool:
    return any(plan.changes for plan in group)


def _order(plan: Plan) -> tuple[int, int]:
    """First what goes, from the inside out, since a file may stand where a folder is wanted. Then what comes."""
    is_going = plan.disk.wanted == ABSENT or (is_folder(plan.disk.now) and not is_folder(plan.disk.wanted))
    depth = len(plan.path.parts)
    return (0, -depth) if is_going else (1, depth)
