"""`/tree`: see the whole session, and go to any point in it."""

import re
from dataclasses import dataclass

from loop_server.commands.base import Command, Invocation, first_word, number_in
from loop_server.commands.restoring import asking_before_overwrite, not_covered, stop_writers, tell_outcome
from loop_server.engine.files.moves import tell_model, travel
from loop_server.engine.files.timeline import Journey, journey_to
from loop_server.engine.tree import abandoned_by, landing, move, summarise_branch
from loop_server.engine.tree_view import FILTERS, Filter, tree_view
from loop_server.errors import UsageError
from loop_server.protocol.entries import UserMessage
from loop_server.protocol.events import Returned
from loop_server.protocol.questions import Form, FormField, Option
from loop_server.protocol.views import Action
from loop_server.render.markdown import escaped, fenced

LABEL_CHARACTERS = 60
SCOPES = [
    Option(id="both", label="Conversation and files"),
    Option(id="conversation", label="Conversation only", detail="files stay as they are"),
    Option(id="files", label="Files only", detail="the conversation stays here"),
]
SUMMARIES = [
    Option(id="none", label="No summary"),
    Option(id="summarize", label="Summarize it", detail="so the agent knows what was tried"),
    Option(id="custom", label="Summarize it with my own prompt"),
]
_MOVE = re.compile(
    r"(?:(?P<scope>conversation|files|both)\b\s*)?(?P<force>force\b\s*)?"
    r"(?:(?P<none>no-summary)|summari[sz]e\b\s*(?P<prompt>.*))?",
    re.DOTALL,
)


@dataclass
class Move:
    entry_id: int
    scope: str | None  # None until chosen
    is_forced: bool
    wants_summary: bool | None
    summary_prompt: str


async def tree(call: Invocation) -> None:
    verb, rest = first_word(call.argument)
    async with call.session.exclusive():
        if verb == "label":
            _label(call, *first_word(rest))
        elif number_in(verb) is None:
            _show(call)
        elif words := _MOVE.fullmatch(rest):
            wants_summary = False if words["none"] else True if words["prompt"] is not None else None
            plan = Move(_entry(call, verb), words["scope"], bool(words["force"]), wants_summary, words["prompt"] or "")
            await _go(call, plan)
        else:
            raise UsageError("Write /tree ID [conversation|files|both] [force] [no-summary | summarize [PROMPT]].")


def _show(call: Invocation) -> None:
    log = call.session.log
    if not log.parents:
        call.say("This session is empty.")
        return
    shown: Filter = "no-tools"
    folded, words = set(), []
    given = iter(call.argument.split())
    for word in given:
        if word in FILTERS:
            shown = word
        elif word == "fold":
            folded |= {_entry(call, number) for number in next(given, "").split(",")}
        else:
            words += list(given) if word == "search" else [word]
    view = tree_view(log, call.session.toolbox.own, shown, words, folded)
    if view.nodes:
        call.show(view, *(Action(label=name, command=f"/tree {name}") for name in FILTERS if name != shown))
    else:
        call.say("Nothing matches. `/tree all` shows every entry.")


def _label(call: Invocation, number: str, label: str) -> None:
    entry_id, label = _entry(call, number), " ".join(label.split())
    if len(label) > LABEL_CHARACTERS:
        raise UsageError(f"A label has at most {LABEL_CHARACTERS} characters.")
    call.session.log.set_label(entry_id, label)
    call.say(f"Labeled {entry_id}: {escaped(label)}" if label else f"Removed the label of {entry_id}.")


def _entry(call: Invocation, word: str) -> int:
    if (entry_id := number_in(word)) is None or entry_id not in call.session.log.parents:
        raise UsageError(f"This session has no entry {word!r}. /tree shows their numbers.")
    return entry_id


async def _go(call: Invocation, plan: Move) -> None:
    """Questions come first and the summary next, so that backing out of either changes nothing."""
    session, log = call.session, call.session.log
    target = landing(log, plan.entry_id)
    is_prompt = log.kinds[plan.entry_id] == "user"
    journey = journey_to(log, plan.entry_id if is_prompt else target, as_it_began=is_prompt)
    abandoned = abandoned_by(log, target)
    has_work = any(log.kinds[entry_id] == "assistant" for entry_id in abandoned)
    if not await _complete(call, plan, journey, has_work=has_work):
        return
    if plan.scope in ("files", "both") and await stop_writers(call, journey.turns):
        journey = journey_to(log, plan.entry_id if is_prompt else target, as_it_began=is_prompt)
    wants_summary = plan.wants_summary and has_work and plan.scope != "files"
    summary = await summarise_branch(session, abandoned, plan.summary_prompt) if wants_summary else None
    if plan.scope != "files":
        move(session, target)
        if summary:
            session.record(*summary)
        _tell_arrival(call, plan.entry_id)
        if summary:
            call.say("The agent has a summary of the branch that you left.")
    if plan.scope in ("files", "both"):
        report = await travel(session, journey, asking_before_overwrite(call, is_forced=plan.is_forced))
        if plan.scope == "files" and report.restored:
            tell_model(session, "The user set these files to versions from another point in the session", report)
        tell_outcome(call, report, abandoned, f"/tree {plan.entry_id} files force")
    elif journey.moves_files:
        call.say(f"Files are as they were. `/tree {plan.entry_id} files` restores those of this point.")
    elif plan.scope is None and (uncovered := not_covered(call, abandoned)):
        call.say("\n\n".join(uncovered))


async def _complete(call: Invocation, plan: Move, journey: Journey, *, has_work: bool) -> bool:
    """Asks what the command left open, unless it named a scope. Returns False if the user backed out."""
    if plan.scope is not None:
        return True
    if journey.moves_files:
        plan.scope = await call.ask("What should go to that point?", SCOPES)
    if plan.scope == "":
        return False
    if plan.wants_summary is None and has_work and plan.scope != "files":
        if (choice := await call.ask("Carry over a summary of the branch that you are leaving?", SUMMARIES)) == "":
            return False
        plan.wants_summary = choice in ("summarize", "custom")
        if choice == "custom":
            field = FormField(name="prompt", help="What should the summary dwell on?", value="")
            answer = await call.session.ask(Form(title="Summary", fields=[field]))
            plan.summary_prompt = answer.values.get("prompt", "") if answer else ""
    return True


def _tell_arrival(call: Invocation, entry_id: int) -> None:
    if isinstance(entry := call.session.log.entry(entry_id), UserMessage):
        call.say(f"The conversation is now just before:\n\n{fenced(entry.text)}")
        call.session.emit(Returned(text=entry.text))
    else:
        call.say(f"The conversation is now at {entry_id}.")


COMMANDS = [
    Command(
        "tree",
        "[FILTER | ID | label ID TEXT]",
        "Show the session's tree, or go to a point in it",
        tree,
        (*FILTERS, "search", "fold", "label"),
    )
]
