"""Commands that start, find, copy and delete sessions."""

from collections import Counter
from contextlib import suppress
from datetime import datetime

from loop_server.commands.base import Command, Invocation, number_in
from loop_server.engine.session import Session
from loop_server.engine.status import status_of
from loop_server.engine.tree import move
from loop_server.errors import UsageError
from loop_server.protocol.entries import UserMessage
from loop_server.protocol.methods import Options
from loop_server.protocol.questions import Option
from loop_server.render.markdown import escaped, fenced
from loop_server.store.database import Database
from loop_server.store.locks import locked
from loop_server.store.log import TITLE_CHARACTERS
from loop_server.store.loops import Loops
from loop_server.store.pruning import free_deleted
from loop_server.store.sessions import SessionInfo, delete_session, search_sessions, sessions_starting_with
from loop_server.store.transfer import copy_session

MAX_LISTED = 200
SHORTEST_ID = 4  # anything shorter is a word to search for


def start_like(call: Invocation) -> Session:
    """An empty session with this one's folder and choices."""
    session = call.session
    new = call.engine.new(session.workspace.folder, Options(max_steps=session.choices.max_steps))
    new.choices.configure(Options(allow=sorted(session.choices.given_rules)))
    new.permissions.boundary.added_folders = list(session.permissions.boundary.added_folders)
    new.choices.set_mode(session.permissions.mode)
    with suppress(UsageError):  # this session may have been deleted from elsewhere
        new.log.set("model", session.models.name or "")
        new.log.set("model_named_for", session.models.named_for)
    new.log.set("agent", session.choices.agent)
    new.log.set("thinking", session.choices.thinking or "")
    new.log.set("datasource", session.choices.datasource)
    new.catch_up()
    return new


async def new_session(call: Invocation) -> None:
    if call.argument not in ("", "loops", "no-loops"):
        raise UsageError("Write /new, or /new loops to bring this session's loops along.")
    store = Loops(call.engine.database)
    loops = store.of_session(call.session.id)
    options = [Option(id="loops", label="Bring them along"), Option(id="no-loops", label="Leave them running here")]
    choice = call.argument or (await call.ask(f"This session has loops ({len(loops)}).", options) if loops else None)
    if choice == "":
        return
    new = start_like(call)
    call.say(f"Started session `{new.id}`.")
    for loop in loops if choice == "loops" else ():
        store.update(loop.id, session=new.id)
    if loops:
        call.say("The loops came along." if choice == "loops" else "The loops go on in the old one; /loop lists them.")
    call.switch(new)


async def clear(call: Invocation) -> None:
    async with call.session.exclusive():
        move(call.session, None)
    call.say("The conversation starts afresh. What came before is still in /tree.")


async def resume(call: Invocation) -> None:
    named = _named_by_id(call)
    if chosen := named[0].id if len(named) == 1 else await _pick_session(call, "/resume ID"):
        session = call.engine.resume(chosen)
        call.say(f"Resumed session `{session.id}`: {escaped(session.log.info().title)}")
        call.switch(session)


async def delete(call: Invocation) -> None:
    """Only a whole id deletes without a question."""
    database = call.engine.database
    chosen = call.argument
    if [info.id for info in sessions_starting_with(database, chosen)] != [chosen]:
        if not (chosen := await _pick_session(call, "/delete and its whole id")):
            return
        options = [Option(id="keep", label="Keep it"), Option(id="delete", label="Delete it for good")]
        if await call.ask(f"Delete session {chosen}, with all its branches?", options) != "delete":
            return
    successor = start_like(call) if chosen == call.session.id else None
    await delete_unless_busy(database, chosen)
    call.say(f"Deleted session `{chosen}`.")
    if successor:
        call.switch(successor)


async def delete_unless_busy(database: Database, session_id: str) -> None:
    def refuse() -> None:
        raise UsageError(f"Session {session_id} is in the middle of a turn. Stop that first.")

    async with locked(database.home, f"session-{session_id}", refuse):
        delete_session(database, session_id)
    await free_deleted(database)


async def show_session(call: Invocation) -> None:
    session = call.session
    log, info = session.log, session.log.info()
    kinds = Counter(log.kinds[entry_id] for entry_id in log.path(log.head))
    leaves = len(log.parents.keys() - log.parents.values())
    rows = {
        "Session": session.id,
        "Name": info.title,
        "Folder": session.workspace.folder,
        "Model": status_of(session).label,
        "Thinking": session.choices.thinking,
        "Agent": session.choices.agent,
        "Mode": session.permissions.mode,
        "Datasource": session.choices.datasource,
        "Started": _time(info.created),
        "This branch": f"prompts {kinds['user']}, steps {kinds['assistant']}, tool calls {kinds['tool_result']}",
        "Whole tree": f"entries {len(log.parents)}, branches {leaves}",
    }
    call.table(["", ""], ((name, value) for name, value in rows.items() if value))


async def name_session(call: Invocation) -> None:
    call.session.catch_up()
    if name := " ".join(call.argument.split()):
        if len(name) > TITLE_CHARACTERS:
            raise UsageError(f"A name has at most {TITLE_CHARACTERS} characters.")
        call.session.log.set("title", name)
    title = call.session.log.info().title
    call.say(f"This session is named: {escaped(title)}" if title else "This session has no name yet.")


async def fork(call: Invocation) -> None:
    log = call.session.log
    async with call.session.exclusive():
        prompts = log.load(id for id, kind in log.kinds.items() if kind == "user")
        texts = {id: entry.text for id, entry in prompts if isinstance(entry, UserMessage)}
        options = [Option(id=str(id), label=_gist(texts[id])) for id in log.path(log.head)[::-1] if id in texts]
    if not options and not call.argument:
        raise UsageError("This conversation has no prompt to fork from.")
    if not (chosen := call.argument or await call.pick("Fork from", options, "/fork ID")):
        return
    if (entry_id := number_in(chosen)) is None or entry_id not in texts:
        raise UsageError(f"{chosen!r} is not one of this session's prompts. /fork lists them.")
    head = log.parents[entry_id]
    new = _copy(call, log.path(head), head, "fork")
    call.say(f"Forked into session `{new.id}`, just before:\n\n{fenced(texts[entry_id])}")
    call.switch(new, texts[entry_id])


async def clone(call: Invocation) -> None:
    async with call.session.exclusive():
        new = _copy(call, list(call.session.log.parents), call.session.log.head, "copy")
    call.say(f"Cloned into session `{new.id}`.")
    call.switch(new)


def _copy(call: Invocation, ids: list[int], head: int | None, kind: str) -> Session:
    new, info = start_like(call), call.session.log.info()
    with call.engine.database.transaction():
        copy_session(call.session.log, new.log, ids, head)
        new.log.set("title", f"{info.title[: TITLE_CHARACTERS - 7]} ({kind})".strip())
        new.log.set("named_hosts", info.named_hosts)
        new.log.set("named_paths", info.named_paths)
    return new


def _named_by_id(call: Invocation) -> list[SessionInfo]:
    return sessions_starting_with(call.engine.database, call.argument) if len(call.argument) >= SHORTEST_ID else []


async def _pick_session(call: Invocation, usage: str) -> str:
    workspace = call.session.workspace
    words = call.argument.split()
    found = _named_by_id(call) or search_sessions(call.engine.database, workspace, words, MAX_LISTED + 1)
    if not found:
        raise UsageError(
            "No session in this workspace " + (f"mentions {call.argument!r}." if call.argument else "yet.")
        )

    def detail(info: SessionInfo) -> str:
        place = "" if info.path == workspace.folder else f"in {workspace.show(info.path)}"
        current = "this one" if info.id == call.session.id else ""
        return " · ".join(filter(None, (_time(info.updated), info.model, place, current)))

    options = [Option(id=info.id, label=info.title, detail=detail(info)) for info in found[:MAX_LISTED]]
    title = f"Session (the first {MAX_LISTED}; add words to search all)" if len(found) > MAX_LISTED else "Session"
    return await call.pick(title, options, usage)


def _gist(text: str) -> str:
    return " ".join(text[: 4 * TITLE_CHARACTERS].split())[:TITLE_CHARACTERS]


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "minutes")


COMMANDS = [
    Command("new", "[loops]", "Start another session", new_session),
    Command("clear", "", "Start afresh in this session", clear),
    Command("resume", "[ID | WORDS]", "Go to another session, or search what was said in them", resume),
    Command("sessions", "[ID | WORDS]", "The same as /resume", resume),
    Command("session", "", "Show this session's id and settings", show_session),
    Command("name", "[NAME]", "Name this session", name_session),
    Command("fork", "[ID]", "Start a session from just before an earlier prompt", fork),
    Command("clone", "", "Duplicate this session", clone),
    Command("delete", "[ID | WORDS]", "Delete a session for good", delete),
]
