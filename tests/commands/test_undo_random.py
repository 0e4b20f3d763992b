"""After any sequence of commands, edits and saves, an undo takes back the agent's bytes and keeps the user's.

The agent and the user share some files, each writing lines of their own. Every file is also kept as it would be had the
agent done nothing, and after the undo the project must be exactly that.
"""

import os
import random
import shutil
import threading
import time

import pytest

from support.replies import call, say
from support.shell import git, make_repository, picture, write_files

SHARED = ["shared.txt", "src/shared.py", "data/shared.csv"]
AGENTS_OWN = ["a", "src/b", "src/deep/c", "data/d", "data/raw/e", "odd name"]
PLACES = [*AGENTS_OWN, "new", "made/by/agent", "src/deep", "data/raw", "made"]
LINES = 60
EVERYDAY_SEEDS = [*range(8), 412, 456]  # the last two make a folder whose only file goes again


class Story:
    def __init__(self, seed, project, without_agent):
        self.chance = random.Random(seed)
        self.project = project
        self.without_agent = without_agent
        self.lines = {name: self.chance.sample(range(LINES), LINES) for name in SHARED}  # each is written once
        self.saves = 0

    def save(self):
        """The user changes a line of a shared file, or makes a file, in place or as editors do."""
        self.saves += 1
        name = self.chance.choice([*SHARED, f"src/users-{self.saves}"])
        old = f"line {self.lines[name].pop()}\n" if name in SHARED else ""
        new = self.chance.choice([f"user {self.saves}\n", f"user {self.saves}\nand more\n"])
        is_atomic = self.chance.random() < 0.5
        for path in (self.project / name, self.without_agent / name):
            text = path.read_text().replace(old, new) if old else new
            draft = path.with_name("draft") if is_atomic else path
            draft.write_text(text)
            draft.replace(path)

    def command(self):
        one, other = (f"'{self.chance.choice(PLACES)}'" for _ in range(2))
        shared = self.chance.choice(SHARED)
        return self.chance.choice(
            [
                f"rm -rf {one}",
                f"mv -T {one} {other}",
                f"cp -a {one} {other}",
                f"mkdir -p {one}",
                f"mkdir -p $(dirname {one}); head -c {self.chance.choice([1, 300_000])} /dev/urandom > {one}",
                f"echo more >> {one}",
                f"ln -sfn nowhere {one}",
                f"ln {one} {other}",
                f"chmod {self.chance.choice(['700', '755', 'u+x,g+w'])} {one}",
                f"truncate -s 2 {one}",
                f"sed -i 's/^line {self.lines[shared].pop()}$/agent {self.chance.random()}/' {shared}",
                "git add -A && git commit -qm agent",
                f"git rm -rqf {one}",
            ]
        )

    def step(self):
        """Return one reply of the model. The user may save before it, or while its command runs."""
        kind = self.chance.choice(["command", "command", "long command", "edit", "write"])
        commands = "; ".join(self.command() for _ in range(self.chance.randint(1, 3)))
        shared, own = self.chance.choice(SHARED), self.chance.choice(PLACES)

        def reply(_):
            if self.chance.random() < 0.4:
                self.save()
            if kind == "edit":
                old = f"line {self.lines[shared].pop()}\n"
                return call("read", path=shared) + call(
                    "edit", path=shared, old_string=old, new_string=f"edit of {old[5:]}"
                )
            if kind == "write":
                return call("read", path=own) + call("write", path=own, content=str(self.chance.random()))
            if kind == "command":
                return call("bash", command=commands, grants=["git"])
            pause = "sleep .1; touch /tmp/paused; until [ ! -e /tmp/paused ]; do sleep .01; done"
            threading.Thread(target=self.save_during_pause).start()
            return call("bash", command=f"{commands}; {pause}; {self.command()}", grants=["git"])

        return reply

    def save_during_pause(self):
        while not self.paused.exists():
            time.sleep(0.005)
        self.save()
        self.paused.unlink()


def without_git(folder):
    return {name: value for name, value in picture(folder).items() if name.split(os.sep)[0] != ".git"}


@pytest.mark.parametrize(
    "seed", [*EVERYDAY_SEEDS, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 200))]
)
async def test_undo_restores_the_agents_bytes_and_keeps_the_users(model, open_chat, project, tmp_path, user, seed):
    text = "".join(f"line {number}\n" for number in range(LINES))
    make_repository(project, {".gitignore": "data/\n", "a": "tracked"})
    write_files(project, dict.fromkeys(SHARED, text) | {name: os.urandom(200).hex() for name in AGENTS_OWN})
    shutil.copytree(project, tmp_path / "without-agent")
    story, chat = Story(seed, project, tmp_path / "without-agent"), open_chat(allow=["grant git"])
    story.paused = chat.session.workspace.private_tmp / "paused"
    turns = story.chance.randint(1, 3)
    for _ in range(turns):
        model.will(*(story.step() for _ in range(story.chance.randint(2, 5))), say("done"))
        assert (await chat.send("go")).stop_reason == "finished"
        story.save()
    for _ in range(turns):
        await chat.send("/undo")
        story.save()
    assert user.questions == []
    assert without_git(project) == without_git(story.without_agent)
    assert git(project, "log", "--format=%s") == "First\n"
    assert git(project, "ls-files", "--stage") == git(story.without_agent, "ls-files", "--stage")
