"""A session's commands: asks for leave, starts them and words their results."""

import asyncio
import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from loop_server.errors import StoreError, ToolError
from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Confinement, Guard, Strength
from loop_server.safety.sandbox import Request, Sandbox
from loop_server.safety.sandbox.layout import Launch
from loop_server.safety.sandbox.questions import Questions
from loop_server.store.git import find_program
from loop_server.store.rebuilt import Rebuilt
from loop_server.store.scan import LastScan, Scan
from loop_server.tools.base import ToolContext, ToolOutput
from loop_server.tools.shell.environment import command_environment
from loop_server.tools.shell.job import Job, new_worktrees
from loop_server.tools.shell.output import Capture, LiveOutput
from loop_server.tools.shell.process import Process

MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
MAX_RUNNING_JOBS = 16
MOST_UNKEPT_FILES = 500  # that a sandbox's rules can name
STARTUP_SECONDS = 1.5
SETTLE_SECONDS = 0.2


class Shell:
    def __init__(self, boundary: Boundary, session_id: str) -> None:
        self.jobs: dict[int, Job] = {}  # background commands, ended ones too
        self._boundary = boundary
        self._workspace = boundary.workspace
        self._session_id = session_id
        self._sandbox = Sandbox(boundary, Process.start)
        self._unsettled: list[Job] = []
        self._last_scan = LastScan()
        self._bash: str | None = None

    async def run(self, command: str, grants: Collection[str], timeout: float, context: ToolContext) -> ToolOutput:
        live = LiveOutput(context.report)
        job = await self._start(command, grants, context, live.feed, background=False)
        try:
            has_ended = await job.wait(timeout)
        finally:
            await job.stop()
            live.close()
        if not has_ended:
            await job.settle()
            ending = f"[Stopped after {timeout:g} s. Give a longer `timeout`, or use `background`.]"
            return job.result(ending, failed=True)
        code = job.process.exit_code
        return job.result(f"[{_describe_exit(code)}]" if code else "", failed=code != 0)

    async def run_in_background(self, command: str, grants: Collection[str], context: ToolContext) -> ToolOutput:
        """Waits for its first output, so that a server is usually ready, and an early failure is seen."""
        if len(self._running()) >= MAX_RUNNING_JOBS:
            raise ToolError(f"{MAX_RUNNING_JOBS} background commands are running. Stop one with bash_job first.")
        spoke = asyncio.Event()
        job = await self._start(command, grants, context, lambda _: spoke.set(), background=True)
        number = len(self.jobs) + 1
        self.jobs[number] = job
        try:
            deadline = asyncio.get_running_loop().time() + STARTUP_SECONDS
            while not spoke.is_set() and not job.questions.notes and asyncio.get_running_loop().time() < deadline:
                if await job.wait(0.02):
                    break
            await job.wait(SETTLE_SECONDS)
        except asyncio.CancelledError:
            await job.stop()
            raise
        return await self._job_result(number)

    async def check_job(self, number: int, wait: float, *, stop: bool) -> ToolOutput:
        if number not in self.jobs:
            running = ", ".join(map(str, self._running())) or "none"
            raise ToolError(f"There is no job {number}. Jobs end when loop exits. Running now: {running}.")
        job = self.jobs[number]
        if stop and not await job.process.wait(wait):
            await job.stop()
            await job.settle()
            return job.result(f"[Job {number} was stopped.]", failed=False)
        await job.wait(wait)
        return await self._job_result(number)

    async def settle(self) -> None:
        """Put in the store all that commands have changed so far, those still running too."""
        for job in list(self._unsettled):
            was_over = job.is_over
            try:
                await job.settle()
            except StoreError:
                if not was_over:  # otherwise the failure is an old one, and its journal is recovered from the disk
                    raise
            finally:
                if job.is_over and job in self._unsettled:
                    self._unsettled.remove(job)

    async def stop_jobs_of(self, turns: Collection[int]) -> list[Job]:
        """Stop the background commands that those turns started, which would go on writing what is being undone."""
        jobs = [job for job in self._running().values() if job.turn in turns and job.has_changed_files]
        await asyncio.gather(*(job.stop() for job in jobs))
        await self.settle()
        return jobs

    async def close(self) -> None:
        await asyncio.gather(*(job.stop() for job in self._unsettled))
        with suppress(StoreError):  # the journal is still on disk, and the session's next holder records it
            await self.settle()
        for job in self.jobs.values():
            job.capture.close()
        await self._sandbox.close()

    def _running(self) -> dict[int, Job]:
        return {number: job for number, job in self.jobs.items() if job.process.is_running}

    async def _job_result(self, number: int) -> ToolOutput:
        job = self.jobs[number]
        if job.process.is_running:
            await job.learn_secrets()
            return job.result(f"[Job {number} is running; bash_job reads or stops it.]", failed=False)
        code = job.process.exit_code
        return job.result(f"[Job {number} has ended. {_describe_exit(code)}]", failed=code != 0)

    async def _start(
        self,
        command: str,
        grants: Collection[str],
        context: ToolContext,
        on_output: Callable[[bytes], None],
        *,
        background: bool,
    ) -> Job:
        argv, guard = self._argv(command), context.guard
        if guard.permissions.mode != "full":
            await self._sandbox.probe()
        confinement = await guard.allow_command(command, grants, self._strength(command, grants), background=background)
        environment = command_environment(self._workspace, self._boundary.secrets, "secrets" in confinement.grants)
        environment.setdefault("SHELL", argv[0])  # or bash asks the system's user database for it
        capture = Capture(self._workspace.scratch / "output", self._session_id)
        job = Job(
            Questions(guard, command), confinement, capture, context.checkpoints if confinement.writable else None
        )
        job.hidden_variables = [name for name in os.environ if name not in environment]
        launch, listeners = Launch(argv, self._workspace.folder, environment), [capture.feed, on_output]
        try:
            is_confined = "unsandboxed" not in confinement.grants
            if not (is_confined and self._sandbox.follows_changes):
                await self._scan_first(job, context)
            if is_confined:
                unkept = await self._unkept(job, guard, confinement)
                self._make_places(job)
                request = Request(launch, confinement, job.questions, job.journal, listeners, background, unkept)
                job.confined = await self._sandbox.start(request)
            job.begin(job.confined.process if job.confined else await Process.start(launch, listeners))
        except BaseException:
            job.abandon()
            raise
        self._unsettled = [*(each for each in self._unsettled if not each.is_over), job]
        return job

    def _strength(self, command: str, grants: Collection[str]) -> Strength:
        """Where changes are not followed, a push is not noticed, and the home folder is too large to scan."""
        is_beyond_scan = "git" in grants or "push" in command or self._workspace.is_broad
        if self._sandbox.strength == "whole" and not self._sandbox.follows_changes and is_beyond_scan:
            return "partial"
        return self._sandbox.strength

    async def _scan_first(self, job: Job, context: ToolContext) -> None:
        if job.journal is None or context.checkpoints is None:
            return
        if self._workspace.is_broad:
            job.journal = None
            context.checkpoints.record_gap("The home folder is too large to copy, so this cannot be undone.")
            return
        roots = [*self._boundary.roots, *job.confinement.paths("write")]
        job.scan = Scan(job.journal, roots, Rebuilt(self._boundary.tracked), self._last_scan)
        scanning = asyncio.create_task(asyncio.to_thread(job.scan.begin))
        try:
            await asyncio.shield(scanning)
        except asyncio.CancelledError:
            job.scan.stopped.set()
            await asyncio.wait([scanning], timeout=0.15)
            raise

    async def _unkept(self, job: Job, guard: Guard, confinement: Confinement) -> list[str]:
        """Return the files to make read-only because no copy was kept. If they are too many, the user decides."""
        left_out = job.scan.left_out if job.scan and not confinement.is_approved else {}
        if len(left_out) <= MOST_UNKEPT_FILES:
            return list(left_out)
        path, why = next(iter(left_out.items()))
        title = f"Run a command that could change {self._workspace.show(Path(path))} and others for good: {why}"
        await guard.ask(title, job.command, [f"run[no-undo] {job.command}"])
        return []

    def _make_places(self, job: Job) -> None:
        for path in job.confinement.paths("write"):
            job.make_place(path, is_folder=not Path(path).suffix.strip(".0123456789"))
        if "git" in job.confinement.grants:
            for path in new_worktrees(job.command, self._workspace):
                job.make_place(path, is_folder=True)
                self._boundary.added_folders.append(path)

    def _argv(self, command: str) -> list[str]:
        if not command.strip():
            raise ToolError("The command is empty.")
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character. Write it as an escape, such as printf '\\0'.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Write it to a file, and run that.")
        if not self._workspace.folder.is_dir():
            raise ToolError(f"The session's folder, {self._workspace.folder}, no longer exists.")
        self._bash = self._bash or find_program("bash", self._workspace.root)
        if self._bash is None:
            raise ToolError("bash is not on PATH. The user must install it (on Windows, with Git for Windows).")
        return [self._bash, "-c", "--", command]


def _describe_exit(code: int) -> str:
    """A shell gives 128 and the signal's number for a child that a signal killed."""
    code = 128 - code if code < 0 else code
    names = {128 + each.value: f" ({each.name})" for each in signal.Signals}
    return f"Exit code {code}{names.get(code, '')}"
