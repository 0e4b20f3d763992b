"""Makes a command's changes to the workspace for it.

The kernel lets the command write nothing there, so whatever is not done here is not done at all. Each method reads the
call's arguments once, resolves them to an open folder and a name, asks the rules, and acts on just that name.
"""

import errno
import os
import shutil
import socket
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from loop_server.safety.credentials import with_credentials_of
from loop_server.safety.sandbox.linux import kernel
from loop_server.safety.sandbox.linux.caller import Caller, MissingFolderError, Place
from loop_server.safety.sandbox.linux.kernel import AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW
from loop_server.safety.sandbox.linux.open_files import OpenFiles
from loop_server.safety.sandbox.linux.seccomp import WRITING_FLAGS, number_of
from loop_server.safety.sandbox.writes import IsGit, Kind, WriteRules
from loop_server.store.git import is_git_object
from loop_server.store.placing import DRAFT_PREFIX
from loop_server.store.versions import ABSENT
from loop_server.workspace import is_within

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
MAX_SETTINGS_BYTES = 2**20
_DEVICES = (os.devnull, "/dev/tty")  # which every shell opens


class NotOursError(Exception):
    """The call is about something outside the roots, so the kernel's own rules decide."""


class Target(NamedTuple):
    """A name in a folder of the workspace."""

    path: str
    folder: int  # an open descriptor
    name: str
    status: os.stat_result | None  # None if nothing has that name

    def has_type(self, kind: int) -> bool:
        return self.status is not None and stat.S_IFMT(self.status.st_mode) == kind

    def require(self, *, to_exist: bool) -> None:
        if (self.status is not None) != to_exist:
            raise OSError(errno.ENOENT if to_exist else errno.EEXIST, self.path)


class FileCalls:
    """Serves one command. A method returns the call's result, or None if it has answered. It may raise OSError."""

    def __init__(self, rules: WriteRules, open_files: OpenFiles | None, *, has_mounts: bool) -> None:
        """Without mounts only Landlock stands behind these, and it covers neither attributes nor single secrets."""
        self._rules = rules
        self._layout = rules.layout
        self._open_files = open_files
        self._has_mounts = has_mounts
        private = (str(rules.layout.workspace.private_home), str(rules.layout.workspace.private_tmp), "/dev/shm")
        self._private = [
            folder for folder in private if not any(is_within(root, folder) for root in rules.layout.roots)
        ]

    def open(self, caller: Caller, start: int, address: int, flags: int, mode: int) -> None:
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        place = self._locate(caller, start, address, follow=not (is_exclusive or flags & os.O_NOFOLLOW))
        if flags & os.O_PATH or (flags & os.O_CREAT and place.ends_in_slash):
            raise NotOursError
        if not flags & WRITING_FLAGS:
            return self._open_to_read(caller, place, flags)
        if flags & os.O_DIRECTORY and self._rules.root_of(place.path):  # programs then use a named file instead
            raise OSError(errno.EOPNOTSUPP, "no unnamed files")
        with self._target(caller, place, is_change=True) as target:
            if is_exclusive or not flags & os.O_CREAT:
                target.require(to_exist=not is_exclusive)
            if target.has_type(stat.S_IFDIR):
                raise OSError(errno.EISDIR, target.path)
            if target.status and not target.has_type(stat.S_IFREG):
                raise NotOursError
            is_followed = self._rules.allow(target.path, self._is_git(caller))
            try:
                descriptor = self._open_for(caller, target, flags, mode)
            except OSError:
                self._done(target.path)
                raise
            try:
                if is_followed and self._open_files and flags & (os.O_WRONLY | os.O_RDWR):
                    self._open_files.opened(target.path, descriptor)
                elif is_followed:
                    self._done(target.path)
                caller.give(descriptor, flags)
            finally:
                os.close(descriptor)

    def make(self, caller: Caller, start: int, address: int, mode: int) -> int:
        """Make a folder, a pipe or an empty file, as the type in `mode` says."""
        with self._target(caller, self._locate(caller, start, address, follow=False), is_change=True) as target:
            target.require(to_exist=False)
            if stat.S_IFMT(mode) not in (0, stat.S_IFDIR, stat.S_IFIFO, stat.S_IFREG):
                raise OSError(errno.EPERM, "no devices")
            permissions = stat.S_IMODE(mode) & ~caller.umask
            with self._changing(caller, target):
                if stat.S_ISDIR(mode):
                    os.mkdir(target.name, permissions, dir_fd=target.folder)
                    self._rules.made_folders.add(target.path)
                else:
                    os.mknod(target.name, stat.S_IFMT(mode) | permissions, dir_fd=target.folder)
                with _pinned(target) as made:
                    _widen(made, permissions)
        return 0

    def symlink(self, caller: Caller, content: int, start: int, address: int) -> int:
        with self._target(caller, self._locate(caller, start, address, follow=False), is_change=True) as target:
            target.require(to_exist=False)
            with self._changing(caller, target, "link"):
                os.symlink(caller.text(content), target.name, dir_fd=target.folder)
        return 0

    def remove(self, caller: Caller, start: int, address: int, flags: int) -> int:
        with self._target(caller, self._locate(caller, start, address, follow=False), is_change=True) as target:
            target.require(to_exist=True)
            self._refuse_if_workspace(target)
            if target.has_type(stat.S_IFDIR) != bool(flags & AT_REMOVEDIR):
                raise OSError(errno.ENOTDIR if flags & AT_REMOVEDIR else errno.EISDIR, target.path)
            with self._changing(caller, target, "removal"):
                (os.rmdir if flags & AT_REMOVEDIR else os.unlink)(target.name, dir_fd=target.folder)
                self._moved(target.path, None)
        return 0

    def link(self, caller: Caller, old_start: int, old: int, new_start: int, new: int, flags: int) -> int:
        first = self._locate(caller, old_start, old, follow=bool(flags & AT_SYMLINK_FOLLOW))
        with self._pair(caller, first, self._locate(caller, new_start, new, follow=False)) as (source, target):
            target.require(to_exist=False)
            self._rules.refuse_if_hidden(source.path)
            with self._changing(caller, target, "content" if source.has_type(stat.S_IFREG) else "link"):
                os.link(
                    source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder, follow_symlinks=False
                )
        return 0

    def rename(self, caller: Caller, old_start: int, old: int, new_start: int, new: int, flags: int) -> int:
        first, second = (self._locate(caller, *each, follow=False) for each in ((old_start, old), (new_start, new)))
        with self._pair(caller, first, second) as (source, target):
            if flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) or target.path.startswith(source.path + os.sep):
                raise OSError(errno.EINVAL, target.path)
            if flags:
                target.require(to_exist=bool(flags & RENAME_EXCHANGE))
            for each in (source, target):
                self._refuse_if_workspace(each)
            if self._rules.is_settings_update(source.path, target.path) and not flags:
                return self._update_git_settings(source, target)
            paths: list[str] = []
            try:
                self._allow_move(caller, source, target, paths)
                if flags & RENAME_EXCHANGE:
                    self._allow_move(caller, target, source, paths)
                names = (source.folder, os.fsencode(source.name), target.folder, os.fsencode(target.name))
                kernel.call("syscall", number_of("renameat2"), *names, flags)
                self._moved(source.path, target.path)
            finally:
                self._done(*paths)
        return 0

    def truncate(self, caller: Caller, address: int, size: int) -> int:
        with self._attribute_target(caller, kernel.AT_FDCWD, address, 0) as target:
            if not target.has_type(stat.S_IFREG):
                raise OSError(errno.EISDIR if target.has_type(stat.S_IFDIR) else errno.EINVAL, target.path)
            with self._changing(caller, target), _pinned(_unshared(target)) as file:
                os.truncate(file, size)
        return 0

    def chmod(self, caller: Caller, start: int, address: int | None, mode: int) -> int:
        with self._attribute_target(caller, start, address, 0) as target:
            if target.status and stat.S_IMODE(target.status.st_mode) != stat.S_IMODE(mode):
                with self._changing(caller, target, "mode"), _pinned(_unshared(target)) as file:
                    os.chmod(file, stat.S_IMODE(mode))
        return 0

    def chown(self, caller: Caller, start: int, address: int | None, user: int, group: int, flags: int) -> int:
        with self._attribute_target(caller, start, address, flags) as target:
            assert target.status
            if user in (-1, target.status.st_uid) and group in (-1, target.status.st_gid):
                return 0
            with self._changing(caller, target):
                journal = self._rules.journal
                if journal and journal.version_before(target.path) not in (None, ABSENT):
                    self._rules.allow_loss(target.path, "undo does not bring back its owner")
                _unshared(target)
                os.chown(target.name, user, group, dir_fd=target.folder, follow_symlinks=False)
        return 0

    def set_times(self, caller: Caller, start: int, address: int | None, times: bytes | None, flags: int) -> int:
        """`times` are two `struct timespec`, or None for now. Undo does not keep times, so a folder's need no rule."""
        with self._attribute_target(caller, start, address, flags) as target:
            arguments = (target.folder, os.fsencode(target.name), times, AT_SYMLINK_NOFOLLOW)
            if not target.has_type(stat.S_IFDIR) and not is_git_object(target.path):
                with self._changing(caller, target):
                    _unshared(target)
                    return kernel.call("utimensat", *arguments)
            return kernel.call("utimensat", *arguments)

    def set_extended(self, caller: Caller, start: int, address: int | None, flags: int) -> int:
        """Undo does not keep extended attributes. Programs take this answer to mean that the disk has none."""
        with self._attribute_target(caller, start, address, flags):
            raise OSError(errno.EOPNOTSUPP, "no extended attributes")

    def access(self, caller: Caller, start: int, address: int, mode: int, flags: int) -> int:
        """Answer as the disk would, since the read-only mount would say that nothing can be written."""
        place = self._locate(caller, start, address, follow=not flags & AT_SYMLINK_NOFOLLOW)
        with self._target(caller, place, is_change=False) as target:
            target.require(to_exist=True)
            return 0 if os.access(target.name, mode & 7, dir_fd=target.folder) else -errno.EACCES

    def refuse_hosts_socket(self, caller: Caller, address: int, size: int) -> None:
        """Landlock does this from Linux 7.1. Before that, mounts cover only the sockets that a command starts with."""
        with suppress(NotOursError):
            path = _socket_place(caller, address, size, follow=True).path
            if self._has_mounts and self._layout.is_hosts_socket(path):
                note = f'[Blocked: the socket {path} is the machine\'s. The grant "unsandboxed" reaches it.]'
                self._rules.questions.note(note)
                raise OSError(errno.EACCES, path)

    def bind(self, caller: Caller, descriptor: int, address: int, size: int) -> int:
        if not self._has_mounts:  # Landlock lets the command do it
            raise NotOursError
        place = _socket_place(caller, address, size, follow=False)
        with self._target(caller, place, is_change=True) as target, caller.borrowed(descriptor) as borrowed:
            if target.status:
                raise OSError(errno.EADDRINUSE, target.path)
            with self._changing(caller, target):
                where = struct.pack("H", socket.AF_UNIX) + os.fsencode(f"/proc/self/fd/{target.folder}/{target.name}")
                kernel.call("bind", borrowed, where, len(where))
                made = os.lstat(target.name, dir_fd=target.folder)
                self._layout.own_sockets.add((made.st_ino, made.st_mtime_ns))
        return 0

    def _open_for(self, caller: Caller, target: Target, flags: int, mode: int) -> int:
        permissions = stat.S_IMODE(mode) & ~caller.umask if target.status is None else 0
        _unshared(target)
        careful = os.O_NOFOLLOW | os.O_NOCTTY | os.O_NONBLOCK | (0 if target.status else os.O_EXCL)
        try:
            descriptor = os.open(target.name, flags | careful, permissions, dir_fd=target.folder)
        except FileExistsError:  # someone else made it just now
            if flags & os.O_EXCL:
                raise
            return self._open_for(caller, target._replace(status=_status(target.folder, target.name)), flags, mode)
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        if target.status is None:
            _widen(descriptor, permissions)
        return descriptor

    def _open_to_read(self, caller: Caller, place: Place, flags: int) -> None:
        hidden = self._layout.hidden
        if hidden.get(place.path) is not None:
            with self._layout.stand_in_file(place.path).open("rb") as file:
                return caller.give(file.fileno(), flags)
        if self._rules.root_of(place.path) and not any(is_within(place.path, each) for each in self._layout.readable):
            self._rules.refuse_if_hidden(place.path)
        raise NotOursError

    def _allow_move(self, caller: Caller, source: Target, target: Target, paths: list[str]) -> None:
        """Adds to `paths` each one that the journal may have begun to follow."""
        rules, is_git = self._rules, self._is_git(caller)
        paths += (source.path, target.path)
        rules.allow(source.path, is_git, "removal")
        rules.allow(target.path, is_git, "link" if source.has_type(stat.S_IFLNK) else "content")
        waiting = [""] if source.has_type(stat.S_IFDIR) else []
        while waiting:
            folder = waiting.pop()
            if rules.is_recorded(source.path + folder) or rules.is_recorded(target.path + folder):
                for entry in list(os.scandir(source.path + folder)):
                    inner = f"{folder}/{entry.name}"
                    paths += (source.path + inner, target.path + inner)
                    kind: Kind = "link" if entry.is_symlink() else "content"
                    rules.allow_carried(source.path + inner, target.path + inner, is_git, kind)
                    waiting += [inner] if entry.is_dir(follow_symlinks=False) else []

    def _update_git_settings(self, draft: Target, settings: Target) -> int:
        """The text is checked and written anew, since the command may still hold its draft open."""
        if not draft.has_type(stat.S_IFREG):
            raise OSError(errno.EACCES, draft.path)
        with _pinned(draft) as name, open(name, "rb") as file:
            content = file.read(MAX_SETTINGS_BYTES)
        try:
            self._rules.allow_settings(settings.path, content)
            self._rules.record(draft.path)
            if settings.path in self._layout.hidden:
                self._update_hidden_settings(settings, content)
            else:
                with _replacing(settings, settings.status or draft.status) as new:
                    new.write(content)
            os.unlink(draft.name, dir_fd=draft.folder)
            self._moved(draft.path, None)
        finally:
            self._done(draft.path, settings.path)
        return 0

    def _update_hidden_settings(self, settings: Target, content: bytes) -> None:
        """Put the credentials back. Both files are written in place, because a rename would uncover the real one."""
        with _pinned(settings) as name, open(name, "r+b") as real:
            whole = with_credentials_of(os.fsdecode(real.read()), os.fsdecode(content))
            real.seek(0)
            real.write(os.fsencode(whole))
            real.truncate()
        self._layout.hidden[settings.path] = content
        self._layout.stand_in_file(settings.path)

    def _locate(self, caller: Caller, start: int, address: int, *, follow: bool) -> Place:
        try:
            path = caller.text(address)
            if path not in _DEVICES:
                return caller.locate(start, path, follow=follow)
        except MissingFolderError as error:
            # The folder may be made before the kernel looks, which would then find a read-only disk.
            if self._is_in_root(os.path.normpath(error.filename)):
                raise
        except OSError:
            pass  # the kernel finds the same fault, and names it best
        raise NotOursError

    @contextmanager
    def _target(self, caller: Caller, place: Place, *, is_change: bool, in_private: bool = False) -> Iterator[Target]:
        path = place.path
        root = self._rules.root_of(path)
        if any(is_within(path, folder) for folder in self._private):
            is_ours = in_private
        else:
            is_ours = root is not None and self._layout.writable
            if is_change and root is None:
                self._rules.note_elsewhere(path)
            elif is_change and not is_ours:
                self._rules.questions.block(path, "the session is read-only")
        if not is_ours:
            raise NotOursError
        parent, name = os.path.split(path)
        folder = kernel.open_folder_without_links(parent)
        try:
            found = os.fstat(folder)
            if path != root and (found.st_dev, found.st_ino) != place.folder_id:  # the caller sees another folder there
                self._rules.refuse_if_hidden(path)
                raise NotOursError
            caller.require_waiting()
            target = Target(path, folder, name, _status(folder, name))
            if place.ends_in_slash and target.status and not target.has_type(stat.S_IFDIR):
                raise OSError(errno.ENOTDIR, path)
            yield target
        finally:
            os.close(folder)

    @contextmanager
    def _pair(self, caller: Caller, first: Place, second: Place) -> Iterator[tuple[Target, Target]]:
        """Between the workspace and anywhere else, programs are told to copy, as between two disks."""
        if self._layout.writable and self._is_in_root(first.path) != self._is_in_root(second.path):
            raise OSError(errno.EXDEV, second.path)
        with (
            self._target(caller, first, is_change=True) as source,
            self._target(caller, second, is_change=True) as target,
        ):
            source.require(to_exist=True)
            yield source, target

    @contextmanager
    def _attribute_target(self, caller: Caller, start: int, address: int | None, flags: int) -> Iterator[Target]:
        """With no address, the call is about the descriptor `start`."""
        try:
            if address is None or (flags & AT_EMPTY_PATH and not caller.text(address)):
                place = caller.place_of_descriptor(start)
            else:
                path = caller.text(address)
                is_folder = os.path.basename(path) in ("", ".", "..")  # such a name is never that of a link
                place = caller.locate(start, path, follow=is_folder or not flags & AT_SYMLINK_NOFOLLOW)
            if place is None:
                raise NotOursError
            with self._target(caller, place, is_change=True, in_private=not self._has_mounts) as target:
                target.require(to_exist=True)
                yield target
        except NotOursError:
            if self._has_mounts:
                raise
            raise OSError(errno.EPERM, "outside the workspace") from None

    @contextmanager
    def _changing(self, caller: Caller, target: Target, kind: Kind = "content") -> Iterator[None]:
        is_followed = self._is_in_root(target.path) and self._rules.allow(target.path, self._is_git(caller), kind)
        try:
            yield
        finally:
            if is_followed:
                self._done(target.path)

    def _is_in_root(self, path: str) -> bool:
        return self._rules.root_of(path) is not None and not any(is_within(path, each) for each in self._private)

    def _is_git(self, caller: Caller) -> IsGit:
        def is_git() -> bool:
            program = caller.program
            return os.path.basename(program) == "git" and self._rules.is_toolchain(program)

        return is_git

    def _refuse_if_workspace(self, target: Target) -> None:
        if target.path == str(self._layout.workspace.root):
            raise OSError(errno.EBUSY, target.path)

    def _done(self, *paths: str) -> None:
        if self._open_files:
            for path in paths:
                self._open_files.changed(path)

    def _moved(self, source: str, target: str | None) -> None:
        self._rules.made_folders.discard(source)
        if self._open_files:
            self._open_files.moved(source, target)


def _socket_place(caller: Caller, address: int, size: int, *, follow: bool) -> Place:
    """Raise NotOursError unless the address is that of a Unix socket with a name in a folder."""
    try:
        family, name = struct.unpack(f"H{min(size, 110) - 2}s", caller.memory(address, min(max(size, 0), 110)))
        if family == socket.AF_UNIX:
            return caller.locate(kernel.AT_FDCWD, os.fsdecode(name.partition(b"\0")[0]), follow=follow)
    except (OSError, struct.error):
        pass
    raise NotOursError


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


@contextmanager
def _pinned(target: Target) -> Iterator[str]:
    """Yield a path that leads to this very file, even if its name is given to a link in the meantime."""
    descriptor = os.open(target.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=target.folder)
    try:
        if stat.S_ISLNK(os.fstat(descriptor).st_mode):
            raise OSError(errno.EOPNOTSUPP, target.path)
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


@contextmanager
def _replacing(target: Target, like: os.stat_result | None) -> Iterator[BinaryIO]:
    """Yield a new file that takes the target's name once it is written."""
    assert like
    draft = DRAFT_PREFIX + os.urandom(6).hex()
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=target.folder)
    try:
        with open(descriptor, "wb") as file:
            with suppress(PermissionError):
                os.fchown(descriptor, like.st_uid, like.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
            yield file
        os.replace(draft, target.name, src_dir_fd=target.folder, dst_dir_fd=target.folder)
    except BaseException:
        os.unlink(draft, dir_fd=target.folder)
        raise


def _unshared(target: Target) -> Target:
    """Give a hard-linked file its own copy, so that a change cannot reach a package cache or another project."""
    status = target.status
    if status and stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
        with _pinned(target) as name, open(name, "rb") as shared, _replacing(target, status) as own:
            shutil.copyfileobj(shared, own)
            own.flush()
            os.utime(own.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return target


def _widen(file: int | str, permissions: int) -> None:
    """Give a new file the permissions that loop's own umask took away, and the command's did not."""
    mode = stat.S_IMODE(os.stat(file).st_mode)
    if permissions & 0o777 & ~mode:
        os.chmod(file, mode | permissions & 0o777)
