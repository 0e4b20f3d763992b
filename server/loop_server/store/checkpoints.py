"""Records what a turn does to files, so that it can be shown and taken back."""

import asyncio
import os
import stat
from collections.abc import Sequence
from itertools import groupby, takewhile
from pathlib import Path

from loop_server.store.changes import Change, ChangeLog
from loop_server.store.git import TrackedFiles, git_folder_of, staged_files
from loop_server.store.history import Holder
from loop_server.store.journal import Allowance, Journal, Step, open_journals, without_idle
from loop_server.store.log import SessionLog
from loop_server.store.versions import ABSENT, is_file, status_of, version_of
from loop_server.workspace import Workspace

NAMES_SHOWN = 3


class Checkpoints:
    """Serves one turn, which begins at the log's head."""

    def __init__(self, log: SessionLog, workspace: Workspace, budget_bytes: int) -> None:
        self._log = log
        self._workspace = workspace
        self._changes = ChangeLog(log)
        self._history = log.database.history
        self._allowance = Allowance(self._history, budget_bytes)
        self.holder = Holder(log.session_id, self._head)
        self.has_recorded = False
        self._changes.pin_baseline()

    def record_edit(self, path: Path, before: bytes | None, after: bytes, *, in_buffer: bool) -> list[Change]:
        """For a file on disk, call it before writing. The folders that a new file needs are recorded with it."""
        status = status_of(path)
        new_folders = [] if status or in_buffer else [*takewhile(lambda folder: not folder.exists(), path.parents)]
        mode = status.st_mode if status else stat.S_IFREG | 0o666 & ~_umask()
        old = ABSENT if before is None else version_of(mode, self._history.keep_bytes(before, self.holder))
        new = version_of(mode, self._history.keep_bytes(after, self.holder))
        steps = [(folder, ABSENT, version_of(stat.S_IFDIR | 0o777 & ~_umask())) for folder in new_folders]
        self.has_recorded = True
        with self._log.database.transaction():
            return [
                self._changes.add(Change(self.holder.turn, self._head, *step, in_buffer))
                for step in (*steps, (path, old, new))
            ]

    def withdraw_edit(self, changes: Sequence[Change]) -> None:
        """Remove what `record_edit` recorded, when writing the file then failed."""
        for change in changes:
            self._changes.remove(change)

    def new_journal(self) -> Journal:
        """Return a journal for a command that is about to start."""
        return Journal(self._history, self._allowance, self.holder, self._head)

    async def record_command(self, journal: Journal, steps: list[Step]) -> None:
        in_git = [step for step in steps if git_folder_of(step.path)]
        if len(in_git) == 1 and await asyncio.to_thread(self._only_refreshes_index, in_git[0]):
            steps = [step for step in steps if step is not in_git[0]]
        if steps or journal.lost:
            self.has_recorded = True
            _store(self._log, self._workspace, journal, steps)
        journal.confirm()

    def record_gap(self, text: str) -> None:
        """Note something that the turn did and that cannot be undone."""
        self._changes.add_gap(self.holder.turn, text)

    @property
    def _head(self) -> int:
        assert self._log.head is not None
        return self._log.head

    def _only_refreshes_index(self, step: Step) -> bool:
        if os.path.basename(step.path) != "index" or not is_file(step.before) or not is_file(step.after):
            return False
        if self._history.size_of(step.after) is None:
            return False
        before, after = (
            staged_files(self._workspace.root, step.path, b"".join(self._history.chunks_of(version)))
            for version in (step.before, step.after)
        )
        return before is not None and before == after


async def recover_changes(log: SessionLog, workspace: Workspace) -> None:
    """Record the commands of a process that died. Anyone may have written those files since, so an undo will ask."""
    history = log.database.history
    if not history.path.exists():
        return
    query = "SELECT journal, process, turn, entry, path, before FROM pending WHERE session = ? ORDER BY journal, rowid"
    for (journal_id, process, turn, entry), rows in groupby(history.execute(query, log.session_id), lambda r: r[:4]):
        if _is_being_written(journal_id, process):
            continue
        journal = Journal(history, Allowance(history, history.spare_bytes()), Holder(log.session_id, turn), entry)
        begun = [(os.fsdecode(path), before) for *_, path, before in rows]
        _store(log, workspace, journal, await asyncio.to_thread(_steps_since, begun, journal, workspace))
        history.execute("DELETE FROM pending WHERE journal = ?", journal_id)


def _is_being_written(journal_id: str, process: int) -> bool:
    import psutil

    if process == os.getpid():
        return journal_id in open_journals
    try:
        return process > 0 and psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _steps_since(begun: list[tuple[str, str | None]], journal: Journal, workspace: Workspace) -> list[Step]:
    from loop_server.store.rebuilt import Rebuilt
    from loop_server.store.scan import LastScan, Scan

    if scanned := [path for path, before in begun if before is None]:
        scan = Scan(journal, scanned, Rebuilt(TrackedFiles(workspace.root)), LastScan())
        scan.resume()
        return scan.take(is_last=True)
    earliest = dict(reversed(begun))
    return without_idle([Step(path, old or ABSENT, journal.version_now(path), False) for path, old in earliest.items()])


def _store(log: SessionLog, workspace: Workspace, journal: Journal, steps: list[Step]) -> None:
    changes, turn = ChangeLog(log), journal.holder.turn
    with log.database.transaction():
        for path, before, after, is_certain in steps:
            changes.add(Change(turn, journal.entry_id, Path(path), before, after, is_certain=is_certain))
        if lost := list(dict.fromkeys(journal.lost)):
            names = ", ".join(workspace.show(Path(path)) for path in lost[:NAMES_SHOWN])
            more = f" and {len(lost) - NAMES_SHOWN:,} more" if len(lost) > NAMES_SHOWN else ""
            changes.add_gap(turn, f"No copy was kept of {names}{more}, so what a command did there cannot be undone.")
    journal.lost = []


def _umask() -> int:
    """The mask can be read only by setting it. For that instant, other threads get the strictest one."""
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
