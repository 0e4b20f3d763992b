"""Whatever runs without a question can be undone exactly, and an undo takes back nothing of anyone else's."""

import asyncio
import os
import sqlite3
from contextlib import closing
from subprocess import PIPE

import pytest

from support.driving import eventually
from support.replies import call, say
from support.shell import git, make_repository, picture, python, write_files

NUMBERED = "".join(f"line {number}\n" for number in range(1, 41))


def bash(command, *grants, **more):
    return call("bash", command=command, grants=list(grants), **more)


def git_state(project):
    """All that git knows, as a user can see it. It also checks that no object is missing."""
    git(project, "fsck", "--full")
    commands = ("for-each-ref", "stash list", "status --short --branch", "ls-files --stage", "reflog --all")
    return [git(project, *command.split()) for command in commands]


def files_of(project):
    return {name: value for name, value in picture(project).items() if not name.startswith(".git/")}


def rows_in(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return database.execute("SELECT count(*) FROM t").fetchone()[0]


def inserting(rows, ending):
    return python(
        "import os, sqlite3; db = sqlite3.connect('db.sqlite3'); db.execute('PRAGMA journal_mode = WAL');"
        "db.execute('CREATE TABLE IF NOT EXISTS t (x)');"
        f"db.executemany('INSERT INTO t VALUES (?)', [('x' * 500,)] * {rows}); db.commit(); {ending}"
    )


@pytest.fixture
def git_is_granted(model, settings):
    settings.write_text(f'allow = ["grant git"]\n{settings.read_text()}')


@pytest.mark.parametrize(
    "command",
    [
        "git clean -qfdx",
        "rm -rf data big.bin db.sqlite3 empty",
        "for f in data/*/* big.bin db.sqlite3; do echo x > $f; done",
        "truncate -s 3 big.bin; chmod 400 data/raw/a.csv; chmod 500 data/raw; mv data moved",
        "ln -s /etc/hosts link; cp -a link copy; mv copy db.sqlite3; mv data/raw data/old; ln -s old data/raw",
        "tar cf /tmp/all.tar data && rm -r data && mkdir other && tar xf /tmp/all.tar -C other && cp -a other data",
        "mv data node_modules; rm -r node_modules; mkfifo pipe; rmdir empty; touch empty",
        python("import mmap; f = open('big.bin', 'r+b'); mmap.mmap(f.fileno(), 0)[5:9] = b'oops'"),
        "(cd data/raw && echo x >> /proc/self/cwd/a.csv && { echo y > /dev/stdout; } >> ../../db.sqlite3)",
    ],
)
async def test_ignored_and_large_files_come_back(chat, turn, project, user, command):
    make_repository(project, {".gitignore": "*\n", "app.py": ""})
    write_files(
        project, {"data/raw/a.csv": "1,2\n", "db.sqlite3": os.urandom(9000), "big.bin": os.urandom(6000) * 10_000}
    )
    (project / "data/raw/a.csv").chmod(0o640)
    (project / "empty").mkdir(0o750)
    before = picture(project)
    await turn("before", call("write", path="earlier", content="stays"))
    assert await turn("destroy", bash(command)) == ["[No output]"]
    after = picture(project)
    outcome = await chat.send("/undo")
    assert picture(project) == before | {"earlier": (b"stays", 0o644)}
    await chat.send(outcome.text.split("`")[-2])
    assert picture(project) == after
    assert user.questions == []


async def test_a_file_that_a_command_made_unreadable_comes_back(chat, turn, project):
    write_files(project, {"a": "old"})
    await turn("one", bash("echo new > a; chmod 0 a"))
    await chat.send("/undo")
    assert picture(project) == {"a": (b"old", 0o644)}


async def test_only_what_a_tool_rebuilds_is_exempt(chat, turn, project):
    make_repository(project, {"node_modules/patched/index.js": "tracked"})
    write_files(
        project, {"node_modules/x/a.js": "", "venv/pyvenv.cfg": "", "env/prod.yaml": "1", "target/list.csv": "2"}
    )
    await turn("one", bash("rm -r node_modules venv env target"))
    await chat.send("/undo")
    restored = {name for name in files_of(project) if (project / name).is_file()}
    assert restored == {"node_modules/patched/index.js", "env/prod.yaml", "target/list.csv"}


async def test_a_folder_of_the_users_cannot_be_made_exempt_unasked(turn, project, user):
    write_files(project, {"env/prod.yaml": "1"})
    await turn("one", bash("touch env/pyvenv.cfg"))
    assert "for good" in user.questions[0].title
    assert os.listdir(project / "env") == ["prod.yaml"]


@pytest.mark.parametrize("answer", ["once", "refuse"])
async def test_what_does_not_fit_the_budget_asks_first(model, settings, open_chat, project, user, answer):
    settings.write_text(f"max_undo_gb = 0.001\n{settings.read_text()}")
    write_files(project, {"huge": os.urandom(2_000_000)})
    chat = open_chat()
    model.will(call("write", path="a", content="1"), say("ok"), bash("rm huge"), say("ok"))
    await chat.send("first")
    user.will_answer(answer)
    await chat.send("second")
    assert user.questions[0].title.startswith("Change huge for good")
    assert (project / "huge").exists() == (answer == "refuse")
    if answer == "once":
        told = (await chat.send("/undo")).text
        assert "No copy was kept of huge" in told
        assert (project / "a").exists()
        await chat.send("/undo")
        assert not (project / "a").exists()


@pytest.mark.parametrize("ending", ["db.close()", "os._exit(0)"], ids=["closed", "left open"])
async def test_a_database_and_its_log_go_back_together(chat, turn, project, ending):
    make_repository(project, {".gitignore": "db.sqlite3\n"})
    await turn("one", bash(inserting(50, "os._exit(0)")))
    await turn("two", bash(inserting(5000, ending)))
    await chat.send("/diff undo db.sqlite3-wal")
    assert rows_in(project / "db.sqlite3") == 50


@pytest.mark.parametrize("users_ending", ["db.close()", "os._exit(0)"], ids=["closed", "left open"])
@pytest.mark.parametrize("ending", ["db.close()", "os._exit(0)"], ids=["closed", "left open"])
async def test_a_database_that_the_user_has_used_since_is_never_half_restored(
    chat, turn, project, ending, users_ending
):
    await turn("one", bash(inserting(50, ending)))
    await turn("two", bash(inserting(100, ending)))
    await (await asyncio.create_subprocess_shell(inserting(7, users_ending), cwd=project)).wait()
    before = picture(project)
    assert "may hold work of yours" in (await chat.send("/undo")).text
    assert picture(project) == before
    await chat.send("/undo force")
    assert rows_in(project / "db.sqlite3") == 50


async def test_saves_during_a_long_command_stay(chat, model, open_chat, project, user):
    write_files(project, dict.fromkeys(["users", "others", "both", "before"], NUMBERED))
    command = "sed -i 's/^line 2$/agent/' both; echo begun; until [ -e go ]; do sleep .01; done"
    model.will(bash(f"{command}; sed -i 's/^line 2$/agent/' before"))
    running = chat.start("long")
    await chat.sees("tool_progress")
    await asyncio.sleep(0.2)
    model.will(call("read", path="others") + call("write", path="others", content="second"), say("ok"), say("ok"))
    await open_chat().send("in a second conversation")
    write_files(
        project, {"users": "mine", "both": (project / "both").read_text() + "mine\n", "before": NUMBERED + "mine\n"}
    )
    write_files(project, {"new": "mine", "go": ""})
    await running
    await chat.send("/undo")
    expected = {"users": "mine", "others": "second", "new": "mine", "go": ""}
    expected |= dict.fromkeys(["both", "before"], NUMBERED + "mine\n")
    assert {path.name: path.read_text() for path in project.iterdir()} == expected
    assert user.questions == []


@pytest.mark.parametrize("is_atomic", [False, True])
async def test_a_save_into_a_file_that_a_command_holds_open_asks(chat, model, project, is_atomic):
    write_files(project, {"log": "old\n"})
    model.will(bash("exec 3>>log; echo agent >&3; echo begun; until [ -e go ]; do sleep .01; done"), say("ok"))
    running = chat.start("long")
    await chat.sees("tool_progress")
    (project / ("draft" if is_atomic else "log")).write_text("old\nagent\nmine\n")
    if is_atomic:
        (project / "draft").replace(project / "log")
    await asyncio.sleep(0.2)
    (project / "go").touch()
    await running
    assert "Left `log`" in (await chat.send("/undo")).text
    assert (project / "log").read_text().endswith("mine\n")


async def test_an_unconfined_command_can_be_undone_but_asks_whose_the_changes_are(model, open_chat, project, user):
    make_repository(project, {".gitignore": "data\n", "a": "1"})
    write_files(project, {"data/only.csv": "precious"})
    before, chat = picture(project), open_chat(mode="full")
    model.will(bash("git clean -qfdx; echo 2 > a; git commit -qam second"), say("ok"))
    await chat.send("go")
    user.will_answer("overwrite")
    await chat.send("/undo")
    assert "may hold changes of yours" in user.questions[0].title
    assert before.items() <= picture(project).items()
    assert git(project, "log", "--format=%s") == "First\n"


async def test_what_a_background_command_does_between_turns_is_undone_with_its_turn(chat, turn, project):
    write_files(project, {"a": "old"})
    await turn("one", bash("echo up; until [ -e go ]; do sleep .01; done; rm a; exec sleep 600 > log", background=True))
    (project / "go").touch()
    await eventually((project / "log").exists)
    assert "Stopped" in (await chat.send("/undo")).text
    assert {path.name: path.read_text() for path in project.iterdir()} == {"a": "old", "go": ""}


@pytest.fixture
def history(project):
    """A feature branch with a stash and unstaged work, a little behind main."""
    make_repository(project, {"app.py": NUMBERED})
    git(project, "branch", "feature")
    write_files(project, {"team/new.py": "theirs"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Teammate's")
    git(project, "checkout", "-qb", "spike")
    git(project, "commit", "-qm", "Only here", "--allow-empty")
    git(project, "checkout", "-q", "feature")
    write_files(project, {"own.py": "1"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Own")
    write_files(project, {"own.py": "stashed"})
    git(project, "stash", "-q")
    write_files(project, {"notes": "untracked"})


@pytest.mark.usefixtures("git_is_granted", "history")
@pytest.mark.parametrize(
    "command",
    [
        "git merge -q main",
        "git rebase -q main",
        "git branch -qD spike; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git checkout -q main && git branch -m feature renamed && git reset -q --hard HEAD~",
        "echo 2 > own.py; git add -A; git commit -q --amend --no-edit; git tag v1",
        "rm -rf .git",
    ],
)
async def test_gits_history_goes_back_with_the_files(chat, turn, project, user, command):
    before = git_state(project), files_of(project)
    assert await turn("one", bash(command, "git")) == ["[No output]"]
    if command != "rm -rf .git":  # an editor does this all the time, and it rewrites the index
        os.utime(project / "app.py", (1, 1))
        git(project, "status")
    assert "git's own state changed" in (await chat.send("/diff")).text
    await chat.send("/undo")
    assert (git_state(project), files_of(project)) == before
    assert user.questions == []
    assert "No changes" in (await chat.send("/undo")).text


@pytest.mark.usefixtures("git_is_granted", "history")
@pytest.mark.parametrize("users_move", ["commit -q --allow-empty -m Mine", "checkout -q spike"])
async def test_files_do_not_go_back_without_the_commit_that_holds_them(chat, turn, project, users_move):
    await turn("one", bash("git merge -q main", "git"))
    git(project, *users_move.split())
    before = git_state(project), files_of(project)
    assert "Left `.git`" in (await chat.send("/undo")).text
    assert (git_state(project), files_of(project)) == before


@pytest.mark.usefixtures("git_is_granted")
async def test_a_new_repository_goes_whole(chat, turn, project):
    await turn("one", bash("git init -q && touch a"), bash("git add . && git commit -qm first", "git"))
    assert git(project, "log", "--format=%s") == "first\n"
    await chat.send("/undo")
    assert os.listdir(project) == []


@pytest.mark.usefixtures("git_is_granted", "history")
async def test_looking_at_git_is_no_change(chat, turn, project):
    os.utime(project / "app.py", (1, 1))
    await turn("one", bash("git update-index --refresh; git diff", "git"))
    assert "No changes" in (await chat.send("/diff")).text


@pytest.mark.parametrize(
    "step",
    [
        call("read", path="lib/a.py") + call("edit", path="lib/a.py", old_string="old", new_string="new"),
        *(bash(f"cd {folder}; echo new >> a.py") for folder in ("lib", "node_modules")),
        bash("chmod +x lib/a.py node_modules/a.py; truncate -s 0 lib/a.py; touch node_modules/a.py"),
    ],
)
async def test_a_hard_linked_file_changes_here_alone(turn, project, tmp_path, step):
    write_files(tmp_path, {"cache/a.py": "old\n"})
    for folder in ("lib", "node_modules"):
        (project / folder).mkdir()
        os.link(tmp_path / "cache/a.py", project / folder / "a.py")
    before, modified = picture(project), (tmp_path / "cache/a.py").stat().st_mtime_ns
    await turn("one", step)
    assert picture(project) != before
    assert picture(tmp_path / "cache") == {"a.py": (b"old\n", 0o644)}
    assert (tmp_path / "cache/a.py").stat().st_mtime_ns == modified


@pytest.mark.parametrize("where", ["disk", "buffer"])
async def test_a_hunk_is_undone_around_what_the_user_has_typed(chat, turn, project, user, where):
    path = project / "a.py"
    path.write_text(NUMBERED)
    await turn("one", bash("sed -i 's/^line 2$/two/; s/^line 20$/twenty/' a.py"))
    typed = "top\n" + path.read_text().replace("line 31\n", "mine\n")
    if where == "disk":
        path.write_text(typed)
    else:
        user.open_buffers[path] = typed

    def text():
        return user.open_buffers.get(path) or path.read_text()

    shown = (await chat.send("/diff")).text
    assert (shown.count("@@ -"), "+mine" in shown) == (2, False)
    await chat.send("/diff undo a.py 1")
    assert text() == typed.replace("two\n", "line 2\n")
    await chat.send("/undo")
    assert text() == "top\n" + NUMBERED.replace("line 31\n", "mine\n")
    assert path.read_text() == (text() if where == "disk" else NUMBERED)
    assert user.questions == []
    assert "No changes" in (await chat.send("/diff")).text


async def test_a_commands_change_leaves_the_disk_under_an_unsaved_buffer(chat, turn, project, user):
    path = project / "a.py"
    path.write_text(NUMBERED)
    user.open_buffers[path] = NUMBERED + "unsaved\n"
    editing = call("read", path="a.py") + call("edit", path="a.py", old_string="line 30\n", new_string="edited\n")
    await turn("one", bash("sed -i 's/^line 2$/sed/' a.py"), editing)
    assert "Keep or undo the whole file" in (await chat.send("/diff keep a.py 1")).detail
    await chat.send("/undo")
    assert (path.read_text(), user.open_buffers[path]) == (NUMBERED, NUMBERED + "unsaved\n")
    assert user.questions == []


async def test_a_build_is_one_entry_beside_the_work(chat, turn, project):
    make_repository(project, {".gitignore": "dist\n", "src/a.js": "1"})
    await turn("one", bash("echo 2 > src/a.js; mkdir -p dist/x; for n in $(seq 60); do echo $n > dist/x/$n.js; done"))
    await chat.send("/diff")
    diffs = [event for event in chat.of("view") if event.view.type == "diff"]
    assert [event.view.path for event in diffs] == ["src/a.js", "dist"]
    assert "60 files written" in diffs[1].view.diff
    await chat.send(diffs[1].actions[1].command)
    assert ((project / "dist").exists(), (project / "src/a.js").read_text()) == (False, "2\n")


async def test_a_dotfiles_repository_does_not_make_the_home_folder_the_workspace(model, open_chat, home, user):
    make_repository(home, {".vimrc": ""})
    write_files(home, {"Documents/thesis": "precious", "proj/a": ""})
    model.will(bash("rm -rf ~/Documents ../Documents") + call("write", path="../Documents/new", content=""), say("ok"))
    chat = open_chat(folder=home / "proj", mode="auto")
    await chat.send("go")
    assert chat.session.workspace.root == home / "proj"
    assert os.listdir(home / "Documents") == ["thesis"]


@pytest.mark.parametrize("users_move", ["checkout -qb mine", "branch -m renamed"])
async def test_a_merges_files_stay_while_head_holds_the_merge(model, open_chat, project, users_move):
    make_repository(project, {"app.py": ""})
    git(project, "branch", "feature")
    write_files(project, {"team.py": "theirs"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Teammate's")
    git(project, "checkout", "-q", "feature")
    chat = open_chat(allow=["grant git"])
    model.will(bash("git merge -q main", "git"), say("ok"))
    await chat.send("go")
    git(project, *users_move.split())
    await chat.send("/undo")
    assert git(project, "status", "--short") == ""


async def test_a_branch_that_git_has_packed_is_named_and_its_turn_stays(model, open_chat, project):
    make_repository(project, {"app.py": ""})
    chat = open_chat(allow=["grant git"])
    model.will(bash("git branch agents; echo new > new", "git"), say("ok"))
    await chat.send("go")
    git(project, "gc", "-q")
    assert "git has since packed it" in (await chat.send("/undo")).text
    assert (project / "new").exists()
    await chat.send("/diff keep .git")
    await chat.send("/undo")
    assert (git(project, "branch", "--list", "agents"), (project / "new").exists()) == ("  agents\n", False)


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_a_database_is_not_replaced_under_a_program_that_has_it_open(chat, turn, project, journal):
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
    assert "has the database open" in (await chat.send("/undo force")).text
    await server.communicate(b"\n")
    assert server.returncode == 0
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM t").fetchone() == (1501,)
