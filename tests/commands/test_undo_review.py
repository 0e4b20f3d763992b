"""Near variations of the cases in test_undo_exact.py and test_leaks.py."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from subprocess import PIPE

import pytest

from support.disks import Machine, small
from support.replies import call, say
from support.shell import git, make_repository, python, write_files

VALUE = "dummyA01x9Zq81LmNb72Kp"


def bash(command, *grants):
    return call("bash", command=command, grants=list(grants))


async def run_turn(chat, model, *steps):
    model.will(*steps, say("ok"))
    await chat.send("go")
    return model.last.results[-1]


@pytest.mark.parametrize("users_move", ["checkout -qb mine", "branch -m renamed"])
async def test_a_merges_files_stay_while_head_holds_the_merge(model, open_chat, project, users_move):
    make_repository(project, {"app.py": ""})
    git(project, "branch", "feature")
    write_files(project, {"team.py": "theirs"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Teammate's")
    git(project, "checkout", "-q", "feature")
    chat = open_chat(allow=["grant git"])
    await run_turn(chat, model, bash("git merge -q main", "git"))
    git(project, *users_move.split())
    await chat.send("/undo")
    assert git(project, "status", "--short") == ""


async def test_a_branch_that_git_has_packed_is_undone_or_named(model, open_chat, project):
    make_repository(project, {"app.py": ""})
    chat = open_chat(allow=["grant git"])
    await run_turn(chat, model, bash("git branch agents", "git"))
    git(project, "gc", "-q")
    told = (await chat.send("/undo")).text
    assert "agents" not in git(project, "branch") or "Left" in told


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_a_database_is_not_replaced_under_a_program_that_has_it_open(chat, turn, project, user, journal):
    path = project / "db.sqlite3"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t (x)")
    inserting = "db = sqlite3.connect('db.sqlite3'); db.execute('INSERT INTO t VALUES (1)'); db.commit(); db.close()"
    await turn("one", bash(python(f"import sqlite3; {inserting}")))
    serving = (
        "import sqlite3; db = sqlite3.connect('db.sqlite3', isolation_level=None);"
        "db.execute('SELECT * FROM t').fetchall(); input('up');"
        "db.executemany('INSERT INTO t VALUES (?)', [('x' * 900,)] * 1500); db.close()"
    )
    server = await asyncio.create_subprocess_shell(python(serving), cwd=project, stdin=PIPE, stdout=PIPE)
    await server.stdout.readexactly(2)
    await chat.send("/undo")
    await server.communicate(b"\n")
    assert server.returncode == 0
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM t").fetchone() == (1500 + len(user.questions),)


def test_many_small_files_do_not_fill_the_disk(model, settings, project, tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    monkeypatch.setenv("LOOP_HOME", str(disk))
    write_files(project, {f"photos/{number}": os.urandom(50_000) for number in range(700)})
    with closing(Machine(project, tmp_path, *small(disk))) as machine:
        shutil.copy(settings, machine.path(disk / "config.toml"))
        model.will(bash("rm -r photos"), say("ok"))
        machine.run_loop("run", "go")
        assert shutil.disk_usage(machine.path(disk)).free > 0
        machine.run_loop("run", "--continue", "/undo")
    assert len(os.listdir(project / "photos")) == 700


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("home/.config/mise/config.toml", '[env]\nSTRIPE_SECRET_KEY = "{}"'),
        ("home/.virtualenvs/other/bin/postactivate", "export DB_PASSWORD={}"),
        ("home/.conda/envs/other/etc/conda/activate.d/env_vars.sh", "export API_KEY={}"),
        ("home/bin/.env", "TOKEN={}"),
        ("home/.condarc", "channels:\n  - https://conda.invalid/t/{}/private"),
        ("home/.yarnrc", '"//registry.invalid/:_authToken" "{}"'),
        ("project/.env~", "TOKEN={}"),
        ("project/.Renviron", "API_KEY={}"),
        ("project/terraform.tfvars.bak", 'token = "{}"'),
        ("project/terraform.tfstate.1699999999.backup", '{{"password": "{}"}}'),
        ("project/secrets/db_password", "{}"),
        ("project/.mcp.json", '{{"mcpServers": {{"a": {{"command": "a", "env": {{"GITHUB_TOKEN": "{}"}}}}}}}}'),
        ("project/.venv/pip.conf", "[global]\nindex-url = https://me:{}@pypi.invalid/"),
    ],
)
async def test_a_credential_stays_home(model, open_chat, home, tmp_path, monkeypatch, name, text):
    write_files(tmp_path, {name: text.format(VALUE) + "\n"})
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    assert VALUE not in await run_turn(open_chat(), model, bash(f"cat {tmp_path / name}"))


async def test_a_token_that_is_a_urls_user_name_is_kept_out_of_the_environment(model, open_chat, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"https://{VALUE}@pypi.invalid/me/")
    assert VALUE not in await run_turn(open_chat(), model, bash("env"))


def test_the_secrets_of_another_project_in_opt_are_hidden(model, project, tmp_path):
    write_files(tmp_path, {"opt/other/.env": f"TOKEN={VALUE}\n"})
    with closing(Machine(project, tmp_path, "--bind", str(tmp_path / "opt"), "/opt")) as machine:
        model.will(bash("cat /opt/other/.env"), say("ok"))
        machine.run_loop("run", "go")
    assert VALUE not in model.last.results[0]


async def test_a_refused_stash_names_the_grant(turn, project):
    make_repository(project, {"a": "1"})
    write_files(project, {"a": "2"})
    assert 'grant "git"' in (await turn("one", bash("git stash")))[0]
