"""One command, from its start until its changes to files are in the store."""

import asyncio
import os
import shlex
from contextlib import suppress
from pathlib import Path

from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox import Confined
from loop_server.safety.sandbox.layout import Running
from loop_server.safety.sandbox.questions import Questions
from loop_server.store.checkpoints import Checkpoints
from loop_server.store.journal import Journal, NotKeptError, Step
from loop_server.store.scan import Scan
from loop_server.store.versions import ABSENT
from loop_server.tools.base import ToolOutput
from loop_server.tools.shell.hints import blocked_writes, likely_causes
from loop_server.tools.shell.output import Capture
from loop_server.workspace import Workspace


class Job:
    process: Running

    def __init__(
        self, questions: Questions, confinement: Confinement, capture: Capture, checkpoints: Checkpoints | None
    ) -> None:
        """Without checkpoints the command is the user's own, or cannot write, and nothing is recorded."""
        self.command = questions.command
        self.questions = questions
        self.confinement = confinement
        self.capture = capture
        self.journal: Journal | None = checkpoints.new_journal() if checkpoints else None
        self.scan: Scan | None = None
        self.confined: Confined | None = None
        self.hidden_variables: list[str] = []
        self.turn = checkpoints.holder.turn if checkpoints else None
        self.has_changed_files = False
        self._checkpoints = checkpoints
        self._made_places: list[str] = []
        self._recording = asyncio.Lock()
        self._ending: asyncio.Task[None] | None = None

    def make_place(self, path: str, *, is_folder: bool) -> None:
        """Create a path that the command is to write, since a sandbox can only show what exists."""
        if self.journal and not os.path.lexists(path) and os.path.isdir(os.path.dirname(path)):
            self.journal.before_change(path)
            if is_folder:
                os.mkdir(path)
            else:
                Path(path).touch()
            self.journal.after_change(path)
            self._made_places.append(path)

    def begin(self, process: Running) -> None:
        self.process = process
        self._ending = asyncio.create_task(self._see_out())

    def abandon(self) -> None:
        """Clear up after a command that did not start."""
        self.questions.close()
        self._remove_unused_places()
        if self.journal:
            self.journal.take()
            self.journal.confirm()
            self.journal.close()

    @property
    def is_over(self) -> bool:
        return self._ending is not None and self._ending.done()

    async def wait(self, seconds: float) -> bool:
        """Return whether it has ended within that time, not counting any wait for the user's answer."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds - self.questions.seconds_waited
        while not await self.process.wait(max(deadline + self.questions.seconds_waited - clock(), 0)):
            if deadline + self.questions.seconds_waited - clock() <= 0 and not self.questions.is_waiting:
                return False
            await self.process.wait(0.02)
        await self.settle()
        return True

    async def stop(self) -> None:
        """It returns quickly. `settle` waits for the changes to be recorded."""
        self.questions.close()
        await self.process.stop()

    async def settle(self) -> None:
        """Record what it has changed so far. Raise StoreError if that cannot be done."""
        assert self._ending
        if self.process.is_running:
            await self._record(is_last=False)
        else:
            await asyncio.shield(self._ending)

    async def learn_secrets(self) -> None:
        """Call it before `result`: the command, or the user meanwhile, may have saved a secret that it then printed."""
        if not self.capture.is_empty:
            await asyncio.to_thread(self.questions.guard.boundary.look)

    def result(self, ending: str, *, failed: bool) -> ToolOutput:
        """Return the output since the last result, and then `ending`."""
        output, questions = self.capture.take(), self.questions
        notes, questions.notes = questions.notes, []
        blocked, questions.blocked = questions.blocked, {}
        if self.confined:
            boundary = questions.guard.boundary
            notes += blocked_writes(output, blocked, boundary, failed=failed)
            notes += likely_causes(
                *(self.command, output, self.confinement, self.confined.layout, boundary, self.hidden_variables),
                failed=failed and not notes,
            )
        text = "\n".join(filter(None, (output.removesuffix("\n"), ending, *notes)))
        refusals, questions.refusals = questions.refusals, []
        return ToolOutput(text or "[No output]", status="failed" if failed else "done", notices=refusals)

    async def _see_out(self) -> None:
        try:
            await self.process.wait(None)
            self.questions.withdraw()
            if self.confined:
                await self.confined.finish()
                self._note_pushes(self.confined.gateway.pushes_made)
            self._remove_unused_places()
            await self._record(is_last=True)
            await self.learn_secrets()
        finally:
            if self.journal:
                self.journal.close()

    async def _record(self, *, is_last: bool) -> None:
        if self.journal and self._checkpoints:
            async with self._recording:
                is_idle = self.scan is None and self.journal.is_empty
                steps = [] if is_idle else await asyncio.to_thread(self._take_steps, is_last=is_last)
                self.has_changed_files |= bool(steps)
                await self._checkpoints.record_command(self.journal, steps)

    def _take_steps(self, *, is_last: bool) -> list[Step]:
        assert self.journal
        if self.scan:
            return self.scan.take(is_last=is_last)
        assert self.confined
        rules = self.confined.rules  # a new environment's first files were made before it could be told for one
        return [step for step in self.journal.take() if step.before != ABSENT or rules.is_recorded(step.path)]

    def _note_pushes(self, pushes: list[str]) -> None:
        if self._checkpoints:
            for push in pushes:
                self._checkpoints.record_gap(f"What git {push} sent stays on the remote.")

    def _remove_unused_places(self) -> None:
        for path in self._made_places:
            assert self.journal
            with suppress(OSError, NotKeptError):
                is_folder = os.path.isdir(path)
                if not (os.listdir(path) if is_folder else os.path.getsize(path)):
                    self.journal.before_change(path)
                    (os.rmdir if is_folder else os.unlink)(path)
                    self.journal.after_change(path)


def new_worktrees(command: str, workspace: Workspace) -> list[str]:
    """Guess which folders beside the workspace `git worktree add` will want. Each is new, so it can be undone."""
    try:
        words = shlex.split(command) if "worktree" in command else []
    except ValueError:
        return []
    paths: list[str] = []
    for index in range(len(words) - 2):
        if words[index : index + 2] == ["worktree", "add"]:
            paths += (os.path.realpath(workspace.locate(word.rstrip(";"))) for word in words[index + 2 : index + 7])
    beside = (path for path in paths if os.path.dirname(path) == str(workspace.root.parent))
    return [path for path in beside if not os.path.lexists(path) and not os.path.basename(path).startswith(".")]
