"""`loop models`, `loop login` and `loop logout`."""

import asyncio
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from getpass import getpass
from itertools import groupby

from loop_server.commands.models import offer_detail
from loop_server.commands.providers import log_in, log_out
from loop_server.config import Config
from loop_server.engine.locating import open_workspace
from loop_server.errors import UsageError
from loop_server.frontends.cli.piped import read_piped
from loop_server.providers.menu import Menu, Offer
from loop_server.providers.vendors import Vendor, vendors
from loop_server.render.terminal import printable
from loop_server.safety.trust import load_config
from loop_server.store.database import Database
from loop_server.store.projects import Project
from loop_server.workspace import Workspace, loop_home


def show_models(arguments: Namespace) -> int:
    with _opened(arguments) as (workspace, database, config):
        offers = asyncio.run(_last_look(Menu(config, workspace, database), refresh=arguments.refresh))
        current = Project(database, workspace.root).preferred_model(config.model)
    if arguments.json:
        print(json.dumps([offer.model_dump() for offer in offers]))
        return 0
    width = min(max(len(offer.name) for offer in offers), 50)
    for group, members in groupby(offers, lambda offer: offer.group):
        lines = (f"  {offer.name:{width}}  {offer_detail(offer, current)}".rstrip() for offer in members)
        print(printable("\n".join([group, *lines])))
    return 0


async def _last_look(menu: Menu, *, refresh: bool) -> list[Offer]:
    offers = await menu.offers(refresh=refresh, is_last_look=True)
    if slow := ", ".join(menu.unanswered()):
        print(printable(f"loop: No answer yet from {slow}. `loop models --refresh` waits longer."), file=sys.stderr)
    return offers


def login(arguments: Namespace) -> int:
    vendor = _vendor(arguments)
    try:
        key = getpass(f"API key for {vendor.title}: ") if _has_terminal() else read_piped(is_expected=True)
    except EOFError:
        key = ""
    print(log_in(vendor, key.strip()))
    return 0


def logout(arguments: Namespace) -> int:
    print(log_out(_vendor(arguments)))
    return 0


def _vendor(arguments: Namespace) -> Vendor:
    with _opened(arguments) as (_, _, config):
        known = vendors(config)
    name = arguments.provider
    if name is None and _has_terminal():
        print(f"Provider ({', '.join(known)}): ", end="", file=sys.stderr, flush=True)
        name = sys.stdin.readline().strip()
    if name not in known:  # it may be a key typed in the wrong place, so it is not repeated
        raise UsageError(f"Write `loop {arguments.command} PROVIDER`, with one of: {', '.join(known)}.")
    return known[name]


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@contextmanager
def _opened(arguments: Namespace) -> Iterator[tuple[Workspace, Database, Config]]:
    with closing(Database(loop_home())) as database:
        workspace = open_workspace(database, arguments.cwd)
        yield workspace, database, load_config(workspace, Project(database, workspace.root))[0]
