"""`@path`, `@folder` and `@path:10-20` attach content, and count as a read."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loop_server.engine.context.attachments import Attached
from loop_server.errors import RefusedError
from loop_server.library.text import is_withheld
from loop_server.protocol.entries import Attachment
from loop_server.tools.base import ToolContext
from loop_server.tools.read import Read
from loop_server.workspace import encodable

MAX_MENTIONS = 50
FOLDER_NAMES = 300
FOLDER_CONTENT_BYTES = 60_000
_MENTION = re.compile(r'(?<![^\s(\[])@(?:"(?P<quoted>[^"\n]+)"(?P<after>\S*)|(?P<bare>\S+))')
_LINES = re.compile(r"(?::|#L)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9}))?$")
_TRAILING = ".,;:!?)]'\""


@dataclass
class Mentioned(Attached):
    paths: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


async def attach_mentions(text: str, context: ToolContext) -> Mentioned:
    """An `@word` that names no file, such as a decorator, is just text."""
    mentioned = Mentioned()
    found = list(dict.fromkeys(_mentions(text, context)))
    if len(found) > MAX_MENTIONS:
        mentioned.problems.append(f"Only the first {MAX_MENTIONS} mentions were attached.")
    for name, first, last in found[:MAX_MENTIONS]:
        path = Path(os.path.realpath(context.workspace.locate(name)))
        mentioned.paths.append(path)
        if path.is_dir():
            try:
                await _attach_folder(await context.guard.readable(name, for_shape=True), context, mentioned)
            except RefusedError as refusal:
                mentioned.problems.append(f"@{name} was not attached. {refusal}")
        else:
            lines = {"offset": min(first, last), "limit": abs(last - first) + 1} if first else {}
            output = await Read().call({"path": name, **lines}, context)
            mentioned.add(f"{name}:{first}-{last}" if first else name, output)
            if output.status != "done":
                mentioned.problems.append(f"@{name} was not attached. {output.text}")
    return mentioned


def _mentions(text: str, context: ToolContext) -> Iterator[tuple[str, int, int]]:
    """Each name with its first and last line, which are 0 for the whole file."""

    def exists(name: str) -> bool:
        if not name.strip("/") or not name.isprintable():
            return False
        path = context.workspace.locate(name)
        return os.path.exists(path) or Path(os.path.realpath(path)) in context.host.buffers()

    for mention in _MENTION.finditer(text):
        whole = mention["bare"] or mention["quoted"] + mention["after"]
        trimmed = whole.rstrip(_TRAILING).removesuffix("'s")
        if name := next((name for name in (whole, trimmed) if exists(name)), ""):
            yield name, 0, 0
        elif (lines := _LINES.search(trimmed)) and exists(name := trimmed[: lines.start()]):
            yield name, max(int(lines["first"]), 1), max(int(lines["last"] or lines["first"]), 1)


async def _attach_folder(folder: Path, context: ToolContext, mentioned: Mentioned) -> None:
    """Its unignored files by name, and the content of as many as fit, shallowest first."""
    from loop_server.tools.search.files import list_files

    names = sorted(await list_files(context.workspace, folder), key=lambda name: name.count("/"))
    room, contents = FOLDER_CONTENT_BYTES, []
    for path in (folder / name for name in names[:FOLDER_NAMES]):
        if (
            os.path.isfile(path)
            and path.stat().st_size <= room
            and not is_withheld(path, context.workspace, context.guard.permissions.secrets)
        ):
            output = await Read().call({"path": str(path)}, context)
            if output.status == "done" and not output.images:
                contents.append(Attachment(name=context.workspace.show(path), text=output.text))
                mentioned.seen |= output.seen
                room -= len(output.text)
    listing = [encodable(name) for name in sorted(names[:FOLDER_NAMES])]
    if len(contents) < len(names):
        listing.append(f"[Of its {len(names):,} files, {len(contents)} are attached. Find and read the others.]")
    mentioned.attachments += [Attachment(name=f"{context.workspace.show(folder)}/", text="\n".join(listing)), *contents]
