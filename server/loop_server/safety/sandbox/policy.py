"""Turns a session's boundary and a command's grants into a layout."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from loop_server.safety.boundary import GUARDED_NAMES, Boundary
from loop_server.safety.credentials import without_credentials
from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.secrets import start_of
from loop_server.safety.survey import Findings
from loop_server.safety.toolchains import SYSTEM, is_system, passes_through
from loop_server.store.git import Repository, read_plain_file, repository_around
from loop_server.store.versions import content_hash
from loop_server.workspace import is_within

HIDDEN_NOTICE = b"# Hidden by loop's sandbox. Reading this file needs the `secrets` grant.\n"
_NEVER_SHOWN = re.compile(r"/(proc|dev(?!/shm/))(/|$)")
SETTINGS_WITH_TOKENS = (".npmrc", ".yarnrc.yml", "pip.conf", "uv.toml", "gradle.properties")
NAMED_BY_GIT = ("core.hookspath", "core.attributesfile", "commit.template", "http.sslcainfo")


def plan_layout(boundary: Boundary, confinement: Confinement) -> Layout:
    """Look at the folders as they are now. It blocks."""
    workspace, grants = boundary.workspace, confinement.grants
    own_repository = Repository.at(str(workspace.root))
    roots = [*boundary.roots, *confinement.paths("write")]
    folders = [*confinement.paths("read"), *_python_path(boundary)]
    findings = boundary.look(path for path in (*confinement.paths("write"), *folders) if os.path.isdir(path))
    if own_repository and not is_within(own_repository.common, str(workspace.root)):
        roots.append(own_repository.common)  # of a linked worktree

    readable = [*boundary.toolchains, *boundary.listed_for_reading, *folders]
    named_files = (path for path in boundary.named_paths if os.path.isfile(path) and os.path.realpath(path) == path)
    readable += (path for path in named_files if not boundary.secrets.covers(path))
    readable += [os.path.realpath(workspace.home / "agent"), str(workspace.scratch / "output")]
    readable += [os.path.realpath(sys.executable), os.path.realpath("/etc/resolv.conf")]
    for setting in boundary.git_settings.of(own_repository):
        if setting.scope == "global" and setting.name in NAMED_BY_GIT and setting.value.startswith(("/", "~")):
            readable.append(os.path.expanduser(setting.value))
    if "secrets" in grants:
        readable += boundary.secrets.logins
    (workspace.scratch / "output").mkdir(mode=0o700, parents=True, exist_ok=True)

    layout = Layout(workspace, boundary.home, writable=confinement.writable, has_network="network" in grants)
    layout.roots = [root for root in _usable(roots) if os.path.realpath(root) == root]
    layout.readable = _usable(readable)
    layout.sockets = findings.sockets
    if "secrets" in grants and os.path.exists(agent := os.environ.get("SSH_AUTH_SOCK", "")):
        layout.agent_socket = agent
    _hide(layout, boundary, findings, confinement)
    layout.guards_names = "git" not in grants
    layout.guarded = [*boundary.obeyed, *_guarded(boundary, findings, has_git_grant="git" in grants)]
    return layout


def _usable(paths: list[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if os.path.exists(path) and not _NEVER_SHOWN.match(path)]


def _python_path(boundary: Boundary) -> list[str]:
    """The folders on PYTHONPATH may be other projects, so they are searched for secrets, unlike toolchains."""
    folders = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    outside = (os.path.realpath(folder) for folder in folders if not passes_through(folder, boundary.workspace.root))
    return [folder for folder in outside if not is_within(boundary.home, folder) and not is_system(folder)]


def _hide(layout: Layout, boundary: Boundary, findings: Findings, confinement: Confinement) -> None:
    loop_home = str(boundary.workspace.home)
    paths = [*boundary.secrets.never_shown, *findings.closed]
    if loop_home not in layout.roots:
        paths.append(loop_home)
    if layout.shows(boundary.home):
        entries = (os.path.join(boundary.home, name) for name in os.listdir(boundary.home))
        personal = (path for path in entries if boundary.is_personal(path) and not os.path.islink(path))
        paths += (path for path in personal if path not in layout.readable and not boundary.is_open(path))
    if "secrets" not in confinement.grants:
        paths += (*boundary.secrets.locations, *_untracked_secrets(boundary, findings))
        granted = confinement.paths("read")
        paths = [path for path in paths if path not in granted or is_within(path, loop_home)]
        for repository in boundary.repositories:
            settings = os.path.join(repository.common, "config")
            text = os.fsdecode(read_plain_file(settings))
            if (harmless := without_credentials(text)) != text and layout.shows(settings):
                layout.hidden[settings] = os.fsencode(harmless)
    in_view = tuple(place.rstrip(os.sep) + os.sep for place in (*SYSTEM, *layout.roots, *layout.readable))
    for path in dict.fromkeys(paths):
        if (path + os.sep).startswith(in_view) and os.access(path, os.F_OK):
            layout.hidden[path] = None if os.path.isdir(path) else _stand_in(path)


def _untracked_secrets(boundary: Boundary, findings: Findings) -> list[str]:
    """A file that git tracks keeps its real bytes, since tests need it and history has it anyway.

    A file that was once hidden stays so until git holds its real bytes. Otherwise a command could uncover it, by
    staging its stand-in or by making its folder look like one that is never searched.
    """
    record = boundary.workspace.scratch / "hidden"
    once_hidden = set(os.fsdecode(record.read_bytes()).split("\0")) if record.exists() else set()
    in_index: dict[str, dict[str, str]] = {}
    hidden = []
    for path in filter(os.path.isfile, {*map(os.path.realpath, findings.secrets), *once_hidden}):
        folder = os.path.dirname(path)
        if folder not in in_index:
            repository = repository_around(path, boundary.root_of(path) or path)
            in_index[folder] = boundary.tracked.of(repository) if repository else {}
        staged = in_index[folder].get(path)
        if staged is None or (path in once_hidden and staged != content_hash(read_plain_file(path))):
            hidden.append(path)
    if set(hidden) != once_hidden - {""}:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_bytes(os.fsencode("\0".join(hidden)))
    return hidden


def _stand_in(path: str) -> bytes:
    """Programs that load a secret file when it is there must still start, so it reads as a file with no settings."""
    if os.path.basename(path) in SETTINGS_WITH_TOKENS:  # without its registry, private names would go to a public one
        return without_credentials(start_of(path)).encode()
    return b"{}" if path.endswith((".json", ".tfstate")) else HIDDEN_NOTICE


def _guarded(boundary: Boundary, findings: Findings, *, has_git_grant: bool) -> Iterator[str]:
    for repository in boundary.repositories:
        yield os.path.join(repository.common, "hooks") if has_git_grant else repository.common
    if not has_git_grant:
        yield from (path for path in findings.dotted if Path(path).name.lower() in GUARDED_NAMES)
