"""The variables that a command runs with."""

import os
import sys
from pathlib import Path

from loop_server.safety.secrets import Secrets
from loop_server.workspace import Workspace

_NO_EDITOR = "echo 'There is no editor here. Give the text on the command line.' >&2; false"
# Nobody is at the terminal: what would wait for a person fails at once, and output arrives as it is written.
UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_ASKPASS", "SSH_ASKPASS"), "false"),
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), _NO_EDITOR),
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
# A notebook's kernel sets these for itself; a child should not obey them.
KERNEL_VARIABLES = ("FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "JPY_PARENT_PID")


def command_environment(workspace: Workspace, secrets: Secrets, with_credentials: bool) -> dict[str, str]:
    environment = secrets.environment(os.environ, with_credentials=with_credentials)
    for name in KERNEL_VARIABLES:
        environment.pop(name, None)
    if "matplotlib_inline" in environment.get("MPLBACKEND", ""):
        environment["MPLBACKEND"] = "agg"
    if _is_launchers_environment(workspace):
        _leave_own_environment(environment)
    return environment | UNATTENDED | {"PWD": str(workspace.folder)}


def _is_launchers_environment(workspace: Workspace) -> bool:
    """Whether `uv run` or `uvx` put loop's environment on PATH. One that the user activated is theirs, and stays."""
    if "UV" not in os.environ or sys.prefix == sys.base_prefix:
        return False
    prefix = Path(sys.prefix).resolve()
    is_in_its_project = workspace.root.is_relative_to(prefix.parent) and (prefix.parent / "pyproject.toml").exists()
    is_projects = prefix.is_relative_to(workspace.root) or is_in_its_project
    return workspace.is_broad or not is_projects


def _leave_own_environment(environment: dict[str, str]) -> None:
    folders = environment.get("PATH", "").split(os.pathsep)
    own = os.path.realpath(os.path.dirname(sys.executable))
    if added := next((folder for folder in folders if os.path.realpath(folder) == own), None):
        folders.remove(added)  # only the first: a second one is the user's
    environment["PATH"] = os.pathsep.join(folders)
    for name in ("UV", "UV_RUN_RECURSION_DEPTH", "VIRTUAL_ENV"):
        environment.pop(name, None)
    # The launcher overwrote the name of the user's active environment, but left it on PATH.
    for prefix in map(os.path.dirname, folders):
        if os.path.isabs(prefix) and os.path.isfile(os.path.join(prefix, "pyvenv.cfg")):
            environment["VIRTUAL_ENV"] = prefix
            break
