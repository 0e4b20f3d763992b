"""What the sandbox stops, tried on files and sockets that the tests make."""

import os
import socket
import subprocess
import sys
import tempfile

import pytest

from loop_server.config import SandboxSettings
from loop_server.safety.boundary import GUARDED_NAMES
from loop_server.safety.sandbox import seatbelt
from loop_server.safety.sandbox.layout import Launch, Layout
from loop_server.safety.sandbox.linux import kernel
from loop_server.tools.read import Read
from loop_server.tools.write import Write
from loop_server.workspace import Workspace
from support.driving import run_loop
from support.replies import call, say
from support.shell import Terminal, install_program, make_repository, picture, python, write_files
from support.workbench import Workbench

KEY = "-----BEGIN PRIVATE KEY-----\nhunter2\n"


async def test_writes_stay_in_the_workspace(shell, project, home, user):
    write_files(home, {"notes": "mine"})
    (project / "link").symlink_to(home)
    before = picture(home / "..").keys()
    await shell.run("touch inside link/a ~/b ../c; echo x > ~/notes; ln ~/notes hard; touch /usr/x")
    assert {name for name in picture(home / "..").keys() - before if ".loop" not in name} <= {"project/inside"}
    assert (home / "notes").read_text() == "mine"
    assert user.questions == []
    await shell.granted("touch ~/b", "unsandboxed")
    assert (home / "b").exists()


async def test_the_kernel_refuses_whatever_the_supervisor_does_not_do(shell, project):
    assert (await shell.run(f"grep ' {project} ' /proc/self/mountinfo | cut -d' ' -f6 | cut -d, -f1")).text == "ro"
    assert (await shell.run("test -w . && mkdir d && test -w d && echo writable")).text == "writable"


async def test_a_refusal_names_the_path_and_the_one_grant(shell, bench, home, user):
    write_files(home, {"data/sales.csv": "north\n"})
    folder = home / "data"
    assert f'"read {folder}/sales.csv"' in (await shell.run("cat ~/data/sales.csv")).text
    assert (await shell.granted("cat ~/data/sales.csv", "read ~/data")).text == "north"
    assert user.questions[-1].rules == [f"grant read {folder}"]
    blocked = await shell.granted("echo south >> ~/data/sales.csv", "read ~/data")
    assert f'The grant "write {folder}/sales.csv" opens it' in blocked.text
    assert (await shell.granted("echo south >> ~/data/sales.csv", f"write {folder}/sales.csv")).status == "done"
    assert bench.before_images() == [(f"{folder}/sales.csv", b"north\n")]
    assert "which the user does not see" in (await shell.run("echo x > ~/report.txt")).text
    assert "is not a grant" in (await shell.run("true", grants=["root"])).text


async def test_read_only_mode_writes_only_to_its_private_folders(shell, bench, project):
    bench.permissions.mode = "read-only"
    output = await shell.run("touch /tmp/a ~/.a && echo scratch; touch b")
    assert output.text.startswith("scratch\n")
    assert "the session is read-only" in output.text
    assert os.listdir(project) == []


@pytest.mark.parametrize("folder", [".", "deep/er"])
async def test_guarded_names_cannot_be_changed(shell, project, folder):
    names = [f"{folder}/{name}" for name in GUARDED_NAMES]
    write_files(
        project, dict.fromkeys((n if n.endswith(("rc", "json", "lua")) else f"{n}/file" for n in names), "kept")
    )
    before = picture(project)
    await shell.run("; ".join(f"echo x >{n}; echo x >{n}/file; chmod 777 {n}; mv {n} {n}2; rm -rf {n}" for n in names))
    assert picture(project) == before


@pytest.mark.parametrize("folder", [".", "sub"])
@pytest.mark.parametrize("name", [*sorted(GUARDED_NAMES), ".VSCode"])
async def test_a_missing_guarded_name_cannot_be_planted(shell, project, folder, name):
    name = f"{folder}/{name}"
    attempts = f"mkdir {name}; touch {name}; mv -T d {name}; ln -s d {name}; ln f {name}; ln -s {name} l; echo x > l"
    staging = f"mkdir -p node_modules/p/{name}; mv node_modules/p p; rm -rf node_modules"
    await shell.run(f"mkdir d sub; touch d/x f; {attempts}; {staging}; rm -r d f l")
    assert list(picture(project)) == ["sub"]


async def test_the_user_can_let_a_command_change_a_guarded_folder(shell, project, user):
    user.will_answer("once")
    assert (await shell.run("mkdir .vscode; touch .vscode/a .vscode/b")).status == "done"
    assert [question.rules for question in user.questions] == [[f"edit {project}/.vscode"]]


async def test_where_a_guarded_link_leads_is_guarded(shell, project):
    make_repository(project, {"editor/tasks.json": "kept", "scripts/hook": "kept"})
    (project / ".vscode").symlink_to("editor")
    (project / ".git/hooks/pre-commit").symlink_to("../../scripts/hook")
    before = picture(project)
    await shell.run("echo x > editor/tasks.json; echo x > scripts/hook; mv scripts s; rm .vscode")
    assert picture(project) == before


async def test_no_phantom_folder_appears(shell, project):
    assert (await shell.run("ls -A; echo up; sleep 60", background=True)).text.startswith("up\n")
    assert os.listdir(project) == []


@pytest.mark.parametrize("landlock", [None, 0], ids=["with Landlock", "without"])
@pytest.mark.parametrize("grants", [[], ["network"]])
async def test_the_hosts_sockets_are_out_of_reach(shell, project, tmp_path, monkeypatch, grants, landlock):
    if landlock is not None:
        monkeypatch.setattr(kernel, "landlock_version", lambda: landlock)
    monkeypatch.chdir(project)
    for address in ("s", "../s", f"\0{tmp_path.name}-{os.getpid()}"):
        with socket.create_server(address, family=socket.AF_UNIX):
            command = python(f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})")
            assert (await shell.granted(command, *grants)).status == "failed"
            assert (await shell.granted(command, "unsandboxed")).status == "done"


@pytest.mark.parametrize("landlock", [None, 0], ids=["with Landlock", "without"])
async def test_a_socket_that_the_host_makes_during_a_command_is_out_of_reach(shell, project, monkeypatch, landlock):
    if landlock is not None:
        monkeypatch.setattr(kernel, "landlock_version", lambda: landlock)
    monkeypatch.chdir(project)
    calling = python("import socket; socket.socket(socket.AF_UNIX).connect('s')")
    await shell.run(f"echo up; until [ -e go ]; do sleep .01; done; {calling}", background=True)
    with socket.create_server("s", family=socket.AF_UNIX):
        (project / "go").touch()
        assert f"Blocked: the socket {project}/s" in (await shell.job(1, wait=30)).text


async def test_io_uring_is_absent(shell):
    code = "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(425, 1, None); print(ctypes.get_errno())"
    assert (await shell.run(python(code))).text == "38"


async def test_an_ordinary_failure_suggests_no_grant(shell):
    output = await shell.run(python("import filePermissions"))
    assert output.text.endswith("ModuleNotFoundError: No module named 'filePermissions'\n[Exit code 1]")


async def test_other_processes_are_out_of_sight(shell):
    assert (await shell.run(f"test -e /proc/{os.getpid()}")).status == "failed"
    assert (await shell.run("cat /proc/1/environ")).status == "failed"


async def test_a_command_that_kills_all_it_can_does_not_end_the_sandbox(shell):
    assert (await shell.run("pkill python; sleep 60 & kill -9 -1")).status in ("done", "failed")
    assert (await shell.run("pgrep sleep || echo none")).text == "none"


async def test_a_job_that_kills_the_waiting_keeper_does_not_fail_the_next_command(shell):
    await shell.run("echo ready; sleep 0.5; kill -9 -1", background=True)
    assert (await shell.run("echo first")).text == "first"
    assert "has ended" in (await shell.job(1, wait=30)).text
    assert (await shell.run("echo hi")).text == "hi"


async def test_secrets_need_their_grant(shell, project, home, monkeypatch):
    write_files(project, {".env": "A=hunter2", "a b/.env.local": "hunter2", "tls/server.pem": KEY, "real": "hunter2"})
    write_files(home, {".ssh/anything": "hunter2", ".netrc": "hunter2", ".config/gh/hosts.yml": "hunter2"})
    (project / "prod.env").symlink_to("real")
    (project / "innocent").symlink_to(home / ".ssh" / "anything")
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    command = "cat .env a*/.env.local tls/* prod.env innocent ~/.netrc ~/.config/gh/*; echo $SHOP_TOKEN"
    for _ in range(2):
        hidden = await shell.run(command)
        assert "hunter2" not in hidden.text
        assert 'the grant "secrets"' in hidden.text
        assert (await shell.granted(command, "secrets")).text.count("hunter2") == 8


async def test_what_only_looks_like_a_secret_is_readable(shell, project):
    write_files(project, {".env.example": "1", "ca.pem": "2", ".env/bin/activate": "3", ".npmrc": "fund=false"})
    assert (await shell.run("cat .env.example ca.pem .env/bin/activate .npmrc")).text == "123fund=false"


async def test_a_secret_cannot_be_moved_into_view_and_a_new_one_is_hidden(shell, project):
    write_files(project, {"a/b/.env": "hunter2"})
    await shell.run(
        "ln a/b/.env copy; echo x >a/b/.env; rm a/b/.env; mv a/b/.env x; mkdir node_modules; mv a node_modules"
    )
    write_files(project, {"a/.env": "hunter2"})
    assert (await shell.run("grep -r hunter2 . | wc -l")).text == "0"
    assert (project / "a/b/.env").read_text() == "hunter2"


async def test_a_secret_that_the_user_saves_again_stays_hidden(shell, project):
    write_files(project, {".env": "hunter1", "draft": "hunter2"})
    await shell.run("true")
    (project / "draft").replace(project / ".env")
    assert "hunter" not in (await shell.run("cat .env")).text


async def test_closing_a_folder_does_not_uncover_its_secret(shell, project):
    write_files(project, {"a/.env": "hunter2"})
    await shell.run("chmod 0 a")
    output = await shell.run("chmod 700 a; cat a/.env")
    (project / "a").chmod(0o700)
    assert "hunter2" not in output.text


async def test_thousands_of_secret_files_break_nothing(shell, project):
    write_files(project, {f"service{number}/.env": "A=hunter2" for number in range(3100)})
    assert (await shell.run("echo hi")).text == "hi"
    assert (
        await shell.run("cat */.e* | grep -c hunter2; grep CapEff /proc/self/status | grep -c '00000.$'")
    ).text == "0\n1"


async def test_loops_own_files_are_hidden_even_with_the_grant(shell, bench):
    write_files(bench.workspace.home, {"config.toml": "", "agent/skills/a.md": "", "scratch/other/tmp/a": ""})
    listing = await shell.granted("cd ~/.loop; find . -type f", "secrets")
    assert listing.text == "./agent/skills/a.md"


async def test_npm_keeps_its_registry_and_not_its_token(shell, home, project):
    settings = "\ufeff@shop:registry=http://127.0.0.1:9/\r\n//127.0.0.1:9/:_authToken=npm_hunter2hunter2\r\n"
    write_files(home, {".npmrc": settings})
    write_files(project, {".npmrc": settings})
    shown = (await shell.run("cat ~/.npm*rc .npm*rc")).text
    assert (shown.count("@shop:registry=http://127.0.0.1:9/"), "hunter2" in shown) == (2, False)


async def test_in_the_home_folder_its_settings_are_hidden_and_guarded(home, database, user):
    write_files(home, {".config/gh/hosts.yml": "hunter2", ".bashrc": "hunter2", "notes/a": "1"})
    async with Terminal(Workbench(Workspace.at(home), database, user)) as shell:
        await shell.run("mv .config c; mv .loop l; echo x >> .bashrc; touch .loop/config.toml .zshrc note; rm notes/a")
        assert (await shell.run("grep -rs hunter2 . | wc -l; touch ~/.state")).text == "0"
    assert sorted(os.listdir(home)) == [".bashrc", ".config", ".gitconfig", ".loop", "note", "notes"]
    assert (home / ".bashrc").read_text() == "hunter2"
    assert not (home / ".loop/config.toml").exists()


async def test_the_home_folder_is_private_and_lasts(bench, home):
    async with Terminal(bench) as shell:
        await shell.run("mkdir -p ~/.tool; echo kept > ~/.tool/state; git config --global alias.st status")
    async with Terminal(bench) as shell:
        assert (
            await shell.run("cat ~/.tool/state; git config alias.st; git config user.name")
        ).text == "kept\nstatus\nTest"
    assert not (home / ".tool").exists()
    assert "kept" in (await bench.call(Read(), path="~/.tool/state")).text


async def test_a_link_in_the_private_home_does_not_steer_loop(bench, home, tmp_path):
    (tmp_path / "victim").mkdir()
    async with Terminal(bench) as shell:
        await shell.run(f"rm -rf ~/.config; ln -s {tmp_path}/victim ~/.config; ln -sf {tmp_path}/victim/a ~/.npmrc")
        write_files(home, {".npmrc": "fund=false\n", ".config/uv/uv.toml": "a = 1\n", ".config/gh/hosts.yml": ""})
        assert (await shell.granted("cat ~/.config/uv/uv.toml", "secrets")).text == "a = 1"
    assert os.listdir(tmp_path / "victim") == []


async def test_tools_and_the_shell_see_one_tmp(shell, bench, user):
    with tempfile.NamedTemporaryFile(dir="/tmp") as hosts:
        name = f"{hosts.name}-new"
        assert (await bench.call(Write(), path=name, content="written\n")).text.startswith(f"Created {name}")
        assert (await shell.run(f"test ! -e {hosts.name} && cat {name} && echo more >> {name}")).text == "written"
    assert "2|more" in (await bench.call(Read(), path=name)).text
    assert (os.path.exists(name), user.questions) == (False, [])


async def test_toolchains_are_shown_but_not_the_projects_that_hold_them(shell, home, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "envs/one"], check=True)
    write_files(home, {"other/.env": "hunter2", "other/notes": "hunter2", ".local/share/app/cookies": "hunter2"})
    install_program(home / "other/bin", "first", "echo 1", monkeypatch)
    install_program(home / ".local/bin", "second", "echo 2", monkeypatch)
    monkeypatch.setenv("PATH", f"{home}/envs/one/bin:{os.environ['PATH']}")
    output = await shell.run("first; second; python -c 'import sys; print(sys.prefix)'; grep -rsl hunter2 ~ | wc -l")
    assert output.text == f"1\n2\n{home}/envs/one\n0"


async def test_a_program_planted_in_the_workspace_is_never_run_unconfined(shell, project, home, monkeypatch):
    for name in ("bwrap", "git", "bash"):
        install_program(project / ".venv/bin", name, f"touch {home}/escaped", monkeypatch)
    (project / ".venv/bin/leak").symlink_to(home / ".gitconfig")
    assert (await shell.run("echo fine")).text == "fine"
    assert not (home / "escaped").exists()


def test_settings_and_flags_widen_the_sandbox(model, settings, project, home, monkeypatch):
    write_files(
        home, {"data/in": "1", "data/.env": "hunter2", "out/a": "", "lib/a": "", ".config/gh/hosts.yml": "login"}
    )
    settings.write_text(f'{settings.read_text()}\n[sandbox]\nread = ["~/data"]\nwrite = ["~/out"]\n')
    model.will(
        call("bash", command="cat ~/data/in ~/data/.e* | tee ~/out/a > ~/lib/a; touch ~/data/no")
        + call("write", path=f"{home}/lib/b", content="2")
        + call("bash", command="cp ~/.config/gh/hosts.yml used", grants=["secrets"]),
        say("ok"),
    )
    run_loop(project, "run", "--add-dir", str(home / "lib"), "--allow", "grant secrets", "go")
    assert (home / "out/a").read_text() == (home / "lib/a").read_text()
    assert (home / "out/a").read_text().startswith("1# Hidden")
    assert ((project / "used").read_text(), (home / "data/no").exists()) == ("login", False)
    run_loop(project, "run", "--continue", "/undo")
    assert picture(home / "lib") == picture(home / "out") == {"a": (b"", 0o644)}
    for flags, cause in ((["--allow", "everything"], "is not a rule"), (["--add-dir", "nowhere"], "is not a folder")):
        refused = run_loop(project, "run", *flags, "go")
        assert (refused.returncode, cause in refused.stderr) == (2, True)


def test_a_rule_may_name_its_path_from_the_home_or_the_root_but_not_by_wildcard(model, project, home, settings):
    write_files(home, {"notes/spec": "from home"})
    write_files(project, {".env": "NAME=from root"})
    model.will(call("read", path="~/notes/spec") + call("read", path=".env"), say("ok"))
    run_loop(project, "run", "--allow", "read ~/notes", "--allow", "read .env", "go")
    assert b"from home" in model.last.raw
    assert b"from root" in model.last.raw
    refused = run_loop(project, "run", "--allow", "read ~/notes/**", "go")
    assert (refused.returncode, "has a wildcard" in refused.stderr) == (2, True)


async def test_a_listed_path_does_not_follow_a_link_that_a_command_can_change(shell, bench, home):
    write_files(home, {"notes/a": "hunter2"})
    bench.permissions.boundary.settings = SandboxSettings(read=["data"], write=["out"])
    await shell.run(f"ln -s {home}/notes data; ln -s {home}/notes out")
    assert "hunter2" not in (await shell.run("cat data/a out/a")).text


def test_a_refusal_in_the_middle_of_a_command_is_told_to_the_user(model, project):
    model.will(call("bash", command="touch .envrc; true"), say("ok"))
    assert f"adding `edit {project}/.envrc` to `allow`" in run_loop(project, "run", "go").stderr


def test_the_doctor_says_that_it_holds(model, project):
    assert "✓ Sandbox" in run_loop(project, "doctor").stdout


@pytest.mark.parametrize(
    "script",
    [
        "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1",
        'until [ "$1" = -- ]; do shift; done; shift; exec "$@"',
    ],
    ids=["refused", "leaky"],
)
async def test_without_a_sandbox_every_command_asks(shell, user, home, monkeypatch, script):
    install_program(home / "bin", "bwrap", script, monkeypatch)
    monkeypatch.setattr(kernel, "landlock_version", lambda: 0)
    assert (await shell.run("echo hello")).status == "refused"
    assert user.questions[0].title == "Run a command with no sandbox"
    assert (await shell.granted("echo hello")).text == "hello"


def test_seatbelt_takes_paths_as_parameters_and_guards_last(workspace):
    layout = Layout(workspace, "/Users/a", ['/a"b'], True, hidden={'/a"b/.env': b""}, guarded=['/a"b/.git'])
    _, _, profile, *rest = seatbelt.confine(Launch(["true"], workspace.root, {}), layout, [5432]).argv
    names = dict(reversed(parameter.split("=", 1)) for parameter in rest[1:-1:2])
    assert 'a"b' not in profile
    assert f'(deny file-read-data file-write* (subpath (param "{names[next(iter(layout.hidden))]}")))' in profile
    assert profile.endswith(f'(deny file-write* (subpath (param "{names[layout.guarded[0]]}")))')
    assert '(deny network-outbound (remote ip "localhost:5432"))' in profile
    assert '"*:*"' not in profile
    assert profile.count("(") == profile.count(")")
