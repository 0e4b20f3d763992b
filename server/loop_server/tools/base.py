"""What every tool is, is given and gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from loop_server.errors import RefusedError, ToolError, UsageError, explain_invalid
from loop_server.protocol.entries import Image, ToolStatus
from loop_server.protocol.host import Host
from loop_server.protocol.views import View
from loop_server.safety.guard import Guard
from loop_server.store.checkpoints import Checkpoints
from loop_server.workspace import Workspace

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Arguments(BaseModel):
    """A tool's parameters. Field descriptions are shown to the model on every request, so keep them short."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_omitted(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class ToolContext:
    workspace: Workspace
    host: Host
    guard: Guard
    checkpoints: Checkpoints | None  # None outside a turn, where nothing is the agent's to undo
    seen: Mapping[str, str]  # by resolved path, the content hash that the model last saw on this branch
    report: Callable[[str], None]  # shows more live output; call it on the event loop's thread
    set_view: Callable[[View], None] = lambda _: None  # for the result, should the call be cancelled


@dataclass(frozen=True)
class ToolOutput:
    text: str  # for the model; when clipped, it says what was left out and how to get it
    view: View | None = None  # for the person, where there is something better to show than the text
    status: ToolStatus = "done"
    seen: dict[str, str] = field(default_factory=dict)  # additions to `ToolContext.seen`
    images: list[Image] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # for the person, even where the call's output is not shown
    plan: str = ""  # ends the turn, with this as its answer


ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


class Tool(ABC, Generic[ArgumentsT]):
    """An instance belongs to one session, and may keep state for it."""

    name: str
    description: str
    arguments: type[ArgumentsT]
    subject: str  # the argument that a card shows beside the name
    only_reads: bool  # such calls run side by side
    runs_with_its_kind = False  # it may change things, yet neighbouring calls of it run side by side

    @abstractmethod
    async def run(self, arguments: ArgumentsT, context: ToolContext) -> ToolOutput:
        """Raise ToolError for a failure that the model can act on. When cancelled, stop the work within 200 ms."""

    def is_offered(self) -> bool:
        """Whether an agent that may use every tool is given this one now. One that lists it always is."""
        return True

    async def facts(self, guard: Guard) -> dict[str, str]:
        """What the model should know before it calls this tool. Asked at each prompt; sent when it has changed."""
        return {}

    async def close(self) -> None:
        """Release whatever outlives a call."""

    async def call(self, given: dict[str, Any], context: ToolContext) -> ToolOutput:
        """Check the model's arguments and run. Expected failures come back as output."""
        try:
            arguments = self.arguments.model_validate(given)
        except ValidationError as error:
            known = ", ".join(self.arguments.model_fields)
            return ToolOutput(f"Bad arguments: {explain_invalid(error)}. {self.name} takes: {known}.", status="failed")
        try:
            return await self.run(arguments, context)
        except RefusedError as error:
            return ToolOutput(str(error), status="refused")
        except (ToolError, UsageError) as error:
            return ToolOutput(str(error), status="failed")
        except OSError as error:
            return ToolOutput(f"{error.strerror}: {error.filename}" if error.filename else str(error), status="failed")

    def schema(self) -> dict[str, Any]:
        """The parameters as JSON Schema, in the plain subset that every wire format and small model takes."""
        fields = self.arguments.model_fields
        properties = {
            name: _schema_of(field.annotation) | ({"description": field.description} if field.description else {})
            for name, field in fields.items()
        }
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in fields if fields[name].is_required()],
        }


AnyTool = Tool[Any]


def _schema_of(annotation: Any) -> dict[str, Any]:
    """pydantic's own would need stripping of titles, bounds and `or null`, and would take a twentieth of start-up."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": _schema_of(inner[0])}
    return _schema_of(inner[0]) if inner else {"type": _JSON_TYPES[annotation]}
