"""Replaces a file's content all at once, and keeps everything else about the file."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import takewhile
from pathlib import Path

from loop_server.store.placing import DRAFT_PREFIX

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
# A folder or an owner that is not ours, or a file that is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EROFS, errno.EBUSY, errno.EXDEV)


def is_read_only(path: Path) -> bool:
    """The mode counts even for root, who could write regardless."""
    return os.path.exists(path) and not (os.stat(path).st_mode & _WRITE_BITS and os.access(path, os.W_OK))


def write_atomically(path: Path, content: bytes) -> None:
    """Follows links and creates folders. Blocks until the content is on disk. On OSError the file is as it was.

    A hard link is broken, since its other names may be a package cache's or another project's. A file that a new one
    cannot stand in for (a mount point, say) is overwritten in place, and that alone can be caught halfway by a crash.
    """
    path = Path(os.path.realpath(path))
    if is_read_only(path):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    if not path.exists():
        _create(path, content)
        return
    original = path.stat()
    try:
        _replace(path, content, original)
    except OSError as error:
        if error.errno not in _CANNOT_REPLACE or original.st_nlink > 1:
            raise
        _overwrite(path, content)


def discard_drafts(path: Path) -> None:
    """Remove what a process that died while it wrote this file left beside it."""
    for folder in path.parent.glob(f"{DRAFT_PREFIX}*"):
        if not folder.is_symlink():
            with suppress(OSError):
                (folder / path.name).unlink(missing_ok=True)
                folder.rmdir()


def _create(path: Path, content: bytes) -> None:
    missing = list(takewhile(lambda folder: not folder.exists(), path.parents))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace(path, content, None)
    except OSError:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise


def _replace(path: Path, content: bytes, original: os.stat_result | None) -> None:
    """Where the system allows, the draft has no name until it is whole, so that it dies with the process."""
    if unnamed := _open_unnamed(path.parent):
        with unnamed:
            _prepare(unnamed, source := Path(f"/proc/self/fd/{unnamed.fileno()}"), path, content, original)
            with _draft_name(path) as draft:
                os.link(source, draft, src_dir_fd=unnamed.fileno())  # given a descriptor, it follows the link
                os.replace(draft, path)
    else:
        with _draft_name(path) as draft:
            with FileIO(draft, "x") as file:
                _prepare(file, draft, path, content, original)
            os.replace(draft, path)


def _open_unnamed(folder: Path) -> FileIO | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # not every file system has them
            return FileIO(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "w")
    return None


@contextmanager
def _draft_name(path: Path) -> Iterator[Path]:
    """It ends in the file's own name, so that a draft left behind by a crash is as secret as the file."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
        yield Path(folder, path.name)


def _prepare(file: FileIO, draft: Path, path: Path, content: bytes, original: os.stat_result | None) -> None:
    import shutil

    if original:
        ours = draft.stat()
        if (ours.st_uid, ours.st_gid) != (original.st_uid, original.st_gid):
            os.chown(draft, original.st_uid, original.st_gid)
        shutil.copystat(path, draft)
    _fill(file, content)


def _overwrite(path: Path, content: bytes) -> None:
    with FileIO(path, "r+") as file:
        before = file.readall()
        try:
            _fill(file, content)
        except OSError:
            _fill(file, before)
            raise


def _fill(file: FileIO, content: bytes) -> None:
    file.seek(0)
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]
    file.truncate()
    os.fsync(file.fileno())
