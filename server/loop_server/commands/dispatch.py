"""The way in for all that a user types: a command runs here, and anything else starts a turn."""

from functools import partial

from loop_server.engine.engine import Engine
from loop_server.engine.session import Session
from loop_server.protocol.methods import Outcome, Prompt


async def submit(engine: Engine, session: Session, prompt: Prompt) -> Outcome:
    """Waits behind whatever the session is doing. Never raises."""
    if _is_command(session, prompt):
        from loop_server.commands.running import submit_command

        return await submit_command(engine, session, prompt, submit)
    return await session.queue.run(prompt, partial(_run_turn, engine, session, prompt))


async def perform(engine: Engine, session: Session, prompt: Prompt) -> Outcome:
    """A loop's prompt, whose place in the queue has come."""
    if _is_command(session, prompt):
        from loop_server.commands.running import require_loopable, run_command

        require_loopable(session, prompt.text)  # an alias may have changed since
        return await run_command(engine, session, prompt, submit)
    return await _run_turn(engine, session, prompt)


async def _run_turn(engine: Engine, session: Session, prompt: Prompt) -> Outcome:
    engine.require_folder(session)
    return await session.run_turn(prompt)


def _is_command(session: Session, prompt: Prompt) -> bool:
    if prompt.literal or not prompt.text.lstrip().startswith(("/", "!")):
        return False
    from loop_server.commands.running import is_command

    return is_command(session, prompt.text)
