"""`loop run`: one prompt, with the final answer on stdout."""

import asyncio
import os
import signal
import sys
from argparse import Namespace
from functools import partial

from pydantic_core import to_json

from loop_server.commands.dispatch import submit
from loop_server.engine.engine import Engine
from loop_server.engine.session import Session
from loop_server.errors import UsageError
from loop_server.frontends.cli.host import TerminalHost
from loop_server.frontends.cli.piped import read_piped
from loop_server.frontends.cli.progress import LiveProgress, Notices, say
from loop_server.frontends.signals import cancel_on_signals
from loop_server.protocol.entries import Attachment, StopReason
from loop_server.protocol.events import Event, TurnStarted, ViewShown
from loop_server.protocol.methods import Options, Prompt
from loop_server.protocol.views import View
from loop_server.render.plain import as_plain
from loop_server.render.terminal import printable

EXIT_STATUS: dict[StopReason, int] = {
    "finished": 0,
    "error": 1,
    "bad_usage": 2,
    "max_steps": 3,
    "repeated_failure": 3,
    "max_tokens": 3,
    "max_cost": 3,
    "cancelled": 130,
}


class CommandOutput:
    """What a slash command has shown. A model's answer is printed as it was written, so its turn leaves none."""

    def __init__(self) -> None:
        self._views: list[View] = []
        self._is_command = True

    def __call__(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self._views, self._is_command = [], event.entry_id is None
        elif isinstance(event, ViewShown) and self._is_command:
            self._views.append(event.view)

    def text(self) -> str:
        return "\n\n".join(map(as_plain, self._views))


def run(arguments: Namespace) -> int:
    piped = read_piped(is_expected=arguments.prompt == "-")
    if arguments.prompt == "-":
        prompt = Prompt(text=piped, literal=True)  # it may be anyone's text, and must not run as a command
    else:
        prompt = Prompt(
            text=arguments.prompt, attachments=[Attachment(name="stdin", text=piped)] if piped.strip() else []
        )
    prompt.files = [os.path.abspath(name) for name in arguments.attach]
    try:
        # Unlike `asyncio.run`, this does not wait for worker threads that a cancel has left behind.
        return asyncio.new_event_loop().run_until_complete(_run(arguments, prompt))
    except asyncio.CancelledError:
        return EXIT_STATUS["cancelled"]


async def _run(arguments: Namespace, prompt: Prompt) -> int:
    cancel_on_signals()
    is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not arguments.json
    progress = LiveProgress() if is_live else Notices()
    engine = Engine(TerminalHost(progress.clear))
    try:
        session = open_session(engine, arguments)
        session.subscribe(partial(_print_event, session.id) if arguments.json else progress)
        session.subscribe(shown := CommandOutput())
        outcome = await submit(engine, session, prompt)
        if outcome.text and not arguments.json:
            print(printable((shown.text() or outcome.text).rstrip("\n")), flush=True)
        if outcome.stop_reason != "finished":
            say(f"loop: {outcome.detail or 'Interrupted.'}")
    finally:
        await engine.close()
    return EXIT_STATUS[outcome.stop_reason]


def open_session(engine: Engine, arguments: Namespace) -> Session:
    options = Options(**{name: getattr(arguments, name, None) for name in Options.model_fields})
    if arguments.session is not None and arguments.resume_latest:
        raise UsageError("Give either --session or --continue.")
    if arguments.session is not None:
        return engine.resume(arguments.session, options, arguments.cwd)
    return (engine.resume_latest if arguments.resume_latest else engine.new)(arguments.cwd, options)


def _print_event(session_id: str, event: Event) -> None:
    line = to_json(event.model_dump(mode="json") | {"sessionId": session_id})
    try:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has gone, as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        signal.raise_signal(signal.SIGTERM)
