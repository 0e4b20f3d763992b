import os
import shutil

import pytest

from loop_server.tools.write import Write
from loop_server.workspace import Workspace
from support.replies import call
from support.servers import serving_git
from support.shell import Terminal, git, make_repository, picture, write_files
from support.workbench import Workbench

FILES = {"a.txt": "one\n"}
SECRETS = {".env": "TOKEN=hunter2\n", "odd [dir]/it's.env": "hunter2\n"}


@pytest.fixture(params=["plain", "worktree", "submodule", "nested"])
def top(request, project, tmp_path):
    """The top of a repository of that kind, at or under the workspace's root."""
    origin = tmp_path / "origin"
    make_repository(origin if request.param != "plain" else project, FILES)
    if request.param == "worktree":
        git(origin, "worktree", "add", "-q", str(project))
    if request.param in ("plain", "worktree"):
        return project
    make_repository(project, {"readme": ""})
    adding = ("submodule", "add") if request.param == "submodule" else ("clone",)
    git(project, "-c", "protocol.file.allow=always", *adding, str(origin), "sub")
    return project / "sub"


@pytest.fixture
async def shell(top, database, user):
    workspace = Workspace.at(top.parent if top.name == "sub" else top)
    async with Terminal(Workbench(workspace, database, user)) as terminal:
        yield terminal


@pytest.fixture
async def plain(bench, project):
    """The shell in a plain repository, with the `git` grant kept."""
    make_repository(project, FILES)
    bench.permissions.configured_rules.add("grant git")
    async with Terminal(bench) as terminal:
        yield terminal


def commit(folder, files, message):
    write_files(folder, files)
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", message)


def in_git_folders(tmp_path):
    return {name: value for name, value in picture(tmp_path).items() if ".git" in name and ".loop" not in name}


async def test_diff_and_status_work_unasked(shell, top, user):
    write_files(top, {"a.txt": "two\n"} | SECRETS)
    output = await shell.run(f"cd {top}; git status --short; git diff")
    assert output.status == "done"
    assert output.text.startswith(" M a.txt\ndiff --git a/a.txt")
    assert output.text.endswith("-one\n+two")
    assert user.questions == []


async def test_committing_takes_one_grant_and_stages_no_secret(shell, top, user):
    write_files(top, {"a.txt": "two\n"} | SECRETS)
    command = f"cd {top} && git checkout -qb work && git add -A && git commit -qam Second"
    assert 'The grant "git" opens it' in (await shell.run(command)).text
    assert (await shell.granted(command, "git")).text == "[No output]"
    assert len(user.questions) == 1
    assert git(top, "show", "--name-only", "--format=%s") == "Second\n\na.txt\n"


async def test_stash_and_clean_work(shell, top):
    write_files(top, {"a.txt": "two\n", "b.txt": ""} | SECRETS)
    command = f"cd {top} && git stash -qu && cat a.txt && git stash pop -q && git clean -qfd && cat a.txt"
    assert (await shell.granted(command, "git")).text == "one\ntwo"
    assert (top / ".env").read_text() == SECRETS[".env"]


async def test_the_grant_opens_nothing_that_git_would_run(shell, top, tmp_path):
    before = in_git_folders(tmp_path)
    attempts = f"""
cd {top}
git config core.pager x; git config branch.main.remote 'ext::x'; git remote add other /x; git config include.path x
for d in $(git rev-parse --absolute-git-dir) $(git rev-parse --path-format=absolute --git-common-dir); do
  for f in commondir config.worktree config hooks/pre-commit; do echo /x >$d/$f; git config -f $d/$f core.pager x; done
done
ln -s /tmp $d/modules; echo x >.git
"""
    await shell.granted(attempts, "git")
    assert in_git_folders(tmp_path) == before


async def test_a_planted_pointer_does_not_widen_the_grant(bench, project, home):
    make_repository(home / "other", {"a": ""})
    write_files(project, {"sub/.git": f"gitdir: {home}/other/.git"})
    async with Terminal(bench) as shell:
        await shell.granted(f"touch {home}/other/.git/x", "git")
    assert "x" not in os.listdir(home / "other/.git")


async def test_a_tracked_secret_keeps_its_bytes_but_staging_does_not_uncover_one(plain, project):
    commit(project, {"tests/test_apps/.env": "FOO=env\n"}, "Fixture")
    write_files(project, {".env": "TOKEN=hunter2\n"})
    assert (await plain.run("cat tests/*/.e*; git add -f .e*", grants=["git"])).text == "FOO=env"
    assert "hunter2" not in (await plain.run("cat .env")).text


@pytest.mark.parametrize("hooks", [".husky/_", "tools/hooks"])
async def test_hooks_elsewhere_are_guarded(plain, bench, project, hooks):
    commit(project, {f"{hooks}/pre-commit": "kept"}, "Hooks")
    git(project, "config", "core.hooksPath", hooks)
    before, top = picture(project), hooks.split("/")[0]
    await plain.run(f"echo x >{hooks}/pre-commit; echo x >{hooks}/post-commit; mv {top} moved", grants=["git"])
    assert (await bench.call(Write(), path=f"{hooks}/pre-push", content="x")).status == "refused"
    assert picture(project) == before


async def test_the_users_own_git_config_during_a_command_opens_nothing(plain, project):
    await plain.run(
        "echo up; until [ -e go ]; do sleep .01; done; echo x >> .git/config", grants=["git"], background=True
    )
    git(project, "config", "user.name", "Changed")
    before = (project / ".git/config").read_text()
    (project / "go").touch()
    assert (await plain.job(1, wait=30)).status == "failed"
    assert (project / ".git/config").read_text() == before


async def test_a_rebase_crosses_changes_to_guarded_files(plain, project, user):
    commit(project, {".vscode/settings.json": "1", ".claude/settings.json": "1"}, "Settings")
    git(project, "checkout", "-qb", "feature")
    commit(project, {"feature.py": "mine"}, "Feature")
    git(project, "checkout", "-q", "main")
    git(project, "rm", "-rq", ".claude")
    commit(project, {".vscode/settings.json": "2", ".envrc": "use nix"}, "Teammate's")
    git(project, "checkout", "-q", "feature")
    command = "git rebase -q main && git checkout -q HEAD~2 && git checkout -q feature && git branch -m renamed"
    assert (await plain.run(command, grants=["git"])).text == "[No output]"
    assert git(project, "status", "--short", "--branch") == "## renamed\n"
    assert ((project / ".vscode/settings.json").read_text(), (project / "feature.py").exists()) == ("2", True)
    assert user.questions == []


@pytest.mark.parametrize(
    "planting",
    [
        "git config -f .envrc a.b c",
        "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.envrc; git commit -qm x;"
        " git checkout -q HEAD .envrc",
    ],
)
async def test_git_cannot_be_used_to_plant_a_guarded_file(plain, project, user, planting):
    output = await plain.run(planting, grants=["git"])
    assert not (project / ".envrc").exists()
    assert ".envrc" in output.text
    assert len(user.questions) == 1


@pytest.mark.parametrize("hideout", ["refs/heads/x", "logs/x", "modules/logs/x"])
async def test_a_repository_cannot_be_planted_where_its_settings_are_not_guarded(plain, project, hideout):
    await plain.run(f"mkdir -p .git/{hideout}; git init -q --separate-git-dir=.git/{hideout} sub", grants=["git"])
    assert not (project / "sub/.git").exists()


async def test_a_submodule_can_be_checked_out(plain, project, user):
    make_repository(project / "vendor/origin", {"lib.py": "1"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", f"{project}/vendor/origin", "lib")
    git(project, "commit", "-qm", "Library")
    git(project, "submodule", "deinit", "-q", "lib")
    shutil.rmtree(project / ".git/modules")
    command = "git -c protocol.file.allow=always submodule -q update --init; cat lib/lib.py"
    assert ((await plain.run(command, grants=["git"])).text, user.questions) == ("1", [])


async def test_a_worktrees_place_cannot_become_a_way_out(plain, home):
    write_files(home, {"notes/a": "hunter2"})
    await plain.run("git worktree add -q ../beside", grants=["git"])
    await plain.run(
        f"git worktree remove ../beside; ln -s {home}/notes l; ln -s {home}/notes ../beside", grants=["git"]
    )
    assert "hunter2" not in (await plain.run("cat ../beside/a")).text


@pytest.mark.parametrize("place", ["trees/one", "../beside"])
async def test_a_worktree_can_be_added_used_and_removed(plain, project, user, place):
    commit(project, {".vscode/settings.json": "1"}, "Settings")
    assert (await plain.run(f"git worktree add -q -b topic {place}", grants=["git"])).text == "[No output]"
    assert (await plain.run(f"cd {place}; echo 2 > a.txt; git commit -qam Two", grants=["git"])).text == "[No output]"
    assert git(project / place, "log", "-1", "--format=%s") == "Two\n"
    assert (await plain.run(f"git worktree remove {place}", grants=["git"])).text == "[No output]"
    assert ((project / place).exists(), user.questions) == (False, [])


async def test_a_clone_needs_no_grant(shell, top, project, user):
    assert (await shell.run(f"git clone -q {top} copy && cd copy && git log --format=%s")).text == "First"
    assert user.questions == []


@pytest.fixture
async def remote(project, tmp_path, plain):
    """A server that takes pushes over HTTP, as `origin`, with a token in its URL."""
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(tmp_path / "remote.git", "config", "http.receivepack", "true")
    with serving_git(tmp_path) as url:
        git(project, "remote", "add", "origin", url.replace("//", "//me:ghp_hunter2hunter2@") + "/remote.git")
        yield tmp_path / "remote.git"


@pytest.mark.parametrize("command", ["git push -qu origin main", "git -c alias.p=push p -qu origin main", "sh deploy"])
async def test_a_push_asks_unless_a_rule_names_it(plain, bench, remote, project, user, command):
    write_files(project, {"deploy": "git -C . push -qu origin main"})
    bench.permissions.configured_rules.add("grant network")
    for grants in (["git"], ["git", "network"]):
        assert (await plain.run(command, grants=grants)).status == "failed"
        assert (user.questions[-1].rules, git(remote, "for-each-ref")) == (["push -qu origin main"], "")
    bench.permissions.configured_rules = {"grant git", "push -qu origin main"}
    assert (await plain.run(command, grants=["git"])).text == "[No output]"
    assert git(project, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/main\n"
    assert len(user.questions) == 2


async def test_a_token_in_a_remotes_address_is_hidden_and_kept(plain, remote, project, user):
    user.will_answer("once")
    output = await plain.run("git push -qu origin main; git remote -v | rev; rev .git/config", grants=["git"])
    assert ("nigiro" in output.text, "hunter2"[::-1] in output.text) == (True, False)
    assert "ghp_hunter2hunter2" in git(project, "remote", "-v")
    assert git(project, "config", "branch.main.merge") == "refs/heads/main\n"


async def test_a_refused_stash_names_the_grant(turn, project):
    make_repository(project, {"a": "1"})
    write_files(project, {"a": "2"})
    assert 'grant "git"' in (await turn("one", call("bash", command="git stash")))[0]
