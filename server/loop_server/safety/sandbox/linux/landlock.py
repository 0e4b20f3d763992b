"""Landlock rules: all of the confinement where namespaces are forbidden, and the guard on sockets elsewhere."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.toolchains import SYSTEM
from loop_server.workspace import is_within

# The ABI that brought each of these.
SCOPES_SINCE, SOCKETS_SINCE = 6, 9

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _MAKE_SOCKET = 1, 2, 4, 8, 512
_MAKE_DEVICE, _MOVE, _TRUNCATE, _REACH_SOCKET = 64 | 2048, 1 << 13, 1 << 14, 1 << 16
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _REACH_SOCKET
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")


class Ruleset(NamedTuple):
    """What Landlock is to restrict, as a packed struct, and each path with the rights that are allowed under it."""

    attributes: bytes
    rules: list[tuple[bytes, int]]


def socket_rules(layout: Layout, version: int) -> Ruleset:
    """Return rules that keep the host's Unix sockets out of reach, as far as this kernel can."""
    if version >= SOCKETS_SINCE:
        return _ruleset(_MOVE | _REACH_SOCKET, _ABSTRACT_SOCKETS, [("/", _MOVE), *_agent(layout)])
    needs_scope = version >= SCOPES_SINCE and layout.has_network
    return _ruleset(0, _ABSTRACT_SOCKETS, []) if needs_scope else Ruleset(b"", [])


def all_rules(layout: Layout, version: int, *, is_supervised: bool) -> Ruleset:
    handled = _MOVE - 1 | (_MOVE if version >= 2 else 0) | (_TRUNCATE if version >= 3 else 0)
    writing = handled & ~_MAKE_DEVICE
    private = (str(layout.workspace.private_home), str(layout.workspace.private_tmp))
    rules = [(path, writing) for path in (*_DEVICES, *private)]
    for path in ("/proc", *SYSTEM, *layout.readable):
        rules += _readable(os.path.realpath(path), list(layout.hidden))
    for root in layout.roots:
        if not layout.writable:
            rules += _readable(root, list(layout.hidden))
        else:  # a rule for each file could not cover the files to come, so here the supervisor hides secrets
            rules.append((root, _READ | _MAKE_SOCKET if is_supervised else writing))
    if version >= SOCKETS_SINCE:
        handled |= _REACH_SOCKET
        rules += _agent(layout)
    scopes = _ABSTRACT_SOCKETS | _SIGNALS if version >= SCOPES_SINCE else 0
    return _ruleset(handled, scopes, rules)


def _readable(path: str, hidden: list[str]) -> Iterator[tuple[str, int]]:
    """A rule can only allow, and covers all below it. So a folder with a secret gets a rule for each other entry."""
    inside = [each for each in hidden if is_within(each, path)]
    if not inside:
        yield path, _READ
    elif path not in inside:
        yield path, _READ_FOLDER
        with suppress(OSError):
            for name in os.listdir(path):
                yield from _readable(os.path.join(path, name), inside)


def _agent(layout: Layout) -> list[tuple[str, int]]:
    return [(layout.agent_socket, _REACH_SOCKET)] if layout.agent_socket else []


def _ruleset(handled: int, scopes: int, rules: list[tuple[str, int]]) -> Ruleset:
    attributes = struct.pack("QQQ", handled, 0, scopes) if scopes else struct.pack("Q", handled)
    fitted = [(path, rights & handled & (~0 if os.path.isdir(path) else _OF_FILES)) for path, rights in rules]
    usable = [(path, rights) for path, rights in fitted if rights and not os.path.islink(path)]
    return Ruleset(attributes, [(os.fsencode(path), rights) for path, rights in usable])
