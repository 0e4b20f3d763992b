"""Keeps loop's own keys and the user's secrets out of the store, and so out of requests and exports."""

import json
from collections.abc import Collection

from loop_server.protocol.entries import Entry
from loop_server.safety.withholding import Withholding
from loop_server.store.log import entry_parser

SHORTEST_KEY = 12  # anything shorter is a placeholder, such as `none`, and may well be an ordinary word
WITHHELD = "[API key withheld]"
# By kind of entry, the fields that hold what loop has read. What the user typed, or the model wrote, is left as it is.
READ_FIELDS = {
    "user": {"expansion", "attachments", "briefing", "facts"},
    "tool_result": {"text", "view", "facts"},
    "note": {"text", "attachments"},
    "shell": {"output"},
    "compaction": {"briefing", "facts"},
}


def without_keys(entry: Entry, keys: Collection[str]) -> Entry:
    """A key gets into an entry when the user pastes it, or lets a tool read the file that holds it."""
    spellings = [json.dumps(key)[1:-1] for key in keys if len(key) >= SHORTEST_KEY]
    body = entry.model_dump_json() if spellings else ""
    scrubbed = text_without_keys(body, spellings)
    return entry if scrubbed == body else entry_parser().validate_json(scrubbed)


def text_without_keys(text: str, keys: Collection[str]) -> str:
    for key in keys:
        text = text.replace(key, WITHHELD) if len(key) >= SHORTEST_KEY else text
    return text


def without_secrets(entry: Entry, withholding: Withholding) -> Entry:
    if withholding.is_empty or entry.type not in READ_FIELDS:
        return entry
    read = entry.model_dump(include=READ_FIELDS[entry.type])
    scrubbed = withholding.from_data(read)
    return entry if scrubbed == read else entry_parser().validate_python(entry.model_dump() | scrubbed)
