"""`/export` and `/import`."""

import json
import os
from pathlib import Path

from loop_server.commands.base import Command, Invocation, first_word, unquoted
from loop_server.commands.sessions import start_like
from loop_server.engine.replay import replay
from loop_server.engine.session import Session
from loop_server.errors import UsageError
from loop_server.protocol.questions import Option
from loop_server.render.markdown import code, escaped
from loop_server.store.transfer import export_lines, import_lines

MAX_IMPORT_BYTES = 2**30
FORMATS = [
    Option(id="md", label="Markdown", detail="this branch"),
    Option(id="html", label="HTML", detail="this branch, as one file"),
    Option(id="jsonl", label="JSON Lines", detail="the whole tree, for /import"),
]
_SUFFIXES = {"md": "md", "markdown": "md", "html": "html", "htm": "html", "jsonl": "jsonl"}


async def export(call: Invocation) -> None:
    session = call.session
    session.catch_up()
    if not session.log.parents:
        raise UsageError("This session is empty, so there is nothing to export.")
    if not (argument := call.argument or await call.pick("Format", FORMATS, "/export FORMAT or /export FILE")):
        return
    word, rest = first_word(argument)
    if kind := _SUFFIXES.get(word.lower()):
        path = _destination(call, rest) if rest else _unused(session, kind)
    elif kind := _SUFFIXES.get(unquoted(argument).rpartition(".")[2].lower()):
        path = _destination(call, argument)
    else:
        raise UsageError("Write /export md, html or jsonl, or give a file with one of those endings.")
    text = "".join(f"{line}\n" for line in export_lines(session.log)) if kind == "jsonl" else _document(session, kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise UsageError(f"{path} already exists. Give another name.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
    shown = session.workspace.show(path) if session.workspace.folder.is_dir() else str(path)
    call.say(f"Exported to {code(shown)}.")


async def import_session(call: Invocation) -> None:
    if not call.argument:
        raise UsageError("Write /import FILE, with a file from `/export jsonl`.")
    path = call.path(call.argument)
    name = call.session.workspace.show(path)
    if not os.path.isfile(path):
        raise UsageError(f"There is no file {name}. Give one that `/export jsonl` wrote.")
    if path.stat().st_size > MAX_IMPORT_BYTES:
        raise UsageError(f"{name} is over the limit of {MAX_IMPORT_BYTES >> 30} GiB.")
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{name} cannot be read: {error}.") from None
    new = start_like(call)
    import_lines(new.log, text, name)
    call.say(f"Imported as session `{new.id}`.")
    call.switch(new)


def _document(session: Session, kind: str) -> str:
    from loop_server.render.html import page_html
    from loop_server.render.transcript import Transcript

    log, transcript = session.log, Transcript(with_prompts=True)
    for event in replay(log, log.path(log.head), session.toolbox.own):
        transcript.add(event)
    title = log.info().title
    return page_html(title, transcript.html()) if kind == "html" else f"# {escaped(title)}\n\n{transcript.markdown()}\n"


def _export_folder(session: Session) -> Path:
    """Return the session's folder or, if that is gone, the one that loop was started in."""
    if session.workspace.folder.is_dir():
        return session.workspace.folder
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("This session's folder is gone, and so is the current one. Give an absolute path.") from None


def _destination(call: Invocation, name: str) -> Path:
    path = call.path(name)
    is_relative = not os.path.isabs(os.path.expanduser(unquoted(name)))
    return _export_folder(call.session) / unquoted(name) if is_relative else path


def _unused(session: Session, suffix: str) -> Path:
    path, number = _export_folder(session) / f"loop-{session.id}.{suffix}", 1
    while os.path.lexists(path):
        path = path.with_stem(f"loop-{session.id}-{(number := number + 1)}")
    return path


COMMANDS = [
    Command("export", "[md|html|jsonl] [FILE]", "Write this session to a file", export, ("md", "html", "jsonl")),
    Command("import", "FILE", "Open an exported JSONL file as a new session", import_session),
]
