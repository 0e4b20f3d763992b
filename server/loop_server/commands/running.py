"""Works out what a command stands for, and runs it."""

import os
import re
from difflib import get_close_matches
from functools import partial

from loop_server.commands.base import Errand, Invocation, Submit
from loop_server.commands.registry import BUILT_IN, all_commands
from loop_server.commands.shell import run_shell
from loop_server.data.addresses import without_passwords
from loop_server.engine.engine import Engine
from loop_server.engine.queue import outcome_of
from loop_server.engine.session import Session
from loop_server.errors import UsageError
from loop_server.protocol.events import TurnStarted
from loop_server.protocol.methods import Outcome, Prompt
from loop_server.protocol.modes import MODES
from loop_server.workspace import encodable

_SLASH = re.compile(r"/(?P<name>\w[\w:-]*)(?:\s+|$)")
_SHELL = re.compile(r"!(?![\[!])\s*\S")  # `![` begins a Markdown image
# These work in a session whose folder is gone, since they touch none of the project's files or settings.
_NEED_NO_FOLDER = ("export", "session", "sessions", "resume", "name", "cost", "copy", "help", "hotkeys", "quit")


def is_command(session: Session, text: str) -> bool:
    """Text that starts with a path, such as `/tmp is full`, is a prompt."""
    name, _ = _split(text)
    if not name:
        return bool(_SHELL.match(text))
    is_known = name in BUILT_IN or name in session.config.aliases
    return is_known or not os.path.exists(f"/{name}") or name in all_commands(session)


def require_loopable(session: Session, text: str) -> None:
    """A loop may do what starts a turn, or run the user's own shell command. It changes no setting."""
    name, argument = _split(text := _unaliased(session, text))
    if name and is_command(session, text):
        is_switch = name in session.library.agents() and not argument
        if name in ("steer", "implement") or is_switch or not isinstance(all_commands(session).get(name), Errand):
            raise UsageError(
                f"A loop cannot run /{name}. Give it a prompt, a skill, a saved prompt or an agent's request."
            )


async def submit_command(engine: Engine, session: Session, prompt: Prompt, submit: Submit) -> Outcome:
    name, argument = _split(_unaliased(session, prompt.text))
    if name == "steer":
        return await submit(engine, session, prompt.model_copy(update={"text": argument, "steer": True}))
    if name == "mode" and argument in MODES[: MODES.index(session.permissions.mode)] and session.queue.is_busy:
        for ticket in session.queue.waiting():
            if _split(_unaliased(session, ticket.prompt.text))[0] == "mode":  # it would raise the mode again
                ticket.task.cancel()
        return await outcome_of(partial(_invoke, Invocation(engine, session, prompt, argument, submit), name))
    prompt = prompt.model_copy(update={"steer": False})
    return await session.queue.run(prompt, partial(run_command, engine, session, prompt, submit))


async def run_command(engine: Engine, session: Session, prompt: Prompt, submit: Submit) -> Outcome:
    text = _unaliased(session, prompt.text)
    name, argument = _split(text)
    if name not in _NEED_NO_FOLDER:
        engine.require_folder(session)
    if not is_command(session, text):
        return await session.run_turn(prompt, text)
    if not name:
        return await run_shell(session, encodable(text[1:].strip()))
    command = BUILT_IN.get(name) or all_commands(session).get(name)
    if isinstance(command, Errand):
        return await command.run(Invocation(engine, session, prompt, encodable(argument), submit))
    echo = "/login" if name == "login" else encodable(prompt.text.strip())  # a key may have been typed after it
    echo = echo if name == "sql" or ("://" not in echo and name != "datasource") else without_passwords(echo)
    session.emit(TurnStarted(entry_id=None, text=echo, attachments=[]))
    if command is None:
        nearest = get_close_matches(name.lower(), [*all_commands(session), *session.config.aliases], n=1)
        raise UsageError(f"There is no /{name}. " + (f"Did you mean /{nearest[0]}?" if nearest else "/help lists all."))
    if argument and not command.arguments:
        raise UsageError(f"/{name} takes no argument.")
    return await _invoke(Invocation(engine, session, prompt, encodable(argument), submit), name)


async def _invoke(call: Invocation, name: str) -> Outcome:
    command = BUILT_IN[name]
    assert not isinstance(command, Errand)
    await command.run(call)
    if call.next_session is None:
        call.session.announce()
    return call.outcome()


def _split(text: str) -> tuple[str, str]:
    """A slash command's name and argument. The name is empty for anything else."""
    typed = _SLASH.match(text := text.strip())
    return (typed["name"], text[typed.end() :]) if typed else ("", "")


def _unaliased(session: Session, text: str) -> str:
    """Once only, so that aliases cannot loop."""
    name, argument = _split(text)
    if name in BUILT_IN or name not in session.config.aliases:
        return text
    return f"{session.config.aliases[name]} {argument}".strip()
