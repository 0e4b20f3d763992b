"""Every test gets a scrubbed environment, a scratch home and an empty project."""

import os
import signal
import socket

import hypothesis
import pytest

from loop_server.store.database import Database
from loop_server.workspace import Workspace
from support.hosts import ORIGINAL_ENVIRONMENT, TEST_PATH, User
from support.model import ModelServer
from support.replies import say
from support.workbench import Workbench

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    """A shell's background job ignores SIGINT, and so would every program that a test then tries to interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every host, so a skip there is a failure."""
    report = yield
    if report.skipped and ORIGINAL_ENVIRONMENT.get("LOOP_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def nowhere():
    """The URL of a port that the tests hold and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, nowhere):
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    endpoints = (
        *("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GEMINI_BASE_URL", "XAI_BASE_URL", "OPENROUTER_BASE_URL"),
        *("OLLAMA_HOST", "LMSTUDIO_BASE_URL", "HF_ENDPOINT", "LOOP_WEBSEARCH_URL"),
    )
    for name, value in (
        {
            "HOME": str(home),
            "PATH": TEST_PATH,
            "LANG": "C.UTF-8",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        | dict.fromkeys(endpoints, nowhere)
    ).items():
        monkeypatch.setenv(name, value)
    return home


@pytest.fixture
def project(tmp_path):
    """An empty folder, not yet a git repository."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def workspace(project):
    return Workspace.at(project)


@pytest.fixture
def database(workspace):
    database = Database(workspace.home)
    yield database
    database.close()


@pytest.fixture
def user():
    return User()


@pytest.fixture
def bench(workspace, database, user):
    return Workbench(workspace, database, user)


@pytest.fixture
async def shell(bench):
    from support.shell import Terminal

    async with Terminal(bench) as terminal:
        yield terminal


@pytest.fixture
def api():
    """The wire format of `model`. Parametrise it to try others."""
    return "openai-chat"


@pytest.fixture
def server():
    """A scripted model server that no setting names yet."""
    server = ModelServer()
    yield server
    server.shutdown()
    server.server_close()
    assert not server.faults


@pytest.fixture
def settings(home):
    (home / ".loop").mkdir(exist_ok=True)
    return home / ".loop" / "config.toml"


@pytest.fixture
def model(server, settings, api):
    """A scripted model server that is the configured model."""
    settings.write_text(server.settings(api))
    return server


@pytest.fixture
def remote(model, settings):
    """Adds the provider `far`, which counts as remote. The same server answers for it."""
    model.otherwise = say("ok")
    table = f'[providers.far]\napi = "openai-chat"\nbase_url = "{model.url}/v1"\nlocal = false\n'
    settings.write_text(settings.read_text() + table)
    return "far/remote"


@pytest.fixture
async def open_chat(project, user):
    """Opens a session in an engine of its own, as another process would."""
    from loop_server.engine.engine import Engine
    from loop_server.protocol.methods import Options
    from support.driving import Chat

    engines = []

    def open_chat(session_id=None, folder=project, **options):
        engines.append(engine := Engine(user))
        given = Options(**options)
        return Chat(engine, engine.resume(session_id, given) if session_id else engine.new(folder, given))

    yield open_chat
    for engine in engines:
        await engine.close()


@pytest.fixture
async def chat(model, open_chat):
    return open_chat()


@pytest.fixture
def turn(chat, model):
    """Runs a turn of these steps in `chat`, and returns what the model was told of its calls."""

    async def turn(text, *steps):
        model.will(*steps, say(f"{text} done"))
        known = len(chat.of("tool_finished"))
        outcome = await chat.send(text)
        assert outcome.stop_reason == "finished", outcome.detail
        return [event.text for event in chat.of("tool_finished")[known:]]

    return turn


@pytest.fixture
async def start_editor(project):
    """Starts `loop lsp` with a client, and opens a session."""
    from support.editor import Editor

    editors = []

    async def start(**abilities):
        editors.append(editor := await Editor.start(project, **abilities))
        await editor.open_session()
        return editor

    yield start
    for editor in editors:
        await editor.stop()


@pytest.fixture
async def editor(model, start_editor):
    return await start_editor()


@pytest.fixture
def start_neovim(model, project):
    """Starts Neovim with the plugin. A Lua error fails the test."""
    from support.neovim import Neovim

    started = []

    def start(*files, init=""):
        started.append(Neovim(project, *files, init=init))
        return started[-1]

    yield start
    assert not "".join([neovim.stop() for neovim in started])
