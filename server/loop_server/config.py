"""Settings, as written in a `config.toml`."""

from __future__ import annotations

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)

from loop_server.errors import UsageError, explain_invalid
from loop_server.protocol.modes import Mode, ThinkingLevel
from loop_server.workspace import loop_home

Api = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]
GRANT = r"network|git|secrets|unsandboxed|(read|write) .+"
PATH_RULE = re.compile(r"(read|edit|grant read|grant write) (.+)", re.DOTALL)


def check_rule(rule: str) -> str:
    kinds = rf"grant ({GRANT})|remember|push|(run(\[.+\])?|read|edit|fetch|connect|push|mcp) .+"
    if not re.fullmatch(kinds, rule, re.DOTALL):
        raise ValueError("write a rule exactly as an approval shows it, such as `grant network`")
    return rule


Rule = Annotated[str, AfterValidator(check_rule)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ProviderSettings(Settings):
    api: Api = "openai-chat"
    base_url: Annotated[str, Field(pattern=r"^https?://")]
    api_key_env: str | None = None
    local: bool | None = None  # whether it is on the user's own machine or network; None to go by its address


Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PriceSettings(Settings):
    """Per million tokens. Cached ones cost as much as other input, unless given."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSettings(Settings):
    context_window: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    vision: bool | None = None
    price: PriceSettings | None = None


class CliSettings(Settings):
    pass_env: list[str] = Field(default_factory=list)  # keys and credentials that an agent CLI may have


class DatasourceSettings(Settings):
    url: str  # or a path


class OptionalTools(Settings):
    websearch: bool = False
    ask: bool = False


class LoopSettings(Settings):
    """A loop pauses at any of these."""

    max_failures: PositiveInt = 3  # in a row
    daily_cost: Dollars = 5
    daily_tokens: PositiveInt = 2_000_000  # of calls whose price is unknown


def _check_host_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name, re.ASCII):
        raise ValueError("write a whole host name, with no scheme, port or `*`, such as `box.example.net`")
    return name


class ServeSettings(Settings):
    enabled: bool = False
    port: Annotated[int, Field(ge=0, le=65535)] = 0  # 0 for any that is free
    allowed_hosts: list[Annotated[str, AfterValidator(_check_host_name)]] = Field(default_factory=list)


def _check_host_pattern(pattern: str) -> str:
    if not re.fullmatch(r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:]+\])(:\d+)?", pattern.lower(), re.ASCII):
        raise ValueError("write a host with no scheme or path, such as `pypi.org`, `*.example.net` or `localhost:5432`")
    return pattern.lower()


class SandboxSettings(Settings):
    """What commands and tools may reach beyond the workspace. A relative path starts at the workspace's root."""

    read: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = Field(default_factory=list)
    write: list[Annotated[str, Field(pattern=r"^[^\x00]+$")]] = Field(default_factory=list)
    hosts: list[Annotated[str, AfterValidator(_check_host_pattern)]] = Field(default_factory=list)


class McpSettings(Settings):
    """`${VAR}` is expanded when the server starts, so one that is not set fails that server alone."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None  # from the workspace's root; None to keep the server away from the workspace
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    tool_timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 300  # seconds
    disabled: bool = False

    @model_validator(mode="after")
    def _check_transport(self) -> McpSettings:
        if bool(self.command) == bool(self.url) and not self.disabled:
            raise ValueError("give either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command) and not self.disabled:
            raise ValueError(f"type {self.type} needs `{'command' if self.type == 'stdio' else 'url'}`")
        return self


class _ServersFile(Settings):
    servers: dict[str, McpSettings] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


class Config(Settings):
    model: str | None = None
    mode: Mode | None = None
    thinking: ThinkingLevel | None = None
    max_steps: PositiveInt = 500
    max_cost: Dollars | None = None  # of a session
    datasource: str | None = None  # of new sessions
    share_data: bool = True  # whether the model may see the values in data, and not just their shape
    auto_compact: bool = True
    kind: Literal["code", "ideas"] = "code"
    aliases: dict[str, str] = Field(default_factory=dict)
    allow: list[Rule] = Field(default_factory=list)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings.model_construct)
    max_undo_gb: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 10  # of all projects; a project's is ignored
    max_subagents: PositiveInt = 4  # at once
    tools: OptionalTools = Field(default_factory=OptionalTools.model_construct)
    loops: LoopSettings = Field(default_factory=LoopSettings.model_construct)
    serve: ServeSettings = Field(default_factory=ServeSettings.model_construct)  # a project's is ignored
    scoped_models: dict[str, str] = Field(default_factory=dict)  # by agent, or for `subagents` or `summaries`
    mcp: dict[str, McpSettings] = Field(default_factory=dict)
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    cli: dict[Literal["claude-code", "codex", "gemini-cli"], CliSettings] = Field(default_factory=dict)
    datasources: dict[str, DatasourceSettings] = Field(default_factory=dict)

    @property
    def undo_budget_bytes(self) -> int:
        return int(self.max_undo_gb * 1e9)

    @classmethod
    def parse(cls, content: bytes, path: Path) -> Config:
        try:
            config = cls.model_validate(parse_toml(content, path))
        except ValidationError as error:
            raise UsageError(f"In {path}, {explain_invalid(error)}.") from None
        return config if path.resolve() == (loop_home() / "config.toml").resolve() else config._as_projects()

    @classmethod
    def parse_servers(cls, content: bytes, path: Path) -> Config:
        """From an `.mcp.json`. Other programs read it too, so their keys are passed over."""
        try:
            given = json.loads(content)
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid JSON, which has no comments or trailing commas: {error}.") from None
        if not isinstance(given, dict):
            raise UsageError(f'{path} must hold one object, with the servers under "mcpServers".')
        try:
            servers = _ServersFile.model_validate(given, extra="ignore").servers if given else {}
        except ValidationError as error:
            raise UsageError(f"In {path}, {explain_invalid(error)}.") from None
        return cls(mcp=servers)._as_projects()

    def _as_projects(self) -> Config:
        """A project's servers run in its root."""
        for server in self.mcp.values():
            server.cwd = server.cwd or "."
        return self

    def under(self, other: Config) -> Config:
        """These settings with another file's on top. Rules and `[sandbox]` add up; a named table is replaced."""
        update = {name: getattr(other, name) for name in other.model_fields_set - {"serve", "max_undo_gb"}}
        for name in ("aliases", "providers", "models", "cli", "datasources", "scoped_models", "mcp"):
            update[name] = getattr(self, name) | getattr(other, name)
        for name in ("tools", "loops"):
            update[name] = getattr(self, name).model_copy(update=getattr(other, name).model_dump(exclude_unset=True))
        lists = {
            name: getattr(self.sandbox, name) + getattr(other.sandbox, name) for name in ("read", "write", "hosts")
        }
        update["sandbox"] = self.sandbox.model_copy(update=lists)
        update["share_data"] = self.share_data and other.share_data
        return self.model_copy(update=update | {"allow": self.allow + other.allow})


def read_settings_file(path: Path) -> bytes:
    """Its content; a file that is not there sets nothing."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def parse_toml(content: bytes, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
