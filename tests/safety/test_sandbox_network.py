"""The network is allowed by host. Every server here is the test's own, on the loopback interface."""

import asyncio
import re
import socket

import httpx
import pytest

from loop_server.config import SandboxSettings
from loop_server.protocol.questions import Answer
from support.servers import serving
from support.shell import Terminal, install_program, make_repository, python, write_files


@pytest.fixture
def far():
    """A server at an address that commands reach through the proxy, as they do any other machine."""
    with serving(lambda request: f"\r\nserved {request.path}".encode(), "127.0.0.2") as url:
        yield url


def fetch(url):
    return python(f"import urllib.request as r; print(r.urlopen({url!r}).read().decode())")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


async def start_server(shell, port, address="127.0.0.1", **more):
    told = (await shell.run(f"python -m http.server -b {address} {port}", background=True, **more)).text
    while "can open" not in told:
        told += (await shell.job(len(shell.jobs), wait=0.1)).text
    return re.search(r"can open (\S+/)", told)[1]


async def test_a_host_is_asked_about_when_first_called_and_kept_for_the_project(shell, bench, user, far):
    host = far.removeprefix("http://")
    blocked = await shell.run(fetch(far))
    assert (blocked.status, f"Blocked: Connect to {host}" in blocked.text) == ("failed", True)
    assert f"`connect {host}`" in blocked.text
    user.will_answer("once")
    assert (await shell.run(f"{fetch(far + '/a?b')}; {fetch(far)}")).text == "served /a?b\nserved /"
    user.will_answer("always")
    await shell.run(fetch(far))
    async with Terminal(bench) as later:
        assert (await later.run(fetch(far))).text == "served /"
    assert [question.rules for question in user.questions] == [[f"connect {host}"]] * 3


async def test_a_tunnel_carries_any_protocol(shell, user, far, project, home, monkeypatch):
    """The stand-in for ssh runs the ProxyCommand that git gave it, as ssh does, and speaks HTTP through it."""
    host = far.removeprefix("http://")
    proxy_command = f'$(echo "$2" | sed "s/^ProxyCommand=//; s/%h:%p/{host}/")'
    install_program(
        home / "bin", "ssh", f'printf "GET /x HTTP/1.0\\r\\n\\r\\n" | eval "{proxy_command}" >&2', monkeypatch
    )
    make_repository(project, {"a": ""})
    user.will_answer("once")
    assert "served /x" in (await shell.run("git ls-remote git@example.invalid:a.git")).text


async def test_the_wait_for_an_answer_is_not_the_commands_time(shell, user, far, monkeypatch):
    async def slowly(question):
        await asyncio.sleep(3)
        return Answer(choice="once")

    monkeypatch.setattr(shell.permissions, "_ask", slowly)
    assert (await shell.run(fetch(far), timeout=2)).text == "served /"


async def test_cancelling_withdraws_the_question(shell, far, monkeypatch):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def never(question):
        asked.set()
        try:
            await asyncio.Future()
        finally:
            withdrawn.set()

    monkeypatch.setattr(shell.permissions, "_ask", never)
    running = asyncio.create_task(shell.run("touch .envrc"))
    await asked.wait()
    running.cancel()
    await asyncio.wait([running])
    await withdrawn.wait()
    assert (await shell.run("ls -A")).text == "[No output]"


@pytest.mark.parametrize("way", ["hosts", "rule", "grant"])
async def test_settings_allow_a_host(shell, bench, user, far, way):
    host = far.removeprefix("http://")
    if way == "hosts":
        bench.permissions.boundary.settings = SandboxSettings(hosts=[host])
    else:
        bench.permissions.configured_rules.add(f"connect {host}" if way == "rule" else "grant network")
    assert ((await shell.run(fetch(far))).text, user.questions) == ("served /", [])


async def test_read_only_mode_asks_about_no_host(shell, bench, user, far):
    bench.permissions.mode = "read-only"
    assert ("read-only" in (await shell.run(fetch(far))).text, user.questions) == (True, [])


async def test_the_users_own_proxy_is_used_and_its_password_is_not_given(shell, user, monkeypatch):
    def respond(request):
        return f"\r\n{request.path} {request.headers['proxy-authorization']}".encode()

    with serving(respond) as proxy:
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//me:hunter2@"))
        user.will_answer("once")
        output = await shell.run(f"{fetch('http://packages.invalid/a')}; env | grep -c hunter2; true")
    assert output.text == "http://packages.invalid/a Basic bWU6aHVudGVyMg==\n0"


async def test_a_port_of_the_machine_asks(shell, user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        command = f": </dev/tcp/127.0.0.1/{port}"
        assert f"Connect to localhost:{port}" in (await shell.run(command)).text
        user.will_answer("once")
        assert (await shell.run(command)).status == "done"
        assert (await shell.run(command)).status == "failed"
    assert "Blocked" not in (await shell.run(command)).text
    assert len(user.questions) == 3


async def test_a_background_server_answers_later_commands_and_the_browser(shell, project, user):
    write_files(project, {"page": "served"})
    url = await start_server(shell, port := free_port())
    assert url == f"http://localhost:{port}/"
    write_files(project, {".env": "a new secret, for which a new sandbox is made"})
    assert (await shell.run(fetch(f"{url}page"))).text == "served"
    async with httpx.AsyncClient(trust_env=False) as browser:
        assert (await browser.get(f"{url}page")).text == "served"
        await shell.job(1, stop=True)
        with pytest.raises(httpx.ConnectError):
            await browser.get(f"{url}page")
    assert user.questions == []


async def test_a_server_whose_port_the_user_has_gets_another(shell, project, user):
    write_files(project, {"page": "inside"})
    with serving(lambda _: b"\r\noutside") as users:
        url = await start_server(shell, users.rpartition(":")[2], "0.0.0.0")
        assert (await shell.run(fetch(f"{users}/page"))).text == "inside"
        async with httpx.AsyncClient(trust_env=False) as browser:
            assert [(await browser.get(each)).text for each in (f"{url}page", users)] == ["inside", "outside"]
    assert user.questions == []


async def test_a_server_with_the_whole_network_can_be_called_without_it(shell, project, user):
    write_files(project, {"page": "served"})
    user.will_answer("once")
    url = await start_server(shell, free_port(), grants=["network"])
    assert ((await shell.run(fetch(f"{url}page"))).text, len(user.questions)) == ("served", 1)
