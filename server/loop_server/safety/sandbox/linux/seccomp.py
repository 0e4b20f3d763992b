"""The seccomp filter: the calls that a command may not make, and those that wait for the supervisor."""

import errno
import os
import socket
import struct
from functools import cache

# The number of each call on x86-64 and on ARM64, which lacks the older ones.
CALLS: dict[str, tuple[int, int | None]] = {
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "bind": (49, 200),
    "connect": (42, 203),
    "listen": (50, 201),
    "execve": (59, 221),
}
_OTHER_CALLS = {"socket": (41, 198), "socketpair": (53, 199), "seccomp": (317, 277)}
# The kernel's keyring; io_uring, which acts without system calls; and newer forms of the calls above.
_ABSENT_CALLS = ((248, 217), (249, 218), (250, 219), (425, 425), (437, 437), (452, 452), (463, 463), (466, 466))
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # a column of the tables, and an audit id

_X32_CALLS = 0x40000000
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Which argument says whether the call writes, and with which bits.
_ONLY_IF_WRITING = {
    "open": (1, WRITING_FLAGS),
    "openat": (2, WRITING_FLAGS),
    "access": (1, os.W_OK),
    "faccessat": (2, os.W_OK),
    "faccessat2": (2, os.W_OK),
}

# Classic BPF opcodes, offsets in `struct seccomp_data`, and verdicts.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_CALL, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY, _REFUSE, _ABSENT = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS


def number_of(call: str) -> int | None:
    return (CALLS.get(call) or _OTHER_CALLS[call])[MACHINES[os.uname().machine][0]]


@cache
def compile_filter(families: tuple[int, ...], *, is_supervised: bool, watches_reads: bool) -> bytes:
    """`families` are the kinds of socket that may be made."""
    column, audit_id = MACHINES[os.uname().machine]
    sockets = [_step(_LOAD, _ARGUMENTS)]
    for family in families:
        sockets += _return_if(_IF_EQUAL, family, _ALLOW)
    native = [_step(_LOAD, _CALL), *_return_if(_IF_AT_LEAST, _X32_CALLS, _ABSENT)]
    for numbers in _ABSENT_CALLS:
        native += _return_if(_IF_EQUAL, numbers[column], _ABSENT)
    native += _when(_IF_EQUAL, _OTHER_CALLS["socket"][column], [*sockets, _step(_RETURN, _REFUSE)])
    if socket.AF_UNIX not in families:
        # A connected pair is a pipe, which runtimes need. One end of a datagram pair could still send to any path.
        pair = [_step(_LOAD, _ARGUMENTS + 8), _step(_AND, 0xF)]
        pair += _return_if(_IF_EQUAL, socket.SOCK_STREAM, _ALLOW) + _return_if(_IF_EQUAL, socket.SOCK_SEQPACKET, _ALLOW)
        native += _when(_IF_EQUAL, _OTHER_CALLS["socketpair"][column], [*pair, _step(_RETURN, _REFUSE)])
    for name in CALLS if is_supervised else ():
        if (number := number_of(name)) is not None:
            is_always = name not in _ONLY_IF_WRITING or (watches_reads and name.startswith("open"))
            native += _when(_IF_EQUAL, number, [_step(_RETURN, _NOTIFY)] if is_always else _notify_if_writing(name))
    native.append(_step(_RETURN, _ALLOW))
    return b"".join([_step(_LOAD, _ARCHITECTURE), *_when(_IF_EQUAL, audit_id, native), _step(_RETURN, _ABSENT)])


def _notify_if_writing(name: str) -> list[bytes]:
    argument, bits = _ONLY_IF_WRITING[name]
    return [_step(_LOAD, _ARGUMENTS + 8 * argument), *_return_if(_IF_ANY_BIT, bits, _NOTIFY), _step(_RETURN, _ALLOW)]


def _step(opcode: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", opcode, 0, skip_if_false, value)


def _when(test: int, value: int, steps: list[bytes]) -> list[bytes]:
    return [_step(test, value, len(steps)), *steps]


def _return_if(test: int, value: int, verdict: int) -> list[bytes]:
    return _when(test, value, [_step(_RETURN, verdict)])
