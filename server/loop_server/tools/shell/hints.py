"""Tells the model what the sandbox kept from a command, and the one grant that would help. It decides nothing."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping

from loop_server.safety.boundary import Boundary
from loop_server.safety.guard import Confinement
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.toolchains import is_system
from loop_server.workspace import is_within

MOST_HINTS = 3
_REFUSED = re.compile(r"permission denied|read-only|readonly|not permitted|\bE(ACCES|ROFS|PERM)\b", re.IGNORECASE)
_MISSING = re.compile(r"no such file|not found|does not exist|cannot (open|access|find)|\bENOENT\b", re.IGNORECASE)
_NETWORK = re.compile(
    r"could(n't| not) (resolve|translate) host|name resolution|name or service not known|nodename nor servname"
    r"|dns error|network is unreachable|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|UnknownHost|no such host",
    re.IGNORECASE,
)
_NO_SOCKET = re.compile(
    r"(socket|connect|listen|bind).*(not permitted|EPERM)|(not permitted|EPERM).*socket", re.I | re.S
)
_HOST_SERVICE = re.compile(r"docker daemon|gpg failed|no new privileges", re.IGNORECASE)
_LOGIN = re.compile(
    r"permission denied \(publickey|host key verification|could not read username|authentication failed"
    r"|unable to locate credentials|auth login|\bE401\b|401 unauthori[sz]ed",
    re.IGNORECASE,
)
_PATH = re.compile(r"""(?<![\w/.:~}-])(?:~|\$HOME|\.\.)?/[^\s"'`:;,|&<>()‘’]+""")  # noqa: RUF001


def blocked_writes(output: str, blocked: Mapping[str, str], boundary: Boundary, *, failed: bool) -> list[str]:
    """Programs try many writes that they can do without, so one is told only if the output shows that it mattered."""
    is_complaining = failed or bool(_REFUSED.search(output))
    by_advice: dict[str, str] = {}
    for path, advice in sorted(blocked.items(), key=lambda item: os.path.basename(item[0]) not in output):
        is_named = os.path.basename(path) in output
        if is_complaining and (is_named or not path.endswith("index.lock")):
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
    evidence = output if failed else output[-500:]  # a pipe can hide a failure
    causes = list(_hidden_secrets(command, evidence if failed else "", layout, hidden_variables))
    if _MISSING.search(evidence) or _REFUSED.search(evidence) or failed:
        causes += _unseen_paths(f"{command}\n{evidence}", layout, boundary)
    if failed and _LOGIN.search(evidence):
        causes.append(("hides the user's logins", "secrets"))
    if _NETWORK.search(evidence):
        causes.append(("reaches the network only through its HTTP proxy, which this program did not use", "network"))
    elif failed and not boundary.has_private_tmp and _NO_SOCKET.search(evidence):
        causes.append(("has no network here, not even a localhost", "network"))
    if failed and _HOST_SERVICE.search(evidence):
        causes.append(("keeps the machine's services out of reach", "unsandboxed"))
    by_grant = {grant: what for what, grant in reversed(causes) if grant not in confinement.grants}
    hints = []
    for grant, what in reversed(by_grant.items()):
        is_grantable = confinement.writable or grant.startswith("read ")
        way_out = f'If that got in the way, add the grant "{grant}"' if is_grantable else "The session is read-only"
        hints.append(f"[The sandbox {what}. {way_out}.]")
    return hints[:MOST_HINTS]


def _hidden_secrets(command: str, output: str, layout: Layout, variables: Collection[str]) -> Iterator[tuple[str, str]]:
    words = set(re.findall(r"[\w.-]*\w", f"{command}\n{output}"))
    for path, stand_in in layout.hidden.items():
        name = os.path.basename(path)
        if stand_in is not None and name in words and name != "config" and layout.is_in_root(path):
            yield f"hides the secret file {layout.workspace.show(layout.workspace.locate(path))}", "secrets"
    yield from ((f"hides the variable {name}", "secrets") for name in variables if name in words)


def _unseen_paths(text: str, layout: Layout, boundary: Boundary) -> Iterator[tuple[str, str]]:
    for name in list(dict.fromkeys(_PATH.findall(text)))[:50]:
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
