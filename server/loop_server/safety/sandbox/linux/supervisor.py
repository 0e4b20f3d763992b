"""Answers the system calls that a command's seccomp filter holds back."""

import errno
import fcntl
import os
import select
import stat
import struct
from collections.abc import Callable
from contextlib import suppress

from loop_server.safety.sandbox.linux.caller import Caller
from loop_server.safety.sandbox.linux.file_calls import FileCalls, NotOursError
from loop_server.safety.sandbox.linux.kernel import AT_FDCWD as HERE
from loop_server.safety.sandbox.linux.kernel import AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW
from loop_server.safety.sandbox.linux.open_files import OpenFiles
from loop_server.safety.sandbox.linux.ports import Ports
from loop_server.safety.sandbox.linux.seccomp import number_of
from loop_server.safety.sandbox.network import Gateway
from loop_server.safety.sandbox.writes import WriteRules

IDLE_MILLISECONDS = 2  # after this long with no call, it reads what the command has written
_SET_FLAGS, _WAKE_ON_THIS_CORE = 0x40082104, 1
_CREATING = os.O_CREAT | os.O_WRONLY | os.O_TRUNC

Handler = Callable[[Caller, list[int]], int | None]


class Supervisor:
    """Serves one command, in a thread of its own."""

    def __init__(self, rules: WriteRules, gateway: Gateway, ports: Ports, *, has_mounts: bool) -> None:
        self._journal = rules.journal
        self._questions = rules.questions
        self._gateway = gateway
        self._ports = ports
        self._open_files = OpenFiles(rules.journal) if rules.journal else None
        self._files = FileCalls(rules, self._open_files, has_mounts=has_mounts)
        handlers = _file_handlers(self._files)
        handlers |= {"connect": self._connect, "listen": self._listen, "execve": self._execve}
        self._handlers = {number_of(name): handler for name, handler in handlers.items()}

    def run(self, listener: int, on_done: Callable[[], object]) -> None:
        """Answer calls until the command's last process has gone. It takes over the descriptor."""
        try:
            with suppress(OSError):  # from Linux 6.6
                fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
            self._serve(listener)
        finally:
            os.close(listener)
            with suppress(RuntimeError):  # loop is closing
                on_done()
            if self._open_files:  # last, because the kernel takes milliseconds over it
                self._open_files.close()

    def _serve(self, listener: int) -> None:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        pause = IDLE_MILLISECONDS
        while True:
            has_unread = self._journal and self._journal.has_unread
            if self._open_files and self._open_files.events is not None:
                waiting.register(self._open_files.events, select.POLLIN)
            ready = dict(waiting.poll(pause if has_unread else None))
            pause = IDLE_MILLISECONDS if ready else 0
            if self._open_files and self._open_files.events in ready:
                self._open_files.read_events()
            if ready.get(listener, 0) & select.POLLIN:
                self._answer_one(listener)
            elif listener in ready:
                return
            elif not ready and self._journal:
                self._journal.read_one()

    def _answer_one(self, listener: int) -> None:
        try:
            caller = Caller(listener)
        except OSError:
            return
        try:
            result = self._handlers[caller.number](caller, caller.arguments)
        except NotOursError:
            caller.leave_to_kernel()
        except OSError as error:
            caller.answer(-(error.errno or errno.EIO))
        except Exception as error:  # the call must not wait for ever, whatever has gone wrong
            self._questions.note(f"[The sandbox failed at one of this command's calls: {error!r}]")
            caller.answer(-errno.EIO)
        else:
            if result is not None:
                caller.answer(result)

    def _connect(self, caller: Caller, arguments: list[int]) -> None:
        self._files.refuse_hosts_socket(caller, arguments[1], _int(arguments[2]))
        is_allowed = True
        with suppress(OSError):
            is_allowed = self._ports.connect(caller, _int(arguments[0]), arguments[1], _int(arguments[2]))
        raise NotOursError if is_allowed else OSError(errno.EACCES, "refused")

    def _listen(self, caller: Caller, arguments: list[int]) -> None:
        with suppress(OSError):
            self._ports.listen(caller, _int(arguments[0]))
        raise NotOursError

    def _execve(self, caller: Caller, arguments: list[int]) -> None:
        with suppress(OSError):
            if os.path.basename(caller.text(arguments[0])) == "git":
                self._gateway.note_git(caller.thread, caller.texts(arguments[1]))
        raise NotOursError


def _file_handlers(files: FileCalls) -> dict[str, Handler]:
    """Turn each call's arguments `a` into those of its most general form."""
    return {
        "open": lambda c, a: files.open(c, HERE, a[0], _int(a[1]), _int(a[2])),
        "creat": lambda c, a: files.open(c, HERE, a[0], _CREATING, _int(a[1])),
        "openat": lambda c, a: files.open(c, _int(a[0]), a[1], _int(a[2]), _int(a[3])),
        "mkdir": lambda c, a: files.make(c, HERE, a[0], stat.S_IFDIR | a[1] & 0o7777),
        "mkdirat": lambda c, a: files.make(c, _int(a[0]), a[1], stat.S_IFDIR | a[2] & 0o7777),
        "mknod": lambda c, a: files.make(c, HERE, a[0], a[1] & 0xFFFF),
        "mknodat": lambda c, a: files.make(c, _int(a[0]), a[1], a[2] & 0xFFFF),
        "rmdir": lambda c, a: files.remove(c, HERE, a[0], AT_REMOVEDIR),
        "unlink": lambda c, a: files.remove(c, HERE, a[0], 0),
        "unlinkat": lambda c, a: files.remove(c, _int(a[0]), a[1], a[2]),
        "rename": lambda c, a: files.rename(c, HERE, a[0], HERE, a[1], 0),
        "renameat": lambda c, a: files.rename(c, _int(a[0]), a[1], _int(a[2]), a[3], 0),
        "renameat2": lambda c, a: files.rename(c, _int(a[0]), a[1], _int(a[2]), a[3], _int(a[4])),
        "link": lambda c, a: files.link(c, HERE, a[0], HERE, a[1], 0),
        "linkat": lambda c, a: files.link(c, _int(a[0]), a[1], _int(a[2]), a[3], a[4]),
        "symlink": lambda c, a: files.symlink(c, a[0], HERE, a[1]),
        "symlinkat": lambda c, a: files.symlink(c, a[0], _int(a[1]), a[2]),
        "truncate": lambda c, a: files.truncate(c, a[0], a[1]),
        "chmod": lambda c, a: files.chmod(c, HERE, a[0], a[1] & 0o7777),
        "fchmod": lambda c, a: files.chmod(c, _int(a[0]), None, a[1] & 0o7777),
        "fchmodat": lambda c, a: files.chmod(c, _int(a[0]), a[1], a[2] & 0o7777),
        "chown": lambda c, a: files.chown(c, HERE, a[0], _int(a[1]), _int(a[2]), 0),
        "lchown": lambda c, a: files.chown(c, HERE, a[0], _int(a[1]), _int(a[2]), AT_SYMLINK_NOFOLLOW),
        "fchown": lambda c, a: files.chown(c, _int(a[0]), None, _int(a[1]), _int(a[2]), 0),
        "fchownat": lambda c, a: files.chown(c, _int(a[0]), a[1], _int(a[2]), _int(a[3]), a[4]),
        "utime": lambda c, a: files.set_times(c, HERE, a[0], _times(c, a[1], "seconds"), 0),
        "utimes": lambda c, a: files.set_times(c, HERE, a[0], _times(c, a[1], "microseconds"), 0),
        "futimesat": lambda c, a: files.set_times(c, _int(a[0]), a[1] or None, _times(c, a[2], "microseconds"), 0),
        "utimensat": lambda c, a: files.set_times(c, _int(a[0]), a[1] or None, _times(c, a[2], "nanoseconds"), a[3]),
        "setxattr": lambda c, a: files.set_extended(c, HERE, a[0], 0),
        "lsetxattr": lambda c, a: files.set_extended(c, HERE, a[0], AT_SYMLINK_NOFOLLOW),
        "fsetxattr": lambda c, a: files.set_extended(c, _int(a[0]), None, 0),
        "removexattr": lambda c, a: files.set_extended(c, HERE, a[0], 0),
        "lremovexattr": lambda c, a: files.set_extended(c, HERE, a[0], AT_SYMLINK_NOFOLLOW),
        "fremovexattr": lambda c, a: files.set_extended(c, _int(a[0]), None, 0),
        "access": lambda c, a: files.access(c, HERE, a[0], a[1], 0),
        "faccessat": lambda c, a: files.access(c, _int(a[0]), a[1], a[2], 0),
        "faccessat2": lambda c, a: files.access(c, _int(a[0]), a[1], a[2], a[3]),
        "bind": lambda c, a: files.bind(c, _int(a[0]), a[1], _int(a[2])),
    }


def _int(register: int) -> int:
    """Read a register as a C `int`."""
    return (register & 0xFFFFFFFF ^ 0x80000000) - 0x80000000


def _times(caller: Caller, address: int, unit: str) -> bytes | None:
    """Read the times of access and modification, as two `struct timespec`."""
    if not address:
        return None
    if unit == "seconds":
        accessed, modified = struct.unpack("2q", caller.memory(address, 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    accessed, accessed_part, modified, modified_part = struct.unpack("4q", caller.memory(address, 32))
    scale = 1000 if unit == "microseconds" else 1
    return struct.pack("4q", accessed, accessed_part * scale, modified, modified_part * scale)
