"""Finds and words the lines that match, in a file or a folder."""

import asyncio
import json
import os
from pathlib import Path

from loop_server.errors import ToolError
from loop_server.tools.base import ToolContext, ToolOutput
from loop_server.tools.grep import GrepArguments
from loop_server.tools.search import wording, work
from loop_server.tools.search.buffers import private_copies
from loop_server.tools.search.files import first_files
from loop_server.tools.search.globs import Glob
from loop_server.tools.search.matches import Matcher
from loop_server.tools.search.patterns import Pattern
from loop_server.tools.search.results import Results
from loop_server.tools.search.scope import Scope, locate, missing

MAX_FILES_COUNTED = 1000  # past the offset; beyond these, a total is given as "at least"
_SNIFF_BYTES = 8192


async def run(arguments: GrepArguments, context: ToolContext) -> ToolOutput:
    pattern = Pattern.parse(arguments.pattern, arguments.ignore_case)
    path = await locate(arguments.path, context.guard)
    search = _search_folder if path.is_dir() else _search_file
    async with work.time_limit():
        return ToolOutput("\n".join(await search(path, pattern, arguments, context)))


async def _search_file(path: Path, pattern: Pattern, arguments: GrepArguments, context: ToolContext) -> list[str]:
    text = context.host.buffers().get(path)
    is_utf8 = text is not None or await asyncio.to_thread(_encoding, path, arguments.path) in ("utf-8", "utf-8-sig")
    scope = Scope(context.workspace, path.parent)
    matcher = Matcher(scope, pattern, may_use_ripgrep=is_utf8)
    with private_copies({} if text is None else {path.name: text}) as copies:
        found = await matcher.count_files([copies.get(path.name, path.as_posix())])
        counts = {path.name: sum(found.values())} if found else {}
        rows = await _rows(Results(matcher, counts, copies), arguments)
    return (rows or _no_matches(arguments)) + wording.unreadable(scope)


async def _search_folder(folder: Path, pattern: Pattern, arguments: GrepArguments, context: ToolContext) -> list[str]:
    scope = Scope(context.workspace, folder, Glob(arguments.glob) if arguments.glob else None, arguments.ignored)
    matcher = Matcher(scope, pattern)
    prefix = os.path.join(folder, "")
    was_approved = context.guard.permissions.secrets.covers(folder)  # or else `locate` would have refused

    def is_secret(name: str) -> bool:
        return context.guard.withholds(prefix + name) or (not was_approved and context.guard.hides(prefix + name))

    buffers = dict(context.host.buffers())
    names = {path: path.relative_to(folder).as_posix() for path in buffers if folder in path.parents}
    texts = dict(
        await work.collect(
            (name, buffers[path]) for path, name in names.items() if scope.takes_in(path) and not is_secret(name)
        )
    )
    limit = arguments.offset + MAX_FILES_COUNTED
    counts = await matcher.count_folder(lambda name: name in texts or is_secret(name), limit)
    exact = len(counts) < limit
    with private_copies(texts) as copies:
        in_copies = await matcher.count_files(list(copies.values()))
        counts |= {name: in_copies[copy] for name, copy in copies.items() if copy in in_copies}
        rows = await _rows(Results(matcher, dict(sorted(counts.items())), copies, exact), arguments)
    if not rows:
        rows = [*_no_matches(arguments), "[Binary and secret files were skipped.]"]
        if not context.guard.permissions.shares_data:
            rows.append("[So were all but code, prose and settings, since share_data is off.]")
        if scope.glob and not (await first_files(scope, 1)).total:
            rows.append("[No file fits `glob`. With a /, it must fit the whole path from `path`.]")
        rows += await asyncio.to_thread(wording.passed_over, scope)
    return rows + wording.unreadable(scope)


async def _rows(results: Results, arguments: GrepArguments) -> list[str]:
    if not results.counts:
        return []
    if arguments.files_only:
        return results.files(arguments.offset)
    return await results.lines(arguments.offset, arguments.context)


def _encoding(path: Path, name: str) -> str:
    if not path.exists():
        raise missing(name)
    if not path.is_file():
        raise ToolError(f"{name!r} is a device, pipe or socket. Give a file or folder.")
    with path.open("rb") as file:
        head = file.read(_SNIFF_BYTES)
    encoding = json.detect_encoding(head)
    if "\0" in head.decode(encoding, "replace"):
        raise ToolError(f"{name!r} is a binary file. In `bash`, `grep -a` searches its bytes.")
    return encoding


def _no_matches(arguments: GrepArguments) -> list[str]:
    hints = {r"\|": r" For alternatives write |, not \|.", r"\n": " A pattern matches within one line."}
    return ["No matches." + "".join(hint for sign, hint in hints.items() if sign in arguments.pattern)]
