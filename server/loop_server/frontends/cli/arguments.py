"""The command line's definition."""

import argparse
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from loop_server import __version__
from loop_server.protocol.modes import MODES, THINKING_LEVELS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.match(r"""argument COMMAND: invalid choice: ('[^']*|"[^"]*) """, message):  # several words, in quotes
            self.exit(2, "loop: To send a prompt, write `loop run PROMPT`.\n")
        super().error(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="loop", description="An AI coding and data agent.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"loop {__version__}")
    _add_folder(parser)
    _add_session_options(parser)
    parser.set_defaults(
        cwd=Path(), model=None, session=None, resume_latest=False, agent=None, mode=None, thinking=None, datasource=None
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        _add_folder(added)
        return added

    run = command("run", "run one prompt or slash command, and print the answer")
    run.add_argument("prompt", metavar="PROMPT", help="`-` reads it from stdin; otherwise piped input is attached")
    _add_session_options(run)
    run.add_argument("--max-steps", type=_positive, metavar="N", help="stop after this many model calls")
    run.add_argument("--max-cost", type=_dollars, metavar="USD", help="make no more calls once this run has cost this")
    run.add_argument("--attach", action="append", default=[], metavar="FILE", help="send an image or other file too")
    run.add_argument("--json", action="store_true", help="print events, one JSON object a line")
    sessions = command("sessions", "list this folder's sessions")
    sessions.add_argument(
        "--moved-from", type=Path, metavar="OLD_PATH", help="first bring over what this folder had at that path"
    )
    sessions.add_argument("--json", action="store_true", help="print JSON")
    models = command("models", "list the models that can be chosen")
    models.add_argument("--refresh", action="store_true", help="ask every source again, and wait for slow ones")
    models.add_argument("--json", action="store_true", help="print JSON")
    cost = command("cost", "show what has been spent")
    cost.add_argument("audit", nargs="?", choices=["audit"], help="check the ledger against the transcripts")
    cost.add_argument("--session", metavar="ID", default=argparse.SUPPRESS, help="instead of the folder's latest")
    cost.add_argument("--json", action="store_true", help="print JSON")
    command("login", "save a provider's key, typed or piped in").add_argument("provider", nargs="?", metavar="PROVIDER")
    command("logout", "remove a saved key").add_argument("provider", nargs="?", metavar="PROVIDER")
    loops = command("loops", "list this workspace's recurring prompts, stop one, or run them with no editor open")
    loops.add_argument("action", nargs="?", choices=["stop", "run"])
    loops.add_argument("id", nargs="?", metavar="ID", help="of the loop to stop")
    loops.add_argument("--all", action="store_true", help="list stopped ones too")
    loops.add_argument("--json", action="store_true", help="print JSON")
    datasource = command("datasource", "list, add, test or remove datasources, or choose the one for new sessions")
    datasource.add_argument("action", nargs="?", choices=["list", "add", "test", "use", "remove"])
    datasource.add_argument("name", nargs="?", metavar="NAME", help="of the datasource")
    datasource.add_argument("url", nargs="?", metavar="URL|PATH", help="to add; a password goes to the keychain")
    datasource.add_argument("--json", action="store_true", help="print the list as JSON")
    trust = command("trust", "let this project's own settings, MCP servers and agents' models take effect")
    trust.add_argument("--revoke", action="store_true", help="ignore it again")
    command("storage", "show what loop keeps on disk").add_argument("--json", action="store_true", help="print JSON")
    command("doctor", "check the settings, the model, the store and the sandbox")
    man = command("man", "show the manual")
    man.add_argument("--install", action="store_true", help="write it to your manpath")
    completion = command("completion", "print a shell's completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])
    completion.add_argument("words", nargs="*", default=[], help=argparse.SUPPRESS)
    serve = command("serve", "serve the chat as a web page, on this machine only")
    serve.add_argument("--port", type=_port, metavar="N", help="instead of serve.port; 0 takes any that is free")
    rpc = command("rpc", "serve JSON-RPC on stdio, one message a line")
    rpc.add_argument("--socket", nargs="?", const="", metavar="PATH", help="on a Unix socket instead, to many clients")
    command("acp", "serve the Agent Client Protocol on stdio, for Zed, JetBrains and Jupyter AI")
    lsp = command("lsp", "serve the Language Server Protocol on stdio")
    lsp.add_argument("--stdio", action="store_true", help="the default; many clients pass it")
    return parser


def _add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cwd", type=Path, metavar="DIR", default=argparse.SUPPRESS, help="work in this folder")


def _add_session_options(parser: argparse.ArgumentParser) -> None:
    """With no defaults of their own, they may stand before or after the command."""
    group = parser.add_argument_group("session", argument_default=argparse.SUPPRESS)
    group.add_argument("--model", metavar="PROVIDER/MODEL", help="or `local` for the embedded one")
    which = group.add_mutually_exclusive_group()
    which.add_argument("--session", metavar="ID", help="go on with this session")
    which.add_argument("--continue", dest="resume_latest", action="store_true", help="go on with the folder's latest")
    group.add_argument("--agent", metavar="NAME", help="default, plan, data-analyst or one of your own")
    group.add_argument("--mode", choices=MODES, help="what loop may do unasked")
    group.add_argument("--thinking", choices=THINKING_LEVELS, help="how hard the model thinks")
    group.add_argument("--datasource", metavar="NAME|URL|PATH", help="the database or files that SQL runs on")
    group.add_argument("--allow", action="append", metavar="RULE", help="allow this unasked, such as `grant git`")
    group.add_argument(
        "--add-dir", dest="add_dirs", action="append", type=_folder, metavar="DIR", help="work in this folder too"
    )


def _folder(text: str) -> str:
    if not os.path.isdir(folder := os.path.abspath(os.path.expanduser(text))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return folder


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def _dollars(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (amount := float(text)) < float("inf"):
            return amount
    raise argparse.ArgumentTypeError(f"{text!r} is not an amount in dollars, such as 0.50")
