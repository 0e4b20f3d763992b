"""Where programs and their libraries are. Commands and tools may read these without a question."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from loop_server.workspace import Workspace, is_within, real_home

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew"),
    *("/var/lib/dpkg", "/var/lib/texmf", "/var/cache/fontconfig"),
    *("/System", "/Library", "/Applications", "/private/etc", "/private/var/db", "/private/var/select"),
)
PLACES_FOR_PROJECTS = ("/opt", "/usr/src", "/usr/local/src")  # among the system's, on servers and in containers
_SYSTEM_PREFIXES = tuple(folder + os.sep for folder in SYSTEM)
IN_HOME = (
    *(".pyenv", ".nvm", ".rustup", ".rbenv", ".asdf", ".volta", ".sdkman", ".ghcup", ".opam", ".julia/juliaup"),
    *(".local/lib", ".local/share/uv/python", ".local/share/pipx/venvs", ".local/pipx/venvs", ".local/share/mise"),
    *(".local/share/fnm", ".local/share/virtualenvs", ".virtualenvs", ".conda/envs", ".cache/pypoetry/virtualenvs"),
    *(".cache/ms-playwright", ".cache/puppeteer", ".tool-versions", ".config/mise/config.toml"),
)
VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT", "ANDROID_HOME"),
    *("PLAYWRIGHT_BROWSERS_PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT"),
)
# The folder above a `bin` is shown whole only if one of these shows it to be an installation, and no project.
INSTALLATION_MARKERS = ("pyvenv.cfg", "conda-meta", "go.env", "release", "include/node", "lib/pkgconfig")


def toolchains(workspace: Workspace, environment: Mapping[str, str]) -> list[str]:
    """Return the existing paths outside the system's folders, as programs name them and with links resolved."""
    home = str(real_home())
    candidates = [os.path.join(home, name) for name in IN_HOME] + [sys.base_prefix]
    candidates += (path for name in VARIABLES for path in environment.get(name, "").split(os.pathsep))
    on_path = [os.path.normpath(path) for path in environment.get("PATH", "").split(os.pathsep) if os.path.isabs(path)]
    for folder in on_path:
        if not is_system(folder):
            candidates += _around_programs(folder)
            if not is_within(os.path.realpath(folder), str(workspace.root)) or workspace.is_broad:
                candidates += _link_targets(folder)
    resolved = {each for path in candidates if os.path.isabs(path) for each in (path, os.path.realpath(path))}
    return sorted(
        path
        for path in resolved
        if os.path.exists(path)
        and not is_system(path)
        and not any(is_within(other, os.path.realpath(path)) for other in (home, "/tmp", str(workspace.home)))
        and not is_within(str(workspace.root), os.path.realpath(path))
        and (workspace.is_broad or not passes_through(path, workspace.root))
    )


def is_system(path: str) -> bool:
    return (path + os.sep).startswith(_SYSTEM_PREFIXES)


def passes_through(path: str, root: Path) -> bool:
    """Whether a command could make a path lead elsewhere, by changing a link in the workspace."""
    return any(Path(os.path.realpath(part)).is_relative_to(root) for part in (Path(path), *Path(path).parents))


def _around_programs(folder: str) -> list[str]:
    """Return a folder of programs, with the libraries that they load."""
    prefix, name = os.path.split(folder)
    if name not in ("bin", "sbin", "shims", "condabin"):
        return [folder]
    is_installation = any(os.path.exists(os.path.join(prefix, marker)) for marker in INSTALLATION_MARKERS)
    is_shared = prefix.endswith("/.local") or os.path.exists(os.path.join(prefix, ".git"))
    if is_installation and not is_shared:
        return [folder, prefix]
    return [folder, os.path.join(prefix, "lib"), os.path.join(prefix, "libexec")]


def _link_targets(folder: str) -> Iterator[str]:
    """Installers such as uv and pipx put links on PATH, to programs that lie elsewhere."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = entry.path
            for _ in range(8):
                if not os.path.islink(path):
                    break
                path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path)))
                if not os.path.isfile(path) or not os.access(path, os.X_OK) or is_system(path):
                    break
                packages, separator, _ = path.partition("/node_modules/")
                if separator:
                    yield packages + separator[:-1]
                elif os.path.basename(os.path.dirname(path)) == "bin":
                    yield from _around_programs(os.path.dirname(path))
                else:
                    yield path
