"""A turn's changed files, whole, for an editor's own diff view."""

import re

from loop_server.commands.changes import diff_actions
from loop_server.engine.files.review import Review
from loop_server.engine.files.timeline import latest_turn_with_changes
from loop_server.engine.session import Session
from loop_server.protocol.review import ChangedFile, Changes, Hunk

MAX_FILES = 200
_HUNK = re.compile(r"^@@ -\d+,\d+ \+(\d+),\d+ @@\n((?: .*\n)*)([-+].*)", re.MULTILINE)


async def changed_files(session: Session, *, with_text: bool) -> Changes:
    session.catch_up()
    latest = latest_turn_with_changes(session.log)
    files = latest.overview(session.workspace.root) if latest else []
    listed = []
    for file in files[:MAX_FILES]:
        review = await Review.of(session, file)
        view = await review.view()
        before, after = await review.texts() if with_text else (None, None)
        found = _HUNK.findall(view.diff)
        lines = await review.lines_now([max(int(start), 1) + lead.count("\n") for start, lead, _ in found])
        hunks = [Hunk(line=line, text=row[:200]) for line, (_, _, row) in zip(lines, found, strict=True)]
        listed.append(
            ChangedFile(
                uri=file.path.as_uri(), view=view, hunks=hunks, before=before, after=after, actions=diff_actions(view)
            )
        )
    return Changes(files=listed, more=len(files) - len(listed))
