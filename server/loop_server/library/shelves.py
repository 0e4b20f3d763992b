"""Finds skills, saved prompts and agents. A file is read again whenever it has changed."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from loop_server.config import read_settings_file
from loop_server.errors import UsageError
from loop_server.library.agents import BUILT_IN, Agent
from loop_server.library.documents import Document
from loop_server.library.text import read_unasked
from loop_server.safety.secrets import Secrets
from loop_server.safety.trust import AGENT_FOLDERS, digest_of
from loop_server.store.projects import Project
from loop_server.workspace import Workspace, encodable

MAX_FILE_BYTES = 100_000
MAX_DEPTH = 3


class Library:
    def __init__(self, workspace: Workspace, secrets: Secrets, project: Project, warn: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._secrets = secrets
        self._project = project
        self._warn = warn
        self._warned: set[str] = set()
        self._read: dict[Path, tuple[tuple[int, int], Document | None]] = {}

    def skills(self) -> dict[str, Document]:
        """Where names clash, the project's `.loop/` wins, then its `.claude/`, then the user's own."""
        home, root = self._workspace.home, self._workspace.root
        return self._load(_skill_files, home / "agent/skills", root / ".claude/skills", root / ".loop/skills")

    def skills_for_model(self) -> dict[str, Document]:
        skills = self.skills().items()
        return {name: skill for name, skill in skills if not skill.is_set("disable-model-invocation")}

    def prompts(self) -> dict[str, Document]:
        home, root = self._workspace.home, self._workspace.root
        return self._load(_prompt_files, home / "agent/prompts", root / ".claude/commands", root / ".loop/prompts")

    def agents(self) -> dict[str, Agent]:
        """A project cannot replace a built-in agent or one of the user's, whose limits the user may be relying on."""
        root = self._workspace.root
        found = dict(BUILT_IN)
        for folder in (self._workspace.home / "agents", *(root / name for name in AGENT_FOLDERS)):
            for document in self._load(_agent_files, folder).values():
                try:
                    agent = Agent.of(document)
                except ValueError as error:
                    self._warn_once(f"Skipped {self._workspace.show(document.path)}: {error}.")
                    continue
                is_the_users = folder.parent == self._workspace.home
                found.setdefault(agent.name, agent if is_the_users else self._as_far_as_trusted(agent, document.path))
        return found

    def agent(self, name: str) -> Agent:
        if agent := BUILT_IN.get(name) or self.agents().get(name):
            return agent
        raise UsageError(f"There is no agent {name!r}. The agents are: {', '.join(self.agents())}.")

    def warn_of_typos(self, agent: Agent, tools: Collection[str]) -> None:
        if agent.path:
            for name, near in agent.typos(tools).items():
                self._warn_once(f"{self._workspace.show(agent.path)} names no tool with `{name}`. Is `{near}` meant?")

    def _as_far_as_trusted(self, agent: Agent, path: Path) -> Agent:
        if agent.model is None or self._project.trusts(digest_of(path, read_settings_file(path))):
            return agent
        self._warn_once(f"The model in {self._workspace.show(path)} is ignored until you run `loop trust`.")
        return replace(agent, model=None)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def forget(self) -> None:
        """So that each malformed file is named again."""
        self._read.clear()
        self._warned.clear()

    def _load(self, find: Callable[[Path], Iterator[tuple[str, Path]]], *folders: Path) -> dict[str, Document]:
        documents = (self._document(name, path) for folder in folders for name, path in find(folder))
        return dict(sorted({document.name: document for document in documents if document}.items()))

    def _document(self, name: str, path: Path) -> Document | None:
        found = path.stat()
        stamp = (found.st_mtime_ns, found.st_size)
        if path not in self._read or self._read[path][0] != stamp:
            try:
                self._read[path] = stamp, self._parse(name, path, found.st_size)
            except ValueError as error:
                self._read[path] = stamp, None
                self._warn(f"Skipped {self._workspace.show(path)}: {error}.")
        return self._read[path][1]

    def _parse(self, name: str, path: Path, size: int) -> Document:
        if size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES:,} bytes")
        if (text := read_unasked(path, self._workspace, self._secrets, 3 * MAX_FILE_BYTES)) is None:
            raise ValueError("it is unreadable, binary, a secret or a link out of the workspace")
        return Document.parse(re.sub(r"[^\w:-]", "-", encodable(name)), path, text)


def _skill_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in _children(folder):
        if os.path.isfile(path / "SKILL.md"):
            yield path.name, path / "SKILL.md"
        elif _is_document(path):
            yield path.stem, path


def _prompt_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    for path in _children(folder):
        if _is_document(path):
            yield prefix + path.stem, path
        elif prefix.count(":") < MAX_DEPTH:
            yield from _prompt_files(path, f"{prefix}{path.name}:")


def _agent_files(folder: Path) -> Iterator[tuple[str, Path]]:
    return ((path.stem, path) for path in _children(folder) if _is_document(path))


def _children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []


def _is_document(path: Path) -> bool:
    return path.suffix.lower() == ".md" and path.stem != "README" and os.path.isfile(path)
