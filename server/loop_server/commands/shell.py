"""`!command`, and `/shells` for what the agent has left running."""

import asyncio
from dataclasses import replace

from loop_server.commands.base import Command, Invocation, first_word, number_in
from loop_server.engine.calls import CANCELLED_TAIL_CHARACTERS
from loop_server.engine.replay import shell_started
from loop_server.engine.session import Session
from loop_server.errors import UsageError
from loop_server.protocol.entries import ShellRun
from loop_server.protocol.events import ToolProgress
from loop_server.protocol.methods import Outcome
from loop_server.render.markdown import fenced
from loop_server.safety.permissions import Permissions
from loop_server.tools.bash import MAX_SECONDS
from loop_server.workspace import encodable


async def run_shell(session: Session, command: str) -> Outcome:
    """It is the user's own, so no mode or sandbox applies, and its changes are not the agent's to undo."""
    tail = ""

    def report(text: str) -> None:
        nonlocal tail
        tail = (tail + text)[-CANCELLED_TAIL_CHARACTERS:]
        session.emit(ToolProgress(call_id="shell", text=session.permissions.boundary.withholding.from_text(text)))

    async with session.exclusive():
        await asyncio.to_thread(session.permissions.boundary.look)
        context = session.tool_context("shell", report=report)
        unconfined = Permissions("full", session.permissions.boundary, session.project, (), session.ask)
        context = replace(context, guard=replace(context.guard, permissions=unconfined))
        for event in shell_started(command):
            session.emit(event)
        try:
            output = await session.toolbox.bash.call({"command": command, "timeout": MAX_SECONDS}, context)
        except asyncio.CancelledError:
            session.record(ShellRun(command=command, output=f"{tail}\n[Cancelled]".lstrip(), status="cancelled"))
            raise
        session.record(ShellRun(command=command, output=encodable(output.text), status=output.status))
    has_failed = bool(session.firing) and output.status != "done"  # so that its loop can pause
    return Outcome(stop_reason="error" if has_failed else "finished", text=output.text)


async def shells(call: Invocation) -> None:
    jobs = call.session.toolbox.bash.jobs
    verb, rest = first_word(call.argument)
    if not verb:
        rows = [
            (number, "running" if job.process.is_running else f"ended ({job.process.exit_code})", job.command)
            for number, job in jobs.items()
        ]
        if rows:
            call.table(["#", "State", "Command"], rows, "/shells N shows its unread output; /shells stop N ends it.")
        else:
            call.say("The agent has started no background commands.")
    elif verb == "stop" and (rest == "all" or number_in(rest) in jobs):
        await asyncio.gather(*(job.stop() for number, job in jobs.items() if number_in(rest) in (None, number)))
        call.say("Stopped.")
    elif job := jobs.get(number_in(call.argument) or 0):
        call.say(fenced(output) if (output := job.capture.peek()) else "Nothing new since the agent last looked.")
    else:
        raise UsageError("Write /shells, /shells N or /shells stop N|all, with a number from the list.")


COMMANDS = [Command("shells", "[N | stop N]", "See or stop background commands", shells, ("stop",))]
