"""An ideas workspace: its notes as facts, and a list-shaped answer as a proposal."""

from __future__ import annotations

import os
import re
from pathlib import Path
from textwrap import dedent
from typing import TYPE_CHECKING

from loop_server.library.instructions import INSTRUCTION_FILES
from loop_server.library.text import cut, is_withheld, read_unasked
from loop_server.protocol.entries import Facts
from loop_server.protocol.views import Idea, ProposalView

if TYPE_CHECKING:
    from markdown_it.token import Token

    from loop_server.engine.session import Session

NOTE_BYTES = 16_000
EXCERPT_CHARACTERS = 200
ALL_EXCERPTS_CHARACTERS = 12_000
MAX_SIBLINGS = 500
TITLE_CHARACTERS = 60
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[[ x]\]\s+)?")
_TITLE_END = re.compile(r"(?<=\w)\*\*|[:.!?](?:\s|$)|\s[-\u2013\u2014]\s|\n")


def is_note(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".md", ".markdown")


def notes_facts(session: Session, active: Path | None) -> Facts:
    active = active if is_note(active) else None
    folder = active.parent if active else session.workspace.folder
    buffered = {path for path in session.host.buffers() if path.parent == folder}
    siblings = sorted(
        path
        for path in {*folder.glob("*"), *buffered} - {active}
        if is_note(path) and path.name not in INSTRUCTION_FILES
    )
    room = min(EXCERPT_CHARACTERS, ALL_EXCERPTS_CHARACTERS // max(len(siblings), 1))
    lines = [
        f"- {session.workspace.show(path)}: {' '.join(_text(session, path, 2000).split())[:room]}\n"
        for path in siblings[:MAX_SIBLINGS]
    ]
    if len(siblings) > MAX_SIBLINGS:
        lines.append(f"[and {len(siblings) - MAX_SIBLINGS:,} more: grep for an idea before you propose it]\n")
    body = f"{session.workspace.show(active)}\n\n{_text(session, active, NOTE_BYTES)}" if active else ""
    return {"active note": body, "how the other notes begin": "".join(lines)}


def proposal_in(answer: str) -> ProposalView | None:
    """An answer is list-shaped if it has two or more items, and they make up most of it."""
    from markdown_it import MarkdownIt

    lines = answer.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    items = [lines[start:end] for start, end in _item_spans(MarkdownIt().parse(answer))]
    texts = [f"{_BULLET.sub('', first, count=1)}\n{dedent(chr(10).join(rest))}".strip() for first, *rest in items]
    if len(texts := [text for text in texts if text]) < 2 or sum(map(len, items)) < sum(map(bool, lines)) / 2:
        return None
    return ProposalView(ideas=[Idea(title=_title(text), text=text) for text in texts])


def _item_spans(tokens: list[Token]) -> list[list[int]]:
    """Models often leave an item's paragraphs unindented. Those that lie between items belong to the one above."""
    spans: list[list[int]] = []
    loose: list[list[int]] = []  # blocks since the last item
    most_loose, is_open = 0, False
    for token in tokens:
        if token.map and token.type == "list_item_open" and token.level == 1:
            if loose:
                spans[-1][1], most_loose = loose[-1][1], max(most_loose, len(loose))
            spans.append(list(token.map))
            loose, is_open = [], True
        elif token.type == "heading_open" and token.level == 0:
            is_open = False
        elif token.map and token.level == 0 and is_open and not token.type.endswith("list_open"):
            loose.append(token.map)
    if own := loose[:most_loose]:  # the rest is a closing remark
        spans[-1][1] = own[-1][1]
    return spans


def _title(text: str) -> str:
    words = re.sub(r"[*`#\[\]]", "", _TITLE_END.split(text, maxsplit=1)[0]).strip()
    return (words if len(words) <= TITLE_CHARACTERS else words[:TITLE_CHARACTERS].rsplit(" ", 1)[0]) or "Idea"


def _text(session: Session, path: Path, limit: int) -> str:
    secrets = session.permissions.secrets
    buffer = session.host.buffers().get(Path(os.path.realpath(path)))
    if buffer is None or is_withheld(path, session.workspace, secrets):
        return read_unasked(path, session.workspace, secrets, limit) or ""
    return cut(buffer, limit)
