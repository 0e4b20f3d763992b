"""The parameters and results of the `loop/*` methods."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from loop_server.protocol.base import Wire
from loop_server.protocol.editor import EditorContext, or_just
from loop_server.protocol.entries import Attachment, StopReason
from loop_server.protocol.events import Event, Metered, Status
from loop_server.protocol.modes import Mode, ThinkingLevel

MAX_PROMPT_CHARACTERS = 1_000_000


class Options(Wire):
    """Choices for a session. What is left out stays as the session, or else the settings, had it."""

    agent: str | None = None
    model: str | None = None
    mode: Mode | None = None
    thinking: ThinkingLevel | None = None
    datasource: str | None = None
    max_steps: PositiveInt | None = None
    max_cost: NonNegativeFloat | None = None  # dollars, from now on in this process
    allow: list[str] | None = None  # rules, as in the settings, for as long as this process has the session
    add_dirs: list[str] | None = None  # folders to treat as part of the workspace, for as long


class OpenParams(Options):
    session_id: str | None = None  # without one, a new session
    latest: bool = False  # without an id: the folder's latest, if it has one
    html: bool = False  # from now on, send this client HTML beside what needs it, as the chat panel draws it


class HistoryPage(Wire):
    history: list[Event]
    earlier: int | None  # give it as `upTo` for the page before this one


class OpenResult(HistoryPage):
    session_id: str
    folder: str
    model: str | None  # None until one is chosen or found
    mode: Mode
    title: str
    is_busy: bool
    live: list[Event]  # of the running turn, and not in `history` yet; then the queue
    status: Status
    usage: Metered


class GivenImage(Wire):
    data: str  # base64, or a `data:` URL; its type is read from its content
    name: str = "image"


class Prompt(Wire):
    text: str
    attachments: list[Attachment] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)  # paths to attach, images too
    images: list[Annotated[GivenImage, or_just("data")]] = Field(default_factory=list)
    context: Annotated[EditorContext | None, or_just("activeTab")] = None
    steer: bool = False  # join the running turn after its current calls, rather than wait for its end
    literal: bool = False  # the user did not type it, so `/`, `!` and `@` in it mean nothing

    @property
    def is_usable(self) -> bool:
        return bool(self.text.strip()) and len(self.text) <= MAX_PROMPT_CHARACTERS


class PromptParams(Prompt):
    session_id: str


class Outcome(Wire):
    stop_reason: StopReason
    text: str = ""  # the model's last message, or a command's output as Markdown
    detail: str = ""  # why it stopped, unless it finished
    session_id: str | None = None  # where a command has switched to another session


class SessionParams(Wire):
    session_id: str


class HistoryParams(SessionParams):
    up_to: int | None = None  # without it, the latest page


class CompleteParams(SessionParams):
    text: str  # the composer's, up to the cursor


class Completion(Wire):
    text: str
    detail: str = ""


class Completions(Wire):
    replaces: str = ""  # the end of the given text that an item's takes the place of
    items: list[Completion] = Field(default_factory=list)
