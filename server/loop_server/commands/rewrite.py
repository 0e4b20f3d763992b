"""`/rewrite`: an editor's inline edit. It is one call to the model, with no tools and none of the conversation."""

import asyncio
import os
import re
from dataclasses import replace
from pathlib import Path

from loop_server.commands.base import Command, Invocation
from loop_server.engine.context.system import stable_facts
from loop_server.engine.summaries import ask_once
from loop_server.errors import UsageError
from loop_server.protocol.entries import Note, facts_text
from loop_server.providers.base import Prefix
from loop_server.render.markdown import escaped
from loop_server.tools.files.document import Document, buffer_bytes, digest
from loop_server.tools.files.text import split_lines, with_lf

SURROUNDING_CHARACTERS = 12_000  # on each side
MAX_SELECTION_CHARACTERS = 40_000
SYSTEM = (
    "You rewrite the selected lines of a file as instructed. Reply with one fenced code block and nothing else: the"
    " whole replacement for those lines, indented as it must be in the file. Change only what was asked."
)
_FENCED = re.compile(r"^(?P<fence>`{3,})[^`\n]*\n(?P<code>.*)^(?P=fence)[ \t]*$", re.DOTALL | re.MULTILINE)


async def rewrite(call: Invocation) -> None:
    from loop_server.engine.context.editor import tab_path
    from loop_server.tools.files.change import Revision, change_file

    session, context = call.session, call.prompt.context
    named = tab_path(context.active_tab, session.workspace) if context else None
    text = session.host.buffers().get(Path(os.path.realpath(named))) if named else None
    if not (call.argument and named and context and context.selection and context.selection.start_line) or text is None:
        raise UsageError("Select lines of a file in the editor, and write /rewrite INSTRUCTION.")
    first = context.selection.start_line
    last = max(context.selection.end_line or first, first)
    lines = split_lines(Document.of_buffer(named.name, text).text)
    above, selected, below = "".join(lines[: first - 1]), "".join(lines[first - 1 : last]), "".join(lines[last:])
    if len(selected) > MAX_SELECTION_CHARACTERS:
        raise UsageError(
            f"An inline edit takes at most {MAX_SELECTION_CHARACTERS:,} characters. Ask in the chat instead."
        )
    session.choices.refresh()
    async with session.exclusive():
        session.agent = session.library.agent(session.choices.agent)
        guard = session.guard("rewrite")
        guard.refuse_if_read_only()
        session.choices.note_paths([str(named)])
        await asyncio.to_thread(guard.boundary.look)
        path = await guard.readable(str(named))
        name = session.workspace.show(path)
        facts = stable_facts(session) | session.instructions.for_path(path)
        rules = facts_text(
            {key: value for key, value in facts.items() if key.startswith(("instructions", "remembered"))}
        )
        file = f"{above[-SURROUNDING_CHARACTERS:]}<selection>\n{selected}</selection>\n{below[:SURROUNDING_CHARACTERS]}"
        request = f'{rules}\n\n<file name="{name}">\n{with_lf(file)}\n</file>\n\n{call.argument}'.lstrip()
        reply, charge = await ask_once(
            session, await session.models.provider(), Prefix(SYSTEM, ()), session.without_keys(request), "step"
        )
        session.record(
            Note(title="The user asked for an inline edit", text=f"{name}:{first}-{last}: {call.argument}"), charge
        )
        if not (block := _FENCED.search(with_lf(reply))):
            raise UsageError(f"The model gave no whole replacement, so nothing was changed. It said: {reply[:500]}")
        code = block["code"] if selected.endswith(("\n", "\r")) or not selected else block["code"].removesuffix("\n")
        revised = above + code.replace("\n", "\r\n" if "\r\n" in text else "\n") + below
        tools = session.tool_context("rewrite", session.new_checkpoints())
        tools = replace(tools, seen={str(path): digest(buffer_bytes(text))})
        output = await change_file(str(named), None, lambda _: Revision(revised), tools, may_create=False)
    call.say(escaped(output.text))
    if output.view:
        call.show(output.view)


COMMANDS = [Command("rewrite", "INSTRUCTION", "Rewrite the editor's selection, as a change to keep or undo", rewrite)]
