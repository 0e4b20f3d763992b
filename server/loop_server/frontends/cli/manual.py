"""`loop man`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from loop_server import __version__
from loop_server.commands.registry import BUILT_IN
from loop_server.frontends.cli.arguments import build_parser
from loop_server.frontends.cli.definition import parameters, subcommands
from loop_server.providers.vendors import VENDORS

Section = tuple[str, list[tuple[str, str]]]  # a title, and paragraphs that may each have a term

DESCRIPTION = (
    "loop reads, edits and runs code, and answers questions about data with SQL. With no command it opens the terminal"
    " UI. The same sessions open in an editor, a notebook and a browser. Its shell runs in a sandbox, and the mode sets"
    " what it may do unasked."
)
EXIT_STATUSES = {"0": "finished", "1": "an error", "2": "bad usage", "3": "a limit was reached", "130": "interrupted"}
FILES = {
    "~/.loop/config.toml": "your settings",
    "~/.loop/AGENTS.md": "your instructions for every project",
    "~/.loop/store.sqlite": "sessions, loops and the cost ledger",
    "~/.loop/history.sqlite": "what files held before the agent changed them, for /undo",
    ".loop/config.toml": "a project's settings, once `loop trust` has been run there",
}


def manual(arguments: Namespace) -> int:
    sections = list(_sections(build_parser()))
    if arguments.install:
        folder = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "man"
        (folder / "man1").mkdir(parents=True, exist_ok=True)
        (folder / "man1/loop.1").write_text(_roff(sections), encoding="utf-8")
        print(f"Wrote {folder}/man1/loop.1. If `man loop` does not find it, add {folder} to MANPATH.")
    elif not (sys.stdout.isatty() and _page(_roff(sections))):
        print(_plain(sections))
    return 0


def _page(roff: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "loop.1")).write_text(roff, encoding="utf-8")
        return bool(shutil.which("man")) and subprocess.run(["man", str(path)]).returncode == 0


def _sections(parser: ArgumentParser) -> Iterator[Section]:
    shared = {tuple(action.option_strings) for action in parameters(parser)}
    yield "NAME", [("", f"loop - {parser.description}")]
    yield "SYNOPSIS", [("", "loop [OPTIONS] [COMMAND]")]
    yield "DESCRIPTION", [("", DESCRIPTION)]
    yield "OPTIONS", list(map(_item, parameters(parser)))
    yield "COMMANDS", [item for command in subcommands(parser).values() for item in _command_items(command, shared)]
    yield (
        "SLASH COMMANDS",
        [(f"/{name} {one.arguments}".strip(), one.summary) for name, one in sorted(BUILT_IN.items())],
    )
    keys = [(name, f"the key for {vendor.title}") for vendor in VENDORS.values() for name in vendor.key_variables]
    yield "ENVIRONMENT", [("LOOP_HOME", "where loop keeps its files, in place of ~/.loop"), *keys]
    yield "FILES", list(FILES.items())
    yield "EXIT STATUS", list(EXIT_STATUSES.items())


def _command_items(command: ArgumentParser, shared: set[tuple[str, ...]]) -> Iterator[tuple[str, str]]:
    own = [action for action in parameters(command) if tuple(action.option_strings) not in shared]
    words = (f"[{_item(one)[0]}]" if one.option_strings or one.nargs in ("?", "*") else _item(one)[0] for one in own)
    details = "".join(f" {_item(action)[0]}: {action.help}." for action in own if action.help)
    summary = command.description or ""
    yield " ".join([command.prog, *words]), f"{summary[:1].upper()}{summary[1:]}.{details}"
    for inner in subcommands(command).values():
        yield from _command_items(inner, shared)


def _item(action: Action) -> tuple[str, str]:
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    if action.option_strings:
        value = "" if action.nargs == 0 else f"[{value}]" if action.nargs == "?" else value
    return f"{', '.join(action.option_strings)} {value}".strip(), action.help or ""


def _roff(sections: list[Section]) -> str:
    def escaped(text: str) -> str:
        return "\\&" + re.sub(
            r"[^ -~]", lambda odd: f"\\[u{ord(odd[0]):04X}]", text.replace("\\", "\\e").replace("-", "\\-")
        )

    lines = [f'.TH LOOP 1 "" "loop {__version__}"', ".nh", ".ad l"]
    for title, items in sections:
        lines.append(f".SH {title}")
        for term, text in items:
            lines += [".TP", f"\\fB{escaped(term)}\\fR", escaped(text)] if term else [escaped(text)]
    return "\n".join(lines) + "\n"


def _plain(sections: list[Section]) -> str:
    lines = []
    for title, items in sections:
        lines += ["", title]
        for term, text in items:
            indent = " " * (8 if term else 4)
            lines += [f"    {term}"] * bool(term) + textwrap.wrap(
                text, 79, initial_indent=indent, subsequent_indent=indent
            )
    return "\n".join(lines[1:])
