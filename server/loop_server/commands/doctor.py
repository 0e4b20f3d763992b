"""Checks on an installation, for `/doctor` and `loop doctor`."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from loop_server.config import Config
from loop_server.engine.locating import open_workspace
from loop_server.errors import LoopError
from loop_server.providers.connect import describe
from loop_server.providers.discovery import discover
from loop_server.safety.boundary import Boundary
from loop_server.safety.secrets import Secrets
from loop_server.safety.trust import load_config
from loop_server.store.database import Database
from loop_server.store.projects import Project
from loop_server.workspace import Workspace, encodable

_HELPERS = {"git": "loop cannot tell which files a repository tracks", "rg": "searching is slower"}

_SANDBOX_STATES: dict[str, Literal["ok", "note", "fault"]] = {"whole": "ok", "partial": "note", "none": "fault"}


@dataclass
class Check:
    name: str
    state: Literal["ok", "note", "fault"]
    detail: str

    def __post_init__(self) -> None:
        self.detail = encodable(self.detail)


async def examine(workspace: Workspace) -> list[Check]:
    checks: list[Check] = []
    stage = "Store"
    try:
        with closing(Database(workspace.home)) as database:
            open_workspace(database, workspace.folder)
            checks.append(Check(stage, "ok", str(database.path)))
            stage, project = "Settings", Project(database, workspace.root)
            config, notices = load_config(workspace, project)
            checks.append(Check(stage, "ok", str(workspace.home / "config.toml")))
            checks += (Check(stage, "note", notice) for notice in notices)
            stage = "Model"
            checks.append(await _check_model(project, config))
    except LoopError as error:
        checks.append(Check(stage, "fault", str(error)))
    checks.append(await _check_sandbox(workspace))
    for program, loss in _HELPERS.items():
        path = shutil.which(program)
        checks.append(Check(program, "ok" if path else "note", path or f"Not on PATH, so {loss}."))
    return checks


async def _check_sandbox(workspace: Workspace) -> Check:
    from loop_server.safety.sandbox import Sandbox
    from loop_server.tools.shell.process import Process

    sandbox = Sandbox(Boundary(workspace, Secrets(workspace.home)), Process.start)
    try:
        await sandbox.probe()
    except OSError as error:
        return Check("Sandbox", "fault", f"It could not be tried: {error}.")
    finally:
        await sandbox.close()
    return Check("Sandbox", _SANDBOX_STATES[sandbox.strength], sandbox.description)


async def _check_model(project: Project, config: Config) -> Check:
    if name := project.preferred_model(config.model):
        return Check("Model", "ok", f"{describe(name, config).name} (no request was sent)")
    if found := await discover(config):
        return Check("Model", "ok", f"{found.name}, since {found.reason}")
    fix = "Run `loop login`, start Ollama or LM Studio, or pass `--model local` to download one."
    return Check("Model", "fault", f"None was found. {fix}")
