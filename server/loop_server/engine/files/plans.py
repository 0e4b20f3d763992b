"""Works out what each file is to become, on the disk and in the editor, and which of that only the user can decide."""

import os
import stat
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loop_server.engine.files.merging import Contents, Shift, joined
from loop_server.store.git import git_folder_of, is_git_object, read_plain_file, staged_files
from loop_server.store.versions import (
    ABSENT,
    DATABASE_SUFFIXES,
    MAX_TEXT_BYTES,
    UNREADABLE,
    database_of,
    is_file,
    is_folder,
    mode_of,
    status_of,
)
from loop_server.tools.files.document import buffer_bytes
from loop_server.tools.files.text import BOM, with_lf
from loop_server.tools.files.unsaved import as_saved, buffer_text, is_unsaved
from loop_server.workspace import Workspace

# git rewrites these by the way, and nothing depends on them.
INCIDENTAL_IN_GIT = ("ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "gc.log", "refs", "packs")
_BUFFER_MODE = stat.S_IFREG | 0o644


class Target(NamedTuple):
    path: Path
    shifts: Sequence[Shift]  # in the order in which they are to be made


@dataclass
class Layer:
    """The disk's copy of a file, or the editor's."""

    now: str
    wanted: str

    @property
    def changes(self) -> bool:
        return self.now != self.wanted


@dataclass
class Plan:
    path: Path
    disk: Layer
    buffer: Layer | None = None  # where the editor's copy must be changed in the editor
    is_doubtful: bool = False  # carrying it out may overwrite the user's work
    is_optional: bool = False  # it is passed over in silence if it cannot be carried out
    is_split: bool = False  # the disk and the buffer each hold a change that the other lacks
    obstacle: str = ""  # why it cannot be carried out, even by force

    @property
    def changes(self) -> bool:
        return self.disk.changes or (self.buffer is not None and self.buffer.changes)


class Planner:
    """Its methods block."""

    def __init__(self, contents: Contents, workspace: Workspace, buffers: Mapping[Path, str]) -> None:
        self._contents = contents
        self._workspace = workspace
        self._buffers = buffers

    def plan_all(self, targets: Sequence[Target]) -> list[list[Plan]]:
        """Return the plans in groups, each of which is carried out whole or not at all."""
        removed_repositories = {
            target.path.parent for target in targets if target.path.name == "HEAD" and target.shifts[-1].end == ABSENT
        }
        by_database: dict[str, list[Target]] = defaultdict(list)
        for target in targets:
            by_database[database_of(str(target.path))].append(target)
        groups = []
        for database, members in by_database.items():
            if self._is_database(database, members):
                groups.append(self._plan_database(database, members))
            else:
                groups += ([self._plan_in_place(target, removed_repositories)] for target in members)
        _note_open_databases([plan for group in groups for plan in group])
        # Files that went back without the commit that holds them would show as deleted, or as changed by the user.
        if any(plan.is_doubtful and git_folder_of(str(plan.path)) for group in groups for plan in group):
            return [[plan for group in groups for plan in group]]
        return groups

    def plan(self, target: Target) -> Plan:
        path, shifts = target.path, joined(target.shifts)
        now = self.version_on_disk(path, wants_content=True, unless=shifts[0].start)
        text = self._buffers.get(path)
        was_in_buffer = any(shift.in_buffer for shift in shifts)
        is_dirty = text is not None and is_unsaved(path, text)
        is_text_throughout = all(is_file(shift.start) and is_file(shift.end) for shift in shifts)
        if text is None or not (is_dirty or was_in_buffer) or not is_text_throughout:
            wanted, is_clean = self._shifted(now, shifts)
            is_unsaved_work = is_dirty and wanted != now and now != ABSENT
            return Plan(path, Layer(now, wanted), is_doubtful=not is_clean or is_unsaved_work)
        # An edit that was made in the editor is on the disk only if it was saved, and may be spelled otherwise there.
        saved = [self._as_on_disk(shift, now) if shift.in_buffer else shift for shift in shifts]
        wanted, is_clean = self._shifted(now, saved, skips_buffer_edits=True)
        in_buffer = self._contents.remember(buffer_bytes(text), _BUFFER_MODE)
        spelled = [self._as_in_buffer(shift, text) for shift in shifts]
        wanted_in_buffer, is_buffer_clean = self._shifted(in_buffer, spelled)
        plan = Plan(path, Layer(now, wanted), Layer(in_buffer, wanted_in_buffer), not (is_clean and is_buffer_clean))
        missed = (self._contents.shifted(in_buffer, shift) == in_buffer for shift in spelled if not shift.in_buffer)
        plan.is_split = wanted != now and wanted_in_buffer != in_buffer and any(missed)
        return plan

    def version_on_disk(self, path: Path, *, wants_content: bool = False, unless: str = "") -> str:
        """No link is followed. With `wants_content`, a small file is held for merging, unless it is that version."""
        try:
            if os.path.realpath(path.parent) != str(path.parent):
                return ABSENT
            version = self._contents.history.version_at(path)
            if wants_content and version != unless and is_file(version) and path.stat().st_size <= MAX_TEXT_BYTES:
                return self._contents.remember(path.read_bytes(), mode_of(version))
            return version
        except OSError:
            return UNREADABLE

    def _shifted(self, version: str, shifts: Sequence[Shift], *, skips_buffer_edits: bool = False) -> tuple[str, bool]:
        """Return what a version becomes, and whether that surely keeps all of the user's work."""
        is_clean = True
        for shift in shifts:
            result = self._contents.shifted(version, shift)
            if result is None and not (skips_buffer_edits and shift.in_buffer):
                return shifts[-1].end, False
            is_clean &= shift.is_certain or result in (None, version) or is_folder(version) or version == ABSENT
            version = version if result is None else result
        return version, is_clean

    def _as_on_disk(self, shift: Shift, now: str) -> Shift:
        on_disk = self._contents.load(now) if is_file(now) else None

        def spelled(version: str) -> str:
            content = self._contents.load(version)
            if content is None or on_disk is None:
                return version
            return self._contents.remember(as_saved(buffer_text(content), on_disk), mode_of(version))

        try:
            return shift._replace(start=spelled(shift.start), end=spelled(shift.end))
        except UnicodeError:
            return shift

    def _as_in_buffer(self, shift: Shift, text: str) -> Shift:
        def spelled(version: str) -> str:
            content = self._contents.load(version)
            if content is None:
                return version
            shown = buffer_text(content)
            if not shift.in_buffer:
                shown = with_lf(shown).replace("\n", "\r\n") if "\r\n" in text else with_lf(shown)
            return self._contents.remember(buffer_bytes(BOM * text.startswith(BOM) + shown), _BUFFER_MODE)

        return shift._replace(start=spelled(shift.start), end=spelled(shift.end))

    def _plan_in_place(self, target: Target, removed_repositories: set[Path]) -> Plan:
        plan, name = self.plan(target), str(target.path)
        git_folder = git_folder_of(name)
        if is_folder(plan.disk.now) and plan.disk.wanted == ABSENT:
            plan.is_optional = True  # a folder stays while it holds anything else
        if git_folder is None:
            return plan
        if is_git_object(name) and Path(git_folder) not in removed_repositories:
            # An object that nothing names does no harm, while a commit that the user has made since may need it.
            if plan.disk.now != ABSENT or plan.is_doubtful:
                plan.disk.wanted = plan.disk.now
            plan.is_doubtful = False
        elif target.path.parts[-2:] == ("logs", "HEAD") and plan.changes:
            # Each move of HEAD adds a line here. After one of the user's, HEAD may hold the turn by another name.
            plan.is_doubtful |= plan.disk.now != target.shifts[0].start
        elif plan.disk.now == plan.disk.wanted == ABSENT and self._has_been_packed(target, git_folder):
            plan.obstacle = "git has since packed it. After /diff keep .git, the files can go back alone"
        elif plan.is_doubtful and target.path.name == "index":
            plan.is_doubtful = not self._is_index_as_left(plan, target)
        elif plan.is_doubtful and (target.path.name in INCIDENTAL_IN_GIT or is_folder(plan.disk.now)):
            plan.is_doubtful = False
            if plan.disk.now != target.shifts[0].start:
                plan.disk.wanted = plan.disk.now
        return plan

    def _has_been_packed(self, target: Target, git_folder: str) -> bool:
        """Whether a ref that the agent left in a file of its own now stands in `packed-refs`, with that value."""
        name, left = os.path.relpath(target.path, git_folder), target.shifts[0].start
        if not name.startswith("refs/") or not is_file(left):
            return False
        line = b"%b %b\n" % ((self._contents.load(left) or b"?").strip(), os.fsencode(name))
        return line in read_plain_file(os.path.join(git_folder, "packed-refs"))

    def _is_index_as_left(self, plan: Plan, target: Target) -> bool:
        """Whether the index stages at each step what the one before left there, however often git has rewritten it."""

        def staged(version: str) -> bytes | None:
            content = self._contents.load(version)
            return content and staged_files(self._workspace.root, str(plan.path), content)

        shifts = joined(target.shifts)
        found = [plan.disk.now, *(shift.end for shift in shifts[:-1])]
        return all(
            shift.is_certain and (before := staged(version)) is not None and before == staged(shift.start)
            for version, shift in zip(found, shifts, strict=True)
        )

    def _is_database(self, path: str, members: list[Target]) -> bool:
        is_log = any(str(member.path) != path for member in members)
        if not is_log and not any(os.path.lexists(path + suffix) for suffix in DATABASE_SUFFIXES):
            return False
        has_main_file = any(str(member.path) == path for member in members) or os.path.isfile(path)
        return has_main_file and not os.path.isdir(path)

    def _plan_database(self, path: str, members: list[Target]) -> list[Plan]:
        """A database and its log make sense only as they were together, so nothing is merged."""
        plans = []
        for target in members:
            shifts, now = joined(target.shifts), self.version_on_disk(target.path)
            is_as_left = len(shifts) == 1 and shifts[0].is_certain and now == shifts[0].start
            is_doubtful = not is_as_left and not target.path.name.endswith("-shm")  # SQLite rebuilds that one
            plans.append(Plan(target.path, Layer(now, shifts[-1].end), is_doubtful=is_doubtful))
        if not any(plan.changes for plan in plans):
            return [Plan(plan.path, plan.disk) for plan in plans]
        for log in {Path(path + suffix) for suffix in DATABASE_SUFFIXES} - {target.path for target in members}:
            with suppress(OSError):
                if (status := status_of(log)) and status.st_size and not log.name.endswith("-shm"):
                    plans.append(Plan(log, Layer(self.version_on_disk(log), ABSENT), is_doubtful=True))
        return plans


def _note_open_databases(plans: list[Plan]) -> None:
    """A program that goes on writing to a database which has been replaced under it destroys that database."""
    databases = {
        path for plan in plans if plan.disk.changes and _has_database_header(path := database_of(str(plan.path)))
    }
    if not databases:
        return
    import psutil

    writers = {
        file.path: f"{process.info['name']} (process {process.pid})"
        for process in psutil.process_iter(["name", "open_files"])
        for file in process.info["open_files"] or ()
        if file.path in databases and getattr(file, "mode", "w") != "r"
    }
    for plan in plans:
        if plan.disk.changes and (writer := writers.get(database_of(str(plan.path)))):
            plan.obstacle = f"{writer} has the database open. Stop that program, and try again"


def _has_database_header(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        header = file.read(16)
    return header == b"SQLite format 3\0" or header[8:12] == b"DUCK"
