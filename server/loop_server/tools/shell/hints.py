"""Tells the model what the sandbox kept from a command, and the one grant that would help. It decides nothing."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.toolchains import is_system
from loop_server.workspace import is_within

MOST_HINTS, MOST_PATHS_TRIED, TAIL_CHARACTERS = 3, 50, 500
# How programs word each kind of failure, in lower case. Plain phrases are found much faster than a pattern.
_REFUSED = ("permission denied", "read-only", "readonly", "not permitted", "eacces", "erofs", "eperm")
_MISSING = ("no such file", "not found", "does not exist", "cannot open", "cannot access", "cannot find", "enoent")
_NETWORK = (
    *("resolve host", "translate host", "name resolution", "name or service not known", "nodename nor servname"),
    *("dns error", "network is unreachable", "eai_again", " enotfound", "enetunreach", "unknownhost", "no such host"),
)
_SOCKET_CALLS = ("socket", "connect", "listen", "bind")
_HOST_SERVICE = ("docker daemon", "gpg failed", "no new privileges")
_LOGIN = (
    *("permission denied (publickey", "host key verification", "could not read username", "authentication failed"),
    *("unable to locate credentials", "auth login", "code e401", "401 unauthori"),
)
_PATH = re.compile(r"""(?<![\w/.:~}-])(?:~|\$HOME|\.\.)?/[^\s"'`:;,|&<>()‘’]+""")  # noqa: RUF001


def blocked_writes(output: str, blocked: Mapping[str, str], boundary: Boundary, *, failed: bool) -> list[str]:
    """Programs try many writes that they can do without, so one is told only if the output shows that it mattered."""
    is_complaining = failed or _says(output.lower(), _REFUSED)
    by_advice: dict[str, str] = {}
    for path, advice in sorted(blocked.items(), key=lambda item: os.path.basename(item[0]) not in output):
        is_named = os.path.basename(path) in output
        # git also tries for its index when it only reads. Of those commands that need it, some fail in silence.
        if is_complaining and (is_named or not output.strip() or not path.endswith("index.lock")):
            by_advice.setdefault(advice, boundary.workspace.show(boundary.workspace.locate(path)))
    return [f"[Blocked writing {name}: {advice}.]" for advice, name in by_advice.items()][:MOST_HINTS]


def likely_causes(
    command: str,
    output: str,
    confinement: Confinement,
    layout: Layout,
    boundary: Boundary,
    hidden_variables: Collection[str],
    *,
    failed: bool,
) -> list[str]:
    """Guess at what the sandbox cannot see: a read that found nothing, or a name that did not resolve."""
    evidence = output if failed else output[-TAIL_CHARACTERS:]  # a pipe can hide a failure
    words = evidence.lower()
    causes = list(_hidden_secrets(f"{command}\n{evidence}" if failed else command, layout, hidden_variables))
    if _says(words, _MISSING + _REFUSED):
        causes += _unseen_paths(f"{command}\n{evidence}", layout, boundary)
    elif failed:
        causes += _unseen_paths(f"{command}\n{evidence[-TAIL_CHARACTERS:]}", layout, boundary)
    if failed and _says(words, _LOGIN):
        causes.append(("hides the user's logins", "secrets"))
    if _says(words, _NETWORK):
        causes.append(("reaches the network only through its HTTP proxy, which this program did not use", "network"))
    elif (
        failed
        and not boundary.has_private_tmp
        and _says(words, _SOCKET_CALLS)
        and _says(words, ("not permitted", "eperm"))
    ):
        causes.append(("has no network here, not even a localhost", "network"))
    if failed and _says(words, _HOST_SERVICE):
        causes.append(("keeps the machine's services out of reach", "unsandboxed"))
    by_grant = {grant: what for what, grant in reversed(causes) if grant not in confinement.grants}
    hints = []
    for grant, what in reversed(by_grant.items()):
        is_grantable = confinement.writable or grant.startswith("read ")
        way_out = f'If that got in the way, add the grant "{grant}"' if is_grantable else "The session is read-only"
        hints.append(f"[The sandbox {what}. {way_out}.]")
    return hints[:MOST_HINTS]


def _says(words: str, phrases: tuple[str, ...]) -> bool:
    return any(phrase in words for phrase in phrases)


def _hidden_secrets(text: str, layout: Layout, variables: Collection[str]) -> Iterator[tuple[str, str]]:
    files = [path for path, stand_in in layout.hidden.items() if stand_in is not None and layout.is_in_root(path)]
    suspects = {name for name in (*map(os.path.basename, files), *variables) if name in text} - {"config"}
    named = suspects.intersection(re.findall(r"[\w.-]*\w", text)) if suspects else suspects
    shown = [layout.workspace.show(Path(path)) for path in files if os.path.basename(path) in named]
    for name in sorted(shown, key=lambda name: (name not in text, -len(name))):
        yield f"hides the secret file {name}", "secrets"
    yield from ((f"hides the variable {name}", "secrets") for name in variables if name in named)


def _unseen_paths(text: str, layout: Layout, boundary: Boundary) -> Iterator[tuple[str, str]]:
    for name in list(dict.fromkeys(_PATH.findall(text)))[:MOST_PATHS_TRIED]:
        located = layout.workspace.locate(name.replace("$HOME", "~").rstrip("."))
        path = os.path.realpath(located)
        is_seen = is_system(path) or layout.shows(path) or is_within(path, "/proc") or is_within(path, "/dev")
        if is_seen or not os.path.exists(path) or is_within(layout.home, path) or path == "/tmp":
            continue
        if boundary.as_commands_see(path) != path or is_within(path, str(layout.workspace.home)):
            continue
        if stat.S_ISSOCK(os.stat(path).st_mode):
            yield f"keeps the socket {path} out of reach", "unsandboxed"
        elif any(is_within(path, login) for login in boundary.secrets.logins):
            yield f"hides the login {path}", "secrets"
        elif not boundary.secrets.covers(path):
            yield f"does not show {path}", f"read {path}"
