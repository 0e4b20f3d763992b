"""The steps that every change to a file goes through, whatever the new text is."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from loop_server.errors import ToolError
from loop_server.protocol.questions import Proposed
from loop_server.protocol.views import DiffView
from loop_server.safety.withholding import WITHHELD
from loop_server.tools.base import ToolContext, ToolOutput
from loop_server.tools.editor import new_errors
from loop_server.tools.files.atomic import is_read_only, write_atomically
from loop_server.tools.files.diff import diff_view
from loop_server.tools.files.document import MAX_BYTES, Document, buffer_bytes, digest
from loop_server.tools.files.lookup import file_size, missing_file
from loop_server.tools.files.text import printable
from loop_server.tools.files.unsaved import is_unsaved

_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()  # shared by all sessions in the process


@dataclass(frozen=True)
class Revision:
    text: str
    note: str = ""  # for the model
    diff: DiffView | None = None  # where there is a clearer one than that of the file's own text


Revise = Callable[[Document], Revision]  # runs in a thread, and changes nothing


async def change_file(
    name: str, encoding: str | None, revise: Revise, context: ToolContext, *, may_create: bool
) -> ToolOutput:
    """Check that the model knows the file, revise it, get approval, keep the before-image and save."""
    context.guard.refuse_if_read_only()
    target = _Target(context.guard.true_name(name), context)
    async with _locks.setdefault(target.path, asyncio.Lock()):
        before = await target.load()
        if before is None and not may_create:
            raise missing_file(target.path, context.workspace)
        if before is not None:
            target.require_seen(before)
        document, revision, after, diff = await asyncio.to_thread(_prepare, target.shown, before, encoding, revise)
        if after == before:
            return ToolOutput(f"{target.shown} already has that content. Nothing was changed.")
        proposed = partial(_proposed, target.path, document.text, revision.text) if context.host.is_editor else None
        await context.guard.allow_edit(target.name, diff, proposed)
        known_problems = await context.host.diagnostics(target.path, wait=False) if before is not None else []
        if target.resolve() != target.path or await target.load() != before:
            raise ToolError(f"{target.shown} changed in the meantime, so nothing was written. Read it again.")
        saved = await target.save(before, after)
    sentences = [f"{'Created' if before is None else 'Changed'} {target.shown} (+{diff.added} -{diff.removed})."]
    if revision.note:
        sentences.append(revision.note)
    if isinstance(after, str) and is_unsaved(target.path, after):
        sentences.append("The change is in the editor's buffer; commands see the old file until the user saves it.")
    errors = new_errors(known_problems, await context.host.diagnostics(target.path, wait=True), context)
    return ToolOutput(f"{' '.join(sentences)}\n{errors}".rstrip(), diff, seen={str(target.path): digest(saved)})


def _proposed(path: Path, before: str, after: str) -> Proposed:
    return Proposed(uri=path.as_uri(), before=printable(before), after=printable(after))


def _prepare(
    name: str, before: bytes | str | None, encoding: str | None, revise: Revise
) -> tuple[Document, Revision, bytes | str, DiffView]:
    document = (
        Document.of_buffer(name, before) if isinstance(before, str) else Document.decoded(name, before or b"", encoding)
    )
    revision = revise(document)
    if revision.text.count(WITHHELD) > document.text.count(WITHHELD):
        raise ToolError(f"{WITHHELD} stands for a value that you were not shown. Use edit on the text around it.")
    after = document.bom + revision.text if document.is_open else document.encode(revision.text)
    if len(after) > MAX_BYTES:
        raise _too_large(name)
    return document, revision, after, revision.diff or diff_view(name, document.text, revision.text)


class _Target:
    """The file to change. Its content is a `str` in an editor's buffer, `bytes` on disk, and None if it is absent."""

    def __init__(self, name: str, context: ToolContext) -> None:
        self.name = name
        self._context = context
        self.path = self.resolve()
        self.shown = context.workspace.show(self.path)

    def resolve(self) -> Path:
        return Path(os.path.realpath(self._context.workspace.locate(self.name)))

    async def load(self) -> bytes | str | None:
        await self._context.host.load_buffer(self.path)
        size = file_size(self.path, self._context.workspace)
        if is_read_only(self.path):
            raise ToolError(f"{self.shown} is read-only. Ask the user whether it should be made writable.")
        if (buffer := self._context.host.buffers().get(self.path)) is not None:
            return buffer
        if size is None:
            return None
        if size > MAX_BYTES:
            raise _too_large(self.shown)
        return self.path.read_bytes()

    def require_seen(self, content: bytes | str) -> None:
        """This also keeps secrets: no message or diff is made from content that the model was not allowed to read."""
        seen = self._context.seen.get(str(self.path))
        if seen is None:
            raise ToolError(f"{self.shown} exists and you have not read it. Read it first.")
        if seen != digest(_as_bytes(content)):
            raise ToolError(f"{self.shown} has changed since you read it. Read it again.")

    async def save(self, before: bytes | str | None, after: bytes | str) -> bytes:
        checkpoints = self._context.checkpoints
        assert checkpoints
        if isinstance(before, str) or isinstance(after, str):
            assert isinstance(before, str)
            assert isinstance(after, str)
            saved = buffer_bytes(await self._context.host.edit_buffer(self.path, before, after))
            checkpoints.record_edit(self.path, buffer_bytes(before), saved, in_buffer=True)
            return saved
        is_scratch = self._context.guard.is_scratch(self.path)
        changes = [] if is_scratch else checkpoints.record_edit(self.path, before, after, in_buffer=False)
        writing = asyncio.get_running_loop().run_in_executor(None, write_atomically, self.path, after)
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            await asyncio.wait([writing])  # a write cannot be called back, and the lock must outlast it
            raise
        except OSError as error:
            checkpoints.withdraw_edit(changes)
            raise ToolError(f"{self.shown} could not be written: {error.strerror}.") from error
        return after


def _as_bytes(content: bytes | str) -> bytes:
    return buffer_bytes(content) if isinstance(content, str) else content


def _too_large(name: str) -> ToolError:
    return ToolError(f"{name} is, or would be, over the {MAX_BYTES >> 20} MiB limit for edit and write. Use bash.")
