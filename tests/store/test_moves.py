"""A project keeps what loop holds for it when its folder moves, and no other folder gets any of it."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from loop_server.commands.dispatch import perform, submit
from loop_server.engine.cells.notebook import Cell, Notebook
from loop_server.engine.engine import Engine
from loop_server.engine.locating import open_workspace
from loop_server.safety.trust import load_config
from loop_server.store import folders
from loop_server.store.glossary import Glossary
from loop_server.store.ledger import Ledger
from loop_server.store.loops import Loops
from loop_server.store.projects import Project
from loop_server.store.sessions import create_session, list_sessions
from loop_server.workspace import Workspace
from support.driving import LOOP, eventually, run_loop
from support.replies import call, say
from support.rpc import Peer


@pytest.fixture
def used(database, tmp_path):
    """Makes a project that has a session, a memory and a rule, each of which holds its first name."""

    def use(name, word=None):
        (folder := tmp_path / name).mkdir(parents=True, exist_ok=True)
        word = word or name
        session = create_session(database, open_workspace(database, folder))
        database.execute("UPDATE sessions SET title = ? WHERE id = ?", word, session.id)
        Project(database, folder).remember(word)
        Project(database, folder).keep_rule(f"fetch {word}")
        return folder

    return use


@pytest.fixture
def held(database):
    """Opens a folder, and returns the names that its sessions, memories and rules all hold."""

    def open_folder(folder):
        root = open_workspace(database, folder).root
        titles = sorted(session.title for session in list_sessions(database, folder))
        assert sorted(Project(database, root).memories()) == titles
        assert sorted(Project(database, root).rules()) == [f"fetch {title}" for title in titles]
        return titles

    return open_folder


def move(folder, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    return folder.rename(to)


def move_to_another_disk(folder, to):
    shutil.copytree(folder, to)
    shutil.rmtree(folder)
    return to


def only_session(folder):
    [session] = json.loads(run_loop(folder, "sessions", "--json").stdout)
    return session["id"]


def trust_settings(folder):
    (folder / ".loop").mkdir()
    (folder / ".loop/config.toml").write_text("max_steps = 7\n")
    assert run_loop(folder, "trust").returncode == 0


def is_trusted(database, folder):
    return load_config(open_workspace(database, folder), Project(database, folder))[0].max_steps == 7


@pytest.mark.parametrize("is_by_hand", [False, True])
async def test_everything_follows_and_the_work_goes_on(model, open_chat, project, database, tmp_path, is_by_hand):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / "sales.csv").write_text("amount\n41\n")
    trust_settings(project)
    chat = open_chat(datasource=str(project / "sales.csv"))
    model.will(call("write", path="a.txt", content="one\n") + call("bash", command="echo two > b.txt"), say("Done."))
    for text in ("write", "/loop 24h check", "/datasource define revenue = the sum"):
        assert (await chat.send(text)).stop_reason == "finished"
    await chat.session.close()
    Project(database, project).remember("Prices are in euros.")
    for rule in (f"edit {project}/.envrc", f"read {project}-other/.env", f"run cat {project}/a.txt"):
        Project(database, project).keep_rule(rule)
    chat.session.workspace.scratch.mkdir(parents=True, exist_ok=True)
    (chat.session.workspace.scratch / "kept").touch()
    files = sorted(path.relative_to(project) for path in project.rglob("*"))

    new = (move_to_another_disk if is_by_hand else move)(project, tmp_path / "new name")
    if is_by_hand:
        assert run_loop(new, "sessions").stdout == ""
        assert chat.session.id in run_loop(new, "sessions", "--moved-from", "../project").stdout

    assert only_session(new) == chat.session.id
    assert sorted(path.relative_to(new) for path in new.rglob("*")) == files
    assert [loop.prompt for loop in Loops(database).of_workspace(new, "active")] == ["check"]
    assert Ledger(database).of_folder(new).calls == 2
    assert Project(database, new).rules() == {
        f"edit {new}/.envrc",
        f"read {project}-other/.env",
        f"run cat {project}/a.txt",
    }
    assert Glossary(database, new, str(new / "sales.csv")).find("revenue")
    assert is_trusted(database, new)
    assert (Workspace.at(new).scratch / "kept").exists()
    assert "41" in run_loop(new, "run", "--continue", "/sql SELECT * FROM sales").stdout
    assert run_loop(new, "run", "--continue", "/undo").returncode == 0
    assert not (new / "a.txt").exists()
    assert not (new / "b.txt").exists()
    model.will(call("write", path="c.txt", content="three\n"), say("Done."))
    assert run_loop(new, "run", "--continue", "go on").stdout == "Done.\n"
    assert (new / "c.txt").read_text() == "three\n"
    assert "Prices are in euros." in model.last.raw.decode()
    assert not project.exists()


@pytest.mark.parametrize(
    "arguments",
    [["run", "/session"], ["run", "--continue", "/session"], ["sessions"], ["loops"], ["cost"], ["trust"]],
    ids=" ".join,
)
def test_each_command_follows_a_move(model, used, database, tmp_path, arguments):
    new = move(used("a"), tmp_path / "far/away/b")
    assert run_loop(new, *arguments).returncode == 0
    assert Project(database, new).memories() == ["a"]


def test_a_session_is_found_by_id_from_its_new_folder_or_near_its_old_one(model, used, home, tmp_path):
    session = only_session(folder := used("a"))
    near = move(folder, tmp_path / "b")
    assert str(near) in run_loop(home, "run", "--session", session, "/session").stdout
    far = move(near, tmp_path / "far/away/c")
    assert str(far) in run_loop(far, "run", "--session", session, "/session").stdout


@pytest.mark.parametrize("is_by_id", [False, True])
def test_a_server_follows_a_move(model, used, tmp_path, is_by_id):
    session = only_session(folder := used("a"))
    new = move(folder, tmp_path / "far/away/b")
    with subprocess.Popen([LOOP, "rpc"], cwd=new, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        opened = Peer(server.stdout, server.stdin).call(
            "open", **{"sessionId": session} if is_by_id else {"latest": True}
        )
    assert (opened["sessionId"], opened["folder"]) == (session, str(new))


@pytest.mark.parametrize("order", [1, -1])
def test_projects_inside_a_renamed_folder_move_too(used, held, tmp_path, order):
    for name in ("a", "a/inner", "a/deep/er", "ab"):
        used(name)
    move(tmp_path / "a", tmp_path / "b")
    for name in ["", "/inner", "/deep/er"][::order]:
        assert held(tmp_path / f"b{name}") == [f"a{name}"]
    assert held(tmp_path / "ab") == ["ab"]


def test_a_project_that_had_left_its_parent_is_still_recognised(used, held, tmp_path):
    outer, inner = used("a"), used("a/inner")
    inner = move(inner, tmp_path / "far/away/inner")
    assert held(move(outer, tmp_path / "b")) == ["a"]
    assert held(inner) == ["a/inner"]


def test_a_project_in_a_new_folder_of_the_old_name_stays(used, held, tmp_path):
    renamed = move(used("a"), tmp_path / "far/away/b")
    inner = used("a/inner")
    assert held(renamed) == ["a"]
    assert held(inner) == ["a/inner"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["b", "far/away/b"])
def test_two_projects_swap_names(used, held, database, tmp_path, other, order):
    first, second = used("a"), used(other, "b")
    trust_settings(first)
    shutil.copytree(first / ".loop", second / ".loop")
    for folder in (first, second):
        Workspace.at(folder).scratch.mkdir(parents=True)
        (Workspace.at(folder).scratch / folder.name).touch()
    spare = move(first, tmp_path / "spare")
    move(second, first)
    move(spare, second)
    for folder, name in [(first, "b"), (second, "a")][::order]:
        assert held(folder) == [name]
        assert is_trusted(database, folder) == (name == "a")
        assert os.listdir(Workspace.at(folder).scratch) == [name]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("source", "target", "now"),
    [("p/a", "p/b", "p/b"), ("p", "q", "q/a"), ("p/a", "p/old/a", "p/old/a"), ("p/a", "a", "a")],
)
def test_a_new_folder_that_takes_the_old_name_gets_nothing(used, held, tmp_path, source, target, now, order):
    old = used("p/a")
    move(tmp_path / source, tmp_path / target)
    old.mkdir(parents=True)
    for folder, names in [(old, []), (tmp_path / now, ["p/a"])][::order]:
        assert held(folder) == names


def test_a_folder_taken_for_deleted_gets_back_what_it_had(used, held, database, tmp_path):
    trust_settings(old := used("a"))
    far = move(old, tmp_path / "far/away/b")
    used("a", "successor")
    assert held(far) == ["a"]
    assert is_trusted(database, far)
    assert held(old) == ["successor"]
    assert not Project(database, old).trusted()


def test_a_project_moved_over_another_gets_nothing_of_it(used, held, database, tmp_path):
    first, second = used("a"), used("b")
    trust_settings(second)
    far = move(second, tmp_path / "far/away/c")
    assert held(move(first, second)) == ["a"]
    assert not Project(database, second).trusted()
    assert held(far) == ["b"]
    assert is_trusted(database, far)


def test_a_deleted_project_that_was_moved_over_can_be_asked_for(used, held):
    first, second = used("a"), used("b")
    shutil.rmtree(second)
    assert held(move(first, second)) == ["a"]
    assert run_loop(second, "sessions", "--moved-from", ".").returncode == 0
    assert held(second) == ["a", "b"]


def test_a_copy_is_a_new_project(used, held, tmp_path):
    subprocess.run(["cp", "-a", original := used("a"), tmp_path / "b"], check=True)
    assert held(tmp_path / "b") == []
    assert held(original) == ["a"]


def test_a_folder_made_again_in_place_is_the_same_project_and_can_move_later(used, held, tmp_path):
    folder = used("a")
    for _ in range(3):
        folder.rmdir()
        folder.mkdir()
        assert held(folder) == ["a"]
    assert held(move(folder, tmp_path / "b")) == ["a"]


@pytest.mark.parametrize("has_generations", [True, False])
def test_a_reused_inode_is_not_the_same_folder(used, held, database, tmp_path, monkeypatch, has_generations):
    if not has_generations:
        monkeypatch.setattr(folders, "_generation", lambda _: "")
    folder = move(used("a"), tmp_path / "b")
    assert held(folder) == ["a"]
    folder.rmdir()
    (unrelated := tmp_path / "c").mkdir()
    database.execute("UPDATE folders SET inode = ?", str(unrelated.stat().st_ino))  # ext4 mostly does so by itself
    assert held(unrelated) == []


def test_settings_that_changed_on_the_way_are_not_trusted(used, database, tmp_path):
    trust_settings(folder := used("a"))
    (folder / ".loop/config.toml").write_text("max_steps = 7\nmode = 'full'\n")
    assert not is_trusted(database, move(folder, tmp_path / "b"))


def test_a_name_need_not_be_text_and_a_link_may_be_left_behind(used, held, tmp_path):
    old = used(os.fsdecode(b"caf\xe9"), "a")
    new = move(old, tmp_path / os.fsdecode(b"th\xe9"))
    old.symlink_to(new)
    assert held(new) == ["a"]


def test_nothing_is_written_while_nothing_has_moved(used, database, project):
    folder = used("a")
    with closing(sqlite3.connect(database.path)) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchone()
        for place in (folder, project):
            assert run_loop(place, "sessions").returncode == 0
        assert watcher.execute("PRAGMA data_version").fetchone() == before


def test_a_project_from_before_identities_is_recognised_once_it_has_been_opened(used, held, database, tmp_path):
    opened, unopened = used("a"), used("b")
    used("b/inner")
    database.execute("DELETE FROM folders")
    assert held(opened) == ["a"]
    assert held(move(opened, tmp_path / "c")) == ["a"]
    new = move(unopened, tmp_path / "d")
    assert held(new) == []
    used("d")
    assert run_loop(new, "sessions", "--moved-from", str(unopened)).returncode == 0
    assert held(new) == ["b", "d"]
    assert held(new / "inner") == ["b/inner"]


def test_moving_by_hand_from_a_path_that_is_now_a_link(used, held, tmp_path):
    new = move_to_another_disk(old := used("a"), tmp_path / "b")
    old.symlink_to(new)
    assert run_loop(new, "sessions", "--moved-from", str(old)).returncode == 0
    assert held(new) == ["a"]


@pytest.mark.parametrize(
    ("old", "words"),
    [("../a", "still exists"), ("..", "still exists"), (".", "is this folder"), ("../typo", "has nothing for")],
)
def test_moving_by_hand_says_what_is_wrong(used, held, project, old, words):
    folder = used("a")
    done = run_loop(project, "sessions", "--moved-from", old)
    assert done.returncode == 2
    assert words in done.stderr
    assert held(folder) == ["a"]


def test_a_folder_renamed_inside_its_repository_is_moved_by_hand(model, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (old := project / "old").mkdir()
    model.otherwise = say("ok")
    run_loop(old, "run", "hello")
    session = only_session(old)
    new = move(old, project / "new")
    assert f"--moved-from {old}`" in run_loop(new, "run", "--session", session, "go on").stderr
    assert run_loop(new, "sessions", "--moved-from", str(old)).returncode == 0
    assert run_loop(new, "run", "--continue", "go on").stdout == "ok\n"


def test_a_session_whose_folder_is_gone_can_be_exported_but_not_prompted(model, project, home, tmp_path):
    model.will(call("write", path="a.txt", content="one\n"), say("The answer."))
    run_loop(project, "run", "hello")
    session = only_session(project)
    shutil.rmtree(project)
    for command, file in [
        (f"/export md {tmp_path}/out.md", tmp_path / "out.md"),
        ("/export sub/out.html", home / "sub/out.html"),
        ("/export jsonl", home / f"loop-{session}.jsonl"),
    ]:
        assert str(file) in run_loop(home, "run", "--session", session, command).stdout
        assert "The answer." in file.read_text()
    for text in ("go on", "!touch x", "/undo", "/plan this"):
        done = run_loop(home, "run", "--session", session, text)
        assert done.returncode == 2
        assert f"`loop sessions --moved-from {project}`" in done.stderr
    assert not project.exists()


async def test_a_session_that_is_open_during_a_move_does_not_work_in_the_wrong_folder(chat, project, tmp_path):
    new = move(project, tmp_path / "b")
    project.mkdir()
    outcome = await chat.send("!touch x")
    assert f"has moved to {new}" in outcome.detail
    assert not list(project.iterdir())


async def test_a_running_scheduler_follows_its_folder(model, user, project, database, tmp_path):
    assert run_loop(project, "run", "/loop 24h !echo ran >> log").returncode == 0
    database.execute("UPDATE loops SET next_fire = next_fire + 3600")
    engine = Engine(user)
    try:
        engine.watch(project, perform)
        new = move(project, tmp_path / "b")
        for count in (1, 2):
            database.execute("UPDATE loops SET next_fire = ?", count)
            await eventually(lambda count=count: Loops(database).last_finish_order() == count)
        assert (new / "log").read_text() == "ran\nran\n"
    finally:
        await engine.close()


async def test_a_cell_is_replayed_after_a_move_but_not_in_the_folder_that_took_the_name(model, user, project, tmp_path):
    async def answer_in(folder):
        engine = Engine(user)
        try:
            return (await Notebook(engine, folder, submit, lambda _: None).run(Cell("explain joins"))).outcome.text
        finally:
            await engine.close()

    model.will(say("First."), say("Second."))
    assert await answer_in(project) == "First."
    new = move(project, tmp_path / "b")
    assert await answer_in(new) == "First."
    project.mkdir()
    assert await answer_in(project) == "Second."
    assert await answer_in(move(new, tmp_path / "c")) == "First."
