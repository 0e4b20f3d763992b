"""The entry point. Each command's module is imported only when it runs."""

import gc
import os
import sys
from argparse import Namespace
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from loop_server.errors import LoopError, UsageError
from loop_server.frontends.cli.arguments import build_parser

HANDLERS = {
    None: "loop_server.frontends.tui.main:main",
    "run": "loop_server.frontends.cli.run:run",
    "sessions": "loop_server.frontends.cli.sessions:show_sessions",
    "models": "loop_server.frontends.cli.models:show_models",
    "login": "loop_server.frontends.cli.models:login",
    "logout": "loop_server.frontends.cli.models:logout",
    "cost": "loop_server.frontends.cli.cost:show_cost",
    "loops": "loop_server.frontends.cli.loops:loops",
    "datasource": "loop_server.frontends.cli.datasource:datasource",
    "trust": "loop_server.frontends.cli.trust:trust",
    "storage": "loop_server.frontends.cli.storage:show_storage",
    "doctor": "loop_server.frontends.cli.doctor:doctor",
    "man": "loop_server.frontends.cli.manual:manual",
    "completion": "loop_server.frontends.cli.completion:completion",
    "serve": "loop_server.frontends.web.server:serve",
    "rpc": "loop_server.frontends.rpc:serve",
    "acp": "loop_server.frontends.acp.server:serve",
    "lsp": "loop_server.frontends.lsp.server:serve",
}


def main() -> NoReturn:
    arguments = build_parser().parse_args()
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115  # the shell may have closed it
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        setattr(sys, name, stream)
    status = _dispatch(arguments)
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # all is closed by now, and tearing down the interpreter would take longer than a step


def _dispatch(arguments: Namespace) -> int:
    try:
        module, _, function = HANDLERS[arguments.command].partition(":")
        sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own CLI, which loads three libraries
        gc.disable()  # imports make only objects that last
        handler = getattr(import_module(module), function)
        gc.freeze()
        gc.set_threshold(10_000)  # parsing a stream makes many objects, and few cycles
        gc.enable()
        return int(handler(arguments))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 1
    except OSError as error:
        print(f"loop: {error}", file=sys.stderr)
        return 1
    except Exception as error:
        from loop_server.engine.bugs import report_bug
        from loop_server.render.terminal import printable

        print(f"loop: {printable(str(error) if isinstance(error, LoopError) else report_bug(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
