"""`/notes`: the two actions of an ideas workspace's proposal card."""

import os
import re
from pathlib import Path
from textwrap import indent

from loop_server.commands.base import Command, Invocation, first_word, number_in
from loop_server.errors import ToolError, UsageError
from loop_server.protocol.entries import Note, TurnEnd
from loop_server.protocol.views import Idea
from loop_server.render.markdown import code
from loop_server.store.checkpoints import Checkpoints
from loop_server.tools.files.atomic import write_atomically
from loop_server.tools.files.document import Document, buffer_bytes

USAGE = "Write /notes new [NUMBERS], or /notes append [NUMBERS] [to NOTE]."


async def notes(call: Invocation) -> None:
    from loop_server.engine.context.editor import tab_path

    session = call.session
    choice, _, note_name = call.argument.partition(" to ")
    verb, rest = first_word(choice)
    if verb not in ("new", "append"):
        raise UsageError(USAGE)
    active_tab = call.prompt.context.active_tab if call.prompt.context else None
    async with session.exclusive():
        ideas = _chosen_ideas(call, rest.replace(",", " ").split())
        last_active = session.conversation.facts.get("active note", "").partition("\n")[0]
        named = _named_note(call, note_name) if note_name else tab_path(active_tab, session.workspace)
        active = named or (call.path(last_active) if last_active else None)
        try:
            if verb == "new":
                _create(call, ideas, active)
            else:
                await _append(call, ideas, active)
        except (OSError, ToolError) as error:
            raise UsageError(f"The note could not be written: {error}") from None


def _named_note(call: Invocation, name: str) -> Path:
    """Its `.md` may be left out."""
    from loop_server.engine.context.ideas import is_note

    path = call.path(name)
    note = path if is_note(path) else Path(f"{path}.md")
    if not os.path.isfile(note):
        raise UsageError(f"There is no note {call.session.workspace.show(note)}. {USAGE}")
    return note


def _chosen_ideas(call: Invocation, words: list[str]) -> list[Idea]:
    """From the branch's last proposal, or from the one that a card names as `@ENTRY`."""
    log = call.session.log
    card = number_in(words.pop(0)[1:]) if words and words[0].startswith("@") else None
    ends = (log.entry(id) for id in log.path(log.head)[::-1] if log.kinds[id] == "turn_end" and card in (None, id))
    proposal = next((end.proposal for end in ends if isinstance(end, TurnEnd) and end.proposal), None)
    if proposal is None:
        raise UsageError('There is no proposal here. Ask for a list, in a workspace that has kind = "ideas".')
    numbers = list(dict.fromkeys(number_in(word) or 0 for word in words))
    if not all(1 <= number <= len(proposal.ideas) for number in numbers):
        raise UsageError(f"The ideas are numbered 1 to {len(proposal.ideas)}. {USAGE}")
    return [proposal.ideas[number - 1] for number in numbers] or proposal.ideas


def _create(call: Invocation, ideas: list[Idea], active: Path | None) -> None:
    workspace = call.session.workspace
    folder = Path(os.path.realpath(active.parent)) if active else workspace.folder
    folder = folder if folder.is_relative_to(workspace.root) else workspace.folder
    contents: dict[Path, bytes] = {}
    for idea in ideas:
        stem = "-".join(re.findall(r"\w+", idea.title.lower())) or "idea"
        stem += "-note" * (stem in ("agents", "claude", "readme", "guide"))  # these would become instructions
        path, number = folder / f"{stem}.md", 1
        while os.path.lexists(path) or path in contents:
            path = folder / f"{stem}-{(number := number + 1)}.md"
        contents[path] = f"# {idea.title}\n\n{idea.text}\n".encode()
    checkpoints = _begin(call, "The user made notes of your ideas", list(contents))
    for path, content in contents.items():
        checkpoints.record_edit(path, None, content, in_buffer=False)
        write_atomically(path, content)
    call.say(f"Made {', '.join(code(workspace.show(path)) for path in contents)}.")


async def _append(call: Invocation, ideas: list[Idea], note: Path | None) -> None:
    from loop_server.engine.context.ideas import is_note

    session = call.session
    if note is None or not is_note(note):
        raise UsageError(f"No note is open. {USAGE}")
    path = Path(os.path.realpath(note))
    name, buffer = session.workspace.show(path), session.host.buffers().get(path)
    document = Document.decoded(name, path.read_bytes(), None) if buffer is None else Document.of_buffer(name, buffer)
    line_end = "\r\n" if "\r\n" in document.text else "\n"
    bullets = "".join(f"- {indent(idea.text, '  ').lstrip()}\n" for idea in ideas)
    ending = document.text[-4:].replace("\r", "")
    gap = "" if not ending or ending.endswith("\n\n") else "\n" if ending.endswith("\n") else "\n\n"
    text = document.text + (gap + bullets).replace("\n", line_end)
    if buffer is None:
        write_atomically(path, content := document.encode(text))
    else:
        content = buffer_bytes(await session.host.edit_buffer(path, buffer, document.bom + text))
    checkpoints = _begin(call, "The user appended your ideas to a note", [path])
    checkpoints.record_edit(path, document.content, content, in_buffer=buffer is not None)
    call.say(f"Appended to {code(name)}.")


def _begin(call: Invocation, title: str, paths: list[Path]) -> Checkpoints:
    """Tells the model, and makes the change a step that /undo can take back."""
    session = call.session
    session.record(Note(title=title, text="\n".join(f"- {session.workspace.show(path)}" for path in paths)))
    return session.new_checkpoints()


COMMANDS = [
    Command(
        "notes", "new|append [NUMBERS]", "Turn proposed ideas into notes, or add them to one", notes, ("new", "append")
    )
]
