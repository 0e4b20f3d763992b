"""Changes to files that the user asks for. Each is recorded, and the model is told."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from loop_server.engine.files.merging import Contents, Shift
from loop_server.engine.files.plans import Plan, Target
from loop_server.engine.files.restorer import MayOverwrite, Report, Restorer
from loop_server.engine.files.review import Review
from loop_server.engine.files.timeline import FileChange, Journey
from loop_server.protocol.entries import Note
from loop_server.store.changes import Change, ChangeLog
from loop_server.store.git import git_folder_of
from loop_server.store.history import Holder
from loop_server.store.versions import ABSENT, is_folder

if TYPE_CHECKING:
    from loop_server.engine.session import Session

NAMES_TOLD = 30


async def travel(session: Session, journey: Journey, may_overwrite: MayOverwrite) -> Report:
    report = Report()
    restorer = Restorer(session, Contents(session.log.database.history), max(journey.turns, default=0))
    try:
        await restorer.restore(journey.targets, may_overwrite, report)
    finally:
        arrived = (change for plan in report.restored for change in journey.changes.get(plan.path, ()))
        ChangeLog(session.log).flip(arrived)
    return report


async def undo_files(session: Session, turn: int, files: Sequence[FileChange], may_overwrite: MayOverwrite) -> Report:
    """This is itself a step in the tree, so going back before it reverses it."""
    report = Report()
    restorer = Restorer(session, Contents(session.log.database.history), turn)
    try:
        await restorer.restore([file.undoing for file in files], may_overwrite, report)
    finally:
        _record(session, turn, "The user undid your changes to these files", report, None)
    return report


async def undo_hunk(
    session: Session, turn: int, path: Path, review: Review, hunk: int, may_overwrite: MayOverwrite
) -> Report:
    report, shown, without = Report(), review.shown, await review.without(hunk)
    target = Target(path, [shown._replace(start=shown.end, end=without)])
    try:
        await Restorer(session, review.contents, turn).restore([target], may_overwrite, report)
    finally:
        rest = shown._replace(end=without)
        for version in rest[:2]:
            review.contents.hold(version, Holder(session.id, turn))
        _record(session, turn, "The user undid some of your changes to these files", report, rest)
    return report


def keep_files(session: Session, turn: int, files: Iterable[FileChange]) -> None:
    with session.log.database.transaction():
        for file in files:
            _mark(session, turn, file.path, Shift(file.after, file.after))


async def keep_hunk(session: Session, turn: int, path: Path, review: Review, hunk: int) -> None:
    rest = review.shown._replace(start=await review.with_only(hunk))
    for version in rest[:2]:
        review.contents.hold(version, Holder(session.id, turn))
    _mark(session, turn, path, rest)


def tell_model(session: Session, title: str, report: Report) -> int:
    paths = as_the_user_knows(plan.path for plan in visible(report.restored))
    names = [f"- {session.workspace.show(path)}" for path in paths[:NAMES_TOLD]]
    more = [f"- and {len(paths) - NAMES_TOLD:,} more"] if len(paths) > NAMES_TOLD else []
    entry_id = session.record(Note(title=title, text="\n".join(names + more)))
    ChangeLog(session.log).pin_baseline()
    return entry_id


def visible(plans: Sequence[Plan]) -> list[Plan]:
    """Leave out the folders that came or went with their files."""
    implied = {plan.path.parent for plan in plans}
    return [
        plan for plan in plans if plan.path not in implied or not any(map(is_folder, (plan.disk.now, plan.disk.wanted)))
    ]


def as_the_user_knows(paths: Iterable[Path]) -> list[Path]:
    """Name each repository's own files once, by their folder."""
    return list(dict.fromkeys(Path(git_folder_of(str(path)) or path) for path in paths))


def _record(session: Session, turn: int, title: str, report: Report, rest: Shift | None) -> None:
    """`rest` is what is left of the turn's change to the file, if anything is."""
    if not report.restored:
        return
    entry, changes = tell_model(session, title, report), ChangeLog(session.log)
    with session.log.database.transaction():
        for plan in report.restored:
            made = list(_changes_made(turn, entry, plan))
            is_waiting_folder = plan.is_optional and not plan.changes and plan.disk.now != ABSENT
            if made and rest is None:
                made[-1] = made[-1]._replace(base=made[-1].after)
            for change in made:
                changes.add(change)
            if rest or not (made or is_waiting_folder):
                _mark(session, turn, plan.path, rest or Shift(plan.disk.now, plan.disk.now))


def _changes_made(turn: int, entry: int, plan: Plan) -> Iterator[Change]:
    if plan.disk.changes:
        yield Change(turn, entry, plan.path, plan.disk.now, plan.disk.wanted)
    if plan.buffer and plan.buffer.changes:
        yield Change(turn, entry, plan.path, plan.buffer.now, plan.buffer.wanted, in_buffer=True)


def _mark(session: Session, turn: int, path: Path, rest: Shift) -> None:
    """Note what is left of a turn's change to a path, with a change that does nothing."""
    assert session.log.head is not None
    mark = Change(turn, session.log.head, path, rest.end, rest.end, rest.in_buffer, rest.is_certain, base=rest.start)
    ChangeLog(session.log).add(mark)
