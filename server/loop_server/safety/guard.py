"""What each mode allows, asks about and refuses. Tools come here before they act."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from loop_server.config import GRANT
from loop_server.errors import RefusedError, ToolError
from loop_server.protocol.questions import Approval, Proposed
from loop_server.protocol.views import DiffView
from loop_server.safety.boundary import Boundary
from loop_server.safety.data_files import holds_data
from loop_server.safety.permissions import Permissions, host_of
from loop_server.workspace import Workspace, encodable, is_within

# How well the machine's sandbox holds: enough for a command to run unasked, only in part, or not at all.
Strength = Literal["whole", "partial", "none"]

_GRANT_WORDING = {
    "network": "the whole network",
    "git": "write access to git",
    "secrets": "access to secret files and variables",
    "unsandboxed": "no sandbox",
}


class Confinement(NamedTuple):
    """How an allowed command is to be run."""

    writable: bool
    grants: frozenset[str]  # with `unsandboxed`, nothing confines it
    is_approved: bool = False  # the user has seen this very command, or has a rule for it

    def paths(self, verb: Literal["read", "write"]) -> list[str]:
        """Return the paths that its grants open for that."""
        return sorted(grant.removeprefix(f"{verb} ") for grant in self.grants if grant.startswith(f"{verb} "))


@dataclass(frozen=True)
class Guard:
    """The checks for one tool call. Each returns if the act may go ahead, and raises RefusedError if not."""

    workspace: Workspace
    permissions: Permissions
    call_id: str
    approved_python: str | None = None  # code that a notebook cell was allowed to run before, and is now replaying

    @property
    def boundary(self) -> Boundary:
        return self.permissions.boundary

    def true_name(self, name: str) -> str:
        """Return the name by which a tool reaches the file that commands know by this one, such as one in /tmp."""
        return name if self.permissions.mode == "full" else self.boundary.as_commands_see(name)

    def hides(self, path: str | Path) -> bool:
        """Whether a search must pass over this absolute path's content. Links are not followed."""
        if self.permissions.mode == "full":
            return False
        is_personal = self.workspace.is_broad and self.boundary.is_personal(str(path))
        return (is_personal and not self.boundary.is_open(str(path))) or self.permissions.secrets.covers(path)

    def is_within_reach(self, path: str | Path) -> bool:
        """Whether a resolved path lies where tools read with no question and no rule. Any thread may ask."""
        return self.permissions.mode == "full" or self.boundary.is_open(str(path))

    def opens(self, path: str | Path) -> bool:
        """Whether a resolved path may be read without a question, unless it is a secret."""
        if self.is_within_reach(path):
            return True
        if Path(path).parent == self.workspace.home / "attachments":  # only whoever was sent one knows its name
            return True
        rules = (rule.removeprefix("grant ") for rule in self.permissions.rules())
        return any(is_within(str(path), rule.removeprefix("read ")) for rule in rules if rule.startswith("read /"))

    def withholds(self, path: str | Path) -> bool:
        """Whether the file holds data that the user keeps from the model. No mode or approval changes that."""
        return not self.permissions.shares_data and (holds_data(path) or holds_data(os.path.realpath(path)))

    def refuse_if_withheld(self, path: Path) -> None:
        if self.withholds(path):
            raise RefusedError(
                f"Refused: {self.workspace.show(path)} can hold data, which is kept from you (share_data is off)."
            )

    def refuse_if_data_is_withheld(self, what: str) -> None:
        """For what could bring back any value, in any mode."""
        if not self.permissions.shares_data:
            raise RefusedError(f"Refused: there is no {what} while the user keeps data from you (share_data is off).")

    async def readable(self, name: str, *, for_shape: bool = False) -> Path:
        """The resolved path of a file that may be read. A caller `for_shape` keeps its values from the model."""
        located = self.workspace.locate(self.true_name(name))
        path = Path(os.path.realpath(located))
        if not for_shape:
            self.refuse_if_withheld(located)
        secrets = self.permissions.secrets
        if secrets.covers(path) or (path != located and secrets.covers(located)):
            if self.permissions.mode != "full":
                await self.ask("Read a secret file", self.workspace.show(path), [f"read {path}"])
            self.boundary.withholding.release(str(path))
        elif not self.opens(path) and (path.is_file() or path.is_dir()):
            await self.ask("Read outside the workspace", self.workspace.show(path), [f"read {path}"])
        return path

    def refuse_if_read_only(self) -> None:
        if self.permissions.mode == "read-only":
            raise RefusedError("Refused: the mode or the agent is read-only. Only the user can change that.")

    def is_scratch(self, path: Path) -> bool:
        """Whether a resolved path is in the private /tmp, where nothing is the user's."""
        return path.is_relative_to(self.workspace.private_tmp)

    async def allow_edit(self, name: str, diff: DiffView, proposed: Callable[[], Proposed] | None = None) -> None:
        self.refuse_if_read_only()
        mode = self.permissions.mode
        located = self.workspace.locate(name)
        path = Path(os.path.realpath(located))
        is_guarded = self._is_guarded(path) or self._is_guarded(located)
        if is_guarded:  # it could switch share_data on, or have a command run
            self.refuse_if_data_is_withheld("changing of settings")
        if mode == "full":
            return
        if self.is_scratch(path) and mode == "auto":
            return
        if self.boundary.root_of(str(path)) is None:
            title = "Edit outside the workspace"
        elif is_guarded:
            title = "Edit a file that another program obeys"
        elif mode == "ask":
            title = "Edit a file"
        else:
            return
        approval = Approval(
            call_id=self.call_id, title=title, subject=self.workspace.show(path), rules=[f"edit {path}"], view=diff
        )
        approval.proposed = proposed() if proposed else None
        await self.permissions.require(approval)
        self.refuse_if_read_only()  # the user may have lowered the mode while being asked

    async def allow_memory(self, fact: str) -> None:
        self.refuse_if_read_only()
        if self.permissions.mode == "ask":
            await self.ask("Remember this in later sessions", fact, ["remember"])

    async def allow_mcp(self, server: str, tool: str, arguments: str) -> None:
        """A server runs outside the sandbox, and its word that a tool only reads is not taken."""
        self.refuse_if_read_only()
        self.refuse_if_data_is_withheld("MCP")
        if self.permissions.mode != "full":
            await self.ask(f"Call {tool} on the MCP server {server}", arguments, [f"mcp {server} {tool}"])
            self.refuse_if_read_only()

    async def allow_python(self, code: str, where: str) -> None:
        """A kernel runs outside the sandbox. Its code can put withheld values where the model reads, as in a name."""
        self.refuse_if_read_only()
        is_free = self.permissions.mode == "full" and self.permissions.shares_data
        if not is_free and code != self.approved_python:
            await self.ask(f"Run Python in {where}", code, [f"python {code}"])
            self.refuse_if_read_only()

    async def allow_fetch(self, url: str) -> None:
        """Call it for each redirect too."""
        self.refuse_if_data_is_withheld("fetching of URLs")
        host = host_of(url)
        if self.permissions.mode != "full" and host not in self.permissions.named_hosts:
            await self.ask(f"Fetch from {host}", url, [f"fetch {host}"])

    async def allow_command(
        self, command: str, given: Collection[str], strength: Strength, *, background: bool = False
    ) -> Confinement:
        mode = self.permissions.mode
        grants = set(map(self._resolved_grant, given))
        if mode == "full":
            return Confinement(True, frozenset({"unsandboxed", "secrets"}))
        if mode == "read-only":
            if strength == "none":
                raise RefusedError("Refused: read-only mode has no shell without a sandbox. `loop doctor` has the fix.")
            if any(not grant.startswith("read ") for grant in grants):
                self.refuse_if_read_only()
        if strength == "none":
            grants.add("unsandboxed")
        needed = {grant for grant in grants if not self._is_already_open(grant)}
        grants = needed | {grant for grant in grants if not self._is_commands_own(grant.partition(" ")[2])}
        by_grant = [f"grant {grant}" for grant in sorted(needed)]
        exact = f"run[{','.join(sorted(grants))}] {command}" if grants else f"run {command}"
        rules = self.permissions.rules()
        is_routine = mode == "read-only" or (mode == "auto" and (strength == "whole" or "grant unsandboxed" in rules))
        is_approved = exact in rules
        if not is_approved and not (is_routine and rules.issuperset(by_grant)):
            # "Always" keeps a narrow grant for the project, and a wide one for this exact command alone.
            is_narrow = is_routine and not needed & {"secrets", "unsandboxed"}
            await self.ask(_command_title(grants, background), command, by_grant if is_narrow else [exact])
            is_approved = True
            if mode != "read-only":
                self.refuse_if_read_only()
        return Confinement(mode != "read-only", frozenset(grants), is_approved)

    async def ask(self, title: str, subject: str, rules: list[str], diff: DiffView | None = None) -> None:
        """Return if the user or kept rules allow an act. `rules` are what "always" would keep."""
        rules = list(map(encodable, rules))
        await self.permissions.require(
            Approval(call_id=self.call_id, title=encodable(title), subject=encodable(subject), rules=rules, view=diff)
        )

    def _resolved_grant(self, grant: str) -> str:
        if not re.fullmatch(GRANT, grant) or "\0" in grant:
            raise ToolError(
                f"{grant!r} is not a grant. They are: git, secrets, network, unsandboxed, read PATH, write PATH."
            )
        verb, _, name = grant.partition(" ")
        return f"{verb} {os.path.realpath(self.workspace.locate(name))}" if name else grant

    def _is_already_open(self, grant: str) -> bool:
        verb, _, path = grant.partition(" ")
        if verb == "read":
            return self.opens(path) and not self.permissions.secrets.covers(path)
        return verb == "write" and self.boundary.root_of(path) is not None and not self._is_guarded(Path(path))

    def _is_commands_own(self, path: str) -> bool:
        """Whether commands can change what a path leads to. A sandbox must then not mount it by that name."""
        return self.boundary.root_of(path) is not None or is_within(path, str(self.workspace.scratch))

    def _is_guarded(self, path: Path) -> bool:
        if path.is_relative_to(self.workspace.home):
            return not self.is_scratch(path)
        root = self.boundary.root_of(str(path))
        return root is not None and self.boundary.guarded_part(str(path), root) is not None


def _command_title(grants: set[str], background: bool) -> str:
    title = "Run a command in the background" if background else "Run a command"
    wordings = [_GRANT_WORDING.get(grant) or f"leave to {grant}" for grant in sorted(grants)]
    return f"{title} with {' and '.join(wordings)}" if grants else title
