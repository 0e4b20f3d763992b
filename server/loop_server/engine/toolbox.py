"""A session's tools, and which of them its agent may use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loop_server.engine.loops.tools import LoopCreate, LoopList, LoopStop
from loop_server.engine.task import Task
from loop_server.tools.ask import Ask
from loop_server.tools.base import AnyTool
from loop_server.tools.bash import Bash, BashJob
from loop_server.tools.chart import Chart
from loop_server.tools.define import Define
from loop_server.tools.edit import Edit
from loop_server.tools.find import Find
from loop_server.tools.grep import Grep
from loop_server.tools.ls import Ls
from loop_server.tools.mcp import McpServers
from loop_server.tools.plan import Plan
from loop_server.tools.python import Python
from loop_server.tools.read import Read
from loop_server.tools.remember import Remember
from loop_server.tools.schema import Schema
from loop_server.tools.skill import Skill
from loop_server.tools.sql import Sql
from loop_server.tools.todo import Todo
from loop_server.tools.websearch import WebSearch
from loop_server.tools.write import Write

if TYPE_CHECKING:
    from loop_server.config import McpSettings
    from loop_server.engine.session import Session


class Toolbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.bash = Bash(session.permissions.boundary, session.id)
        self.servers = McpServers(session.workspace, session.log.database, session.permissions.secrets)
        self.lent_servers: dict[str, McpSettings] = {}  # the front end's, beside those of the settings
        tools: list[AnyTool] = [
            *(Read(), Edit(), Write(), self.bash, BashJob(self.bash), Grep(), Find(), Ls(), Sql(session.datasources)),
            *(Todo(), Skill(session.library), Remember(session.project, session.without_keys)),
            *(Plan(), WebSearch(), Ask(session.ask)),
            *(Task(session), LoopCreate(session), LoopList(session), LoopStop(session)),
            *(Schema(session.datasources), Chart(session.datasources), Define(session.datasources)),
            Python(is_in_notebook=session.host.variables() is not None),
        ]
        if session.host.is_editor:
            from loop_server.tools.editor import Editor

            tools.append(Editor())
        self.own = {tool.name: tool for tool in tools}  # the order is part of the cached prefix, so it is fixed

    def connect_servers(self) -> None:
        """In the background."""
        self.servers.configure(self.lent_servers | self._session.config.mcp)

    def offered(self) -> dict[str, AnyTool]:
        """These are all that can be called, whatever the model asks for."""
        session = self._session
        switched_off = {name for name, is_on in vars(session.config.tools).items() if not is_on}
        tools = (*self.own.values(), *self.servers.tools())
        return {
            tool.name: tool
            for tool in tools
            if tool.name not in switched_off and session.agent.allows(tool.name)
            if session.agent.tools is not None or tool.is_offered()
        }

    async def wait_for(self, name: str) -> None:
        """The model has called a tool that is not on offer. Its server may still be starting."""
        await self.servers.wait_for(name)

    async def close(self) -> None:
        for tool in self.own.values():
            await tool.close()
        await self.servers.close()
