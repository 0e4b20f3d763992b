"""Real MCP servers, through a session."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import support
from support.driving import eventually, is_running, run_loop, start_loop, wait_for
from support.replies import Raw, Reply, call, say

SCRIPT = str(Path(support.__file__).with_name("mcp_server.py"))
STDIO = f"command = '{sys.executable}'\nargs = ['-P', '{SCRIPT}', 'stdio']\n"


@pytest.fixture
def configure(model, settings):
    return lambda table: settings.write_text(f"{model.settings()}[mcp.shop]\n{table}")


@pytest.fixture(params=["stdio", "http", "sse"])
def table(request):
    if request.param == "stdio":
        yield STDIO
        return
    with subprocess.Popen([sys.executable, "-P", SCRIPT, request.param], stdout=subprocess.PIPE) as process:
        path = "sse" if request.param == "sse" else "mcp"
        yield f"url = 'http://127.0.0.1:{int(process.stdout.readline())}/{path}'\n"
        process.kill()


async def use(chat, model, tool, **arguments):
    model.will(call(f"mcp__shop__{tool}", **arguments), say("Done."))
    await chat.send("go")
    return chat.of("tool_finished")[-1]


def offered(request):
    return [tool["function"]["name"] for tool in request.body["tools"] if tool["function"]["name"].startswith("mcp__")]


def hanging():
    """A server that never answers and resists being stopped, and the word by which it is found."""
    mark = f"600.{int.from_bytes(os.urandom(3))}"
    return f"command = 'bash'\nargs = ['-c', 'trap \"\" TERM; sleep {mark}; true']\n", mark


async def test_a_call_is_approved_bounded_timed_and_cancelled(configure, table, open_chat, model, user, tmp_path):
    configure(table + "headers.X-Token = '${ABSENT:-fallback}'")
    chat = open_chat()
    assert (await use(chat, model, "add", a=1, b=2)).status == "refused"
    user.will_answer("always")
    assert (await use(chat, model, "add", a=1, b=2)).text == "3"
    assert (user.questions[-1].subject, user.questions[-1].rules) == ('{"a": 1, "b": 2}', ["mcp shop add"])
    assert (await use(chat, model, "add", a=1, b=None)).text == "b was null"
    await chat.send("/mode read-only")
    assert (await use(chat, model, "add", a=1, b=2)).status == "refused"

    await chat.send("/mode full")
    refused = await use(chat, model, "refuse")
    assert (refused.status, "Out of stock." in refused.text) == ("failed", True)
    flood = (await use(chat, model, "flood")).text
    assert (len(flood) < 31_000, "characters left out" in flood, " end" in flood) == (True, True, True)
    assert "cannot be read" in (await use(chat, model, "picture")).text
    assert [image.width for image in chat.session.conversation.messages[-2].images] == [2000]
    headers = json.loads((await use(chat, model, "surroundings")).text)["headers"]
    assert headers.get("x-token") == (None if table == STDIO else "fallback")
    assert len(user.questions) == 2

    model.will(call("mcp__shop__dawdle", mark=str(mark := tmp_path / "mark")))
    turn = chat.start("go")
    await eventually(mark.exists)
    await chat.session.queue.cancel()
    assert (await turn).stop_reason == "cancelled"
    await eventually(lambda: mark.read_text() == "cancelled", seconds=2)
    chat.session.config.mcp["shop"].tool_timeout = 0.1
    assert "No answer in 0.1 seconds" in (await use(chat, model, "dawdle", mark=str(mark))).text
    chat.session.config.mcp["shop"].tool_timeout = 30

    await use(chat, model, "grow")
    await eventually(lambda: "mcp__shop__grown" in chat.session.toolbox.offered(), seconds=5)
    assert (await use(chat, model, "crash")).status == "failed"
    await eventually(lambda: chat.session.toolbox.servers.by_name["shop"].state == "failed", seconds=5)
    again = await use(chat, model, "add", a=2, b=2)
    assert again.text == "4" if table == STDIO else "could not be reached" in again.text


def test_the_first_run_has_a_placeholder_and_the_next_the_tools_at_once(configure, model, project):
    configure(STDIO)
    model.will(call("mcp__shop__load_tools"), say("One."), call("mcp__shop__add", a=20, b=22), say("Two."))
    run_loop(project, "run", "go")
    done = run_loop(project, "run", "go", "--mode", "full")
    first, second, third, last = model.requests
    assert offered(first) == ["mcp__shop__load_tools"]
    assert "mcp__shop__add" in offered(second)
    assert second.body["tools"] == third.body["tools"] == last.body["tools"]
    assert last.body["messages"][-1]["content"] == "42"
    assert "its log" not in done.stderr + done.stdout
    assert run_loop(project, "models").returncode == 0


async def test_a_server_gets_only_the_credentials_that_are_named(configure, open_chat, model, monkeypatch, project):
    for name in ("ANTHROPIC_API_KEY", "SHOP_TOKEN", "BANK_TOKEN"):
        monkeypatch.setenv(name, f"dummy-{name}")
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    configure(STDIO + "env = {KEY = 'is ${SHOP_TOKEN}', PORT = 80, ROOT = '${workspaceFolder}'}")
    seen = json.loads((await use(open_chat(mode="full"), model, "surroundings")).text)
    assert [value for value in seen["env"].values() if "dummy" in value or "withheld" in value] == [
        "is [secret withheld]"
    ]
    assert (seen["env"]["PORT"], seen["env"].pop("ROOT")) == ("80", str(project))
    assert str(project) not in json.dumps(seen)


async def test_a_projects_server_waits_for_trust_and_runs_in_its_root(chat, model, project, user):
    servers = {"shop": {"type": "stdio", "command": sys.executable, "args": ["-P", SCRIPT, "stdio"]}}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    assert "No MCP server" in (await chat.send("/mcp")).text
    run_loop(project, "trust")
    assert "mcp\\_\\_shop\\_\\_add" in (await chat.send("/mcp shop")).text
    user.will_answer("always")
    before = json.loads((await use(chat, model, "surroundings")).text)
    assert before["cwd"] == str(project)
    assert "ready" in (await chat.send("/mcp restart shop")).text
    assert not psutil.pid_exists(before["pid"])
    after = json.loads((await use(chat, model, "surroundings")).text)
    run_loop(project, "trust", "--revoke")
    assert "There is no tool" in (await use(chat, model, "surroundings")).text
    await eventually(lambda: not psutil.pid_exists(after["pid"]))


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ("command = 'bash'\nargs = ['-c', 'echo no licence >&2; exit 7']", "(exit code 7). no licence"),
        ("command = 'npx -y thing'", "Put its arguments in `args`"),
        ("command = 'bash'\ncwd = 'absent'", "could not be started"),
        ("command = 'bash'\nenv.A = '${ABSENT}'", "${ABSENT}, which is not set"),
        ("url = 'example.invalid/mcp'", "must begin with http"),
        ("url = 'NOWHERE/?key=hunter2'", "could not be reached"),
        ("url = 'SERVER/locked?key=hunter2'", "401 Unauthorized. Give it a token"),
        ("url = 'SERVER/locked?key=hunter2'\ntype = 'sse'", "401 Unauthorized. Give it a token"),
        ("url = 'SERVER/'\nheaders.A = \"hunter2\\nB\"", "HTTP does not allow"),
    ],
)
async def test_a_failure_says_why(configure, open_chat, model, nowhere, broken, reason):
    model.pages["/locked?key=hunter2"] = Raw(status=401)
    configure(broken.replace("NOWHERE", nowhere).replace("SERVER", model.url))
    chat = open_chat()
    for text in ((await chat.send("/mcp shop")).text, (await use(chat, model, "load_tools")).text):
        assert reason in text
        assert "hunter2" not in text


async def test_a_server_that_never_answers_holds_up_nothing_and_is_given_up(configure, open_chat, model, monkeypatch):
    table, mark = hanging()
    configure(table)
    chat = open_chat()
    await eventually(lambda: is_running(mark))
    model.will(say("Hello."))
    assert (await chat.send("go")).text == "Hello."
    assert "starting" in (await chat.send("/mcp")).text
    monkeypatch.setattr("loop_server.tools.mcp.connection.START_SECONDS", 0.2)
    assert "did not start within" in (await chat.send("/mcp restart shop")).text
    assert not is_running(mark)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_no_server_outlives_loop(configure, model, project, ending):
    table, mark = hanging()
    configure(table)
    model.will(Reply(hangs=True))
    with start_loop(project, "run", "go") as loop:
        wait_for(lambda: is_running(mark))
        getattr(loop, ending)()
        assert "Traceback" not in loop.communicate(timeout=5)[1]
    wait_for(lambda: not is_running(mark), seconds=5)
