"""What a turn that died, with its process or its disk, leaves for the next holder of the session."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loop_server.engine.calls import close_unfinished_turn
from loop_server.store.changes import ChangeLog
from loop_server.store.checkpoints import recover_changes

if TYPE_CHECKING:
    from loop_server.engine.session import Session


async def recover(session: Session) -> None:
    """Call it while the session's lock is held."""
    if session.conversation.unanswered():
        _remove_litter(session)
    close_unfinished_turn(session, "Interrupted: loop stopped during this call, so it may have partly run.")
    await recover_changes(session.log, session.workspace)


def _remove_litter(session: Session) -> None:
    from loop_server.tools.files.atomic import discard_drafts

    changes = ChangeLog(session.log).all()
    for path in {change.path for change in changes if change.turn == changes[-1].turn}:
        discard_drafts(path)
