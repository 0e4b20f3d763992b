"""The datasource of each .sql file, and what is known of it. Only a first look-up is ever waited for."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from loop_server.data.base import Table
from loop_server.data.catalogue import Catalogue
from loop_server.data.sources import Datasources
from loop_server.engine.engine import Engine
from loop_server.errors import LoopError, ToolError, UsageError
from loop_server.frontends.lsp.sql.script import declared_datasource
from loop_server.protocol.questions import Answer, Approval
from loop_server.providers.vendors import key_variables
from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Guard
from loop_server.safety.permissions import Permissions
from loop_server.safety.secrets import Secrets
from loop_server.safety.trust import load_config, settings_stamp
from loop_server.store.projects import Project
from loop_server.tools.base import ToolContext, ToolOutput
from loop_server.tools.sql import Sql

FRESH_SECONDS, RETRY_SECONDS = 2, 30
LOAD_SECONDS, LOOK_SECONDS = 60, 10


class Schema:
    def __init__(self, spec: str | None, tool: Sql, context: ToolContext, on_change: Callable[[], None]) -> None:
        self.spec = spec  # None for the workspace's files
        self.catalogue: Catalogue | None = None  # until it has loaded
        self.failure = ""
        self._tool = tool
        self._context = context
        self._on_change = on_change
        self._described: dict[str, Table] = {}
        self._describing: dict[str, asyncio.Task[None]] = {}  # each outlives the request that wanted it
        self._loading: asyncio.Task[None] | None = None
        self._due = 0.0

    @property
    def dialect(self) -> str:
        """sqlglot's name for it."""
        name = self.catalogue.source.dialect.split()[0].lower() if self.catalogue else "duckdb"
        return {"postgresql": "postgres", "mssql": "tsql"}.get(name, name)

    def find(self, name: str) -> Table | None:
        table = self.catalogue.find(name) if self.catalogue else None
        return self._described.get(table.name, table) if table else None

    async def refresh(self) -> None:
        if time.monotonic() > self._due:
            self._due = float("inf")
            self._loading = asyncio.create_task(self._load())
        if self._loading and self.catalogue is None and not self.failure:
            await asyncio.wait([self._loading], timeout=LOOK_SECONDS)

    async def describe(self, tables: Iterable[Table]) -> bool:
        """Look up the columns of files that were only listed. Returns whether there were any."""
        wanted = {table.name: table for table in tables if table.name not in self._described}
        for name in wanted.keys() - self._describing.keys():
            self._describing[name] = asyncio.create_task(self._describe(wanted[name]))
        if wanted:
            await asyncio.wait([self._describing[name] for name in wanted], timeout=LOOK_SECONDS)
        return bool(wanted)

    async def samples(self, table: Table) -> dict[str, list[str]]:
        """None of a view, whose first rows can cost as much as all of them."""
        if (catalogue := self.catalogue) and not table.is_view:
            with suppress(ToolError, OSError):
                return await self._tool.work(partial(catalogue.samples, table), self._guard, LOOK_SECONDS)
        return {}

    async def run(self, query: str) -> ToolOutput:
        return await self._tool.call({"query": query, "datasource": self.spec}, self._context)

    @property
    def _guard(self) -> Guard:
        return self._context.guard

    async def _describe(self, table: Table) -> None:
        described = self._described
        if catalogue := self.catalogue:
            with suppress(ToolError, OSError):
                table = await self._tool.work(partial(catalogue.describe, table), self._guard, LOAD_SECONDS)
        described[table.name] = table

    async def _load(self) -> None:
        known, failure = self.catalogue.tables if self.catalogue else None, self.failure
        try:
            catalogue = self._tool.datasources.catalogue(await self._tool.open(self.spec, self._guard))
            tables = await self._tool.work(catalogue.load, self._guard, LOAD_SECONDS)
            self.catalogue, self.failure = catalogue, ""
        except (LoopError, OSError) as error:
            self.catalogue, self.failure, tables = None, str(error), None
        self._due = time.monotonic() + (RETRY_SECONDS if self.failure else FRESH_SECONDS)
        if tables is not known or failure != self.failure:
            self._described, self._describing = {}, {}
            self._on_change()


class Schemas:
    """They need no session: nothing here is said to a model, or stored."""

    def __init__(self, engine: Engine, folder: Path, on_change: Callable[[], None]) -> None:
        self._engine = engine
        self._workspace = engine.workspace_at(folder)
        self._project = Project(engine.database, self._workspace.root)
        self._on_change = on_change
        self._stamp: object = None

    async def of(self, text: str) -> Schema:
        """Raises UsageError for bad settings, or a first line that cannot be followed."""
        self._follow_settings()
        configured = self._tool.datasources.configured
        declared = declared_datasource(text)
        spec = (declared and declared[1]) or (next(iter(configured)) if len(configured) == 1 else None)
        if spec and spec not in configured and "://" in spec:  # opening a file must not reach a host of its choosing
            raise UsageError("Name a configured datasource or a path here. A URL belongs in config.toml.")
        if spec not in self._by_spec:
            self._context.guard.boundary.note_paths([spec or ""])  # what it finds there goes to the user alone
            self._by_spec[spec] = Schema(spec, self._tool, self._context, self._on_change)
        await (schema := self._by_spec[spec]).refresh()
        return schema

    def _follow_settings(self) -> None:
        workspace, host = self._workspace, self._engine.host
        if (stamp := settings_stamp(workspace, self._project)) == self._stamp:
            return
        config = load_config(workspace, self._project)[0]
        boundary = Boundary(workspace, Secrets(workspace.home, key_variables(config)))
        boundary.settings = config.sandbox
        guard = Guard(workspace, Permissions("read-only", boundary, self._project, config.allow, _nobody), "")
        self._context = ToolContext(workspace, host, guard, None, {}, lambda _: None)
        self._tool = Sql(Datasources(workspace, config.datasources, self._engine.database, host.variables))
        self._by_spec: dict[str | None, Schema] = {}
        self._stamp = stamp


async def _nobody(_: Approval) -> Answer | None:
    return None
