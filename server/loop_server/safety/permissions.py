"""What the user has allowed in a session, and the way to ask for more."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection
from copy import copy
from urllib.parse import urlsplit

from loop_server.config import PATH_RULE
from loop_server.errors import NobodyToAskError, RefusedError
from loop_server.protocol.modes import Mode
from loop_server.protocol.questions import Answer, Approval
from loop_server.safety.boundary import Boundary
from loop_server.store.projects import Project
from loop_server.workspace import loop_home

_URL_START = re.compile(r"https?://(?:\[[0-9a-f:]+\]|[\w.-]*\w)(?::\d+)?", re.IGNORECASE)


def host_of(url: str) -> str:
    """The host, with its port if the URL gives one."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


class Permissions:
    def __init__(
        self,
        mode: Mode,
        boundary: Boundary,
        project: Project,
        configured_rules: Collection[str],
        ask: Callable[[Approval], Awaitable[Answer | None]],
    ) -> None:
        self.mode = mode
        self.boundary = boundary
        self.secrets = boundary.secrets
        self.shares_data = True
        self.named_hosts: set[str] = set()
        self._project = project
        self.configured_rules = set(configured_rules)
        self._ask = ask
        self._asking = asyncio.Lock()  # calls run side by side, but the user answers one at a time

    def read_only(self) -> "Permissions":
        """The same rules and user, for an agent that may change nothing whatever the mode."""
        lowered = copy(self)
        lowered.mode = "read-only"
        return lowered

    def note_hosts(self, typed_text: str) -> bool:
        """Returns whether any is new. Only a URL names a host: `setup.sh` is far likelier to be a file."""
        hosts = {url.partition("://")[2].lower() for url in _URL_START.findall(typed_text)} - self.named_hosts
        self.named_hosts |= hosts
        return bool(hosts)

    def rules(self) -> set[str]:
        return {*map(self._with_whole_path, self.configured_rules), *self._project.rules()}

    async def require(self, approval: Approval) -> None:
        """Return if kept rules or the user allow it; otherwise raise RefusedError."""
        async with self._asking:
            if self.rules().issuperset(approval.rules):
                return
            answer = await self._ask(approval)
        if answer is None:
            rules = ", ".join(f"`{rule}`" for rule in approval.rules)
            raise NobodyToAskError(
                f"Refused: this needs approval ({approval.title}), and nobody can be asked here."
                f" The user can allow it by adding {rules} to `allow` in {loop_home() / 'config.toml'}."
            )
        if answer.choice == "always":
            for rule in approval.rules:
                self._project.keep_rule(rule)
        elif not answer.choice and answer.reason:  # it was not the user who said no
            raise RefusedError(f"Refused: {answer.reason}.")
        elif answer.choice != "once":
            raise RefusedError(f"The user refused: {answer.reason}" if answer.reason else "The user refused.")

    def _with_whole_path(self, rule: str) -> str:
        """A rule that the user wrote may name its path from their home or from the workspace's root."""
        found = PATH_RULE.fullmatch(rule)
        if found is None or found[2].startswith("/"):
            return rule
        return next((f"{found[1]} {path}" for path in self.boundary.resolved([found[2]])), rule)
