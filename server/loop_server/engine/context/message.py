"""Grounds a prompt in a snapshot of the workspace, taken as it is sent."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from loop_server.engine.context.attachments import attach, bounded
from loop_server.engine.context.system import stable_facts
from loop_server.errors import UsageError
from loop_server.protocol.editor import EditorContext
from loop_server.protocol.entries import Facts, UserMessage
from loop_server.protocol.events import Notice
from loop_server.protocol.methods import MAX_PROMPT_CHARACTERS, Prompt
from loop_server.protocol.modes import Mode
from loop_server.workspace import encodable

if TYPE_CHECKING:
    from loop_server.engine.session import Session


MODE_FACTS: dict[Mode, str] = {
    "read-only": "read-only (nothing can be changed; a shell writes only to /tmp, and gets no grants)",
    "ask": "ask (the user approves each edit and command)",
    "auto": "auto (edits and sandboxed commands just run; grants, secrets, editor settings and outside paths ask)",
    "full": "full (no approvals and no sandbox)",
}


def check_prompt(prompt: Prompt) -> None:
    if not prompt.text.strip():
        raise UsageError("The prompt is empty. Say what loop should do.")
    if not prompt.is_usable:
        raise UsageError(f"A prompt holds at most {MAX_PROMPT_CHARACTERS:,} characters. Put the text in a file.")


async def build_message(session: Session, prompt: Prompt, expansion: str = "") -> UserMessage:
    conversation = session.conversation
    session.choices.note_paths([*prompt.files, *_active_file(session, prompt)], "" if prompt.literal else prompt.text)
    boundary = session.permissions.boundary
    if prompt.files or prompt.attachments or prompt.context or "@" in prompt.text:
        await asyncio.to_thread(boundary.look)
    else:  # only the instructions are read, and a prompt should not wait for a walk of the whole project
        boundary.look(is_deep=False)
    attached = await attach(session, prompt.files, prompt.images)
    message = UserMessage(
        text=encodable(prompt.text),
        expansion=encodable(expansion),
        attachments=[*(bounded(given, session.workspace) for given in prompt.attachments), *attached.attachments],
        images=attached.images,
        seen=attached.seen,
        loop=session.firing.loop.id if session.firing and not prompt.steer else "",
        is_private=session.models.model.is_local,
    )
    stable = stable_facts(session)
    facts = stable | session.instructions.again(conversation.facts) | await changing_facts(session, prompt.context)
    if "@" in (expansion or prompt.text) and not prompt.literal:
        facts |= await _attach_mentions(session, message)
    stable, facts = boundary.withholding.from_data([stable, facts])  # so that they compare equal to those stored
    if conversation.briefing is None:
        message.briefing = stable
    told = conversation.facts | (message.briefing or {})
    message.facts = {
        name: value for name, value in (dict.fromkeys(told, "") | facts).items() if told.get(name, "") != value
    }
    if not prompt.literal:
        session.choices.note_hosts(prompt.text)
    return message


def _active_file(session: Session, prompt: Prompt) -> list[str]:
    if prompt.context is None:
        return []
    from loop_server.engine.context.editor import tab_path

    path = tab_path(prompt.context.active_tab, session.workspace)
    return [str(path)] if path else []


async def changing_facts(session: Session, context: EditorContext | None) -> Facts:
    guard = session.guard("")
    facts = {"date": time.strftime("%Y-%m-%d"), "mode": MODE_FACTS[guard.permissions.mode]}
    can_ask = session.host.can_ask() and (session.firing is None or session.firing.is_attended)
    if not can_ask and guard.permissions.mode != "full":
        allowed = ", ".join(sorted(rule[:80] for rule in session.permissions.rules())[:20]) or "nothing else"
        facts["approvals"] = f"nobody can be asked; already allowed: {allowed}"
    if others := guard.boundary.roots[1:] + guard.boundary.listed_for_reading:
        facts["other folders open to you"] = ", ".join(others)
    facts |= session.host.facts(shares_data=guard.permissions.shares_data)
    for tool in session.toolbox.offered().values():
        facts |= await tool.facts(guard)
    if context or session.config.kind == "ideas":
        from loop_server.engine.context.editor import editor_facts, tab_path
        from loop_server.engine.context.ideas import notes_facts

        context = context or EditorContext()
        facts |= editor_facts(session, context)
        if session.config.kind == "ideas":
            facts |= notes_facts(session, tab_path(context.active_tab, session.workspace))
    return {name: encodable(value) for name, value in facts.items()}


async def _attach_mentions(session: Session, message: UserMessage) -> Facts:
    """Returns the instructions of the folders mentioned."""
    from loop_server.engine.context.mentions import attach_mentions

    mentioned = await attach_mentions(message.expansion or message.text, session.tool_context("mention"))
    message.attachments += mentioned.attachments
    message.images += mentioned.images
    message.seen |= mentioned.seen
    for problem in mentioned.problems:
        session.emit(Notice(text=problem))
    return {name: text for path in mentioned.paths for name, text in session.instructions.for_path(path).items()}
