"""Which changes lie between the files as they are and a point in the tree, or the time before a turn."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from loop_server.engine.files.merging import Shift, joined
from loop_server.engine.files.plans import Target
from loop_server.store.changes import Change, ChangeLog
from loop_server.store.git import git_folder_of, is_git_object
from loop_server.store.log import SessionLog
from loop_server.store.versions import ABSENT, database_of, is_folder

MOST_LISTED_IF_IGNORED = 5


@dataclass(frozen=True)
class Journey:
    """The way from the files as they are to those of some entry."""

    targets: list[Target]
    changes: dict[Path, list[Change]]  # to flip, for each path that gets there

    @property
    def moves_files(self) -> bool:
        return any(shift.start != shift.end for target in self.targets for shift in joined(target.shifts))

    @property
    def turns(self) -> set[int]:
        return {change.turn for changes in self.changes.values() for change in changes}


@dataclass(frozen=True)
class FileChange:
    """All that one turn did to a path, less what the user has kept or undone."""

    path: Path
    shifts: list[Shift]  # oldest first; where there are several, someone else wrote in between

    @property
    def before(self) -> str:
        return self.shifts[0].start

    @property
    def after(self) -> str:
        return self.shifts[-1].end

    @property
    def is_certain(self) -> bool:
        return all(shift.is_certain for shift in self.shifts)

    @property
    def is_pending(self) -> bool:
        return any(shift.start != shift.end for shift in self.shifts)

    @property
    def is_folder(self) -> bool:
        return all(version == ABSENT or is_folder(version) for version in (self.before, self.after))

    @property
    def undoing(self) -> Target:
        return Target(self.path, [shift.reversed() for shift in reversed(self.shifts)])


@dataclass(frozen=True)
class Item:
    """What the user sees as one change: a file, an empty folder, or all that changed in `.git` or an ignored folder."""

    path: Path
    parts: list[FileChange]

    @property
    def is_git(self) -> bool:
        return git_folder_of(str(self.path)) is not None

    @property
    def is_group(self) -> bool:
        return self.is_git or len(self.parts) > 1

    @property
    def is_file(self) -> bool:
        return not self.is_group and not self.parts[0].is_folder


class TurnChanges:
    def __init__(self, turn: int, changes: Iterable[Change]) -> None:
        self.turn = turn
        by_path = _by_path(changes)
        self._files = {path: FileChange(path, _what_is_left(steps)) for path, steps in by_path.items()}
        self._reviewed = {path for path, steps in by_path.items() if any(step.base is not None for step in steps)}

    @cached_property
    def items(self) -> list[Item]:
        """Return what is left to keep or undo. A folder that came or went with its files is not listed beside them."""
        implied = {
            os.path.dirname(path) for path, file in self._files.items() if file.is_pending or path in self._reviewed
        }
        parts = defaultdict(list)
        for path, file in self._files.items():
            git_folder = git_folder_of(str(path))
            comes_or_goes = ABSENT in (file.before, file.after)
            if file.is_pending and (git_folder or not (file.is_folder and comes_or_goes and str(path) in implied)):
                parts[git_folder or str(path)].append(file)
        return [Item(Path(path), files) for path, files in sorted(parts.items()) if not all(map(_is_idle, files))]

    def overview(self, root: Path) -> list[Item]:
        """Return the items, with each much-changed ignored folder as one, so that a build does not bury the work."""
        from loop_server.tools.search.ignore import Rules

        @cache
        def standing(folder: Path) -> Rules | Path:
            """Return the rules for a folder's entries, or else the outermost ignored folder at or above it."""
            if folder == root or root not in folder.parents:
                return Rules.at(str(folder))
            above = standing(folder.parent)
            if isinstance(above, Path):
                return above
            return folder if above.ignores(folder.name, is_folder=True) else above.enter(folder.name)

        listed: list[Item] = []
        ignored: dict[Path, list[Item]] = defaultdict(list)
        for item in self.items:
            folder = standing(item.path.parent)
            (ignored[folder] if isinstance(folder, Path) and not item.is_git else listed).append(item)
        for folder, items in ignored.items():
            is_many = len(items) > MOST_LISTED_IF_IGNORED
            listed += [Item(folder, [file for item in items for file in item.parts])] if is_many else items
        return listed

    def with_companions(self, items: Sequence[Item]) -> list[FileChange]:
        """Return these items' changes, with those of the folders above them and of the rest of each database."""
        chosen = {file.path: file for item in items for file in item.parts}
        databases = {database_of(str(path)) for path in chosen}
        folders = {parent for folder in {path.parent for path in chosen} for parent in (folder, *folder.parents)}
        for path, file in self._files.items():
            if database_of(str(path)) in databases or (path in folders and file.is_pending and file.is_folder):
                chosen[path] = file
        return list(chosen.values())


def journey_to(log: SessionLog, entry_id: int | None, *, as_it_began: bool = False) -> Journey:
    """Takes back each applied change that the files did not have at that entry, and applies each that they did."""
    changes, wanted = ChangeLog(log).all(), ChangeLog(log).belonging_to(entry_id, as_it_began=as_it_began)
    backward = [change for change in changes[::-1] if change.is_applied and change.id not in wanted]
    forward = [change for change in changes if not change.is_applied and change.id in wanted]
    by_path = _by_path(backward + forward)
    targets = []
    for path, chain in by_path.items():
        real = [change for change in chain if change.base is None or change.before != change.after]
        shifts = [_shift(change).reversed() if change.is_applied else _shift(change) for change in real]
        targets.append(Target(path, shifts or [Shift(ABSENT, ABSENT)]))
    return Journey(targets, by_path)


def latest_turn_with_changes(log: SessionLog) -> TurnChanges | None:
    """The last turn on the current branch that has something left to keep or undo."""
    branch = set(log.path(log.head))
    by_turn = defaultdict(list)
    for change in ChangeLog(log).all():
        if change.is_applied and change.entry in branch:
            by_turn[change.turn].append(change)
    turns = (TurnChanges(turn, by_turn[turn]) for turn in sorted(by_turn, reverse=True))
    return next((turn for turn in turns if turn.items), None)


def _what_is_left(changes: list[Change]) -> list[Shift]:
    shifts: list[Shift] = []
    for change in changes:
        if change.base is None:
            shifts.append(_shift(change))
        else:
            shifts = [_shift(change)._replace(start=change.base)]
    return joined(shifts)


def _is_idle(file: FileChange) -> bool:
    """Whether undoing it would change nothing that matters: new objects stay, and SQLite rebuilds its -shm file."""
    return file.path.name.endswith("-shm") or (is_git_object(str(file.path)) and file.before == ABSENT)


def _shift(change: Change) -> Shift:
    return Shift(change.before, change.after, bool(change.in_buffer), bool(change.is_certain))


def _by_path(changes: Iterable[Change]) -> dict[Path, list[Change]]:
    by_path = defaultdict(list)
    for change in changes:
        by_path[change.path].append(change)
    return by_path
