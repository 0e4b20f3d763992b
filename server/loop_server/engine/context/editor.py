"""What the user has in front of them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from loop_server.library.text import cut, is_withheld
from loop_server.protocol.editor import EditorContext, Tab
from loop_server.protocol.entries import Facts
from loop_server.workspace import Workspace

if TYPE_CHECKING:
    from loop_server.engine.session import Session

SELECTION_BYTES = 32_000
MAX_TABS = 50


def tab_path(tab: Tab | None, workspace: Workspace) -> Path | None:
    """None for a tab that is not a file. Links are not followed."""
    if tab is None or not tab.uri:
        return None
    scheme, _, rest = tab.uri.partition(":")
    if scheme == "file":
        name = url2pathname(urlsplit(f"file:{rest}").path)
    else:
        name = "" if rest and len(scheme) > 1 and "/" not in scheme else tab.uri
    return Path(os.path.normpath(workspace.locate(name))) if name and "\0" not in name else None


def editor_facts(session: Session, context: EditorContext) -> Facts:
    workspace, active = session.workspace, context.active_tab
    path = tab_path(active, workspace)
    others = [_title(tab, workspace) for tab in context.open_tabs if not active or not _is_same(tab, active, workspace)]
    more = f" and {len(others) - MAX_TABS} more" if len(others) > MAX_TABS else ""
    facts = {
        "active tab": workspace.show(path) if path else _title(active, workspace) if active else "",
        "other open tabs": ", ".join(others[:MAX_TABS]) + more,
    }
    if (selection := context.selection) and selection.text.strip():
        start, end = selection.start_line, selection.end_line or selection.start_line
        place = f"Lines {start}-{end} of the active tab" if start else "In the active tab"
        # A tab that shows a secret file's old revision, say, has another scheme and the same name.
        named = path or (active and Path("/", (active.uri.partition("?")[0] or active.title).replace("\0", "")))
        is_secret = named and is_withheld(named, session.workspace, session.permissions.secrets)
        text = "[Withheld: a secret file, or a link out of the workspace.]" if is_secret else _clipped(selection.text)
        is_data = named and session.guard("").withholds(named)
        facts["selection"] = f"{place}:\n" + ("[Withheld: share_data is off.]" if is_data else text)
    return facts


def _clipped(text: str) -> str:
    return text if len(text) <= SELECTION_BYTES else cut(text, SELECTION_BYTES)


def _title(tab: Tab, workspace: Workspace) -> str:
    path = tab_path(tab, workspace)
    return " ".join((tab.title or (workspace.show(path) if path else tab.uri)).split())[:200]


def _is_same(one: Tab, other: Tab, workspace: Workspace) -> bool:
    path = tab_path(one, workspace)
    return one == other or (path is not None and path == tab_path(other, workspace))
