"""Reads a file that goes to the model without anyone having asked for it."""

import codecs
import json
import os
import re
from pathlib import Path

from loop_server.safety.secrets import Secrets
from loop_server.workspace import Workspace


def read_unasked(path: Path, workspace: Workspace, secrets: Secrets, limit: int) -> str | None:
    """Its text, with a mark if it was cut at `limit` bytes. None if it is absent, unreadable, binary or withheld."""
    if not os.path.isfile(path) or is_withheld(path, workspace, secrets):
        return None
    try:
        with path.open("rb") as file:
            content = file.read(4 * limit + 8)  # a character takes up to four bytes, whatever the encoding
    except OSError:
        return None
    text = codecs.getincrementaldecoder(json.detect_encoding(content))("replace").decode(content)
    return None if text.count("\0") > len(text) // 100 else cut(re.sub(r"\r\n?", "\n", text.replace("\0", "")), limit)


def is_withheld(path: Path, workspace: Workspace, secrets: Secrets) -> bool:
    """Whether it is a secret, or a link that leads out of the workspace. That holds in every mode."""
    target = Path(os.path.realpath(path))
    is_users_own = path.is_relative_to(workspace.home)
    if path.is_relative_to(workspace.root) and not is_users_own and not target.is_relative_to(workspace.root):
        return True
    return secrets.covers(path) or secrets.covers(target)


def cut(text: str, limit: int) -> str:
    content = text.strip().encode(errors="replace")
    if len(content) <= limit:
        return content.decode()
    return f"{content[:limit].decode(errors='ignore')}\n[Cut here, at {limit:,} bytes. Read the file for the rest.]"
