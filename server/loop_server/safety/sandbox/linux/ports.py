"""Joins the sandbox's localhost to the machine's, one port at a time and in either direction."""

import asyncio
import errno
import ipaddress
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from loop_server.safety.sandbox.linux.caller import Caller
from loop_server.safety.sandbox.network import Gateway, Streams, join

MakeSocket = Callable[[int], socket.socket]  # of that family, in the sandbox's network
LISTEN_SECONDS = 0.005  # for a call that was let through to take effect

Address = tuple[str, int]


class Ports:
    """Serves one command. `connect` and `listen` are called from the supervisor's thread."""

    def __init__(self, gateway: Gateway, make_socket: MakeSocket | None, *, publishes: bool) -> None:
        """`make_socket` is None where the command has the machine's network."""
        self._gateway = gateway
        self._questions = gateway.questions
        self._make_socket = make_socket
        self._publishes = publishes
        self._published: set[int] = set()

    def connect(self, caller: Caller, descriptor: int, address: int, size: int) -> bool:
        """Return whether the kernel may make the connection, which it does within the sandbox's own network."""
        target = _address_in(caller.memory(address, min(max(size, 0), 28)))
        if target is None or not caller.is_tcp(descriptor):
            return True
        loop, gateway = self._questions.loop, self._gateway
        if gateway.running_pushes() and not asyncio.run_coroutine_threadsafe(gateway.allows_pushes(), loop).result():
            return False
        if self._make_socket is None:
            return True
        if not ipaddress.ip_address(target[0]).is_loopback:
            advice = 'it was called without the proxy. The grant "network" allows that'
            self._questions.note(f"[Blocked: {target[0]}, port {target[1]}: {advice}.]")
        elif _is_taken(socket.socket, target) and not _is_taken(self._make_socket, target):
            asyncio.run_coroutine_threadsafe(self._reach_out(target), loop).result()
        return True

    def listen(self, caller: Caller, descriptor: int) -> None:
        if self._publishes and caller.is_tcp(descriptor):
            inode = os.stat(f"/proc/{caller.thread}/fd/{descriptor}").st_ino
            self._questions.loop.call_soon_threadsafe(self._gateway.spawn, self._publish(caller.thread, inode))

    async def _reach_out(self, target: Address) -> None:
        """Let the command call a server of the machine's, if the user allows that."""
        assert self._make_socket
        if target[1] not in self._gateway.own_ports and not await self._gateway.allows_host(*target):
            return

        async def forward(client: Streams) -> None:
            await join(client, await asyncio.open_connection(*target))

        listener = self._make_socket(_family(target))
        try:
            _bind(listener, target)
        except OSError:
            listener.close()
            self._questions.note(f'[Port {target[1]} of this machine needs the grant "network".]')
        else:
            await self._gateway.serve(listener, forward)

    async def _publish(self, process: int, inode: int) -> None:
        """Let the user's browser reach a server in the sandbox, on the same port if the machine has it free."""
        inside = None
        for _ in range(20):
            await asyncio.sleep(LISTEN_SECONDS)
            if inside := await asyncio.to_thread(_listening_address, process, inode):
                break
        if inside is None or inside[1] in self._published:
            return
        self._published.add(inside[1])
        port = inside[1]
        if self._make_socket:
            listener = socket.socket()
            try:
                _bind(listener, ("127.0.0.1", port))
            except OSError:
                _bind(listener, ("127.0.0.1", 0))
            port = listener.getsockname()[1]
            await self._gateway.serve(listener, lambda client: self._reach_in(client, inside))
        self._gateway.claim_port(port)
        self._questions.note(f"[It listens on port {inside[1]}. The user can open http://localhost:{port}/.]")

    async def _reach_in(self, client: Streams, inside: Address) -> None:
        assert self._make_socket
        link = self._make_socket(_family(inside))
        try:
            link.setblocking(False)
            await asyncio.get_running_loop().sock_connect(link, inside)
        except BaseException:
            link.close()
            raise
        await join(client, await asyncio.open_connection(sock=link))


def _address_in(raw: bytes) -> Address | None:
    """Read a `struct sockaddr` of either IP version."""
    family = int.from_bytes(raw[:2], "little")
    port = int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET and len(raw) >= 8:
        return _as_address(raw[4:8], port)
    return _as_address(raw[8:24], port) if family == socket.AF_INET6 and len(raw) >= 24 else None


def _as_address(packed: bytes, port: int) -> Address:
    """The address that stands for every address means localhost to whoever connects."""
    number = ipaddress.ip_address(packed)
    number = getattr(number, "ipv4_mapped", None) or number
    return ("127.0.0.1" if number.version == 4 else "::1") if number.is_unspecified else str(number), port


def _listening_address(process: int, inode: int) -> Address | None:
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{process}/net/{table}") as rows:
            for fields in map(str.split, rows):
                if fields[9] == str(inode):
                    number, _, port = fields[1].partition(":")
                    words = [int(number[start : start + 8], 16) for start in range(0, len(number), 8)]
                    return _as_address(struct.pack(f"={len(words)}I", *words), int(port, 16))
    return None


def _family(address: Address) -> int:
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def _bind(listener: socket.socket, address: Address) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(address)


def _is_taken(make_socket: MakeSocket, address: Address) -> bool:
    """Whether something listens at an address in that network. Binding finds out without calling it."""
    with make_socket(_family(address)) as trial:
        try:
            _bind(trial, address)
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
