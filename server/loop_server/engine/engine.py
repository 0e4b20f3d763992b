"""What a front end holds: the store, and the sessions that it has open."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from loop_server.config import LoopSettings
from loop_server.engine.locating import open_workspace, require_folder, workspace_of_session
from loop_server.engine.session import Session
from loop_server.errors import StoreError, UsageError
from loop_server.protocol.host import Host
from loop_server.protocol.methods import Options
from loop_server.safety.trust import load_config
from loop_server.store.database import Database
from loop_server.store.folders import Folders, Identity, identity_of
from loop_server.store.loops import Loop
from loop_server.store.projects import Project
from loop_server.store.sessions import SessionInfo, create_session, find_session, latest_session, sessions_starting_with
from loop_server.workspace import Workspace, loop_home

if TYPE_CHECKING:
    from loop_server.engine.loops.scheduler import Perform, Scheduler

WATCH_SECONDS = 0.25


class Engine:
    """Create and use it on one event loop."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.database = Database(loop_home())
        self.sessions: dict[str, Session] = {}
        self._scheduler: Scheduler | None = None
        self._watcher: asyncio.Task[None] | None = None

    def workspace_at(self, folder: Path) -> Workspace:
        """Return the folder's workspace. If its project has been moved, the store is brought up to date first."""
        return open_workspace(self.database, folder)

    def require_folder(self, session: Session) -> None:
        """Raise UsageError if the session's folder is gone, or has moved since the session was opened."""
        if sessions_starting_with(self.database, session.id):  # a deleted one must still be able to run /new
            require_folder(self.database, session.id, session.workspace)

    def holds_from_before_move(self, session_id: str) -> bool:
        """Return whether the session is open here with a folder that it has since left."""
        session = self.sessions.get(session_id)
        if session is None:
            return False
        try:
            return os.path.realpath(session.log.info().path) != str(session.workspace.folder)
        except UsageError:  # the session has been deleted
            return False

    def watch(self, folder: Path, perform: Perform) -> None:
        """For a front end that stays open: show other processes' turns as they are written, and fire loops."""
        from loop_server.engine.loops.scheduler import Scheduler

        if self._watcher is None:
            self._scheduler = Scheduler(self, perform)
            root = self.workspace_at(folder).root
            self._watcher = asyncio.create_task(self._watch(root, identity_of(root), self._scheduler))

    async def release(self, session: Session) -> None:
        """Close it, unless a front end shows it or it has work in hand."""
        has_jobs = any(job.process.is_running for job in session.toolbox.bash.jobs.values())
        if session.id in self.sessions and not (session.is_followed or session.queue.is_busy or has_jobs):
            del self.sessions[session.id]
            await session.close()

    def loop_limits(self, loop: Loop) -> LoopSettings:
        try:
            workspace = Workspace.at(Path(os.fsdecode(loop.workspace)))
            return load_config(workspace, Project(self.database, workspace.root))[0].loops
        except UsageError:  # which is also why its runs fail
            return LoopSettings()

    def new(self, folder: Path, options: Options | None = None) -> Session:
        workspace = self.workspace_at(folder)
        return self._open(create_session(self.database, workspace), workspace, options)

    def resume(self, id_start: str, options: Options | None = None, opened_from: Path | None = None) -> Session:
        """The session works in the folder where it began, wherever it is opened from. That folder may be gone.

        `opened_from` is the user's present folder, which may turn out to be the session's under a new name.
        """
        if opened_from:
            with suppress(UsageError):  # the session does not need it to exist
                self.workspace_at(opened_from)
        info = find_session(self.database, id_start)
        return self._open(info, workspace_of_session(self.database, info.id), options)

    def resume_latest(self, folder: Path, options: Options | None = None) -> Session:
        workspace = self.workspace_at(folder)
        if not (latest := latest_session(self.database, workspace.folder)):
            raise UsageError(f"{workspace.folder} has no session to continue. Start a new one.")
        return self._open(latest, workspace, options)

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        if self._scheduler:
            await self._scheduler.close()
        while self.sessions:
            await self.sessions.popitem()[1].close()
        self.database.close()

    async def _watch(self, root: Path, identity: Identity | None, scheduler: Scheduler) -> None:
        known = None
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(StoreError):
                if (writes := self.database.outside_writes()) != known:
                    known = writes
                    for session in list(self.sessions.values()):
                        with suppress(UsageError):  # the session has been deleted, as its next prompt will say
                            session.catch_up()
                places = Folders(self.database).paths_of(identity) if identity else []
                if places and root not in places:  # the folder has moved, and its loops with it
                    root = places[0]
                scheduler.tick({root, *(session.workspace.root for session in self.sessions.values())})

    def _open(self, info: SessionInfo, workspace: Workspace, options: Options | None) -> Session:
        session = self.sessions.get(info.id) or Session(self.database, info, workspace, self.host)
        session.catch_up()
        if options:
            session.choices.configure(options)
        self.sessions[info.id] = session
        return session
