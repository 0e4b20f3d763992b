"""Where a session may read and write without a question. Tools and the sandbox both go by this."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterable
from functools import cached_property

from loop_server.config import SandboxSettings
from loop_server.safety.git_settings import GitSettings
from loop_server.safety.secrets import Secrets
from loop_server.safety.survey import Findings, Survey, survey_top
from loop_server.safety.toolchains import PLACES_FOR_PROJECTS, is_system, passes_through, toolchains
from loop_server.safety.withholding import Withholding
from loop_server.store.git import Repository, TrackedFiles
from loop_server.workspace import Workspace, is_within, real_home

# Other programs run or obey what these hold, so a change to them would act outside the sandbox.
GUARDED_NAMES = frozenset(
    {
        *(".git", ".husky", ".loop", ".claude", ".codex", ".gemini", ".cursor", ".mcp.json"),
        *(".vscode", ".idea", ".zed", ".helix", ".nvim.lua", ".exrc", ".envrc", ".direnv"),
    }
)
PERSONAL_FOLDERS = ("Library", "AppData", "snap")  # beside those whose names begin with a dot
_TYPED_PATH = re.compile(r"""(["'`])((?:~|\.\.)?/[^\n]*?)\1|(?<![\w/.:~-])((?:~|\.\.)?/(?:\\ |[^\s"'`])+)""")


class Boundary:
    """A session's. Paths given to it are absolute and resolved, unless a method says otherwise."""

    def __init__(self, workspace: Workspace, secrets: Secrets) -> None:
        self.workspace = workspace
        self.secrets = secrets
        self.home = str(real_home())
        self.settings = SandboxSettings.model_construct()
        self.added_folders: list[str] = []  # by `--add-dir`
        self.named_paths: set[str] = set()  # outside the workspace, that the user has typed or attached
        self.withholding = Withholding(secrets)
        self.git_settings = GitSettings(workspace.root)
        self.tracked = TrackedFiles(workspace.root)
        self.survey = Survey(self._is_not_surveyed)
        self.findings = Findings()  # as of the last `look`
        self.repositories: list[Repository] = []
        self._obeyed: frozenset[str] = frozenset()
        self._obeyed_as_of: Findings | None = None
        self._has_read_shared = False
        self._lock = threading.RLock()

    @cached_property
    def toolchains(self) -> list[str]:
        return toolchains(self.workspace, os.environ)

    @cached_property
    def has_private_tmp(self) -> bool:
        """Whether commands have a /tmp of their own. The shell corrects this once it has tried the sandbox."""
        return sys.platform == "linux" and shutil.which("bwrap") is not None

    @property
    def roots(self) -> list[str]:
        """The workspace's root, and the other places that the user has opened for writing."""
        return list(dict.fromkeys([str(self.workspace.root), *self.added_folders, *self.resolved(self.settings.write)]))

    @property
    def listed_for_reading(self) -> list[str]:
        return self.resolved(self.settings.read)

    def root_of(self, path: str) -> str | None:
        return max((root for root in self.roots if is_within(path, root)), key=len, default=None)

    def is_open(self, path: str) -> bool:
        """Whether a path may be read without a question, unless it is a secret."""
        if self.is_personal(path):
            return any(is_within(path, place) for place in self._shared())
        if self.root_of(path):
            return True
        is_systems = is_system(path) and not is_within(path, self.home) and not is_within(self.home, path)
        return is_systems or any(is_within(path, place) for place in self._shared())

    def is_personal(self, path: str) -> bool:
        """Whether a path is among the settings and state in the home folder, and not in a project that lies there."""
        if not path.startswith(self.home + os.sep):
            return False
        name = path[len(self.home) + 1 :].partition(os.sep)[0]
        if name[:1] != "." and name not in PERSONAL_FOLDERS:
            return False
        return len(self.root_of(path) or "") <= len(self.home)

    def guarded_part(self, path: str, root: str) -> str | None:
        """Return the file or folder, at or above a path, that another program obeys. Links are not followed."""
        if is_within(path, str(self.workspace.home)) and not is_within(root, str(self.workspace.home)):
            return str(self.workspace.home)
        folder, obeyed = root, self.obeyed
        for name in path[len(root) :].split(os.sep):
            folder = os.path.join(folder, name) if name else folder
            if name.lower() in GUARDED_NAMES or folder in obeyed:
                return folder
        return path if len(root) <= len(self.home) and self.is_personal(path) else None

    @property
    def obeyed(self) -> frozenset[str]:
        """What is guarded though its name does not say so: git's hooks elsewhere, and where guarded links lead.

        A path stays here for the session, so that a command cannot free it by breaking the repository for a while.
        """
        with self._lock:
            if self._obeyed_as_of is not self.findings:
                self._obeyed_as_of, links = self.findings, list(self.findings.links)
                for repository in self.repositories:
                    self._obeyed |= self.git_settings.obeyed_paths(repository) - {*self.roots}
                    links += self.survey.of([os.path.join(repository.common, "hooks")]).links
                guarded = (link for link in links if self.guarded_part(link, self.root_of(link) or os.sep))
                self._obeyed |= {os.path.realpath(link) for link in guarded} - {*self.roots}
            return self._obeyed

    def look(self, others: Iterable[str] = (), *, is_deep: bool = True) -> Findings:
        """Find the secrets and repositories in the roots and other folders, and learn the values. It blocks."""
        findings = self.survey.of(dict.fromkeys([*self.roots, *self.listed_for_reading, *others]), is_deep=is_deep)
        tops = (os.path.dirname(path) for path in findings.dotted if path.endswith(f"{os.sep}.git"))
        repositories = [repository for top in tops if (repository := Repository.at(top))]
        if is_deep or not self.repositories:
            self.repositories, self.findings = repositories, findings
        git_settings = [os.path.join(repository.common, "config") for repository in repositories]
        is_first = is_deep and not self._has_read_shared  # commands can read these too, and they seldom change
        shared = survey_top([*self.toolchains, *PLACES_FOR_PROJECTS] if is_first else [])
        settings = [*git_settings, *findings.mixed, *shared.mixed]
        self.withholding.learn([*findings.secrets, *shared.secrets], settings, findings.examples)
        self._has_read_shared |= is_first
        return findings

    def note_typed_paths(self, text: str) -> bool:
        """Open the paths that the user's own words name. Return whether any is new."""
        names = []
        for _, quoted, bare in _TYPED_PATH.findall(text):
            trimmed = bare.replace("\\ ", " ").rstrip(".,;:!?)]")
            names += [quoted or bare, trimmed, re.sub(r"(:|#L)\d+([-:]L?\d+)?$", "", trimmed)]
        return self.note_paths(names)

    def note_paths(self, names: Iterable[str]) -> bool:
        """Open paths that the user has chosen. A link in the workspace does not name what it leads to."""
        count = len(self.named_paths)
        for name in names:
            if name and "\0" not in name and os.path.exists(located := os.path.abspath(self.workspace.locate(name))):
                path = os.path.realpath(located)
                is_too_wide = is_within(self.home, path) or path == os.path.realpath("/tmp")
                is_inside = self.root_of(located) and not self.is_personal(located)
                if not is_too_wide and not is_inside:
                    self.named_paths.add(path)
        return len(self.named_paths) > count

    def as_commands_see(self, name: str) -> str:
        """Return the name under which a tool finds the file that a sandboxed command knows by this one."""
        path = os.path.normpath(os.path.expanduser(name))
        if not os.path.isabs(path) or "\0" in path or self.is_open(path):
            return name
        if is_within(path, self.home):
            private = os.path.join(self.workspace.private_home, os.path.relpath(path, self.home))
            return private if os.path.lexists(private) and not os.path.lexists(path) else name
        if is_within(path, "/tmp") and self.has_private_tmp:
            private = os.path.normpath(os.path.join(self.workspace.private_tmp, os.path.relpath(path, "/tmp")))
            return private if os.path.lexists(private) or not os.path.lexists(path) or path == "/tmp" else name
        return name

    def resolved(self, names: list[str]) -> list[str]:
        """A link in the workspace may be a command's work, so a listed path that passes through one opens nothing."""
        root = self.workspace.root
        paths = [os.path.normpath(root / os.path.expanduser(name)) for name in names]
        resolved = ((path, os.path.realpath(path)) for path in paths)
        return [
            real for path, real in resolved if real == path or self.workspace.is_broad or not passes_through(path, root)
        ]

    def _shared(self) -> list[str]:
        workspace = self.workspace
        own = (str(workspace.scratch), os.path.realpath(workspace.home / "agent"))
        return [*own, *self.named_paths, *self.listed_for_reading, *self.toolchains]

    def _is_not_surveyed(self, folder: str) -> bool:
        """These are hidden from commands as a whole, or are no place for a user's files."""
        is_home_entry = os.path.dirname(folder) == self.home and self.is_personal(folder)
        return is_home_entry or folder in (str(self.workspace.home), "/proc", "/sys", "/dev", "/usr")
