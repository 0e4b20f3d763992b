"""git's settings: what is in force, and which changes to them can make git run nothing."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from loop_server.store.git import Repository, ask_git

_HARMLESS = re.compile(
    r"branch\..+\.(merge=.*|(remote|pushremote)=[\w.-]+|rebase=\w+|description=.*|(vscode-|gh-)merge-base=.*)"
    r"|user\.(name|email)=.*|remote\..+\.(fetch|tagopt|promisor|partialclonefilter)=.*|submodule\..+\.active=\w+"
    r"|core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)=\w+"
    r"|core\.(autocrlf|sparsecheckout\w*)=\w+|extensions\.(objectformat|refstorage|relativeworktrees)=\w+"
    r"|(pull\.(rebase|ff)|rebase\.auto\w+|rerere\.enabled|push\.default|lfs\.repositoryformatversion)=\w+",
    re.DOTALL,
)
# In a repository that the user already has, a new address would send their next push somewhere else.
_HARMLESS_IF_NEW = re.compile(r"remote\..+\.url=(?!-)(?!.*::).*")
_SUBMODULE_ADDRESS = re.compile(r"submodule\..+\.url=(?!-)(?!.*::).*")
_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@/]*@)?(\[[^]]+\]|[^:/]+)[:/]")


class Setting(NamedTuple):
    scope: str  # system, global or local
    file: str
    name: str
    value: str


class GitSettings:
    """git is asked again only when a file that the settings came from has changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[Repository | None, tuple[list[str], list[int], list[Setting]]] = {}

    def of(self, repository: Repository | None) -> list[Setting]:
        """Return the settings in force in a repository, or outside any."""
        files, stamps, settings = self._known.get(repository, ([], [-1], []))
        if stamps != _stamps(files):
            where = [f"--git-dir={repository.private}"] if repository else []
            listing = ask_git(self._root, *where, "config", "--list", "--show-scope", "--show-origin", "-z") or b""
            fields = os.fsdecode(listing).split("\0")
            settings = [
                Setting(scope, origin.removeprefix("file:"), *[*entry.split("\n", 1), "true"][:2])
                for scope, origin, entry in zip(fields[0::3], fields[1::3], fields[2::3], strict=False)
                if origin.startswith("file:")
            ]
            files = [os.path.expanduser("~/.gitconfig"), *{setting.file for setting in settings}]
            self._known[repository] = files, _stamps(files), settings
        return settings

    def obeyed_paths(self, repository: Repository) -> set[str]:
        """Return the folder of hooks and the included settings. They may lie in the working tree, or not exist yet."""
        paths = set()
        for setting in self.of(repository):
            if setting.name in ("core.hookspath", "core.fsmonitor") and setting.value not in ("", "true", "false"):
                paths.add(os.path.join(repository.top, os.path.expanduser(setting.value)))
            elif re.fullmatch(r"include(if\..*)?\.path", setting.name):
                paths.add(os.path.join(os.path.dirname(setting.file), os.path.expanduser(setting.value)))
        return {each for path in paths for each in (os.path.normpath(path), os.path.realpath(path))} - {repository.top}

    def remote_hosts(self, repository: Repository) -> set[str]:
        addresses = (each.value for each in self.of(repository) if re.fullmatch(r"remote\..+\.(push)?url", each.name))
        return {match[1].lower().strip("[]") for address in addresses if (match := _ADDRESS.match(address))}


def risky_changes(root: Path, path: str, before: bytes, after: bytes, *, is_new: bool) -> list[str]:
    """Compare two texts of a settings file. Return each added or removed setting that is not known to be harmless."""
    old, new = (_entries(root, content) for content in (before, after))
    if old is None or new is None:
        return ["settings that git cannot read"]

    def is_harmless(entry: str) -> bool:
        if entry.startswith("core.worktree="):  # git sets this for a submodule; it must stay inside the workspace
            return Path(os.path.realpath(os.path.join(os.path.dirname(path), entry.partition("=")[2]))).is_relative_to(
                root
            )
        if is_new and _HARMLESS_IF_NEW.fullmatch(entry):
            return True
        return bool(_HARMLESS.fullmatch(entry) or _SUBMODULE_ADDRESS.fullmatch(entry))

    added = [entry for entry in new if entry not in old and not is_harmless(entry)]
    removed = [entry for entry in old if entry not in new and not is_harmless(entry) and entry[:7] != "branch."]
    return added + [f"no {entry}" for entry in removed]


def _entries(root: Path, content: bytes) -> list[str] | None:
    listing = ask_git(root, "config", "--file", "-", "--no-includes", "--list", "-z", stdin=content)
    if listing is None:
        return None
    return [entry.replace("\n", "=", 1) for entry in os.fsdecode(listing).split("\0")[:-1]]


def _stamps(files: list[str]) -> list[int]:
    return [os.stat(file).st_ctime_ns if os.path.exists(file) else 0 for file in files]
