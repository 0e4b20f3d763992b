"""Files follow the tree."""

import subprocess

import pytest

from support.driving import is_running, run_loop, start_loop, wait_for
from support.replies import call
from support.shell import picture

LINES = "".join(f"line {number}\r\n" for number in range(30))


def rewrite(name, content):
    return call("read", path=name) + call("write", path=name, content=content)


def edit(name, old, new):
    return call("read", path=name) + call("edit", path=name, old_string=old, new_string=new)


async def test_undo_takes_back_edits_and_the_shells_changes_and_leaves_git_alone(chat, turn, project, model):
    setup = "mkdir d; echo a > a; echo b > d/b; printf '\\377\\0' > bin; echo x > run; chmod +x run; ln -s a link"
    subprocess.run(
        f"{setup}; git init -q; git add a; git commit -qm a; git add run", shell=True, cwd=project, check=True
    )
    before = picture(project)
    await turn(
        "change",
        rewrite("a", "edited\n"),
        call(
            "bash", command="echo more >> a; mv d e; rm bin link; chmod -x run; mkdir -p n/n; echo 1 > n/n/new; touch d"
        ),
        edit("n/n/new", "1", "2"),
        call("write", path="temp", content="t") + call("bash", command="rm temp; echo 3 >> n/n/new"),
    )
    after = picture(project)
    outcome = await chat.send("/undo")
    assert picture(project) == before
    assert not (project / "n").exists()
    await turn("next")
    assert "The user undid" in model.last.prompt
    await chat.send(outcome.text.split("`")[-2])
    assert picture(project) == after


async def test_undo_again_takes_back_the_turn_before(chat, turn, project):
    await turn("one", call("write", path="a", content="1"))
    await turn("two", rewrite("a", "2"))
    await turn("a question")
    await chat.send("/undo")
    assert (project / "a").read_text() == "1"
    await chat.send("/undo")
    assert not (project / "a").exists()
    assert "No changes" in (await chat.send("/undo")).text


async def test_a_file_that_the_user_has_changed_since_is_overwritten_only_when_they_say_so(
    chat, turn, project, user, workspace
):
    for name in "ab":
        (project / name).write_text("old")
    await turn("one", rewrite("a", "agent"), call("bash", command="echo agent > b"))
    (project / "b").write_text("mine")
    assert "Left `b`" in (await chat.send("/undo")).text
    assert [(project / name).read_text() for name in "ab"] == ["old", "mine"]
    user.will_answer("overwrite")
    await chat.send("/undo")
    assert (project / "b").read_text() == "old"
    assert [path.read_text() for path in workspace.home.glob("overwritten/*/b")] == ["mine"]
    assert "No changes" in (await chat.send("/diff")).text


async def test_what_the_user_changes_during_a_turn_is_not_taken_for_the_shells(chat, turn, project):
    (project / "theirs").write_text("old")
    (project / "both").write_text("old\n")

    def user_saves(_):
        (project / "theirs").write_text("mine")
        (project / "both").write_text("old\nmine\n")
        return edit("both", "old", "new")

    await turn("one", call("bash", command="touch made"), user_saves)
    await chat.send("/undo")
    assert {name: content for name, (content, _) in picture(project).items()} == {
        "theirs": b"mine",
        "both": b"old\nmine\n",
    }


async def test_a_file_that_merely_stops_being_ignored_is_not_deleted(chat, turn, project):
    (project / ".gitignore").write_text("data\n")
    (project / "data").write_text("precious")
    await turn("one", call("bash", command="rm .gitignore"))
    await chat.send("/undo")
    assert sorted(picture(project)) == [".gitignore", "data"]


async def test_what_cannot_be_restored_is_named(chat, turn, project):
    (project / "a").write_text("old")
    await turn("one", call("bash", command="rm a"))
    chat.engine.database.history.execute("DELETE FROM contents")
    assert "Could not restore `a`" in (await chat.send("/undo")).text


async def test_undo_never_writes_through_a_link(chat, turn, project, tmp_path):
    (project / "d").mkdir()
    (project / "d/f").write_text("old")
    (outside := tmp_path / "outside").mkdir()
    await turn("one", call("bash", command="rm -r d"))
    (project / "d").symlink_to(outside)
    assert "Left `d`" in (await chat.send("/undo")).text
    await chat.send("/undo force")
    assert not list(outside.iterdir())


async def test_hunks_and_files_are_kept_or_undone_singly(chat, turn, project):
    (project / "my file").write_bytes(LINES.encode())
    edits = [edit("my file", f"line {number}\n", f"LINE {number}\n") for number in (2, 14, 27)]
    await turn("one", *edits, call("write", path="other", content="x"))
    await chat.send("/diff")
    shown = next(event for event in chat.of("view") if event.view.type == "diff")
    actions = {action.label: action.command for action in shown.actions}
    await chat.send(actions["Undo hunk 2"])
    assert (project / "my file").read_bytes().decode() == LINES.replace("line 2\r", "LINE 2\r").replace(
        "line 27", "LINE 27"
    )
    await chat.send("/diff keep my file 1")
    await chat.send("/diff keep other")
    assert (await chat.send("/diff")).text.count("@@ -") == 1
    assert (await chat.send("/diff undo my file 2")).stop_reason == "bad_usage"
    await chat.send("/undo")
    assert (project / "my file").read_bytes().decode() == LINES.replace("line 2\r", "LINE 2\r")
    assert (project / "other").exists()


async def test_an_edit_to_a_buffer_is_undone_in_the_buffer(chat, turn, project, user):
    (project / "a").write_text("disk")
    user.open_buffers[project / "a"] = "unsaved old"
    await turn("one", call("bash", command="true"), edit("a", "old", "new"))
    await chat.send("/undo")
    assert (user.open_buffers[project / "a"], (project / "a").read_text()) == ("unsaved old", "disk")


async def test_a_move_takes_the_conversation_the_files_or_both_and_goes_forward_again(chat, turn, project, user):
    await turn("one", call("write", path="a", content="1"))
    await turn("two", rewrite("a", "2"), call("bash", command="echo two > b"))
    second = picture(project)
    user.will_answer("both")
    await chat.send(f"/tree {chat.id_of('two')}")
    assert picture(project) == {"a": (b"1", 0o644)}
    await turn("three", rewrite("a", "3"), call("write", path="c", content="c"))
    third = picture(project)
    await chat.send(f"/tree {chat.id_of('two done')} conversation")
    assert picture(project) == third
    await chat.send(f"/tree {chat.id_of('two done')} files")
    assert picture(project) == second
    await chat.send(f"/tree {chat.id_of('three done')} files")
    assert picture(project) == third
    assert chat.id_of("two") in chat.session.log.path(chat.session.log.head)


async def test_going_back_past_the_users_own_edit_asks(chat, turn, project):
    await turn("one", call("write", path="a", content="1\n"))
    (project / "a").write_text("1\nmine\n")
    await turn("two", edit("a", "1", "2"))
    assert "Left `a`" in (await chat.send(f"/tree {chat.id_of('one')} both")).text
    assert (project / "a").read_text() == "2\nmine\n"


async def test_a_clone_can_undo_what_the_original_did(chat, turn, project):
    (project / "a").write_text("old")
    await turn("one", rewrite("a", "new"))
    await chat.follow(await chat.send("/clone")).send("/undo")
    assert (project / "a").read_text() == "old"


def test_what_a_command_did_before_a_kill_can_be_undone(model, project):
    (project / "a").write_text("old")
    model.will(call("bash", command="rm a; sleep 600.61; true"))
    with start_loop(project, "run", "go") as process:
        wait_for(lambda: is_running("600.61"))
        process.kill()
    run_loop(project, "run", "--continue", "/undo force")
    assert (project / "a").read_text() == "old"


@pytest.mark.parametrize(
    "command", ["mv data/raw raw && sed -i s/p/P/ raw", "mv data d", "rm .gitignore; echo more >> data/raw"]
)
async def test_the_only_copy_of_an_ignored_file_is_not_deleted(chat, turn, project, command):
    (project / "data").mkdir()
    (project / ".gitignore").write_text("data/\n")
    (project / "data/raw").write_text("precious")
    await turn("one", call("bash", command=command))
    await chat.send("/undo")
    assert [(path.parent.name, path.read_text()) for path in project.rglob("raw")] == [("data", "precious")]


async def test_work_that_a_branch_began_with_stays_when_moving_within_it(chat, turn, project):
    await turn("one", call("write", path="a", content="1"))
    await chat.send("/clear")
    await turn("two", rewrite("a", "2"))
    await turn("three", rewrite("a", "3"))
    for point, content in (("three", "2"), ("two", "1"), ("three done", "3")):
        await chat.send(f"/tree {chat.id_of(point)} both")
        assert (project / "a").read_text() == content


async def test_unsaved_work_on_a_file_that_the_agent_wrote_stops_an_undo(chat, turn, project, user):
    await turn("one", call("write", path="a", content="agent\n") + call("write", path="b", content="agent\n"))
    user.open_buffers |= {project / "a": "agent\nmine\n", project / "b": "agent\n"}
    assert "Deleted `b`" in (await chat.send("/undo")).text
    assert (project / "a").exists()


async def test_a_private_file_comes_back_private(chat, turn, project):
    (project / "diary").touch(0o600)
    await turn("one", call("bash", command="rm diary"))
    await chat.send("/undo")
    assert (project / "diary").stat().st_mode & 0o777 == 0o600


async def test_a_cancelled_turn_can_be_undone(chat, model, project):
    (project / "a").write_text("old")
    model.will(call("bash", command="echo new > a; echo done; sleep 60"))
    chat.start("go")
    await chat.sees("tool_progress")
    await chat.session.queue.cancel()
    await chat.send("/undo")
    assert (project / "a").read_text() == "old"
