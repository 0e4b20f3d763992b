"""The settings in force for a session, and what the user has chosen on top of them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from loop_server.config import PATH_RULE, check_rule
from loop_server.errors import UsageError
from loop_server.library.agents import DEFAULT
from loop_server.protocol.methods import Options
from loop_server.protocol.modes import Mode, ThinkingLevel
from loop_server.providers.vendors import key_variables
from loop_server.safety.trust import load_config, settings_stamp
from loop_server.store.sessions import SessionInfo

if TYPE_CHECKING:
    from loop_server.engine.session import Session


class Choices:
    """A choice is stored with the session, so that every process that holds it follows."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._stamp = settings_stamp(session.workspace, session.project)
        self.config, self.notices = load_config(session.workspace, session.project)  # notices wait for a listener
        self.max_steps = self.config.max_steps
        self.agent = DEFAULT.name
        self.datasource = ""
        self.thinking: ThinkingLevel | None = None
        self.given_rules: set[str] = set()  # by `--allow`

    def configure(self, options: Options) -> None:
        session = self._session
        if options.agent:
            self.set_agent(options.agent)
        if options.model:
            session.models.request(options.model)
        if options.datasource:
            self.set_datasource(options.datasource)
        if options.thinking:
            session.log.set("thinking", options.thinking)
            self.thinking = options.thinking
        if options.mode:
            self.set_mode(options.mode)
        if options.max_cost is not None:
            session.meter.run_limit = options.max_cost
        self._allow(options.allow or [])
        self._add_folders(options.add_dirs or [])
        self.max_steps = options.max_steps or self.max_steps

    def set_agent(self, name: str) -> None:
        self.agent = self._session.library.agent(name).name
        self._session.log.set("agent", self.agent)

    def set_datasource(self, spec: str) -> None:
        self.datasource = self._session.datasources.choose(spec)
        self._session.log.set("datasource", self.datasource)

    def set_mode(self, mode: Mode) -> None:
        self._session.log.set("mode", mode)
        self._session.permissions.mode = mode

    def pin_mode(self) -> None:
        """So that a later change of settings cannot raise it."""
        if self._session.permissions.mode != "full":
            self.set_mode(self._session.permissions.mode)

    def note_hosts(self, typed_text: str) -> None:
        permissions = self._session.permissions
        if permissions.note_hosts(typed_text):
            self._session.log.set("named_hosts", " ".join(sorted(permissions.named_hosts)))

    def note_paths(self, names: Iterable[str], typed_text: str = "") -> None:
        """Let tools read the paths that the user has chosen or typed."""
        boundary = self._session.permissions.boundary
        if boundary.note_paths(names) | boundary.note_typed_paths(typed_text):
            self._session.log.set("named_paths", json.dumps(sorted(boundary.named_paths)))

    def adopt(self, info: SessionInfo) -> None:
        """Take on what is stored, which another process may have changed."""
        session = self._session
        session.permissions.mode = info.mode or session.permissions.mode
        session.permissions.named_hosts.update(info.named_hosts.split())
        session.permissions.boundary.named_paths.update(json.loads(info.named_paths))
        session.permissions.shares_data = self.config.share_data
        self.agent = info.agent or DEFAULT.name
        self.thinking = info.thinking or self.config.thinking
        if (datasource := info.datasource or self.datasource or self.config.datasource or "") != self.datasource:
            self.datasource = datasource
            try:
                session.datasources.choose(datasource)
            except UsageError as error:
                self.notices.append(f"This session's datasource is gone. {error}")

    def refresh(self) -> None:
        if settings_stamp(self._session.workspace, self._session.project) != self._stamp:
            self.notices += self.reload()

    def reload(self) -> list[str]:
        """Read the settings again. The mode stays. Returns what the user should be told."""
        session = self._session
        stamp = settings_stamp(session.workspace, session.project)
        config, notices = load_config(session.workspace, session.project)
        self.max_steps = config.max_steps if config.max_steps != self.config.max_steps else self.max_steps
        self._stamp, self.config = stamp, config
        session.permissions.configured_rules = {*config.allow, *self.given_rules}
        session.permissions.boundary.settings = config.sandbox
        session.permissions.secrets.key_variables |= key_variables(config)
        session.permissions.shares_data = config.share_data
        session.datasources.configured = config.datasources
        session.toolbox.connect_servers()
        return notices

    def _allow(self, rules: list[str]) -> None:
        for rule in rules:
            if PATH_RULE.fullmatch(rule) and "*" in rule:
                raise UsageError(f"{rule!r} has a wildcard, which rules do not have. Name the file or folder itself.")
            try:
                self.given_rules.add(check_rule(rule))
            except ValueError as error:
                raise UsageError(f"{rule!r} is not a rule: {error}.") from None
        self._session.permissions.configured_rules |= self.given_rules

    def _add_folders(self, names: list[str]) -> None:
        for name in names:
            if "\0" in name or not os.path.isdir(folder := self._session.workspace.locate(name)):
                raise UsageError(f"{name!r} is not a folder, so it cannot be added to the workspace.")
            self._session.permissions.boundary.added_folders.append(os.path.realpath(folder))
