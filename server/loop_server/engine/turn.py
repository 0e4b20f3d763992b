"""The turn loop: ask the model, run its calls, and repeat until it makes none."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from loop_server.engine.calls import CallRunner, abandon_calls
from loop_server.engine.compaction import require_fit
from loop_server.engine.context.message import build_message
from loop_server.engine.ending import out_of_steps, proposal_for, settle, stuck_on
from loop_server.engine.replay import closing_cards
from loop_server.engine.step import take_step
from loop_server.errors import BudgetError, UsageError
from loop_server.protocol.entries import AssistantMessage, TurnEnd, UserMessage
from loop_server.protocol.events import Notice
from loop_server.protocol.methods import Outcome
from loop_server.providers.agent import AgentProvider
from loop_server.providers.base import Provider
from loop_server.providers.errors import ProviderError
from loop_server.store.checkpoints import Checkpoints

if TYPE_CHECKING:
    from loop_server.engine.session import Session


async def run_turn(
    session: Session, provider: Provider | AgentProvider, message: UserMessage, borrowed: Checkpoints | None = None
) -> Outcome:
    """Call it while the session's lock is held. A subagent's checkpoints are `borrowed`; its parent settles them."""
    if isinstance(provider, Provider):
        require_fit(session, message)
    session.record(message)
    checkpoints = borrowed or session.new_checkpoints()
    calls, delegated = CallRunner(session, checkpoints), None
    replies: list[AssistantMessage] = []
    try:
        if isinstance(provider, Provider):
            end = await _take_steps(session, provider, calls, replies)
        else:
            from loop_server.engine.delegated import DelegatedTurn

            end = await (delegated := DelegatedTurn(session, provider, calls, replies.append)).run()
    except asyncio.CancelledError:
        end = TurnEnd(stop_reason="cancelled")
    except (ProviderError, UsageError, BudgetError) as error:
        end = TurnEnd(stop_reason="max_cost" if isinstance(error, BudgetError) else "error", detail=str(error))
    abandon_calls(session, "Not run: " + ("the plan ended the turn." if calls.plan else "the user cancelled the turn."))
    answer = calls.plan or (replies[-1].text if replies else "")
    end.plan = calls.plan
    end.proposal = proposal_for(session, end, answer)
    for card in closing_cards(delegated.finish(end) if delegated else session.store(end)[0], end):
        session.emit(card)
    if not borrowed:
        await settle(session, checkpoints, end)
    return Outcome(stop_reason=end.stop_reason, text=answer, detail=end.detail)


async def _take_steps(
    session: Session, provider: Provider, calls: CallRunner, replies: list[AssistantMessage]
) -> TurnEnd:
    for steps_left in reversed(range(session.choices.max_steps)):
        is_truncated = await take_step(session, provider, replies.append)
        await calls.run(replies[-1].calls)
        if calls.plan:
            return TurnEnd(stop_reason="finished")
        if calls.stuck_on:
            return stuck_on(calls.stuck_on)
        was_steered = bool(steps_left) and await _admit_steering(session)
        if replies[-1].calls or was_steered:
            continue
        if is_truncated:
            return TurnEnd(stop_reason="max_tokens", detail="The answer was cut off at the model's output limit.")
        if not replies[-1].text:
            session.emit(Notice(text="The model ended its turn without an answer."))
        return TurnEnd(stop_reason="finished")
    return out_of_steps(session.choices.max_steps)


async def _admit_steering(session: Session) -> bool:
    """Returns whether any message was waiting to join the turn."""
    tickets = session.queue.steering()
    for ticket in tickets:
        message = await build_message(session, ticket.prompt)
        session.record(message.model_copy(update={"is_steering": True}))
        session.queue.join(ticket)
    return bool(tickets)
