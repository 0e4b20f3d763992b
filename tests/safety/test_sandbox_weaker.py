"""Without namespaces, or without a supervisor, the sandbox holds in part and each command asks."""

import socket

import pytest

from loop_server.safety.sandbox.linux import backend, kernel
from support.driving import run_loop
from support.replies import call
from support.shell import git, install_program, make_repository, picture, python, write_files

REFUSED = "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1"


@pytest.fixture(autouse=True, params=["Landlock", "Landlock of Linux 5.15", "no supervisor"])
def weaker(request, home, monkeypatch):
    if request.param == "no supervisor":
        monkeypatch.setattr(backend, "SUPERVISION_SINCE", (99, 0))
    elif not kernel.landlock_version():
        pytest.skip("needs a kernel with Landlock")
    else:
        install_program(home / "bin", "bwrap", REFUSED, monkeypatch)
    if request.param == "Landlock of Linux 5.15":
        monkeypatch.setattr(kernel, "landlock_version", lambda: 1)


@pytest.fixture
def files(project, home):
    make_repository(project, {"src/a.txt": "visible\n"})
    write_files(project, {".env": "hunter2", "src/.env.local": "hunter2"})
    write_files(home, {".bashrc": "hunter2", "notes": "mine"})


@pytest.mark.usefixtures("files")
async def test_read_only_mode_has_a_shell(shell, bench, project, home, user):
    bench.permissions.mode = "read-only"
    before = picture(project), picture(home)["notes"]
    reading = f"git log --format=%s; cat src/a.txt .e* src/.e* {home}/.bashrc; echo scratch > $TMPDIR/a; cat $TMPDIR/a"
    writing = f"touch new; rm src/a.txt; chmod 0 src/a.txt {home}/notes; echo x > {home}/notes"
    output = (await shell.run(f"{reading}; {writing}")).text
    assert output.startswith("First\nvisible\n")
    assert ("scratch" in output, "hunter2" in output) == (True, False)
    assert ((picture(project), picture(home)["notes"]), user.questions) == (before, [])


@pytest.mark.usefixtures("files")
async def test_an_approved_command_is_confined_and_can_be_undone(chat, turn, project, home, user):
    before = picture(project), picture(home)["notes"]
    working = "mkdir -p ~/.tool d; cp -a src/a.txt d; mv d e; chmod +x e/a.txt; rm src/a.txt; cat e/a.txt"
    escaping = f"cat .e* {home}/.bashrc; echo x > .git/config; chmod 0 {home}/notes; rm {home}/notes"
    user.will_answer("once")
    [output] = await turn("go", call("bash", command=f"{working}; {escaping}"))
    assert [question.title for question in user.questions] == ["Run a command"]
    assert (output.startswith("visible\n"), "hunter2" in output) == (True, False)
    assert git(project, "status", "--short", "-uno") == " D src/a.txt\n"
    await chat.send("/undo force")
    assert {name: value for name, value in picture(project).items() if name != ".git/index"}.items() <= before[
        0
    ].items()
    assert ((project / "src/a.txt").exists(), picture(home)["notes"]) == (True, before[1])


async def test_the_network_and_the_hosts_sockets_are_closed(shell, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(f"{tmp_path}/s", family=socket.AF_UNIX):
        command = f": </dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        assert (await shell.granted(command)).status == "failed"
        assert (await shell.granted(command, "network")).status == "done"
        by_path = python(f"import socket; socket.socket(socket.AF_UNIX).connect('{tmp_path}/s')")
        assert (await shell.granted(by_path, "network")).status == "failed"


async def test_what_is_left_running_is_stopped(shell):
    assert "left running were stopped" in (await shell.granted("setsid sleep 60 & echo ok")).text


def test_the_doctor_names_the_cause(model, project, home, monkeypatch):
    install_program(home / "bin", "bwrap", REFUSED, monkeypatch)
    assert "by Landlock, so each one asks. bubblewrap does not start: bwrap: No" in run_loop(project, "doctor").stdout
