"""The `bash` tool, and `bash_job` for the commands that it leaves in the background."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from loop_server.safety.boundary import Boundary
from loop_server.tools.base import Arguments, Tool, ToolContext, ToolOutput

if TYPE_CHECKING:
    from loop_server.tools.shell.job import Job
    from loop_server.tools.shell.session import Shell

MAX_SECONDS = 3600


class BashArguments(Arguments):
    command: str
    timeout: float = Field(120, gt=0, le=MAX_SECONDS, description="Seconds (default 120)")
    background: bool = Field(False, description="For servers and watchers; no timeout")
    grants: list[str] = Field(
        default_factory=list,
        description="All that it needs, even those already allowed: git (commit, checkout, push),"
        " secrets (.env, logins), read PATH, write PATH, network (other than HTTP), unsandboxed",
    )


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a new shell, without stdin. Its sandbox hides secrets and the user's other files, and writes"
        " only to the workspace (not .git) and a private /tmp and ~, which the user never sees."
        " Installs need no grant: each new host asks."
    )
    arguments = BashArguments
    subject = "command"
    only_reads = False

    def __init__(self, boundary: Boundary, session_id: str) -> None:
        self._boundary = boundary
        self._session_id = session_id

    @cached_property
    def shell(self) -> Shell:
        from loop_server.tools.shell.session import Shell

        return Shell(self._boundary, self._session_id)

    @property
    def jobs(self) -> dict[int, Job]:
        """Background commands, by number."""
        return self.shell.jobs if "shell" in vars(self) else {}

    async def run(self, arguments: BashArguments, context: ToolContext) -> ToolOutput:
        context.guard.refuse_if_data_is_withheld("shell")  # git, a copy or a database client prints any value
        if arguments.background:
            return await self.shell.run_in_background(arguments.command, arguments.grants, context)
        output = await self.shell.run(arguments.command, arguments.grants, arguments.timeout, context)
        if not context.host.buffers():
            return output
        from loop_server.tools.files.unsaved import unsaved_note

        await context.host.reload_buffers()
        return replace(
            output, text=f"{output.text}\n{unsaved_note(context.host.buffers(), context.workspace)}".rstrip()
        )

    async def settle(self) -> None:
        """Put in the store all that commands have changed so far."""
        if "shell" in vars(self):
            await self.shell.settle()

    async def stop_jobs_of(self, turns: Collection[int]) -> list[Job]:
        return await self.shell.stop_jobs_of(turns) if "shell" in vars(self) else []

    async def close(self) -> None:
        if "shell" in vars(self):
            await self.shell.close()


class JobArguments(Arguments):
    id: int
    wait: float = Field(0, ge=0, le=MAX_SECONDS, description="Seconds to wait for it to end")
    stop: bool = False


class BashJob(Tool[JobArguments]):
    name = "bash_job"
    description = "Read a background command's new output, or stop it."
    arguments = JobArguments
    subject = "id"
    only_reads = False

    def __init__(self, bash: Bash) -> None:
        self._bash = bash

    async def run(self, arguments: JobArguments, context: ToolContext) -> ToolOutput:
        context.guard.refuse_if_data_is_withheld("shell")
        return await self._bash.shell.check_job(arguments.id, arguments.wait, stop=arguments.stop)
