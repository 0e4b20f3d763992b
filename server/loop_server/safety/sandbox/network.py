"""A command's way to the network: a proxy that asks about each host, and the rule for pushing."""

import asyncio
import ipaddress
import os
import re
import shlex
import socket
import sys
from base64 import b64encode
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from loop_server.network import CONNECT_SECONDS, proxy_for
from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox.questions import Questions

PIPE_BYTES = 256 * 1024
# Hosts that one install needs together, so that the user is asked once.
COMPANIONS = (
    ("pypi.org", "files.pythonhosted.org"),
    ("index.crates.io", "static.crates.io"),
    ("proxy.golang.org", "sum.golang.org"),
    ("rubygems.org", "index.rubygems.org"),
)
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
# GIT_SSH_COMMAND overrides the user's other ways to choose an ssh command, so it has to look them up itself.
_CONFIGURED_SSH = """run() { eval "$(git config core.sshCommand || echo '"${GIT_SSH:-ssh}"')" '"$@"'; }; run"""
# ssh knows no HTTP proxy, so it is given this program to speak through one.
_SSH_RELAY = """
import os, select, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.sendall(f"CONNECT {sys.argv[2]} HTTP/1.1\\r\\n\\r\\n".encode())
reply = b""
while not reply.endswith(b"\\r\\n\\r\\n"):
    reply += link.recv(1) or sys.exit(1)
sources = [0, link] if b" 200 " in reply else sys.exit(reply.decode().splitlines()[0])
while True:
    for ready in select.select(sources, [], [])[0]:
        if ready is link:
            sys.stdout.buffer.write(link.recv(65536) or sys.exit(0))
            sys.stdout.buffer.flush()
        elif data := os.read(0, 65536):
            link.sendall(data)
        else:
            sources.remove(0)
            link.shutdown(socket.SHUT_WR)
"""

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Gateway:
    """Serves one command."""

    def __init__(self, questions: Questions, confinement: Confinement, own_ports: set[int]) -> None:
        """`own_ports` are those of the machine on which the session's commands serve."""
        self.questions = questions
        self.pushes_made: list[str] = []
        self.own_ports = own_ports
        self._claimed_ports: set[int] = set()
        self._confinement = confinement
        self._pushes: dict[int, str] = {}  # the arguments of each `git push`, by its process
        self._servers: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    async def serve_proxy(self, listener: socket.socket) -> dict[str, str]:
        """Return the variables that send a command's requests there."""
        port = listener.getsockname()[1]
        await self.serve(listener, self._proxy)
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        relay = shlex.join([os.path.realpath(sys.executable), "-ISc", "import os; exec(os.environ['LOOP_SSH_RELAY'])"])
        ssh = os.environ.get("GIT_SSH_COMMAND", _CONFIGURED_SSH)
        return {
            **dict.fromkeys(names, f"http://127.0.0.1:{port}"),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1,0.0.0.0"),
            "NODE_USE_ENV_PROXY": "1",
            "LOOP_SSH_RELAY": _SSH_RELAY,
            "GIT_SSH_COMMAND": f"{ssh} -o {shlex.quote(f'ProxyCommand={relay} {port} %h:%p')}",
        }

    async def serve(self, listener: socket.socket, handle: Callable[[Streams], Awaitable[None]]) -> None:
        """Answer a socket's connections until the command ends."""

        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                    await handle((reader, writer))
            finally:
                writer.close()

        server = await asyncio.start_server(lambda *streams: self.spawn(answer(*streams)), sock=listener, backlog=512)
        self._servers.append(server)
        if self._is_closed:
            server.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def claim_port(self, port: int) -> None:
        self._claimed_ports.add(port)
        self.own_ports.add(port)

    def close(self) -> None:
        self.own_ports -= self._claimed_ports
        self._is_closed = True
        for server in self._servers:
            server.close()
        for task in self._tasks:
            task.cancel()

    def note_git(self, process: int, argv: list[str]) -> None:
        """Note a git process that is starting. If it pushes, the command's next connection asks about that."""
        words = iter(argv[1:])
        for word in words:
            if word in _GIT_OPTIONS_WITH_VALUES:
                next(words, None)
            elif not word.startswith("-"):
                if word in ("push", "send-pack") and not self.running_pushes():
                    self._pushes[process] = shlex.join(["push", *words])
                return

    def running_pushes(self) -> list[str]:
        return [arguments for process, arguments in list(self._pushes.items()) if os.path.exists(f"/proc/{process}")]

    async def allows_pushes(self) -> bool:
        """A push cannot be undone. It goes unasked only if a rule names it, or the user has just read this command."""
        is_shown = self._confinement.is_approved and re.search(r"\bgit\b.*\bpush\b", self.questions.command)
        for push in self.running_pushes():
            if not is_shown and not await self.questions.allows("Push, which cannot be undone", f"git {push}", [push]):
                return False
            if push not in self.pushes_made:
                self.pushes_made.append(push)
        return True

    async def allows_host(self, host: str, port: int) -> bool:
        guard = self.questions.guard
        name = host_name(host, port)
        if "grant network" in guard.permissions.rules() and self._confinement.writable:
            return True
        if any(fnmatch(name, pattern.replace("[", "[[]")) for pattern in guard.boundary.settings.hosts):
            return True
        if self.running_pushes() and await self.allows_pushes() and await asyncio.to_thread(self._is_remote, host):
            return True
        names = next((group for group in COMPANIONS if name in group), (name,))
        if not self._confinement.writable:
            self.questions.note(f"[Blocked: {name}. The session is read-only, so its commands have no network.]")
            return False
        if f"connect {name}" in guard.permissions.rules():
            return True
        title = f"Connect to {' and '.join(names)}"
        return await self.questions.allows(title, self.questions.command, [f"connect {each}" for each in names])

    def _is_remote(self, host: str) -> bool:
        boundary = self.questions.guard.boundary
        remotes = {host for each in boundary.repositories for host in boundary.git_settings.remote_hosts(each)}
        return host_name(host, 443) in {host_name(remote, 443) for remote in remotes}

    async def _proxy(self, client: Streams) -> None:
        request, *headers = (await client[0].readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
        try:
            method, target, version = request.split(" ")
            url = urlsplit(f"https://{target}" if method == "CONNECT" else target)
            host, port = (url.hostname or "").rstrip("."), url.port or (443 if url.scheme == "https" else 80)
        except ValueError:
            return await _refuse(client, "400 Bad request")
        if not _HOST.fullmatch(host):
            return await _refuse(client, "400 Bad host")
        if not await self.allows_host(host, port):
            return await _refuse(client, f"403 loop's sandbox blocked {host_name(host, port)}")
        upstream = None if _is_this_machine(host) else proxy_for(url.geturl())
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                server = await (_reach_proxy(urlsplit(upstream)) if upstream else self._reach(host, port))
        except (OSError, ValueError) as error:
            self.questions.note(f"[{host_name(host, port)} is allowed, but did not answer: {error or 'timed out'}.]")
            return await _refuse(client, f"502 {host} did not answer")
        if method == "CONNECT" and not upstream:
            client[1].write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            # One request to a connection, so that a later one cannot go to a host that was not allowed.
            kept = [line for line in headers if not re.match(r"(?i)(proxy-[\w-]+|connection):", line)]
            kept += [] if method == "CONNECT" else ["Connection: close"]
            kept += _login_for(urlsplit(upstream)) if upstream else []
            path = target if upstream else url._replace(scheme="", netloc="").geturl() or "/"
            server[1].write("\r\n".join([f"{method} {path} {version}", *kept, "", ""]).encode("latin-1"))
        return await join(client, server)

    async def _reach(self, host: str, port: int) -> Streams:
        """A name that only a wildcard allowed may be anyone's, so it must not lead to this machine or its network."""
        patterns = self.questions.guard.boundary.settings.hosts
        name = host_name(host, port)
        is_wild = name not in patterns and any(fnmatch(name, each) for each in patterns if each.startswith("*"))
        failure = OSError("it has no address")
        for *_, address in await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM):
            number = ipaddress.ip_address(address[0])
            if is_wild and (number.is_loopback or number.is_link_local or number.is_unspecified):
                failure = OSError(f"it leads to {number}; list it in `hosts` by its whole name")
                continue
            try:
                return await asyncio.open_connection(str(number), port, limit=PIPE_BYTES)
            except OSError as error:
                failure = error
        raise failure


def host_name(host: str, port: int) -> str:
    """Return a host as rules name it. The web's two ports are left out, but never for this machine."""
    if _is_this_machine(host):
        return f"localhost:{port}"
    name = f"[{host}]" if ":" in host else host
    return name if port in (80, 443) else f"{name}:{port}"


async def join(first: Streams, second: Streams) -> None:
    """Copy each connection's bytes to the other, until both have finished or one fails."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while data := await reader.read(PIPE_BYTES):
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        except OSError:
            writer.close()

    try:
        await asyncio.gather(copy(first[0], second[1]), copy(second[0], first[1]))
    finally:
        first[1].close()
        second[1].close()


def _is_this_machine(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


async def _reach_proxy(proxy: SplitResult) -> Streams:
    if proxy.scheme not in ("http", "https"):
        raise OSError('your own proxy is not an HTTP one. The grant "network" lets a command use it directly')
    is_secure = proxy.scheme == "https"
    return await asyncio.open_connection(
        proxy.hostname, proxy.port or (443 if is_secure else 80), ssl=is_secure or None
    )


def _login_for(proxy: SplitResult) -> list[str]:
    login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}"
    return [f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}"] if proxy.username else []


async def _refuse(client: Streams, status: str) -> None:
    client[1].write(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(status) + 1}\r\nConnection: close\r\n\r\n{status}\n".encode()
    )
    await client[1].drain()
