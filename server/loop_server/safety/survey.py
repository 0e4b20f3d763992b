"""Finds the secret files, repositories and links in some folders. A folder is listed again only when it has changed."""

import glob
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from loop_server.safety.secrets import is_example, is_mixed, is_secret_file, may_be_secret
from loop_server.store.rebuilt import is_rebuilt_folder

NOT_ENTERED = frozenset({".git", "site-packages"})
IN_ENVIRONMENT = ("pip.conf", "bin/activate", "bin/postactivate")  # where people keep credentials in one of Python's
SHARED_DEPTH, MOST_SHARED_FOLDERS = 2, 2000
_LIBRARIES = frozenset({*NOT_ENTERED, "node_modules", "lib", "include", "share"})
CLOCK_TICK_NS = 2_000_000_000  # a folder changed this recently can change again and keep its time

Stamp = tuple[int, int]


@dataclass
class Findings:
    secrets: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # such as `.env.example`
    mixed: list[str] = field(default_factory=list)  # settings that may hold a credential; some do not exist
    dotted: list[str] = field(default_factory=list)  # every name that begins with a dot
    links: list[str] = field(default_factory=list)
    sockets: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # folders that cannot be searched, and so may hold anything

    def add(self, other: "Findings") -> None:
        for name, paths in vars(other).items():
            getattr(self, name).extend(paths)


@dataclass
class _Listing:
    stamp: Stamp | None
    folders: list[str] = field(default_factory=list)
    found: Findings | None = None  # its `secrets` are only those whose names allow it


class Survey:
    """Any thread may use it."""

    def __init__(self, is_skipped: Callable[[str], bool]) -> None:
        self._is_skipped = is_skipped
        self._listings: dict[str, _Listing] = {}
        self._verdicts: dict[str, tuple[Stamp | None, bool]] = {}
        self._lock = threading.Lock()

    def of(self, tops: Iterable[str], *, is_deep: bool = True) -> Findings:
        findings, waiting = Findings(), list(tops)
        with self._lock:
            while waiting:
                listing = self._listing(waiting.pop())
                if is_deep:
                    waiting += listing.folders
                if listing.found:
                    findings.add(listing.found)
            findings.secrets = list(filter(self._is_secret, findings.secrets))
        return findings

    def _is_secret(self, path: str) -> bool:
        stamp = _settled_stamp(os.path.realpath(path) if os.path.islink(path) else path)
        if stamp is None or self._verdicts.get(path, (None,))[0] != stamp:
            self._verdicts[path] = stamp, is_secret_file(path)
        return self._verdicts[path][1]

    def _listing(self, folder: str) -> _Listing:
        known = self._listings.get(folder)
        if known and known.stamp and known.stamp == _stamp(folder):
            return known
        listing = self._listings[folder] = _Listing(_settled_stamp(folder))
        found = Findings()
        try:
            for entry in list(os.scandir(folder)):
                self._sort(entry, listing, found)
            os.lstat(os.path.join(folder, "."))
        except PermissionError:
            found = Findings(closed=[folder])
        except OSError:
            pass
        listing.found = found if any(vars(found).values()) else None
        return listing

    def _sort(self, entry: os.DirEntry[str], listing: _Listing, found: Findings) -> None:
        name, path = entry.name, entry.path
        if name[0] == ".":
            found.dotted.append(path)
        if entry.is_dir(follow_symlinks=False):
            if is_rebuilt_folder(path):
                found.mixed += (f"{path}/{inner}" for inner in IN_ENVIRONMENT if "env" in name)
            elif name not in NOT_ENTERED and not self._is_skipped(path):
                listing.folders.append(path)
            return
        if may_be_secret(name):
            (found.examples if is_example(name) else found.secrets).append(path)
        elif is_mixed(name):
            found.mixed.append(path)
        if entry.is_symlink():
            found.links.append(path)
        elif not entry.is_file(follow_symlinks=False):
            with suppress(OSError):
                if stat.S_ISSOCK(entry.stat(follow_symlinks=False).st_mode):
                    found.sockets.append(path)


def survey_top(places: Iterable[str]) -> Findings:
    """Find the secret and the mixed files in the first levels of places that are too large to survey whole."""
    waiting = [(place, 0) for place in places]
    found = Findings(mixed=[place for place, _ in waiting if place.endswith(".toml")])
    for folder, depth in islice(waiting, MOST_SHARED_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == "pyvenv.cfg":
                    found.mixed += (os.path.join(folder, inner) for inner in IN_ENVIRONMENT)
                elif entry.name == "conda-meta":
                    found.mixed += glob.glob(f"{glob.escape(folder)}/etc/conda/activate.d/*.sh")
                elif entry.is_dir(follow_symlinks=False):
                    if depth < SHARED_DEPTH and entry.name not in _LIBRARIES:
                        waiting.append((entry.path, depth + 1))
                elif is_secret_file(entry.path):
                    found.secrets.append(entry.path)
                elif is_mixed(entry.name):
                    found.mixed.append(entry.path)
    return found


def _stamp(path: str) -> Stamp | None:
    """Unlike the time of modification, the time of change cannot be set back."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _settled_stamp(path: str) -> Stamp | None:
    stamp = _stamp(path)
    return stamp if stamp and time.time_ns() - stamp[1] > CLOCK_TICK_NS else None
