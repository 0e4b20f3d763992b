"""A full or read-only disk costs the work in hand and nothing more."""

import os
import random
import shutil
from contextlib import closing

import pytest

from support.disks import Machine, read_only, small
from support.replies import call, say
from support.shell import write_files

OLD, NEW = "old\n" * 5000, "new\n" * 20_000
FULL = "disk is full"


@pytest.fixture
def machine(model, project, tmp_path):
    machines = []

    def machine(*mounts):
        machines.append(Machine(project, tmp_path, *mounts))
        return machines[-1]

    yield machine
    for each in machines:
        each.close()


@pytest.fixture
def small_store(machine, model, settings):
    settings.write_text(settings.read_text() + '[models."box/m"]\ncontext_window = 9000000\n')  # so no compaction
    box = machine(*small(settings.parent))
    box.path(settings).write_text(settings.read_text())
    return box


def prompter(box, **options):
    peer = box.serve()
    session_id = peer.call("open", **options)["sessionId"]
    return lambda text, **more: peer.call("prompt", sessionId=session_id, text=text, **more)


def test_loop_run_says_that_the_stores_disk_is_full_and_goes_on_once_it_is_not(small_store, model, settings):
    model.otherwise = say("ok")
    for earlier in ([], ["--continue"]):  # with no store yet, and with one
        small_store.fill(settings.parent)
        refused = small_store.run_loop("run", *earlier, "lost")
        assert (refused.returncode, FULL in refused.stderr) == (1, True), refused.stderr
        small_store.free(settings.parent)
        assert small_store.run_loop("run", *earlier, "kept").stdout == "ok\n"
    assert model.last.said == ["kept", "kept"]


@pytest.mark.parametrize("turns", [4, pytest.param(80, marks=pytest.mark.full)])
@pytest.mark.timeout(900)
def test_a_server_outlives_the_stores_disk_filling_at_any_step(small_store, model, project, settings, turns):
    command = "seq 9000; touch made"  # with no room for its record it would ask, and nobody answers here
    chance, file = random.Random(turns), project / "f"
    prompt = prompter(small_store, allow=[f"run[no-undo] {command}"])
    versions = [f"{number}\n" * 300 for number in range(turns + 1)]
    file.write_text(versions[0])

    def filling(reply, leaving):
        return lambda _: small_store.fill(settings.parent, leaving) or reply

    failures = 0
    for number in range(1, turns + 1):
        steps = [call("read", path="f"), call("write", path="f", content=versions[number])]
        steps += [call("bash", command=command), say("done")]
        at = number % len(steps)
        steps[at] = filling(steps[at], 4096 * chance.randrange(30) * (number > len(steps)))
        model.will(*steps)
        if (outcome := prompt("go"))["stopReason"] != "finished":
            assert FULL in outcome["detail"]
            failures += 1
        assert file.read_text() in versions
        assert {path.name for path in project.iterdir()} <= {"f", "made"}
        small_store.free(settings.parent)
        model.script.clear()
        model.will(say("ok"))
        assert (again := prompt("again"))["text"] == "ok", again
    assert failures


def test_commands_and_attachments_on_a_full_disk_say_so_and_keep_the_settings(small_store, settings, model):
    prompt, before = prompter(small_store), settings.read_text()
    small_store.fill(settings.parent)
    outcomes = [prompt(text) for text in ("/settings max_steps 7", "/name x", "/memory add x", "/clone", "!true")]
    outcomes.append(prompt("go", attachments=[{"name": "log", "text": NEW * 2}]))
    for outcome in outcomes:
        assert FULL in outcome["detail"] or "No space left" in outcome["detail"]
        assert "fault of its own" not in outcome["detail"]
    assert small_store.path(settings).read_text() == before
    assert not list(small_store.path(settings.parent).glob("attachments/*"))
    small_store.free(settings.parent)
    model.will(say("ok"))
    assert prompt("go")["text"] == "ok"


@pytest.mark.parametrize("through", ["run", "server"])
def test_a_full_workspace_keeps_its_files_and_the_agent_can_make_room(machine, model, project, through):
    box = machine(*small(project))
    inside = box.path(project)
    for name in ("f", "linked"):
        (inside / name).write_text(OLD)
    os.link(inside / "linked", inside / "link")
    box.fill(project)
    seen = {}

    def look(_):
        seen.update({path.name: path.is_file() and path.read_text() for path in inside.iterdir()})
        return call("bash", command="rm ballast")

    model.will(
        call("read", path="f") + call("read", path="linked"),
        call("edit", path="f", old_string="old", new_string="newer", replace_all=True)
        + call("write", path="linked", content=NEW)
        + call("write", path="deep/er/new", content=NEW),
        look,
        call("write", path="f", content=NEW),
        say("ok"),
    )
    assert (box.run_loop("run", "go").stdout.strip() if through == "run" else prompter(box)("go")["text"]) == "ok"
    assert ["No space left" in result for result in model.last.results[2:5]] == [True] * 3
    del seen["ballast"]
    assert seen == dict.fromkeys(["f", "linked", "link"], OLD)
    assert (inside / "f").read_text() == NEW


def test_a_read_only_home_is_named_and_loop_home_is_the_way_out(machine, model, home, project, tmp_path, monkeypatch):
    box = machine(*read_only(home))
    for command in (["run", "go"], ["rpc"]):
        refused = box.run_loop(*command)
        assert (refused.returncode, "read-only" in refused.stderr.lower()) == (1, True), refused.stderr
        assert "LOOP_HOME" in refused.stderr
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/config.toml").write_text(model.settings())
    monkeypatch.setenv("LOOP_HOME", str(tmp_path / "elsewhere"))
    model.will(call("write", path="a", content="a") + call("bash", command="cp a b"), say("ok"))
    assert machine(*read_only(home)).run_loop("run", "go").stdout == "ok\n"
    assert (project / "b").read_text() == "a"


def test_a_store_that_has_become_read_only_is_named(machine, database, home):
    database.close()
    refused = machine(*read_only(home)).run_loop("run", "go")
    assert (refused.returncode, "read-only" in refused.stderr.lower()) == (1, True), refused.stderr


def test_many_small_files_do_not_fill_the_disk(model, settings, project, tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    monkeypatch.setenv("LOOP_HOME", str(disk))
    write_files(project, {f"photos/{number}": os.urandom(50_000) for number in range(700)})
    with closing(Machine(project, tmp_path, *small(disk))) as machine:
        shutil.copy(settings, machine.path(disk / "config.toml"))
        model.will(call("bash", command="rm -r photos"), say("ok"))
        machine.run_loop("run", "go")
        assert shutil.disk_usage(machine.path(disk)).free > 0
        machine.run_loop("run", "--continue", "/undo")
    assert len(os.listdir(project / "photos")) == 700
