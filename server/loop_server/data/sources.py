"""A session's datasources: which there are, and which one a name, URL or path stands for."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from loop_server.config import DatasourceSettings
from loop_server.data.base import Source
from loop_server.data.catalogue import Catalogue
from loop_server.data.listing import FORMATS
from loop_server.data.overview import some_of
from loop_server.data.reach import is_store
from loop_server.data.variables import Variables, engines_in, frames_in
from loop_server.errors import UsageError
from loop_server.store.database import Database
from loop_server.store.glossary import Glossary
from loop_server.workspace import Workspace

WORKSPACE = "workspace"  # the name of its files and DataFrames

_URL = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://([^?]*)", re.IGNORECASE)
_MAY_HOLD_A_PASSWORD = re.compile(r"[@=;]|:(?!\\)")
_KINDS = "a SQLite or DuckDB database, a CSV, TSV, Excel, Parquet or JSON file, or a folder of such files"


class Datasources:
    def __init__(
        self,
        workspace: Workspace,
        configured: Mapping[str, DatasourceSettings],
        database: Database,
        variables: Variables,
    ) -> None:
        self.configured = configured
        self.variables = variables
        self._chosen: tuple[str, Source] | None = None  # with its spec
        self._workspace = workspace
        self._database = database
        self._found: dict[str, tuple[object, Source]] = {}  # by spec, with the setting or engine that it named then
        self._catalogues: dict[Source, Catalogue] = {}

    @property
    def chosen(self) -> Source | None:
        return self._chosen and self._chosen[1]

    def choose(self, spec: str) -> str:
        """Make a NAME, URL or PATH the default, and return it without its password. Raises UsageError."""
        from loop_server.data.addresses import Address, is_server

        if is_server(spec):
            (address := Address.parse(spec)).hold()
            spec = address.url
        elif _URL.match(spec):
            spec = spec.partition("?")[0]
        self._found.pop(spec, None)
        self._chosen = spec, self._lookup(spec, is_users=True)
        return spec

    def find(self, spec: str | None) -> Source:
        """What the model's NAME or PATH stands for, or else the default. Raises UsageError."""
        if self._chosen and spec in (None, self._chosen[1].name):
            spec = self._chosen[0]  # a variable may hold another engine by now
            self._chosen = spec, self._lookup(spec, is_users=True)
            return self._chosen[1]
        return self._workspace_files if spec is None else self._lookup(spec, is_users=False)

    def open(self, spec: str, name: str) -> Source:
        """Afresh, from a URL or path that the user gave. Raises UsageError."""
        from loop_server.data.addresses import Address, is_server, with_whole_variable

        self._found.pop(name, None)  # its password may have changed
        if is_server(spec := with_whole_variable(spec)):
            from loop_server.data.servers.source import Server

            return Server.at(name, Address.parse(spec))
        return self._open_path(_path_in(spec, self._workspace.root), name)

    def is_users(self, source: Source) -> bool:
        """Whether the user chose it, configured it or holds it in a variable, rather than the model naming its path."""
        is_named = any(meaning is not None and found is source for meaning, found in self._found.values())
        return is_named or source is self.chosen

    def catalogue(self, source: Source) -> Catalogue:
        return self._catalogues.setdefault(source, Catalogue(source))

    def glossary(self, source: Source | None) -> Glossary:
        """Of the workspace's files, for None."""
        root = self._workspace.root
        return Glossary(self._database, root, str(source.path or source.name) if source else str(root))

    @cached_property
    def _workspace_files(self) -> Source:
        from loop_server.data.files import DataFiles

        return DataFiles(WORKSPACE, self._workspace.root, self._workspace, self.variables)

    def _lookup(self, spec: str, *, is_users: bool) -> Source:
        meaning = self.configured.get(spec) or engines_in(self.variables).get(spec)
        if meaning is None and (spec == WORKSPACE or spec in frames_in(self.variables)):
            return self._workspace_files
        if spec not in self._found or self._found[spec][0] != meaning:
            if isinstance(meaning, DatasourceSettings):
                source = self._open_configured(spec)
            else:
                source = self._open_engine(spec, meaning) if meaning else self._open_given(spec, is_users=is_users)
            self._found[spec] = meaning, source
        return self._found[spec][1]

    def _open_configured(self, name: str) -> Source:
        try:
            return self.open(self.configured[name].url, name)
        except UsageError as error:
            raise UsageError(f"{error} Its URL is `datasources.{name}.url` in config.toml.") from None

    def _open_engine(self, name: str, engine: Any) -> Source:
        if engine.name not in ("sqlite", "duckdb"):
            from loop_server.data.servers.source import Server

            return Server(name, engine)
        if not os.path.isfile(engine.url.database or ""):
            raise UsageError(f"{name} is a database in memory, which only its own connection sees. Keep it in a file.")
        return self._open_path(Path(os.path.abspath(engine.url.database)), name)

    def _open_given(self, spec: str, *, is_users: bool) -> Source:
        from loop_server.data.addresses import is_server

        if is_users and (is_server(spec) or spec.startswith("${")):
            name = re.sub(r"^.*(@|://)", "", spec.partition("?")[0]).strip("${}/")
            return self.open(spec, name or "server")
        try:
            path = _path_in(spec, self._workspace.folder)
            return self._open_path(path, self._workspace.show(path))
        except UsageError as error:
            known = [*self.configured, *engines_in(self.variables)]
            names = f", or a configured name ({some_of(known)})" if known else ""
            raise UsageError(f"{error} A datasource is the path of {_KINDS}{names}.") from None

    def _open_path(self, path: Path, name: str) -> Source:
        from loop_server.data.sqlite import SqliteFile, is_sqlite

        shown = self._workspace.show(path)
        if is_store(path, self._workspace):
            raise UsageError(f"{shown} is loop's own store, which SQL cannot read.")
        if not os.access(path, os.R_OK):
            raise UsageError(f"You have no permission to read {shown}.")
        if path.is_dir() or (path.is_file() and path.suffix.lower() in FORMATS):
            from loop_server.data.files import DataFiles

            return DataFiles(name, path, self._workspace, self.variables)
        if not path.is_file() or not path.stat().st_size:
            raise UsageError(f"{shown} is empty.")
        if is_sqlite(path):
            return SqliteFile(name, path)
        if _is_duckdb(path):
            from loop_server.data.duckdb_file import DuckdbFile

            return DuckdbFile(name, path, self._workspace)
        raise UsageError(f"{shown} is not a kind of file that loop can query.")


def _path_in(spec: str, folder: Path) -> Path:
    """One that exists. A URL has three slashes before a relative path and four before an absolute one."""
    if url := _URL.match(spec):
        scheme, rest = url[1].lower(), url[2]
        if scheme not in ("sqlite", "duckdb"):
            raise UsageError("A server goes by its name here. Only the user can add one: /datasource add NAME URL.")
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise UsageError(f"That URL names no file: write {scheme}:///relative/path or {scheme}:////absolute/path.")
        spec = unquote(rest[1:])
    if not spec or "\0" in spec:
        raise UsageError("That datasource names no file.")
    path = Path(os.path.abspath(folder / os.path.expanduser(spec)))
    if not os.path.exists(path):
        raise UsageError(f"{'That datasource' if _MAY_HOLD_A_PASSWORD.search(spec) else spec} does not exist.")
    return path


def _is_duckdb(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12).endswith(b"DUCK")
