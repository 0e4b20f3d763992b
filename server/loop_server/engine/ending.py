"""What follows a turn's last step."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from loop_server.engine.calls import MAX_SAME_FAILURES
from loop_server.protocol.entries import TurnEnd
from loop_server.protocol.views import ProposalView
from loop_server.store.checkpoints import Checkpoints
from loop_server.tools.files.text import counted

if TYPE_CHECKING:
    from loop_server.engine.session import Session


def out_of_steps(limit: int) -> TurnEnd:
    detail = f"The turn reached its limit of {counted(limit, 'step')}. Send another prompt to go on."
    return TurnEnd(stop_reason="max_steps", detail=detail)


def stuck_on(tool: str) -> TurnEnd:
    detail = f"The same `{tool}` call failed {MAX_SAME_FAILURES} times. Tell the model what to try instead."
    return TurnEnd(stop_reason="repeated_failure", detail=detail)


def proposal_for(session: Session, end: TurnEnd, answer: str) -> ProposalView | None:
    if end.stop_reason != "finished" or end.plan or session.config.kind != "ideas":
        return None
    from loop_server.engine.context.ideas import proposal_in

    return proposal_in(answer)


async def settle(session: Session, checkpoints: Checkpoints, end: TurnEnd) -> None:
    """Record what is left of the turn's changes to files, and keep the undo history within its budget."""

    async def work() -> None:
        await session.toolbox.bash.settle()
        if checkpoints.has_recorded:
            from loop_server.store.pruning import keep_within_budget

            await keep_within_budget(session.log.database, session.config.undo_budget_bytes, checkpoints.holder)

    if end.stop_reason == "cancelled":  # this can take longer than a cancel may
        session.lock.linger(work)
    else:
        with suppress(asyncio.CancelledError):  # the turn is over, and whoever next takes the lock settles it
            await work()
