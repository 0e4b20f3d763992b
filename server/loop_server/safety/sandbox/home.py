"""The private home folder of a workspace's commands, and the variables that send tools there."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from loop_server.safety.boundary import Boundary
from loop_server.safety.credentials import without_credentials
from loop_server.safety.sandbox.layout import Layout
from loop_server.safety.secrets import REGISTRY_SETTINGS, start_of
from loop_server.store.git import Repository, exact_pattern, read_plain_file, repository_around
from loop_server.store.placing import place
from loop_server.store.versions import version_of
from loop_server.workspace import is_within

GIT_SECTIONS = re.compile(
    r"(user|author|committer|init|core|pull|push|fetch|rebase|merge|diff|branch|alias|commit|tag|gpg|safe|url|filter"
    r"|lfs|rerere|protocol|status|log|advice|gc|submodule|http)\."
)
# Each names a place for a tool's own state. Without it, the tool uses the private home.
STATE_VARIABLES = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "GIT_CONFIG_GLOBAL"),
    *("UV_CACHE_DIR", "UV_TOOL_DIR", "PIP_CACHE_DIR", "PDM_CACHE_DIR", "PRE_COMMIT_HOME", "MPLCONFIGDIR", "HF_HOME"),
    *("npm_config_cache", "NPM_CONFIG_CACHE", "YARN_CACHE_FOLDER", "BUN_INSTALL_CACHE_DIR", "COREPACK_HOME"),
    *("CARGO_HOME", "GOPATH", "GOMODCACHE", "GOCACHE", "DENO_DIR", "GRADLE_USER_HOME", "CCACHE_DIR"),
    "DBUS_SESSION_BUS_ADDRESS",
)
# Without these, tools try things that the sandbox refuses or asks about, and that the task does not need.
QUIET = {
    "UV_LINK_MODE": "copy",
    "GIT_OPTIONAL_LOCKS": "0",
    "npm_config_update_notifier": "false",
    **dict.fromkeys(("NO_UPDATE_NOTIFIER", "GH_NO_UPDATE_NOTIFIER", "PIP_DISABLE_PIP_VERSION_CHECK"), "1"),
    **dict.fromkeys(("DO_NOT_TRACK", "NEXT_TELEMETRY_DISABLED", "CHECKPOINT_DISABLE"), "1"),
}
PNPM_STORE = ".pnpm-store"


def prepare_home(boundary: Boundary, layout: Layout, *, is_mounted: bool, has_secrets: bool) -> None:
    """Give the private home the user's harmless settings. One that is not mounted gets links to what is shared."""
    private = layout.workspace.private_home
    for folder in (private, layout.workspace.private_tmp):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    shared = [path for path in (*layout.readable, *layout.roots) if path.startswith(layout.home + os.sep)]
    linked = [] if is_mounted else [path for path in shared if not is_within(path, str(layout.workspace.home))]
    settings = {name: without_credentials(start_of(os.path.join(layout.home, name))) for name in REGISTRY_SETTINGS}
    # Before version 11, pnpm reads only npm's variables, and npm warns of one that it does not know.
    settings[".config/pnpm/rc"] += f"\nstore-dir={_store_for_commands(layout, os.environ, is_mounted=is_mounted)}\n"
    if is_mounted:
        _make_room_for_store(layout)
    settings[".gitconfig"] = _git_settings(boundary, has_secrets=has_secrets)
    settings[".config/git/ignore"] = _git_ignores(boundary, layout)
    for name, text in settings.items():
        is_copied = os.access(f"{layout.workspace.scratch}/copied/{name}", os.F_OK)
        if (text or is_copied) and os.path.join(layout.home, name) not in linked:
            _copy_setting(layout, name, os.fsencode(text))
    for path in linked:
        link = private / os.path.relpath(path, layout.home)
        if not any(other != path and is_within(path, other) for other in linked) and os.path.realpath(link) != path:
            with suppress(OSError):  # a folder that a tool has made there stays
                clear_way(private, link)
                link.unlink(missing_ok=True)
                link.symlink_to(path)


def home_variables(layout: Layout, environment: Mapping[str, str], *, is_mounted: bool, tmp: str) -> dict[str, str]:
    variables = {name: value for name, value in environment.items() if name not in STATE_VARIABLES}
    variables["HOME"] = layout.home if is_mounted else str(layout.workspace.private_home)
    variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), tmp)
    return (
        variables | QUIET | {"pnpm_config_store_dir": _store_for_commands(layout, environment, is_mounted=is_mounted)}
    )


def pnpm_store(layout: Layout, environment: Mapping[str, str]) -> str:
    """Return where the user's own pnpm has its store. pnpm refuses a node_modules that was made with another."""
    configured = re.search(r"^store-dir\s*=\s*(/\S+|~/\S+)", start_of(f"{layout.home}/.npmrc"), re.MULTILINE)
    if configured:
        return os.path.normpath(os.path.expanduser(configured[1]))
    data = environment.get("XDG_DATA_HOME") or f"{layout.home}/.local/share"
    return os.path.join(environment.get("PNPM_HOME") or f"{data}/pnpm", "store")


def name_pnpm_store(layout: Layout, *, for_user: bool) -> None:
    """Without mounts the two stores have different paths, so node_modules must name that of its next user."""
    stores = [str(layout.workspace.private_home / PNPM_STORE), pnpm_store(layout, os.environ)]
    old, new = map(os.fsencode, stores if for_user else reversed(stores))
    for folder in {layout.workspace.root, layout.workspace.folder} if layout.writable else ():
        record = folder / "node_modules" / ".modules.yaml"
        if old in (content := read_plain_file(str(record))):
            place(record, version_of(record.stat().st_mode), [content.replace(old, new)])


def clear_way(private: Path, path: Path) -> None:
    """Make the folders above a path in a private folder. A link that a command left there must not steer loop."""
    for folder in reversed(path.relative_to(private).parents[:-1]):
        if (private / folder).is_symlink() or (private / folder).is_file():
            (private / folder).unlink()
        (private / folder).mkdir(exist_ok=True)


def _store_for_commands(layout: Layout, environment: Mapping[str, str], *, is_mounted: bool) -> str:
    return pnpm_store(layout, environment) if is_mounted else str(layout.workspace.private_home / PNPM_STORE)


def _make_room_for_store(layout: Layout) -> None:
    """PNPM_HOME is shown read-only, so the private store can be mounted there only on a folder that exists."""
    store = pnpm_store(layout, os.environ)
    if layout.shows(store) and not layout.is_in_root(store):
        with suppress(OSError):
            os.mkdir(store)


def _copy_setting(layout: Layout, name: str, content: bytes) -> None:
    """What a command has changed in the copy lasts until the user changes the original."""
    private = layout.workspace.private_home
    path, last_copy = private / name, layout.workspace.scratch / "copied" / name
    is_in_place = path.is_file() and not path.is_symlink()
    if content == (last_copy.read_bytes() if last_copy.exists() else b"") and (is_in_place or not content):
        return
    last_copy.parent.mkdir(parents=True, exist_ok=True)
    last_copy.write_bytes(content)
    draft = shutil.copy(last_copy, f"{last_copy}.{os.urandom(4).hex()}")
    clear_way(private, path)
    with suppress(IsADirectoryError):
        os.replace(draft, path)


def _git_settings(boundary: Boundary, *, has_secrets: bool) -> str:
    """Return the user's own settings as one file. Those that may hold a login are there only with the grant."""
    lines = []
    for setting in boundary.git_settings.of(Repository.at(str(boundary.workspace.root))):
        entry = f"{setting.name} = {setting.value}"
        is_harmless = GIT_SECTIONS.match(setting.name) and without_credentials(entry) == entry
        is_wanted = is_harmless or (has_secrets and setting.name.startswith("credential."))
        if setting.scope == "global" and is_wanted and setting.name != "core.excludesfile":
            section, _, rest = setting.name.partition(".")
            subsection, _, key = rest.rpartition(".")
            heading = f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]"
            lines.append(f"{heading}\n{key} = {_quoted(setting.value)}\n")
    return "".join(lines)


def _git_ignores(boundary: Boundary, layout: Layout) -> str:
    """Return the user's own patterns, and one for each hidden file, so that git never stages a stand-in."""
    configured = (each.value for each in reversed(boundary.git_settings.of(None)) if each.name == "core.excludesfile")
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    patterns = [start_of(os.path.expanduser(next(configured, usual)))]
    for path in sorted(layout.hidden):
        if (root := boundary.root_of(path)) and (repository := repository_around(path, root)):
            patterns.append(os.fsdecode(exact_pattern(os.path.relpath(path, repository.top))))
    return "".join(f"{pattern}\n" for pattern in patterns if pattern)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
