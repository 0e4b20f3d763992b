"""What the tools that work on a datasource share: finding it, a time limit, and keeping values from the model."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from loop_server.data.base import Source
from loop_server.data.errors import ShapeError
from loop_server.data.frames import has_nested_values
from loop_server.data.jobs import Job
from loop_server.data.overview import MAX_DEFINED_TABLES, overview
from loop_server.data.results import Result, clip
from loop_server.data.sources import Datasources
from loop_server.errors import RefusedError, ToolError, UsageError
from loop_server.protocol.views import TableView
from loop_server.safety.guard import Guard
from loop_server.tools.base import ArgumentsT, Tool, ToolContext, ToolOutput
from loop_server.workspace import encodable

TIMEOUT_SECONDS = 120.0
WITHHELD = "The user keeps data values from you (share_data is off). They see each result and chart; you do not."
_NOT_KEPT = (
    "With share_data off, a result is not kept as a DataFrame if values could name its columns or fields: after PIVOT,"
    " ?header= or a read_ function, or in a list or map. Run it without a variable, or spell out plain columns."
)
_OVERVIEW_SECONDS = 3.0
_MAX_ERROR_BYTES = 4_000
_MAX_GLOSSARY_BYTES = 6_000

T = TypeVar("T")


class DataTool(Tool[ArgumentsT]):
    only_reads = True

    def __init__(self, datasources: Datasources, timeout: float = TIMEOUT_SECONDS) -> None:
        self.datasources = datasources
        self._timeout = timeout

    def is_offered(self) -> bool:
        return self.datasources.chosen is not None or self.datasources.variables() is not None

    @abstractmethod
    async def answer(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        """As `run`. An error that is no ShapeError is taken to quote data."""

    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        try:
            return await self.answer(arguments, context)
        except ToolError as error:
            if context.guard.permissions.shares_data or isinstance(error, RefusedError):
                raise
            unsaid = "It failed with a message that may quote data, so only the user sees it. Check casts and types."
            text = clip(encodable(error.shape), _MAX_ERROR_BYTES) if isinstance(error, ShapeError) else unsaid
            return ToolOutput(text, TableView(columns=["Error"], rows=[[str(error)]]), status="failed")

    async def open(self, datasource: str | None, guard: Guard) -> Source:
        try:  # in a thread, since the first use of a kind of source imports its driver
            source = await asyncio.to_thread(self.datasources.find, datasource or None)
        except UsageError as error:
            raise ShapeError(encodable(str(error))) from None
        if source.path:
            self._note_if_users(source, guard)
            await guard.readable(str(source.path), for_shape=True)
        return source

    def check_text(self, sql: str) -> None:
        if "\0" in sql or encodable(sql) != sql:
            raise ShapeError("The query holds a NUL or half of a surrogate pair. Write such characters with chr().")

    async def query(self, source: Source, sql: str, guard: Guard, keep: int = 0) -> Result:
        self.check_text(sql)

        def run(job: Job) -> Result:
            result = source.query(sql, job, keep)
            is_listed = keep and not guard.permissions.shares_data  # the model is told a DataFrame's columns
            if is_listed and (result.names_may_be_values or has_nested_values(result.frame)):
                raise ShapeError(_NOT_KEPT)
            return result

        return await self.work(run, guard)

    async def work(self, work: Callable[[Job], T], guard: Guard, seconds: float | None = None) -> T:
        job = Job(guard.hides, guard.is_within_reach)
        try:
            return await job.run(lambda: work(job), seconds or self._timeout)
        except TimeoutError:
            raise ShapeError(f"The query was stopped after {job.seconds:g} s. Filter it or check its joins.") from None
        except ToolError as error:
            error.args = (clip(encodable(str(error)), _MAX_ERROR_BYTES),)  # an error can quote a value of any size
            raise

    async def overview(self, source: Source, guard: Guard) -> str:
        """Never asks and never fails: a query will do either when it must."""
        if source.path:
            self._note_if_users(source, guard)
            target = Path(os.path.realpath(source.path))
            if guard.hides(source.path) or guard.hides(target) or not guard.opens(target):
                return source.exploring
        catalogue, shares_data = self.datasources.catalogue(source), guard.permissions.shares_data

        def sample(job: Job) -> None:
            for table in catalogue.tables:
                job.check()
                if table.columns and not table.is_view:  # a view's first rows can cost as much as all of them
                    with suppress(ToolError):
                        catalogue.samples(table, job)

        try:
            tables = await self.work(catalogue.load, guard, _OVERVIEW_SECONDS)
        except (ToolError, OSError):
            return source.exploring
        if shares_data and len(tables) <= MAX_DEFINED_TABLES:
            with suppress(ToolError, OSError):
                await self.work(sample, guard, _OVERVIEW_SECONDS)
        return encodable(overview(catalogue, with_samples=shares_data))

    def _note_if_users(self, source: Source, guard: Guard) -> None:
        if self.datasources.is_users(source):
            guard.boundary.note_paths([str(source.path)])

    def glossary_text(self, source: Source | None) -> str:
        """Of the workspace's files, for None."""
        text = "\n".join(map(str, self.datasources.glossary(source).terms()))
        shown = clip(text, _MAX_GLOSSARY_BYTES)
        return shown if shown == text else f"{shown}\nThere are more terms. The schema tool searches them all."
