"""System calls that Python's library lacks. Each raises OSError."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = _libc.process_vm_readv.restype = ctypes.c_long

_OPENAT2, _PIDFD_GETFD, _LANDLOCK_CREATE_RULESET = 437, 438, 444  # the same on every architecture
_RESOLVE_NO_SYMLINKS, _RESOLVE_IN_ROOT = 0x04, 0x10
_FOLDER_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC
_WITHOUT_LINKS = struct.pack("QQQ", _FOLDER_FLAGS, 0, _RESOLVE_NO_SYMLINKS)
_IN_ROOT = struct.pack("QQQ", _FOLDER_FLAGS, 0, _RESOLVE_IN_ROOT)
_Span = ctypes.c_size_t * 2  # `struct iovec`
_ZERO, _ONE = ctypes.c_ulong(0), ctypes.c_ulong(1)

PAGE_BYTES = 4096
_Page = ctypes.c_char * PAGE_BYTES

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
IN_CLOSE_WRITE = 0x08


def call(function: str, *arguments: object) -> int:
    """Call a function of the C library that returns -1 on failure."""
    result: int = getattr(_libc, function)(*arguments)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def open_folder_without_links(path: str) -> int:
    return call("syscall", _OPENAT2, AT_FDCWD, os.fsencode(path), _WITHOUT_LINKS, ctypes.c_size_t(len(_WITHOUT_LINKS)))


def open_folder_under(root: int, path: str) -> int:
    """Open a folder as a process would whose `/` is the descriptor `root`."""
    while True:
        try:
            return call("syscall", _OPENAT2, root, os.fsencode(path), _IN_ROOT, ctypes.c_size_t(len(_IN_ROOT)))
        except BlockingIOError:  # something was renamed, anywhere, while `..` was being followed
            continue


def read_memory(process: int, address: int, size: int) -> bytes:
    """Read at most a page of another process's memory."""
    page, size = _Page(), min(size, PAGE_BYTES)
    count = call(
        "process_vm_readv", process, _Span(ctypes.addressof(page), size), _ONE, _Span(address, size), _ONE, _ZERO
    )
    return ctypes.string_at(page, count)


def borrow_descriptor(process: int, number: int) -> int:
    """Return a copy of another process's descriptor."""
    handle = os.pidfd_open(process)
    try:
        return call("syscall", _PIDFD_GETFD, handle, number, 0)
    finally:
        os.close(handle)


def landlock_version() -> int:
    """Return the kernel's Landlock ABI, which is 0 where it has none."""
    try:
        return call("syscall", _LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    except OSError:
        return 0
