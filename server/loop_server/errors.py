"""Errors that a person or a model can act on. Their text names the cause and the way out.

LoopError
├── UsageError      a wrong flag, setting or id
├── BudgetError     a limit on cost has been reached
├── StoreError      the store cannot be read or written
├── ProviderError   a model call failed (see providers.errors)
└── ToolError       a tool call failed; the model is told and carries on
    └── RefusedError    the mode or the user said no
        └── NobodyToAskError    it needed approval, and nobody was there
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class LoopError(Exception):
    pass


class UsageError(LoopError):
    pass


class BudgetError(LoopError):
    pass


class StoreError(LoopError):
    pass


class ToolError(LoopError):
    pass


class RefusedError(ToolError):
    pass


class NobodyToAskError(RefusedError):
    pass


def explain_invalid(error: ValidationError) -> str:
    """Each wrong key and what is wrong with it. Values are left out, since one may be a password."""
    wording = {"missing": "is required", "extra_forbidden": "is not a known name"}
    return "; ".join(
        f"`{'.'.join(map(str, problem['loc']))}` {wording.get(problem['type']) or 'is wrong: ' + problem['msg']}"
        if problem["loc"]
        else problem["msg"]
        for problem in error.errors()
    )
