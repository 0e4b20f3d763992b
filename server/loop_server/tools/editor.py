"""The `editor` tool: what the user's other language servers know."""

import re
from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import Field

from loop_server.errors import ToolError
from loop_server.protocol.host import Finding
from loop_server.tools.base import Arguments, Tool, ToolContext, ToolOutput
from loop_server.tools.files.document import MAX_BYTES, Document
from loop_server.tools.files.lookup import file_size, missing_file
from loop_server.tools.files.text import printable, split_lines

MAX_FINDINGS = 100
MAX_NEW_ERRORS = 20
LINE_CHARACTERS = 300


class EditorArguments(Arguments):
    action: Literal["diagnostics", "definition", "references"]
    path: str | None = None
    line: int | None = Field(None, ge=1)
    symbol: str | None = Field(None, description="As written on that line")


class Editor(Tool[EditorArguments]):
    name = "editor"
    description = "Ask the editor's language servers for diagnostics, or about a symbol at a path and line."
    arguments = EditorArguments
    subject = "path"
    only_reads = True

    async def run(self, arguments: EditorArguments, context: ToolContext) -> ToolOutput:
        path = await context.guard.readable(arguments.path) if arguments.path else None
        if arguments.action == "diagnostics":
            found = await context.host.diagnostics(path, wait=path is not None)
            nothing = "No diagnostics. A language server may report only on open files."
        elif path and arguments.line and arguments.symbol:
            before = _text_before(arguments.symbol, _line(path, arguments.line, context))
            places = await context.host.locate(arguments.action, path, arguments.line, before)
            found = [place._replace(text=_quote(place, context)) for place in places[:MAX_FINDINGS]] + places[
                MAX_FINDINGS:
            ]
            nothing = "None found. The editor may have no language server for this file; try grep."
        else:
            raise ToolError(f"{arguments.action} needs `path`, `line` and `symbol`.")
        allowed = [finding for finding in found if finding.path == path or not context.guard.hides(finding.path)]
        allowed = [finding for finding in allowed if not context.guard.withholds(finding.path)]
        return ToolOutput(_listed(allowed, MAX_FINDINGS, context) or nothing)


def new_errors(before: list[Finding], after: list[Finding], context: ToolContext) -> str:
    """For an edit's result. Errors are told apart by their text, since the edit has moved their lines."""
    old, new = Counter(finding.text for finding in before), []
    for finding in after:
        old[finding.text] -= 1
        new += [finding] if old[finding.text] < 0 and finding.text.startswith("error") else []
    return f"The editor now reports:\n{_listed(new, MAX_NEW_ERRORS, context)}" if new else ""


def _listed(findings: list[Finding], limit: int, context: ToolContext) -> str:
    rows = [f"{context.workspace.show(path)}:{line}: {text[:LINE_CHARACTERS]}" for path, line, text in findings[:limit]]
    more = [f"[{len(findings) - limit:,} more. Ask about one file, or use grep.]"] if len(findings) > limit else []
    return printable("\n".join(rows + more))


def _line(path: Path, number: int, context: ToolContext) -> str:
    if (text := context.host.buffers().get(path)) is None:
        if (size := file_size(path, context.workspace)) is None:
            raise missing_file(path, context.workspace)
        text = Document.decoded(path.name, path.read_bytes(), None).text if size <= MAX_BYTES else ""
    return "".join(split_lines(text)[number - 1 : number])


def _quote(place: Finding, context: ToolContext) -> str:
    if not context.guard.opens(place.path):
        return ""
    try:
        return _line(place.path, place.line, context).strip()
    except (ToolError, OSError):
        return ""


def _text_before(symbol: str, line: str) -> str:
    """Of `a.b`, it is `b` that is meant."""
    if not (found := re.search(rf"(?<!\w){re.escape(symbol)}(?!\w)", line)):
        raise ToolError(f"That line has no {symbol!r}. It is: {printable(line.strip()[:LINE_CHARACTERS])}")
    return line[: found.start() + symbol.rfind(".") + 1]
