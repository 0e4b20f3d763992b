"""A system call that is waiting for the supervisor, and the process that made it."""

import errno
import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from loop_server.safety.sandbox.linux import kernel

_RECEIVE, _SEND, _IS_WAITING, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x80082102, 0x40182103
_CONTINUE, _SEND_DESCRIPTOR = 1, 2
_MAX_PATH_BYTES, _MAX_LINKS, _MAX_ARGUMENTS = 4096, 40, 200
_THROUGH_DESCRIPTOR = re.compile(r"/(?:proc/(?:self|thread-self)|dev)/(fd/\d+|cwd)(/.*)?", re.DOTALL)


class MissingFolderError(FileNotFoundError):
    """A folder on the way to `filename` does not exist."""


class Place(NamedTuple):
    """A path as the caller sees it, with no link among its folders."""

    path: str
    folder_id: tuple[int, int]  # the device and inode of the folder that holds it
    ends_in_slash: bool = False


class Caller:
    """Nothing that it reads from the process is trusted: the process can change it at any moment."""

    def __init__(self, listener: int) -> None:
        """Take the next call. Raise OSError if its process has gone in the meantime."""
        self._listener = listener
        notice = fcntl.ioctl(listener, _RECEIVE, bytes(80))
        self._id, self.thread, _, self.number, _, _, *self.arguments = struct.unpack("QIIiIQ6Q", notice)

    def answer(self, result: int) -> None:
        """End the call with a result, or with a negative errno."""
        self._send(max(result, 0), min(result, 0), 0)

    def leave_to_kernel(self) -> None:
        self._send(0, 0, _CONTINUE)

    def give(self, descriptor: int, flags: int) -> None:
        """End the call with a copy of one of loop's descriptors."""
        request = struct.pack("QIIII", self._id, _SEND_DESCRIPTOR, descriptor, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)

    def require_waiting(self) -> None:
        """Raise OSError if the process has gone, since its number may then be another's."""
        fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("Q", self._id))

    def memory(self, address: int, size: int) -> bytes:
        content = kernel.read_memory(self.thread, address, size)
        if len(content) < size:
            raise OSError(errno.EFAULT, "bad address")
        return content

    def text(self, address: int) -> str:
        content = b""
        while len(content) < _MAX_PATH_BYTES:
            start = address + len(content)
            piece, end, _ = self.memory(start, kernel.PAGE_BYTES - start % kernel.PAGE_BYTES).partition(b"\0")
            content += piece
            if end:
                return os.fsdecode(content)
        raise OSError(errno.ENAMETOOLONG, "too long")

    def texts(self, address: int) -> list[str]:
        """Read an array of strings that ends in a null pointer."""
        found: list[str] = []
        with suppress(OSError):
            for index in range(_MAX_ARGUMENTS):
                [pointer] = struct.unpack("Q", self.memory(address + 8 * index, 8))
                found.append(self.text(pointer))
        return found

    @property
    def umask(self) -> int:
        return int(self._status_field(b"Umask"), 8)

    @property
    def program(self) -> str:
        return os.readlink(f"/proc/{self.thread}/exe")

    @contextmanager
    def borrowed(self, descriptor: int) -> Iterator[int]:
        """Lend loop a copy of one of the caller's descriptors."""
        copy = kernel.borrow_descriptor(int(self._status_field(b"Tgid")), descriptor)
        try:
            yield copy
        finally:
            os.close(copy)

    def is_tcp(self, descriptor: int) -> bool:
        return os.getxattr(f"/proc/{self.thread}/fd/{descriptor}", "system.sockprotoname").startswith(b"TCP")

    def place_of_descriptor(self, descriptor: int) -> Place | None:
        """Return where an open file lies, or None if it has no name, as a pipe or a deleted file has none."""
        link = f"/proc/{self.thread}/fd/{descriptor}"
        path = os.readlink(link)
        if not path.startswith("/") or not os.stat(link).st_nlink:
            return None
        return self.locate(kernel.AT_FDCWD, path, follow=False)

    def locate(self, start: int, path: str, *, follow: bool) -> Place:
        """Resolve a path as the kernel would for the caller. A relative one begins at the descriptor `start`."""
        if not path:
            raise OSError(errno.ENOENT, "empty path")
        if not path.startswith("/"):
            base = "cwd" if start == kernel.AT_FDCWD else f"fd/{start}"
            path = f"{os.readlink(f'/proc/{self.thread}/{base}')}/{path}"
        root = os.open(f"/proc/{self.thread}/root", os.O_PATH | os.O_CLOEXEC)
        try:
            return self._resolve(root, path, follow=follow)
        finally:
            os.close(root)

    def _resolve(self, root: int, path: str, *, follow: bool) -> Place:
        ends_in_slash = path.endswith("/")
        for _ in range(_MAX_LINKS):
            if (through := _THROUGH_DESCRIPTOR.fullmatch(path)) and (follow or through[2]):
                path = os.readlink(f"/proc/{self.thread}/{through[1]}") + (through[2] or "")
            parent, _, name = path.rstrip("/").rpartition("/")
            if not path.startswith("/") or not name:
                raise OSError(errno.ENOENT, "not a place in a folder")
            is_folder_itself = name in (".", "..")
            try:
                folder = kernel.open_folder_under(root, path if is_folder_itself else parent or "/")
            except FileNotFoundError:
                raise MissingFolderError(errno.ENOENT, "no such folder", path) from None
            try:
                parent, status = os.readlink(f"/proc/self/fd/{folder}"), os.fstat(folder)
                target = _link_target(folder, name) if follow and not is_folder_itself else None
            finally:
                os.close(folder)
            if is_folder_itself and not follow:
                raise OSError(errno.EINVAL, "a folder cannot be changed by this name")
            if is_folder_itself or target is not None:
                path = os.path.join(parent, target) if target else parent
            else:
                return Place(os.path.join(parent, name), (status.st_dev, status.st_ino), ends_in_slash)
        raise OSError(errno.ELOOP, "too many links")

    @cached_property
    def _status(self) -> bytes:
        descriptor = os.open(f"/proc/{self.thread}/status", os.O_RDONLY)
        try:
            return os.read(descriptor, 512)
        finally:
            os.close(descriptor)

    def _status_field(self, name: bytes) -> bytes:
        return self._status.partition(b"\n%b:\t" % name)[2].partition(b"\n")[0] or b"0"

    def _send(self, value: int, error: int, flags: int) -> None:
        with suppress(OSError):  # the process has gone
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, value, error, flags))


def _link_target(folder: int, name: str) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError:
        return None
