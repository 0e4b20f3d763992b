"""The `read` tool: a page of numbered lines from a file, an editor's buffer, a notebook or a URL."""

import asyncio
import codecs
import io
import os
from pathlib import Path

from pydantic import Field

from loop_server.errors import ToolError
from loop_server.tools import images
from loop_server.tools.base import Arguments, Tool, ToolContext, ToolOutput
from loop_server.tools.fetch import WebPage, fetch, is_url
from loop_server.tools.files.document import MAX_BYTES, Document, digest, new_hash
from loop_server.tools.files.lookup import file_size, missing_file
from loop_server.tools.files.notebook import Notebook, NotNotebookError, is_notebook
from loop_server.tools.files.paging import PAGE_LINES, Page
from loop_server.tools.files.parameters import Encoding, FileName, Text
from loop_server.tools.files.text import BOM, NotTextError, codec_of, printable, refuse_binary, with_lf

CHUNK_BYTES = 256 * 1024


class ReadArguments(Arguments):
    path: FileName
    offset: int = Field(1, ge=0, description="First line, from 1")
    limit: int = Field(PAGE_LINES, ge=1, le=2**31, description="Most lines")
    column: int = Field(1, ge=0, description="First character of each line")
    cell: Text | None = Field(None, description="One notebook cell, with all its output")
    encoding: Encoding | None = Field(None, description="Only for legacy files, e.g. cp1252")

    def new_page(self) -> Page:
        return Page(self.offset or 1, self.limit, self.column or 1)


class Read(Tool[ReadArguments]):
    name = "read"
    description = "Read a text file, image, notebook or http(s) URL. Lines come as `number|text`."
    arguments = ReadArguments
    subject = "path"
    only_reads = True

    def __init__(self) -> None:
        self._fetched: tuple[str, WebPage] | None = None  # so that a URL's later pages continue its first

    async def run(self, arguments: ReadArguments, context: ToolContext) -> ToolOutput:
        if is_url(arguments.path):
            return await self._read_url(arguments, context)
        workspace = context.workspace
        name = context.guard.true_name(arguments.path)
        path = await context.guard.readable(name, for_shape=is_notebook(os.path.realpath(workspace.locate(name))))
        has_outputs = not context.guard.withholds(path)
        if arguments.cell and not is_notebook(path.name):
            raise ToolError(f"{arguments.path} is not a notebook. Leave out `cell`.")
        await context.host.load_buffer(path)
        if (buffer := context.host.buffers().get(path)) is not None:
            return await _read_whole(path, Document.of_buffer(arguments.path, buffer), arguments, has_outputs)
        size = file_size(path, workspace)
        if size is None:
            raise missing_file(path, workspace)
        if path.suffix.lower() in images.SUFFIXES:
            return await _read_image(path, workspace.show(path))
        if not is_notebook(path.name):
            return await _read_stream(path, size, arguments)
        if size > MAX_BYTES:
            context.guard.refuse_if_withheld(path)
            return await _read_stream(path, size, arguments, "[Too large to read as cells, so this is its JSON.]")
        document = Document.decoded(arguments.path, path.read_bytes(), arguments.encoding)
        return await _read_whole(path, document, arguments, has_outputs)

    async def _read_url(self, arguments: ReadArguments, context: ToolContext) -> ToolOutput:
        fetched = self._fetched
        if not (fetched and fetched[0] == arguments.path and max(arguments.offset, arguments.column) > 1):
            fetched = self._fetched = arguments.path, await fetch(arguments.path, context.guard, arguments.encoding)
        return ToolOutput(_page_of(fetched[1].text, arguments, *fetched[1].notes))


async def _read_image(path: Path, name: str) -> ToolOutput:
    with open(path, "rb") as file:
        content = file.read(images.MAX_GIVEN_BYTES + 1)
    image = await asyncio.to_thread(images.prepare_image, content, name)
    return ToolOutput(f"An image, shown at {image.width} by {image.height} pixels.", images=[image])


async def _read_whole(path: Path, document: Document, arguments: ReadArguments, has_outputs: bool) -> ToolOutput:
    text, notes = document.text, []
    if is_notebook(path.name):
        try:
            notebook = await asyncio.to_thread(Notebook.parse, document.text)
            if not has_outputs:
                notes.append("[Outputs are left out: the user keeps data values from you.]")
                for cell in notebook.cells:
                    cell.outputs = []
            text = await asyncio.to_thread(notebook.render, arguments.cell or None)
        except NotNotebookError as error:
            if not has_outputs:
                raise ToolError("It is not a valid notebook, so its outputs cannot be left out.") from None
            notes.append(f"[Shown as plain text, since it is {error}.]")
    return ToolOutput(_page_of(text, arguments, *notes), seen={str(path): digest(document.content)})


async def _read_stream(path: Path, size: int, arguments: ReadArguments, *notes: str) -> ToolOutput:
    """Reads to the end, for the hash and the line count, unless the file is too large to be changed anyway."""
    page, content_hash, is_changeable = arguments.new_page(), new_hash(), size <= MAX_BYTES
    with open(path, "rb") as file:
        chunk = file.read(CHUNK_BYTES)
        characters = codecs.getincrementaldecoder(codec_of(chunk, arguments.encoding))("surrogateescape")
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        try:
            text = decoder.decode(chunk).removeprefix(BOM)
            refuse_binary(text, arguments.path)
            while chunk and (is_changeable or not page.is_full):
                page.feed(text)
                if is_changeable:
                    content_hash.update(chunk)
                if len(chunk) == CHUNK_BYTES:
                    await asyncio.sleep(0)  # lets other work, and a cancel, in
                chunk = file.read(CHUNK_BYTES)
                text = decoder.decode(chunk, final=not chunk)
        except UnicodeError:
            raise NotTextError(arguments.path) from None
    page.feed(text)
    seen = {str(path): content_hash.hexdigest()} if is_changeable else {}
    return ToolOutput(_with_notes(page.render(fed_all=not chunk), *notes), seen=seen)


def _page_of(text: str, arguments: ReadArguments, *notes: str) -> str:
    page = arguments.new_page()
    page.feed(with_lf(text))
    return _with_notes(page.render(), *notes)


def _with_notes(rows: str, *notes: str) -> str:
    shown = printable(rows)
    if shown != rows:
        notes = (*notes, "[\ufffd stands for bytes that did not decode. To see them, name the `encoding`.]")
    return "\n".join([shown, *notes])
