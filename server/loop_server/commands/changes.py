"""`/diff` and `/undo`."""

import os
from pathlib import Path

from loop_server.commands.base import Command, Invocation, first_word, number_in
from loop_server.commands.restoring import asking_before_overwrite, not_covered, stop_writers, tell_outcome
from loop_server.engine.files.moves import keep_files, keep_hunk, undo_files, undo_hunk
from loop_server.engine.files.review import Review
from loop_server.engine.files.timeline import Item, TurnChanges, latest_turn_with_changes
from loop_server.errors import UsageError
from loop_server.protocol.entries import UserMessage
from loop_server.protocol.views import Action, DiffView
from loop_server.render.markdown import code, escaped
from loop_server.store.changes import ChangeLog

MAX_FILES_SHOWN = 50
MAX_HUNK_ACTIONS = 20
USAGE = "Write /diff, /diff FILE, or /diff keep|undo [FILE [HUNK]] [force]."


async def undo(call: Invocation) -> None:
    if call.argument not in ("", "force"):
        raise UsageError("Write /undo, or /undo force. To take back one file or hunk, use /diff undo FILE [HUNK].")
    call.argument = f"undo {call.argument}"
    await diff(call)


async def diff(call: Invocation) -> None:
    session = call.session
    verb, rest = first_word(call.argument)
    async with session.exclusive():
        latest = latest_turn_with_changes(session.log)
        if verb == "undo" and rest in ("", "force"):
            if _stops_at_gap(call, latest):
                return
            if latest and await stop_writers(call, [latest.turn]):
                latest = latest_turn_with_changes(session.log)
        if latest is None:
            uncovered = not_covered(call, session.log.path(session.log.head))
            call.say("\n\n".join(["No changes are left to keep or undo on this branch.", *uncovered]))
        elif verb not in ("keep", "undo"):
            items = latest.items if call.argument else latest.overview(session.workspace.root)
            await _show(call, latest.turn, _select(call, items, call.argument)[0])
        else:
            is_forced = rest.rpartition(" ")[2] == "force" and not _named(call, latest.items, rest)
            chosen, hunk = _select(call, latest.items, rest.removesuffix("force").strip() if is_forced else rest)
            if verb == "keep":
                await _keep(call, latest, chosen, hunk)
            else:
                await _undo(call, latest, chosen, hunk, is_forced=is_forced)


def _stops_at_gap(call: Invocation, latest: TurnChanges | None) -> bool:
    """Tell of a turn whose changes cannot be undone, rather than take back the one before it instead."""
    log = call.session.log
    changes, branch = ChangeLog(log), set(log.path(log.head))
    turns = [gap.turn for gap in changes.gaps() if gap.turn in branch and not gap.is_passed]
    if latest is None or not turns or turns[-1] < latest.turn:
        return False
    changes.pass_gaps(turns[-1])
    if turns[-1] == latest.turn:
        return False
    call.say("\n\n".join([f"Nothing can be undone of: {_prompt_of(call, turns[-1])}", *not_covered(call, turns[-1:])]))
    call.say(f"Another `/undo` takes back the changes made for: {_prompt_of(call, latest.turn)}")
    return True


def _select(call: Invocation, files: list[Item], words: str) -> tuple[list[Item], int | None]:
    """The files that the words name, and a hunk's number if they end in one."""
    if not words:
        return files, None
    if named := _named(call, files, words):
        return named, None
    name, _, last = words.rpartition(" ")
    if name and (hunk := number_in(last)) is not None and len(named := _named(call, files, name)) == 1:
        return named, hunk
    raise UsageError(f"{words!r} is not among the changed files. {USAGE}")


def _named(call: Invocation, files: list[Item], name: str) -> list[Item]:
    """A folder stands for the files in it."""
    path = Path(os.path.normpath(call.path(name)))
    return [file for file in files if file.path.is_relative_to(path) or call.session.workspace.show(file.path) == name]


async def _show(call: Invocation, turn: int, files: list[Item]) -> None:
    call.say(f"Changes made for: {_prompt_of(call, turn)}")
    for file in files[:MAX_FILES_SHOWN]:
        view = await (await Review.of(call.session, file)).view()
        if not all(part.is_certain for part in file.parts):
            call.say(f"{code(view.path)} changed during the turn, but perhaps by your own hand.")
        call.show(view, *diff_actions(view))
    if len(files) > MAX_FILES_SHOWN:
        call.say(f"{len(files) - MAX_FILES_SHOWN:,} more files changed. `/diff FOLDER` shows those in one.")
    call.say(
        "\n\n".join(
            [*not_covered(call, [turn]), "`/diff keep` or `/diff undo` takes `[FILE [HUNK]]`; hunks count from 1."]
        )
    )


def diff_actions(view: DiffView) -> list[Action]:
    hunks = sum(line.startswith("@@") for line in view.diff.split("\n"))
    parts = {"file": "", **{f"hunk {n}": f" {n}" for n in range(1, hunks + 1) if 1 < hunks <= MAX_HUNK_ACTIONS}}
    return [
        Action(label=f"{verb.title()} {part}", command=f'/diff {verb} "{view.path}"{suffix}')
        for part, suffix in parts.items()
        for verb in ("keep", "undo")
    ]


async def _keep(call: Invocation, changes: TurnChanges, items: list[Item], hunk: int | None) -> None:
    session = call.session
    if hunk is None:
        keep_files(session, changes.turn, (file for item in items for file in item.parts))
    else:
        await keep_hunk(session, changes.turn, items[0].path, await Review.of(session, items[0]), hunk)
    call.say("Kept.")


async def _undo(
    call: Invocation, changes: TurnChanges, items: list[Item], hunk: int | None, *, is_forced: bool
) -> None:
    session, turn, before = call.session, changes.turn, call.session.log.head
    may_overwrite = asking_before_overwrite(call, is_forced=is_forced)
    if hunk is None:
        report = await undo_files(session, turn, changes.with_companions(items), may_overwrite)
    else:
        report = await undo_hunk(session, turn, items[0].path, await Review.of(session, items[0]), hunk, may_overwrite)
    call.say(f"Undoing the changes made for: {_prompt_of(call, turn)}")
    tell_outcome(call, report, [turn], f"/diff {call.argument.strip()} force")
    if any(plan.changes for plan in report.restored):
        call.say(f"`/tree {before} both` reverses this undo.")


def _prompt_of(call: Invocation, turn: int) -> str:
    entry = call.session.log.entry(turn)
    return escaped(entry.text.strip()[:80]) if isinstance(entry, UserMessage) else "a command"


COMMANDS = [
    Command("undo", "[force]", "Take back the last turn's changes to files", undo),
    Command("diff", "[keep|undo] [FILE [HUNK]]", "Show those changes, to keep or undo each", diff, ("keep", "undo")),
]
