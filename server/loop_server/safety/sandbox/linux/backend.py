"""Chooses the best confinement that this machine allows, and keeps a session's boxes."""

import os
import re
import socket
import threading
from pathlib import Path

from loop_server.safety.guard import Strength
from loop_server.safety.sandbox.layout import Layout, NoSandboxError
from loop_server.safety.sandbox.linux import bubblewrap, kernel, landlock, seccomp
from loop_server.safety.sandbox.linux.box import Box, Recipe
from loop_server.store.git import find_program

SUPERVISION_SINCE = (5, 14)
INSTALL = "Install bubblewrap: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or the like."
ALLOW_NAMESPACES = (
    "Let bwrap create namespaces. On Ubuntu 24.04 and later, give it an AppArmor profile with `userns`; elsewhere set"
    " the sysctl `user.max_user_namespaces` above 0. Start a Docker container with `--security-opt seccomp=unconfined"
    " --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, as a user other than root."
)
NO_SUPERVISION = "loop cannot follow system calls here. That needs Linux 5.14, and no other sandbox around loop."


class Linux:
    """What works is found out by starting boxes, so `has_mounts` and `is_supervised` may turn False at the first."""

    def __init__(self, root: Path) -> None:
        if os.uname().machine not in seccomp.MACHINES:
            raise NoSandboxError(f"There is no seccomp filter for {os.uname().machine}.")
        self._bubblewrap = find_program("bwrap", root)
        self._landlock = kernel.landlock_version()
        self._boxes: list[Box] = []
        self._last: tuple[Layout, Box] | None = None
        self._lock = threading.Lock()
        self.problem = "" if self._bubblewrap else f"bubblewrap is not installed. {INSTALL}"
        self.is_supervised = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= SUPERVISION_SINCE

    @property
    def has_mounts(self) -> bool:
        return self._bubblewrap is not None

    @property
    def strength(self) -> Strength:
        return "whole" if self.has_mounts and self.is_supervised else "partial"

    def describe(self) -> str:
        if self.strength == "whole":
            return "Commands are confined by bubblewrap and seccomp."
        means = "bubblewrap" if self.has_mounts else "Landlock"
        return f"Commands are confined in part, by {means}, so each one asks. {self.problem or NO_SUPERVISION}"

    def box_for(self, layout: Layout) -> Box:
        """Return a running box with that layout, starting one if need be. It blocks, and raises NoSandboxError."""
        with self._lock:
            # An equal layout needs the same box, except where the plan also depends on the disk: Landlock's rules
            # list folders, and a socket is covered only if it is the host's.
            if self._last and self.has_mounts and not layout.sockets:
                last_layout, box = self._last
                if (
                    layout == last_layout
                    and box in self._boxes
                    and box.is_alive
                    and box.recipe.inodes == self._inodes(layout)
                ):
                    return box
            while True:
                try:
                    box = self._find_or_start(layout)
                except NoSandboxError as error:
                    if self._last or not self.has_mounts:
                        raise NoSandboxError(self.problem or f"The sandbox does not start: {error}.") from None
                    self._bubblewrap, self.problem = None, f"bubblewrap does not start: {error}. {ALLOW_NAMESPACES}"
                    continue
                if not box.has_filter:
                    if not self.is_supervised:
                        raise NoSandboxError("The sandbox does not start: the kernel refuses its seccomp filter.")
                    self.is_supervised = False
                    continue
                self._last = (layout, box)
                return box

    def close(self) -> None:
        with self._lock:
            while self._boxes:
                self._boxes.pop().close()

    def _filter_for(self, layout: Layout) -> bytes:
        families = [socket.AF_NETLINK]
        if self.has_mounts or layout.has_network:
            families += (socket.AF_INET, socket.AF_INET6)
        # An abstract socket belongs to a network, and one with a name to a folder. Landlock covers what is left.
        hides_abstract = (self.has_mounts and not layout.has_network) or self._landlock >= landlock.SCOPES_SINCE
        if hides_abstract and (self.has_mounts or self._landlock >= landlock.SOCKETS_SINCE):
            families.append(socket.AF_UNIX)
        watches_reads = not self.has_mounts and any(layout.is_in_root(path) for path in layout.hidden)
        return seccomp.compile_filter(tuple(families), is_supervised=self.is_supervised, watches_reads=watches_reads)

    def _find_or_start(self, layout: Layout) -> Box:
        if not self.has_mounts and not self._landlock:
            raise NoSandboxError("the kernel has no Landlock")
        mounts = None
        if self._bubblewrap:
            covers_sockets = self._landlock < landlock.SOCKETS_SINCE
            mounts = bubblewrap.plan_mounts(layout, is_supervised=self.is_supervised, covers_sockets=covers_sockets)
            wrapper, covered = [self._bubblewrap, *mounts.arguments()], mounts.covered_inside
            ruleset = landlock.socket_rules(layout, self._landlock)
        else:
            wrapper, covered = [], []
            ruleset = landlock.all_rules(layout, self._landlock, is_supervised=self.is_supervised)
        recipe = Recipe(
            wrapper,
            covered,
            ruleset,
            self._filter_for(layout),
            self.is_supervised,
            self._inodes(layout),
            self.has_mounts and not layout.has_network,
        )

        for box in [box for box in self._boxes if not box.is_alive or (box.recipe != recipe and not box.commands)]:
            self._boxes.remove(box)
            box.close()
        if same := next((box for box in self._boxes if box.recipe == recipe), None):
            return same
        if mounts:
            bubblewrap.make_mount_points(mounts, layout)
        networks = (box.network for box in self._boxes if box.recipe.has_own_network and recipe.has_own_network)
        canary = layout.workspace.scratch / "canary"
        canary.touch()
        self._boxes.append(Box(recipe, canary, next(networks, None)))
        return self._boxes[-1]

    def _inodes(self, layout: Layout) -> list[int]:
        paths = (*layout.roots, *layout.readable, *layout.hidden, str(layout.workspace.private_tmp))
        return [_inode(path) for path in (*paths, *([] if self.is_supervised else layout.guarded))]


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0
