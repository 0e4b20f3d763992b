"""Calls tools as the engine does, on a real store and workspace, with no model."""

from functools import partial

from loop_server.protocol.entries import UserMessage
from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Guard
from loop_server.safety.permissions import Permissions
from loop_server.safety.secrets import Secrets
from loop_server.store.changes import ChangeLog
from loop_server.store.checkpoints import Checkpoints
from loop_server.store.log import SessionLog
from loop_server.store.projects import Project
from loop_server.store.sessions import create_session
from loop_server.store.versions import is_folder
from loop_server.tools.base import ToolContext


class Workbench:
    def __init__(self, workspace, database, user):
        self.workspace = workspace
        self.database = database
        self.user = user
        self.log = SessionLog(database, create_session(database, workspace).id)
        boundary = Boundary(workspace, Secrets(workspace.home, ["ANTHROPIC_API_KEY"]))
        ask = partial(user.ask, self.log.session_id)
        self.permissions = Permissions("auto", boundary, Project(database, workspace.root), [], ask)
        self.guard = Guard(workspace, self.permissions, "call")
        self.seen = {}
        self.live_output = []
        self.new_turn()

    def new_turn(self):
        self.log.append(UserMessage(text="go"))
        self.checkpoints = Checkpoints(self.log, self.workspace, 10**10)

    def before_images(self):
        """The path and earlier content of each file that was edited."""
        history = self.database.history
        changes = (change for change in ChangeLog(self.log).all() if not is_folder(change.after))
        return [(str(each.path), b"".join(history.chunks_of(each.before)) if each.before else None) for each in changes]

    async def call(self, tool, /, **arguments):
        context = ToolContext(
            self.workspace, self.user, self.guard, self.checkpoints, self.seen, self.live_output.append
        )
        output = await tool.call(arguments, context)
        self.seen |= output.seen
        return output
