"""What counts as a secret. Every route to the model asks here: tools, search, SQL and the sandbox."""

import json
import os
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from loop_server.safety.credentials import MAX_FILE_BYTES, PRIVATE_KEY, credentials_in, credentials_in_urls

LOGINS_IN_HOME = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".terraform.d/credentials.tfrc.json"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".my.cnf", ".mylogin.cnf", ".dbt/profiles.yml", ".databrickscfg", ".snowflake", ".duckdb/stored_secrets"),
    *(".vault-token", ".password-store", ".kaggle", ".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".netrc", ".pgpass", ".git-credentials", ".gradle/gradle.properties", ".yarnrc.yml", ".streamlit/secrets.toml"),
)
LOGINS_IN_CONFIG = ("gh", "glab-cli", "gcloud", "github-copilot", "git/credentials", "rclone", "op", "pip/pip.conf")
LOGINS_IN_DATA = ("python_keyring", "uv/credentials", "opencode/auth.json")
# They say where packages come from, and may hold a token for that.
REGISTRY_SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pip/pip.conf", ".pip/pip.conf"),
    *(".config/uv/uv.toml", ".condarc", ".cargo/config.toml", ".config/go/env"),
)
# No command needs these in order to log in somewhere, so not even the `secrets` grant shows them.
PERSONAL_IN_HOME = (
    *(".bash_history", ".zsh_history", ".psql_history", ".mozilla", ".config/google-chrome", ".local/share/keyrings"),
    *(".local/share/jupyter/runtime", "Library/Keychains", "Library/Jupyter/runtime"),
    *(".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    ".pi/agent/auth.json",
)
LOGIN_VARIABLES = (
    *("GH_CONFIG_DIR", "GNUPGHOME", "KUBECONFIG", "NETRC", "PGPASSFILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
)
SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/run/secrets"),
    *("/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key"),
)
# The store holds whatever the user has ever let a session read, and settings can hold a database password.
LOOP_SECRETS = (
    "store.sqlite",
    "store.sqlite-wal",
    "store.sqlite-shm",
    "store.sqlite-journal",
    "history.sqlite",
    "history.sqlite-wal",
    "history.sqlite-journal",
    "snapshots",
    "config.toml",
    "keys.json",
    "overwritten",
)

_EXAMPLE_NAME = re.compile(r"(.*[._-])?(example|sample|template|dist)([._-].*)?", re.IGNORECASE)
_BACKUP_ENDING = re.compile(r"(~|(\.\d+)?\.(bak|backup|old|orig|save))$", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"\.env([._-].*)?|.+\.env|\.envrc|\.dev\.vars|[._]netrc|\.(pgpass|git-credentials|pypirc|dockercfg|htpasswd|s3cfg)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p12|pfx|jks|keystore|ppk|tfvars(\.json)?|tfstate)"
    r"|\.?secrets?(\.(toml|ya?ml|json|ini|properties))?|master\.key|kubeconfig",
    re.IGNORECASE,
)
# Files with these names are often public (certificates, Keynote decks, plain settings), so their content decides.
_POSSIBLE_SECRET_NAME = re.compile(
    r".+\.(pem|key|p8|asc)|id_[^.]+|.*[_-](key|rsa|ed25519|password|secret|token)|\.\w+rc(\.ya?ml)?"
    r"|\.?(credentials|token|password)|\.(renviron|flaskenv)"
    r"|(.*(secret|credential|password|service.?account|key|local).*|auth|token|profiles|database|pip|uv|gradle|kaggle)"
    r"\.(json|ya?ml|toml|ini|cfg|conf|cnf|properties|txt)",
    re.IGNORECASE,
)
# Programs need the rest of these files, so they are not hidden. The credentials in them are withheld.
_MIXED_NAME = re.compile(
    r"\.?mcp\.json|(local_settings|settings_local)\.py|.*\.override\.ya?ml|(.*(secret|credential).*|\.?env)\.(z|ba)?sh"
    r"|\.?mise(\.local)?\.toml",
    re.IGNORECASE,
)
_PROCESS_MEMORY = re.compile(r"/proc/(\d+(/task/\d+)?/(environ|mem|cmdline)|kcore)")
_CREDENTIAL_VARIABLE = re.compile(
    r"(^|_)(KEY|APIKEY|TOKEN|PASS|PAT|AUTH|DSN|COOKIE|WEBHOOK|CREDENTIALS?)(_|$)|SECRET|PASSW(OR)?D|PASSPHRASE|._PWD$|TOKEN$",
    re.IGNORECASE,
)
_PASSWORD_IN_VALUE = re.compile(r"://[^/\s:]*:[^\s]+@|\b(password|pwd)=", re.IGNORECASE)


class Secrets:
    def __init__(self, loop_home: Path, key_variables: Collection[str] = ()) -> None:
        """`key_variables` name loop's own model keys, which no command is ever given."""
        self._loop_home = loop_home
        self.key_variables = set(key_variables)

    @cached_property
    def logins(self) -> tuple[str, ...]:
        """The files and folders where tools keep the user's logins. Most will not exist."""
        home = os.path.realpath(os.path.expanduser("~"))
        folders = {
            home: LOGINS_IN_HOME,
            os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config": LOGINS_IN_CONFIG,
            os.environ.get("XDG_DATA_HOME") or f"{home}/.local/share": LOGINS_IN_DATA,
        }
        paths = [os.path.join(folder, name) for folder, names in folders.items() for name in names]
        return (*paths, *(os.path.abspath(os.environ[name]) for name in LOGIN_VARIABLES if os.environ.get(name)))

    @cached_property
    def never_shown(self) -> tuple[str, ...]:
        """The resolved files and folders that no grant short of `unsandboxed` shows to a command."""
        paths = [os.path.expanduser(f"~/{name}") for name in PERSONAL_IN_HOME]
        paths += [os.path.join(self._loop_home, name) for name in LOOP_SECRETS]
        paths += filter(None, [os.environ.get("JUPYTER_RUNTIME_DIR")])
        return tuple(map(_resolved, (*paths, *SYSTEM_SECRETS)))

    @cached_property
    def locations(self) -> tuple[str, ...]:
        """The resolved files and folders that are secret wherever the workspace is."""
        return (*map(_resolved, self.logins), *self.never_shown)

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(location + os.sep for location in self.locations)

    def covers(self, path: str | Path) -> bool:
        """Whether an absolute path is secret. Links are not followed: check both a link and its target."""
        path = os.fspath(path)
        return (
            (path + os.sep).startswith(self._prefixes) or bool(_PROCESS_MEMORY.fullmatch(path)) or is_secret_file(path)
        )

    def environment(self, environ: Mapping[str, str], *, with_credentials: bool) -> dict[str, str]:
        """The variables that a command may have."""
        return {
            name: value
            for name, value in environ.items()
            if name not in self.key_variables and (with_credentials or not holds_credential(name, value))
        }


def may_be_secret(name: str) -> bool:
    """Whether `is_secret_file` could hold for a file of this name. It does not touch the disk."""
    name = _BACKUP_ENDING.sub("", name)
    return bool(_SECRET_NAME.fullmatch(name) or _POSSIBLE_SECRET_NAME.fullmatch(name))


def is_mixed(name: str) -> bool:
    """Whether a file of this name often holds a credential among settings that commands need."""
    return bool(_MIXED_NAME.fullmatch(name))


def is_example(name: str) -> bool:
    """Whether a file of this name shows how to fill in a secret one, as `.env.example` does."""
    return bool(_EXAMPLE_NAME.fullmatch(name))


def is_secret_file(path: str) -> bool:
    """Whether the file is secret by its own name or content, wherever it lies."""
    name = os.path.basename(path)
    if not may_be_secret(name) or is_example(name):
        return False
    if _SECRET_NAME.fullmatch(_BACKUP_ENDING.sub("", name)):
        return not os.path.isdir(path)  # `.env` is also a common name for a virtual environment
    text = start_of(path)
    is_certificates = name.lower().endswith(".pem") and "-----BEGIN CERTIFICATE" in text  # often hundreds of them
    return bool(PRIVATE_KEY.search(text) or (not is_certificates and credentials_in(text)))


def start_of(path: str) -> str:
    """Return as much of a regular file as is searched for credentials. Anything else reads as empty."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES)
    except OSError:
        return ""
    return content.decode(json.detect_encoding(content), "replace")


def _resolved(path: str) -> str:
    return os.path.realpath(path) if os.path.lexists(path) else path


def holds_credential(name: str, value: str) -> bool:
    # git refuses to start if GIT_CONFIG_COUNT promises a GIT_CONFIG_KEY_n that is missing.
    if name.startswith("GIT_CONFIG_KEY_"):
        return False
    return bool(_CREDENTIAL_VARIABLE.search(name) or _PASSWORD_IN_VALUE.search(value) or _has_token_in_url(value))


def _has_token_in_url(value: str) -> bool:
    return "://" in value and any(credentials_in_urls(value))
