"""Keeps the values of known secrets out of whatever is shown to the model."""

import json
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import quote

from loop_server.safety.credentials import credentials_in, credentials_in_urls, is_distinctive
from loop_server.safety.secrets import REGISTRY_SETTINGS, Secrets, holds_credential, start_of

WITHHELD = "[secret withheld]"
SHELL_SETTINGS = (".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".gitconfig", ".env")
FILES_PER_LOGIN_FOLDER = 50


class Withholding:
    """A session's. It learns values from files as they are found, and never forgets one."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._read: dict[tuple[str, bool], tuple[tuple[int, ...], set[str]]] = {}  # a file's stamp and values
        self._values: set[str] = set()
        self._released: set[str] = set()
        self._spellings: list[str] = []

    def learn(self, secret_files: Iterable[str], settings_files: Iterable[str], examples: Iterable[str]) -> None:
        """Take in these files, the user's logins and the environment. A value in an example is no secret."""
        home_settings = (os.path.expanduser(f"~/{name}") for name in SHELL_SETTINGS)
        values = set(_in_environment())
        for path in (*secret_files, *_existing(os.path.expanduser(f"~/{name}") for name in REGISTRY_SETTINGS)):
            values |= self._values_in(path, is_all_secret=True)
        for path in (*settings_files, *_existing(home_settings), *self._login_files()):
            values |= self._values_in(path, is_all_secret=False)
        for path in examples:
            values -= self._values_in(path, is_all_secret=True)
        if not values <= self._values:
            self._values |= values
            self._respell()

    def release(self, path: str) -> None:
        """Stop withholding one file's values, because the user has chosen to show it to the model."""
        self._released |= self._values_in(path, is_all_secret=True)
        self._respell()

    def from_text(self, text: str) -> str:
        for spelling in self._spellings:
            if spelling in text:
                text = text.replace(spelling, WITHHELD)
        return text

    def from_data(self, data: Any) -> Any:
        """Return the same nest of lists and dictionaries, with the values taken out of each string in it."""
        if isinstance(data, str):
            return self.from_text(data)
        if isinstance(data, dict):
            return {name: self.from_data(value) for name, value in data.items()}
        return [self.from_data(item) for item in data] if isinstance(data, list) else data

    @property
    def is_empty(self) -> bool:
        return not self._spellings

    def _respell(self) -> None:
        spellings = {spelling for value in self._values - self._released for spelling in _spellings_of(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def _values_in(self, path: str, *, is_all_secret: bool) -> set[str]:
        try:
            status = os.stat(path)
        except OSError:
            return set()
        key, stamp = (path, is_all_secret), (status.st_ino, status.st_size, status.st_ctime_ns)
        if key not in self._read or self._read[key][0] != stamp:
            self._read[key] = stamp, credentials_in(start_of(path), is_all_secret=is_all_secret)
        return self._read[key][1]

    def _login_files(self) -> Iterator[str]:
        for login in _existing(self._secrets.logins):
            yield login
            with suppress(OSError), os.scandir(login) as entries:
                yield from (entry.path for entry in islice(entries, FILES_PER_LOGIN_FOLDER))


def _existing(paths: Iterable[str]) -> Iterator[str]:
    return (path for path in paths if os.access(path, os.F_OK))


def _in_environment() -> Iterator[str]:
    for name, value in os.environ.items():
        if holds_credential(name, value):
            yield from filter(is_distinctive, list(credentials_in_urls(value)) or credentials_in(f'{name}="{value}"'))


def _spellings_of(value: str) -> Iterator[str]:
    """Yield a value as it is, and as JSON, a URL, hex and base64 spell it."""
    content = value.encode(errors="replace")
    yield from (value, json.dumps(value)[1:-1], quote(content, safe=""), content.hex())
    for start in range(3):  # base64 spells three bytes at a time, and the value may begin at any of them
        whole = content[start : start + (len(content) - start) // 3 * 3]
        if len(whole) >= 9:
            yield b64encode(whole).decode()
