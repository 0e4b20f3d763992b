"""Decides on each change that a command is about to make, and has the journal keep what it replaces."""

import asyncio
import errno
import os
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal

from loop_server.protocol.views import DiffView
from loop_server.safety.git_settings import risky_changes
from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.sandbox.questions import Questions
from loop_server.safety.toolchains import is_system
from loop_server.store.git import Repository, ask_git, git_folder_of, read_plain_file, repository_around
from loop_server.store.journal import Journal, NotKeptError
from loop_server.store.placing import place
from loop_server.store.rebuilt import MARKERS, Rebuilt, is_rebuilt_folder
from loop_server.store.versions import ABSENT, has_content, hash_of, is_file, is_folder
from loop_server.workspace import is_within

GIT_SETTINGS_FILES = ("config", "config.worktree")
SHOWN_CHARACTERS = 20_000
_LINK_TRIAL = re.compile(r"/t\w{6}$")  # by which `git init` finds out whether links work

Kind = Literal["content", "mode", "link", "removal"]  # of a change
IsGit = Callable[[], bool]  # whether the process that is making the change is git itself


class WriteRules:
    """Serves one command. Apart from `check_what_git_wrote`, it is used from the supervisor's thread."""

    def __init__(
        self,
        layout: Layout,
        confinement: Confinement,
        journal: Journal | None,
        questions: Questions,
        trusted_commits: Mapping[str, list[str]],
        *,
        is_background: bool,
    ) -> None:
        """`trusted_commits` are each repository's tips from before the agent could write to it, by its git folder."""
        self.layout = layout
        self.journal = journal
        self.questions = questions
        self.rebuilt = Rebuilt(questions.guard.boundary.tracked)
        self._boundary = questions.guard.boundary
        self._has_git_grant = "git" in confinement.grants
        self._trusted_commits = trusted_commits
        self._is_background = is_background
        self._roots = sorted(layout.roots, key=len, reverse=True)
        self._hidden_folders = tuple(path + os.sep for path, text in layout.hidden.items() if text is None)
        self._git_folders = [repository.common for repository in self._boundary.repositories]
        self.made_folders: set[str] = set()  # by this command, and not moved there
        self._written_by_git: dict[str, str] = {}  # what each guarded path held before

    def root_of(self, path: str) -> str | None:
        for root in self._roots:
            if is_within(path, root):
                return root
        return None

    def is_recorded(self, path: str) -> bool:
        root = self.root_of(path)
        return root is not None and not self.rebuilt.covers(path, root)

    def is_toolchain(self, program: str) -> bool:
        """Whether a program is one that no command can have written."""
        is_shared = is_system(program) or any(is_within(program, place) for place in self._boundary.toolchains)
        return is_shared and self.root_of(program) is None

    def allow(self, path: str, is_git: IsGit, kind: Kind = "content") -> bool:
        """Raise OSError unless the change may go ahead. Return whether the journal is following the path."""
        self.refuse_if_hidden(path)
        root = self.root_of(path)
        assert root
        if path == root and kind == "link":  # the next sandbox would show whatever it leads to
            raise OSError(errno.EPERM, path)
        if self.rebuilt.covers(path, root):
            return False
        if git_folder := self._git_folder_of(path):
            self._allow_in_git(path, git_folder, is_git, kind)
        elif guarded := self._boundary.guarded_part(path, root):
            self._allow_guarded(path, guarded, is_git)
        if kind != "removal" and self._would_make_folder_rebuilt(path):
            self.allow_loss(os.path.dirname(path), "its files would count as a tool's own, which are not kept")
        return self.record(path)

    def allow_carried(self, source: str, target: str, is_git: IsGit, kind: Kind) -> None:
        """Like `allow`, for a path that moves with its folder. A guarded file may move where it is guarded as much."""
        is_moved_whole = all(map(self.is_recorded, (source, target))) and self._guard_of(source) == self._guard_of(
            target
        )
        if is_moved_whole:
            self.refuse_if_hidden(source)
            self.record(source)
            self.record(target)
        else:
            self.allow(source, is_git, "removal")
            self.allow(target, is_git, kind)

    def record(self, path: str) -> bool:
        assert self.journal
        try:
            self.journal.before_change(path)
        except NotKeptError as error:
            self.allow_loss(path, str(error))
            return False
        return True

    def allow_loss(self, path: str, why: str) -> None:
        """Ask about a change that could not be undone. One answer covers the rest of the command."""
        assert self.journal
        title = f"Change {self.questions.show(path)} for good: {why}"
        self._require(title, self.questions.command, f"run[no-undo] {self.questions.command}")
        self.journal.lost.append(path)

    def refuse_if_hidden(self, path: str) -> None:
        if path in self.layout.hidden or path.startswith(self._hidden_folders):
            root = self.root_of(path) or ""
            if path not in self.layout.hidden and (root + os.sep).startswith(self._hidden_folders):
                return  # the user has opened this part of a hidden folder
            is_secret = self.layout.hidden.get(path) is not None and not self._boundary.is_personal(path)
            grant = "secrets" if is_secret else "unsandboxed"
            raise self._blocked(path, f'it is hidden from commands. The grant "{grant}" opens it')

    def is_settings_update(self, source: str, target: str) -> bool:
        """Whether a rename is git putting new settings in place."""
        return source == f"{target}.lock" and self._is_git_settings(target)

    def allow_settings(self, path: str, content: bytes) -> None:
        """Raise OSError unless git's settings may become this text."""
        git_folder = self._git_folder_of(path)
        assert git_folder
        self._require_git_grant(path, git_folder)
        folder, before = os.path.dirname(path), self.layout.hidden.get(path) or read_plain_file(path)
        if risky := risky_changes(self.layout.workspace.root, path, before, content, is_new=self._is_new(folder)):
            self._require(f"Change git's settings in {self.questions.show(path)}", "\n".join(risky), f"edit {path}")
        self.record(path)

    def note_elsewhere(self, path: str) -> None:
        """Explain a write outside the roots, which the kernel either refuses or sends to a private folder."""
        if path.startswith(("/dev/", "/proc/")) or "/__pycache__" in path:
            return
        folder, name = os.path.split(path)
        workspace = self.layout.workspace
        is_private = is_within(path, self.layout.home) or is_within(path, "/tmp") or is_within(path, "/var/tmp")
        if any(is_within(path, str(place)) for place in (workspace.private_home, workspace.private_tmp)):
            return
        if not is_private or not self._boundary.has_private_tmp or self.layout.shows(path):
            place = path if os.path.exists(path) else folder
            self.questions.block(path, f'it is outside the workspace. The grant "write {place}" opens it')
        elif folder in (self.layout.home, str(workspace.root.parent)) and name[:1] != "." and folder != "/tmp":
            if path == os.path.join(self.layout.home, "go"):  # Go's cache, the one that has no dot
                return
            advice = f'For the real one, use the grant "write {path}"'
            self.questions.note(
                f"[{path} is in a private folder of the sandbox, which the user does not see. {advice}.]"
            )

    async def check_what_git_wrote(self) -> None:
        """Call it at the command's end. A guarded file stays only if the user's history has it, or they agree."""
        for path, before in self._written_by_git.items():
            assert self.journal
            history = self.journal.history
            if await asyncio.to_thread(self._is_trusted, path, before):
                continue
            name = self.questions.show(path)
            rows = read_plain_file(path).decode(errors="replace")[:SHOWN_CHARACTERS].splitlines()
            diff = f"@@ -0,0 +1,{len(rows)} @@\n" + "".join(f"+{row}\n" for row in rows)
            view = DiffView(path=name, diff=diff, added=len(rows), removed=0)
            is_kept = False
            try:
                title = f"Keep what git wrote to {name}, which another program obeys"
                is_kept = await self.questions.allows(title, name, [f"edit {path}"], view)
            finally:
                if not is_kept:
                    self.journal.before_change(path)
                    place(Path(path), before, history.chunks_of(before) if has_content(before) else ())
                    self.journal.after_change(path)
                    self.questions.note(f"[{name} was put back as it was.]")

    def _allow_in_git(self, path: str, git_folder: str, is_git: IsGit, kind: Kind) -> None:
        is_being_made = path == git_folder and not os.path.lexists(path) and is_git()
        if not is_being_made:
            self._require_git_grant(path, git_folder)
        if kind == "removal" or (kind == "mode" and self._is_git_settings(path)):
            return
        is_link = kind == "link"
        parts = path[len(git_folder) :].lower().split(os.sep)[1:]
        is_ref = _is_among_refs(parts) and not is_link
        is_pointer = not parts or parts[-1] == "commondir"
        is_hook = "hooks" in parts[:-1] and not path.endswith(".sample")
        if is_ref or not (is_link or is_pointer or is_hook or parts[-1] in GIT_SETTINGS_FILES):
            return
        if is_link and _LINK_TRIAL.search(path) and self._is_new(os.path.dirname(path)) and is_git():
            return
        if os.path.isdir(path) and not is_link:
            return
        # A repository's own `commondir` would take effect at once, so only a new worktree's may wait to be checked.
        may_wait = is_pointer and not is_link and (not parts or self._is_new(os.path.dirname(path)))
        if not (may_wait and self._lets_git_write(path, is_git)):
            self._require_leave_to_change(path)

    def _require_git_grant(self, path: str, git_folder: str) -> None:
        if not self._has_git_grant and not self._is_new(git_folder):
            raise self._blocked(path, 'it is git\'s own. The grant "git" opens it')

    def _allow_guarded(self, path: str, guarded: str, is_git: IsGit) -> None:
        repository = repository_around(path, self.root_of(path) or path)
        may_check_out = self._has_git_grant or (repository and self._is_new(repository.common))
        if not (may_check_out and self._lets_git_write(path, is_git)):
            self._require_leave_to_change(guarded)

    def _lets_git_write(self, path: str, is_git: IsGit) -> bool:
        """A checkout must not stop halfway, so git may write a guarded file, which is checked when the command ends."""
        assert self.journal
        if self._is_background or not is_git() or not self.record(path):
            return False
        self._written_by_git.setdefault(path, self.journal.version_before(path) or ABSENT)
        return True

    def _require_leave_to_change(self, path: str) -> None:
        title = f"Let a command change {self.questions.show(path)}, which another program obeys"
        self._require(title, self.questions.command, f"edit {path}")

    def _is_trusted(self, path: str, before: str) -> bool:
        assert self.journal
        now = self.journal.history.version_at(path)
        if now in (before, ABSENT) or is_folder(now):
            return True
        name, content = os.path.basename(path), read_plain_file(path).strip()
        if name == "commondir" and self._git_folder_of(path):
            return content == b"../.." and Path(path).parents[1].name == "worktrees"
        if name == ".git":
            repository = Repository.at(os.path.dirname(path))
            return repository is not None and self._is_placed_by_git(repository)
        repository = repository_around(path, self.root_of(path) or path)
        if repository is None or not is_file(now) or not (commits := self._trusted_commits.get(repository.common)):
            return False
        objects = ask_git(
            self.layout.workspace.root,
            *("--no-replace-objects", "--literal-pathspecs", f"--git-dir={repository.common}"),
            *("rev-list", "--objects", "--full-history", "--stdin", "--", os.path.relpath(path, repository.top)),
            stdin="\n".join(commits).encode(),
        )
        return hash_of(now).encode() in (objects or b"")

    def _is_placed_by_git(self, repository: Repository) -> bool:
        """Whether it is a worktree or a submodule whose settings and hooks lie where these rules guard them."""
        git_folder = git_folder_of(repository.private) or self._git_folder_of(repository.private)
        if git_folder is None or not self.is_recorded(repository.private):
            return False
        parts = repository.private[len(git_folder) :].lower().split(os.sep)[1:]
        is_inner = "worktrees" in parts[-2:-1] or parts[:1] == ["modules"]
        return is_inner and not _is_among_refs([*parts, ""]) and is_within(repository.private, repository.common)

    def _would_make_folder_rebuilt(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if MARKERS.get(os.path.basename(folder)) != name or is_rebuilt_folder(folder) or self._is_new(folder):
            return False
        return any(entry.is_file() for entry in Path(folder).rglob("*"))

    def _guard_of(self, path: str) -> str | None:
        """Return the part of a path from its guarded name on, which stays the same when a folder above is renamed."""
        guarded = self._boundary.guarded_part(path, self.root_of(path) or path)
        return guarded and path[len(os.path.dirname(guarded)) :]

    def _is_new(self, folder: str) -> bool:
        return folder in self.made_folders

    def _is_git_settings(self, path: str) -> bool:
        git_folder = self._git_folder_of(path)
        if git_folder is None or os.path.basename(path) not in GIT_SETTINGS_FILES:
            return False
        parts = path[len(git_folder) :].lower().split(os.sep)[1:]
        return self.is_recorded(path) and not _is_among_refs(parts) and "hooks" not in parts

    def _git_folder_of(self, path: str) -> str | None:
        known = max((folder for folder in self._git_folders if is_within(path, folder)), key=len, default=None)
        return known or git_folder_of(path)

    def _require(self, title: str, subject: str, rule: str) -> None:
        if not self.questions.allows_from_thread(title, subject, [rule]):
            raise OSError(errno.EACCES, "refused")

    def _blocked(self, path: str, advice: str) -> OSError:
        self.questions.block(path, advice)
        return OSError(errno.EACCES, "blocked")


def _is_among_refs(parts: list[str]) -> bool:
    """Whether a path in a git folder is a ref or its log, whose name, such as `config`, then means nothing."""
    folders = [name for before, name in pairwise(["", *parts[:-1]]) if before != "worktrees"]
    return "refs" in folders or "logs" in folders
