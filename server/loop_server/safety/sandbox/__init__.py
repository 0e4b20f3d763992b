"""Confines commands: with bubblewrap or Landlock on Linux, and with Seatbelt on macOS."""

from __future__ import annotations

import asyncio
import platform
import socket
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from loop_server.errors import ToolError
from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Confinement, Strength
from loop_server.safety.sandbox import seatbelt
from loop_server.safety.sandbox.home import home_variables, name_pnpm_store, prepare_home
from loop_server.safety.sandbox.layout import Launch, Layout, NoSandboxError, Running
from loop_server.safety.sandbox.network import Gateway
from loop_server.safety.sandbox.policy import plan_layout
from loop_server.safety.sandbox.questions import Questions
from loop_server.safety.sandbox.writes import WriteRules
from loop_server.store.git import ask_git
from loop_server.store.journal import Journal

if TYPE_CHECKING:
    from loop_server.safety.sandbox.linux.backend import Linux
    from loop_server.safety.sandbox.linux.box import Box

APPROVE_EACH = "Approve each command, or run loop in a container of its own with `--mode full`."

Listeners = Sequence[Callable[[bytes], None]]
StartPlain = Callable[[Launch, Listeners], Coroutine[Any, Any, Running]]


@dataclass(frozen=True)
class Request:
    """A command that has been allowed, and what serves it while it runs."""

    launch: Launch
    confinement: Confinement
    questions: Questions
    journal: Journal | None
    listeners: Listeners
    is_background: bool
    unkept: Sequence[str] = ()  # files that a scan could not copy, which the command may therefore not change


@dataclass(frozen=True)
class Confined:
    process: Running
    layout: Layout
    gateway: Gateway
    rules: WriteRules
    uses_own_store: bool  # for pnpm, at a path other than the user's

    async def finish(self) -> None:
        """Call it once the process has ended."""
        self.gateway.close()
        if self.uses_own_store:
            name_pnpm_store(self.layout, for_user=True)
        await self.rules.check_what_git_wrote()


class Sandbox:
    """A session's. Call `probe` before anything else."""

    def __init__(self, boundary: Boundary, start_plain: StartPlain) -> None:
        """`start_plain` starts an ordinary child process, which is all that Seatbelt needs."""
        self.strength: Strength = "none"
        self.description = ""  # what confines commands, or why nothing does and the way out
        self._boundary = boundary
        self._start_plain = start_plain
        self._linux: Linux | None = None
        self._trusted_commits: dict[str, list[str]] = {}
        self._own_ports: set[int] = set()
        self._own_sockets: set[tuple[int, int]] = set()
        self._starting = asyncio.Lock()

    @property
    def follows_changes(self) -> bool:
        """Whether a command's journal is told of each change. Otherwise it takes a scan to find them."""
        return self._linux is not None and self._linux.is_supervised

    async def probe(self) -> None:
        """Find out, once, what holds on this machine."""
        async with self._starting:
            if not self.description:
                try:
                    await asyncio.to_thread(self._probe)
                except NoSandboxError as error:
                    self._linux, self.description = None, f"{error} {APPROVE_EACH}"
                self._boundary.has_private_tmp = self._linux is not None and self._linux.has_mounts

    async def start(self, request: Request) -> Confined:
        async with self._starting:
            try:
                layout, box, environment = await asyncio.to_thread(self._prepare, request)
            except NoSandboxError as error:
                raise ToolError(str(error)) from None
            gateway = Gateway(request.questions, request.confinement, self._own_ports)
            rules = WriteRules(
                *(layout, request.confinement, request.journal, request.questions, self._trusted_commits),
                is_background=request.is_background,
            )
            launch = replace(request.launch, environment=environment)
            uses_own_store = environment["HOME"] != layout.home and "pnpm" in request.questions.command
            if uses_own_store:
                name_pnpm_store(layout, for_user=False)
            try:
                if box:
                    process = await self._start_in_box(box, launch, request, gateway, rules)
                else:
                    process = await self._start_under_seatbelt(launch, request, gateway, layout)
            except BaseException:
                gateway.close()
                raise
            return Confined(process, layout, gateway, rules, uses_own_store)

    async def close(self) -> None:
        if self._linux:
            await asyncio.to_thread(self._linux.close)

    def _probe(self) -> None:
        system = platform.system()
        if system not in ("Linux", "Darwin"):
            raise NoSandboxError(f"There is no sandbox for {system}. On Windows, run loop inside WSL 2.")
        layout = plan_layout(self._boundary, Confinement(False, frozenset()))
        prepare_home(self._boundary, layout, is_mounted=True, has_secrets=False)
        if system == "Darwin":
            seatbelt.check(layout)
            self.strength, self.description = "whole", "Commands are confined by Seatbelt."
        else:
            from loop_server.safety.sandbox.linux.backend import Linux

            self._linux = self._linux or Linux(layout.workspace.root)
            self._linux.box_for(layout)
            self.strength, self.description = self._linux.strength, self._linux.describe()

    def _prepare(self, request: Request) -> tuple[Layout, Box | None, dict[str, str]]:
        layout = plan_layout(self._boundary, request.confinement)
        layout.guarded += request.unkept
        layout.own_sockets = self._own_sockets
        has_mounts = self._boundary.has_private_tmp
        is_mounted = has_mounts and layout.can_mount_home
        prepare_home(self._boundary, layout, is_mounted=is_mounted, has_secrets="secrets" in request.confinement.grants)
        if "git" in request.confinement.grants:
            self._note_trusted_commits()
        tmp = "/tmp" if has_mounts else str(layout.workspace.private_tmp)
        environment = home_variables(layout, request.launch.environment, is_mounted=is_mounted, tmp=tmp)
        return layout, self._linux.box_for(layout) if self._linux else None, environment

    def _note_trusted_commits(self) -> None:
        for repository in self._boundary.repositories:
            if repository.common not in self._trusted_commits:
                arguments = (f"--git-dir={repository.private}", "rev-list", "--no-walk", "--all", "--reflog")
                listing = ask_git(self._boundary.workspace.root, *arguments) or b""
                self._trusted_commits[repository.common] = listing.decode().split()

    async def _start_in_box(
        self, box: Box, launch: Launch, request: Request, gateway: Gateway, rules: WriteRules
    ) -> Running:
        from loop_server.safety.sandbox.linux.ports import Ports
        from loop_server.safety.sandbox.linux.supervisor import Supervisor

        assert self._linux
        make_socket = box.make_socket if box.recipe.has_own_network else None
        command, supervisor = box.new_command(), None
        try:
            if command.proxy_socket and make_socket:
                launch = await _through_proxy(launch, gateway, command.proxy_socket)
            elif command.proxy_socket:
                command.proxy_socket.close()
        except BaseException:
            command.dismiss()
            raise
        if box.recipe.is_supervised:
            ports = Ports(gateway, make_socket, publishes=request.is_background)
            supervisor = Supervisor(rules, gateway, ports, has_mounts=self._linux.has_mounts)
        command.run(launch, supervisor, request.listeners)
        return command

    async def _start_under_seatbelt(
        self, launch: Launch, request: Request, gateway: Gateway, layout: Layout
    ) -> Running:
        closed_ports = await asyncio.to_thread(seatbelt.ports_of_other_programs)  # before the proxy is one of them
        if not layout.has_network:
            launch = await _through_proxy(launch, gateway, socket.socket())
        return await self._start_plain(seatbelt.confine(launch, layout, closed_ports), request.listeners)


async def _through_proxy(launch: Launch, gateway: Gateway, listener: socket.socket) -> Launch:
    listener.bind(("127.0.0.1", 0))
    variables = await gateway.serve_proxy(listener)
    environment = {name: value for name, value in launch.environment.items() if name.lower() != "all_proxy"}
    return replace(launch, environment=environment | variables)
