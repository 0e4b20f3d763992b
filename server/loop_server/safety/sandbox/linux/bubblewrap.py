"""A layout as bubblewrap's mounts."""

import os
from pathlib import Path
from typing import NamedTuple

from loop_server.safety.sandbox.home import PNPM_STORE, clear_way, pnpm_store
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.toolchains import SYSTEM
from loop_server.workspace import is_within

ISOLATION = ("--unshare-pid", "--unshare-ipc", "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--chdir", "/")
# Root works in folders that others own. None of these reaches through a read-only mount.
ROOT_CAPABILITIES = ("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN")
MOST_COVERED_BY_BUBBLEWRAP = 100


class Mount(NamedTuple):
    path: str
    option: str
    source: str = ""


class Mounts(NamedTuple):
    mounts: list[Mount]  # each folder before what it holds
    covered_inside: list[tuple[bytes, bytes]]  # stand-ins and secrets, for the sandbox's first process to mount

    def arguments(self) -> list[str]:
        words = [*ISOLATION, *(ROOT_CAPABILITIES if os.geteuid() == 0 else ())]
        words += ["--cap-add", "CAP_SYS_ADMIN"] if self.covered_inside else []
        for path, option, source in self.mounts:
            words += [option, source, path] if source else [option, path]
        emptied = [mount.path for mount in self.mounts if mount.option == "--tmpfs"]
        return words + [word for path in (*emptied, "/") for word in ("--remount-ro", path)]


def plan_mounts(layout: Layout, *, is_supervised: bool, covers_sockets: bool) -> Mounts:
    workspace = layout.workspace
    planned = [Mount("/dev", "--dev"), Mount("/proc", "--proc"), *_private_mounts(layout)]
    for path in SYSTEM:
        if os.path.islink(path):
            planned.append(Mount(path, "--symlink", os.readlink(path)))
        elif os.path.exists(path):
            planned.append(Mount(path, "--ro-bind", path))
    is_writable = layout.writable and not is_supervised
    planned += (Mount(path, "--ro-bind", path) for path in layout.readable)
    planned += (Mount(path, "--bind" if is_writable else "--ro-bind", path) for path in layout.roots)
    if is_writable:
        planned += (Mount(path, "--ro-bind", path) for path in layout.guarded if layout.shows(path) and _is_real(path))
    if layout.agent_socket:
        planned.append(Mount(layout.agent_socket, "--ro-bind", layout.agent_socket))
    if covers_sockets:
        planned += (Mount(path, "--ro-bind", os.devnull) for path in layout.sockets if layout.is_hosts_socket(path))
    planned += (Mount(path, "--tmpfs") for path, text in layout.hidden.items() if text is None)

    files = {path: str(layout.stand_in_file(path)) for path, text in layout.hidden.items() if text is not None}
    covered_inside = {path: files[path] for path in files if layout.is_in_root(path)}
    if len(covered_inside) > MOST_COVERED_BY_BUBBLEWRAP:
        stand_ins = str(workspace.scratch / "stand-ins")
        planned.append(Mount(stand_ins, "--ro-bind", stand_ins))
    else:
        covered_inside = {}
    planned += (Mount(path, "--ro-bind", files[path]) for path in files if path not in covered_inside)
    mounts = _needed(planned, layout)
    in_view = sorted(path for path in covered_inside if _around(path, mounts).option != "--tmpfs")
    return Mounts(mounts, [(os.fsencode(files[path]), os.fsencode(path)) for path in in_view])


def make_mount_points(plan: Mounts, layout: Layout) -> None:
    """Make those that lie in a private folder. A link that an earlier command left there must not steer a mount."""
    private_folders = (str(layout.workspace.private_home), str(layout.workspace.private_tmp))
    for mount in plan.mounts:
        if mount.source.startswith(private_folders):
            _make(Path(layout.workspace.scratch), Path(mount.source), is_folder=True)
        around = _around(os.path.dirname(mount.path), plan.mounts)
        if around.source in private_folders:
            point = Path(around.source, os.path.relpath(mount.path, around.path))
            _make(Path(around.source), point, is_folder=not mount.source or os.path.isdir(mount.source))
            if mount.option == "--symlink":
                point.rmdir()


def _private_mounts(layout: Layout) -> list[Mount]:
    home, tmp = str(layout.workspace.private_home), str(layout.workspace.private_tmp)
    mounts = [Mount("/tmp", "--bind", tmp), Mount("/var/tmp", "--bind", tmp)]
    if not layout.can_mount_home:
        return [*mounts, Mount(home, "--bind", home)]
    mounts.append(Mount(layout.home, "--bind", home))
    if (named := os.path.abspath(os.path.expanduser("~"))) != layout.home:
        mounts.append(Mount(named, "--symlink", layout.home))
    store = pnpm_store(layout, os.environ)
    is_private_already = is_within(store, layout.home) and not layout.shows(store)
    if not is_private_already and (os.path.isdir(store) or not layout.shows(store)):
        mounts.append(Mount(store, "--bind", os.path.join(home, PNPM_STORE)))
    return mounts


def _needed(planned: list[Mount], layout: Layout) -> list[Mount]:
    """Of two mounts at one path the later counts. One that would change nothing, or has nothing to cover, goes."""
    mounts: list[Mount] = []
    for path, mount in sorted({mount.path: mount for mount in planned}.items()):
        around = _around(path, mounts)
        is_real_around = around.source == around.path or around.option == "--symlink"
        if path in layout.hidden:
            is_needed = is_real_around
        elif mount.option == "--symlink" or (mount.source == path and mount.option == "--ro-bind"):
            is_needed = not is_real_around or (around.option == "--bind" and _is_real(path))
        else:
            is_needed = True
        if is_needed:
            mounts.append(mount)
    return mounts


def _around(path: str, mounts: list[Mount]) -> Mount:
    """Return the innermost mount that holds a path."""
    return next((mount for mount in reversed(mounts) if is_within(path, mount.path)), Mount("/", "--tmpfs"))


def _is_real(path: str) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == path


def _make(private: Path, point: Path, *, is_folder: bool) -> None:
    clear_way(private, point)
    if point.is_symlink() or (is_folder and point.is_file()):
        point.unlink()
    if is_folder:
        point.mkdir(exist_ok=True)
    elif not point.exists():
        point.touch(0o600, exist_ok=False)
