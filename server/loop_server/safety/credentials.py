"""Finds the passwords, tokens and keys in the text of a settings file."""

import re
import zlib
from collections.abc import Iterator
from urllib.parse import unquote

MAX_FILE_BYTES = 256 * 1024
SHORTEST = 8  # anything shorter is likely to stand in ordinary text too

PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|\Z)", re.DOTALL)
_SETTING = re.compile(  # the value is only looked at, since it may hold another setting, as in .npmrc
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})(?:["']?[ \t]*[:=][ \t]*|" (?="))"""  # the second form is Yarn's
    r"(?:(?i:bearer|basic|authorization: \w+) )?"
    r"""(?="(?P<a>[^"\n]{0,4096})"|'(?P<b>[^'\n]{0,4096})'|(?P<c>[^\s"'{\[]\S{0,4096}))"""
)
_CREDENTIAL_NAME = re.compile(
    r"(secret|token|passw(or)?d|passphrase|[_.-]pass|pwd|key|key_base|key.data|auth|credentials?|dsn|webhook(_url)?"
    r"|cookie|salt|_pat|extraheader)$",
    re.IGNORECASE,
)
_USER_IN_URL = re.compile(r"(?<=://)(?P<user>[^\s/:@]*)(?::(?P<password>[^\s/]*))?@")
_PATH_IN_URL = re.compile(r"://[^\s/]+(/[^\s\"'?#]+)")
_CONDA_TOKEN = re.compile(r"://[^\s/]+/t/([\w-]{16,})/")
_EXPRESSION = re.compile(r"[\w.]+[(\[]")  # as in `os.environ["KEY"]`
_NETRC_PASSWORD = re.compile(r"(?:^[ \t]*|\blogin\s+\S+\s+)password[ \t]+([^\s=:]\S*)", re.MULTILINE)
_PGPASS_PASSWORD = re.compile(r"^[^\s:]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(\S+)", re.MULTILINE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{16})[\w+/=.-]{20,}")
# A word, a number, a path, a plain address or a reference to a variable.
_ORDINARY = re.compile(r"[A-Z]?[a-z]{0,14}|[A-Z_]{1,15}|[\d.]{1,11}|(\.{0,2}|~)/[\w./-]*|[$<{%].*|\w+://[^/@]*/?")


def credentials_in(text: str, *, is_all_secret: bool = False) -> set[str]:
    """Return the values that are named as credentials. Where all is secret, random-looking ones count too."""
    found = {*credentials_in_urls(text), *_NETRC_PASSWORD.findall(text), *_PGPASS_PASSWORD.findall(text)}
    for path in _PATH_IN_URL.findall(text) if is_all_secret else ():  # webhooks and registries put a token there
        found.update(filter(_RANDOM.fullmatch, path.split("/")))
    for key in PRIVATE_KEY.findall(text):
        found.update(re.findall(r"[A-Za-z0-9+/]{20,}", key.replace("\\n", "\n")))
    for setting in _SETTING.finditer(text):
        value = setting["a"] or setting["b"] or (setting["c"] or "").rstrip(",;")
        if setting["c"] and not is_all_secret and _EXPRESSION.match(value):
            continue
        if _CREDENTIAL_NAME.search(setting["name"]) or (is_all_secret and _RANDOM.fullmatch(value)):
            found.add(value)
    if len(words := text.split(maxsplit=1)) == 1 and re.fullmatch(r"[\w+/.-]+=*", words[0]):  # a file of one token
        found.add(words[0])
    return set(filter(is_distinctive, found))


def credentials_in_urls(text: str) -> Iterator[str]:
    """Yield each URL's password, or its user name where that is a token."""
    yield from _CONDA_TOKEN.findall(text)
    for match in _USER_IN_URL.finditer(text):
        for part in (match["password"] or "", match["user"] if len(match["user"]) >= 2 * SHORTEST else ""):
            yield from filter(None, (part, unquote(part)))


def without_credentials(text: str) -> str:
    """Return settings that still load and name the same servers, but log in nowhere."""
    return "".join(map(_harmless_line, text.splitlines(keepends=True)))


def with_credentials_of(original: str, changed: str) -> str:
    """Take a changed copy of `without_credentials(original)`, and put back the lines that are still there."""
    originals = {_harmless_line(line): line for line in original.splitlines(keepends=True)}
    return "".join(originals.get(line, line) for line in changed.splitlines(keepends=True))


def _harmless_line(line: str) -> str:
    names = (setting["name"] for setting in _SETTING.finditer(_USER_IN_URL.sub("", line)))
    if any(_CREDENTIAL_NAME.search(name) and not name.lower().endswith("signingkey") for name in names):
        return f"# hidden by loop's sandbox ({zlib.crc32(line.encode(errors='replace')) % 10_000})\n"
    return _USER_IN_URL.sub(lambda user: "" if any(credentials_in_urls(f"://{user[0]}")) else user[0], line)


def is_distinctive(value: str) -> bool:
    """Whether a value can be taken out of any text without taking ordinary words with it."""
    return len(value) >= SHORTEST and not _ORDINARY.fullmatch(value)
