"""What the user is asked and told when files are restored."""

from collections.abc import Collection, Iterable
from pathlib import Path

from loop_server.commands.base import Invocation
from loop_server.engine.files.moves import as_the_user_knows, visible
from loop_server.engine.files.restorer import MayOverwrite, Report
from loop_server.protocol.questions import Option
from loop_server.render.markdown import code, escaped
from loop_server.store.changes import ChangeLog
from loop_server.store.git import git_folder_of
from loop_server.store.versions import ABSENT

NAMES_SHOWN = 12


def asking_before_overwrite(call: Invocation, *, is_forced: bool) -> MayOverwrite:
    async def may_overwrite(doubtful: list[Path]) -> bool:
        paths = as_the_user_knows(doubtful)
        names = ", ".join(call.session.workspace.show(path) for path in paths[:NAMES_SHOWN]) + _more(paths)
        options = [
            Option(id="leave", label="Leave them as they are"),
            Option(id="overwrite", label="Overwrite them", detail="a copy of each is kept"),
        ]
        return is_forced or await call.ask(f"These may hold changes of yours: {names}", options) == "overwrite"

    return may_overwrite


async def stop_writers(call: Invocation, turns: Collection[int]) -> bool:
    """Stop the background commands of those turns that have changed files. Return whether there were any."""
    jobs = await call.session.toolbox.bash.stop_jobs_of(turns)
    for job in jobs:
        call.say(f"Stopped {code(job.command[:80])}, which was still writing.")
    return bool(jobs)


def tell_outcome(call: Invocation, report: Report, turns: Iterable[int], forcing: str) -> None:
    """`forcing` is the command that would overwrite what was left."""
    show = call.session.workspace.show

    def names(paths: Iterable[Path]) -> str:
        known = as_the_user_knows(paths)
        return ", ".join(code(show(path)) for path in known[:NAMES_SHOWN]) + _more(known)

    done = [plan for plan in visible(report.restored) if plan.changes or not plan.is_optional]
    files = [plan for plan in done if not git_folder_of(str(plan.path))]
    lines, as_left = [], set(as_the_user_knows([*report.left, *report.failed]))
    for verb, is_deleted in (("Restored", False), ("Deleted", True)):
        if paths := [plan.path for plan in files if (plan.disk.wanted == ABSENT) == is_deleted]:
            lines.append(f"{verb} {names(paths)}.")
    if in_git := [plan.path for plan in done if git_folder_of(str(plan.path)) and plan.changes]:
        lines.append(f"Put git's branches, index and stash back as they were, in {names(in_git)}.")
    if report.left:
        lines.append(f"Left {names(report.left)}, which may hold work of yours. {code(forcing)} overwrites that.")
    backups = [(path, copy) for path, copy in report.backups if not git_folder_of(str(path))]
    lines += (f"Your {code(show(path))} is kept as {code(str(copy))}." for path, copy in backups[:NAMES_SHOWN])
    failures = list(report.failed.items())
    lines += (f"Could not restore {code(show(path))}: {escaped(why)}." for path, why in failures[:NAMES_SHOWN])
    if len(failures) > NAMES_SHOWN:
        lines.append(f"Nor {len(failures) - NAMES_SHOWN:,} more.")
    if held_back := [path for path in as_the_user_knows(report.held_back) if path not in as_left]:
        lines.append(f"Also left {names(held_back)}, which cannot go back alone.")
    call.say("\n\n".join(lines + not_covered(call, turns)) or "No file needed changing.")


def not_covered(call: Invocation, turns: Iterable[int]) -> list[str]:
    """Return what those turns did that cannot be undone."""
    wanted = set(turns)
    texts = dict.fromkeys(gap.text for gap in ChangeLog(call.session.log).gaps() if gap.turn in wanted)
    return [escaped(text) for text in texts][-3:]


def _more(paths: list[Path]) -> str:
    return f" and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
