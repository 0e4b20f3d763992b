"""Puts a kept version back on the disk, in constant memory."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loop_server.store.versions import ABSENT, is_file, is_folder, mode_of, status_of

DRAFT_PREFIX = ".loop-draft-"


def place(path: Path, version: str, content: Iterable[bytes]) -> None:
    """Make a path hold that version. A file is replaced all at once, and a folder only if it is empty."""
    status = status_of(path)
    is_folder_now = status is not None and stat.S_ISDIR(status.st_mode)
    if version != ABSENT:
        path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(version) and is_folder_now:
        path.chmod(stat.S_IMODE(mode_of(version)))
        return
    with _writable(path.parent):
        if is_folder_now:
            path.rmdir()
        elif status and not is_file(version):
            path.unlink()
        if version != ABSENT:
            _create(path, mode_of(version), content, owner=status or path.parent.stat())


def _create(path: Path, mode: int, content: Iterable[bytes], owner: os.stat_result) -> None:
    import tempfile

    # The draft ends in the file's own name, so that one left behind by a crash is as secret as the file.
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
        draft = Path(folder, path.name)
        if stat.S_ISDIR(mode):
            draft.mkdir()
        elif stat.S_ISLNK(mode):
            draft.symlink_to(os.fsdecode(b"".join(content)))
        elif stat.S_ISFIFO(mode):
            os.mkfifo(draft)
        else:
            with draft.open("xb") as file:
                file.writelines(content)
        if os.name == "posix":
            with suppress(PermissionError):
                os.chown(draft, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if stat.S_ISREG(mode):
            draft.chmod(stat.S_IMODE(mode))
        os.replace(draft, path)
    if stat.S_ISDIR(mode) or stat.S_ISFIFO(mode):  # a folder that cannot be written cannot be moved either
        path.chmod(stat.S_IMODE(mode))


@contextmanager
def _writable(folder: Path) -> Iterator[None]:
    if os.access(folder, os.W_OK) or not folder.exists():
        yield
        return
    mode = stat.S_IMODE(folder.stat().st_mode)
    folder.chmod(mode | stat.S_IRWXU)
    try:
        yield
    finally:
        folder.chmod(mode)
