"""The macOS backend. It has no mounts: secrets cannot be opened, and HOME and TMPDIR name the private folders."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loop_server.safety.boundary import GUARDED_NAMES
from loop_server.safety.sandbox.layout import Launch, Layout, NoSandboxError
from loop_server.safety.toolchains import SYSTEM

PROGRAM = "/usr/bin/sandbox-exec"
DARWIN_USER_TEMP_DIR, DARWIN_USER_CACHE_DIR = 65537, 65538  # for `confstr`
BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.logger")
  (global-name "com.apple.trustd.agent") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (subpath "/dev"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))
"""
NETWORK = """\
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd"))
"""
RULES = {
    "none": "(deny file-read-data file-write* {0})",
    "read": "(allow file-read* {0}) (deny file-write* {0})",
    "guarded": "(deny file-write* {0})",
    "write": "(allow file-read* file-write* {0}) (deny file-write-unlink {1})",
    "private": "(allow file-read* file-write* network-bind network-outbound {0}) (deny file-write-unlink {1})",
    "socket": "(allow network-outbound {1})",
}


def confine(launch: Launch, layout: Layout, closed_ports: Collection[int]) -> Launch:
    """Return the same command, confined. On localhost, it may call any port but those.

    Paths travel as parameters, so that none is ever read as part of the profile. The last rule decides.
    """
    workspace = layout.workspace
    access = dict.fromkeys((*SYSTEM, *layout.readable), "read")
    access |= dict.fromkeys(_user_folders(), "write")
    access |= dict.fromkeys(layout.roots, "write" if layout.writable else "read")
    access |= dict.fromkeys((str(workspace.private_home), str(workspace.private_tmp)), "private")
    access |= dict.fromkeys(layout.hidden, "none")
    rules = [*sorted(access.items()), *((path, "guarded") for path in layout.guarded)]
    rules += [(os.path.realpath(layout.agent_socket), "socket")] if layout.agent_socket else []
    profile = [BASE, NETWORK if layout.has_network else ""]
    profile += (
        f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports if not layout.has_network
    )
    parameters = []
    for number, (path, kind) in enumerate(rules):
        parameters += ["-D", f"P{number}={path}"]
        profile.append(RULES[kind].format(f'(subpath (param "P{number}"))', f'(literal (param "P{number}"))'))
        if path in layout.roots and layout.guards_names:
            profile.append(_guarding_names(f'(subpath (param "P{number}"))'))
    return replace(launch, argv=[PROGRAM, "-p", "\n".join(profile), *parameters, *launch.argv])


def ports_of_other_programs() -> list[int]:
    """Return the ports on which a program listens that is not one of the commands."""
    import psutil

    listing = subprocess.run(["/usr/sbin/netstat", "-anp", "tcp"], capture_output=True, errors="replace", env={}).stdout
    listening = {int(port) for port in re.findall(r"\.(\d+)\s+\S+\s+LISTEN", listing)}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            listening -= {
                each.laddr.port for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN
            }
    return sorted(listening)


def check(layout: Layout) -> None:
    """Raise NoSandboxError unless a confined command runs, and cannot read a file that it was not given."""
    with tempfile.NamedTemporaryFile(dir=layout.workspace.scratch) as canary:
        script = 'echo runs; cat "$1" 2>/dev/null && echo leaks'
        launch = confine(Launch(["/bin/sh", "-c", script, "sh", canary.name], Path("/"), {}), layout, ())
        try:
            done = subprocess.run(launch.argv, capture_output=True, errors="replace", timeout=20, cwd="/", env={})
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NoSandboxError(f"Seatbelt could not be tried: {error}.") from None
    if done.stdout.split() != ["runs"]:
        raise NoSandboxError(f"Seatbelt does not hold: {done.stderr.strip()[-200:] or 'a command read a hidden file'}.")


def _guarding_names(root: str) -> str:
    """The file system ignores case, and so must the pattern. Packages may bring such names into node_modules."""
    names = (re.sub(r"[a-z]", lambda c: f"[{c[0]}{c[0].upper()}]", re.escape(name)) for name in sorted(GUARDED_NAMES))
    guarded = f'(regex #"/({"|".join(names)})(/|$)")'
    return f'(deny file-write* (require-all {root} {guarded} (require-not (regex #"/(node_modules|\\.venv)/"))))'


def _user_folders() -> list[str]:
    """Return the user's own temporary and cache folders, which Apple's tools use whatever TMPDIR says."""
    folders = []
    for name in (DARWIN_USER_TEMP_DIR, DARWIN_USER_CACHE_DIR):
        try:
            folders.append(os.path.realpath(os.confstr(name) or ""))
        except (OSError, ValueError):
            break
    return folders
