"""History costs what changed, stays within its budget, and goes with its session."""

import json
import os
import random
import tracemalloc

from loop_server.store.history import Holder
from support.driving import run_loop
from support.replies import call, say
from support.shell import write_files

MB = 1_000_000


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


async def test_small_edits_of_a_large_file_cost_little(chat, turn, project):
    chance = random.Random(1)
    rows = [f"row {number} {chance.randbytes(16).hex()}\n" for number in range(200_000)]
    write_files(project, {"big.txt": "".join(rows)})
    for number in range(0, 200_000, 20_000):
        editing = call("edit", path="big.txt", old_string=f"row {number} ", new_string=f"changed {number} ")
        await turn("edit", call("read", path="big.txt", limit=1) + editing, call("bash", command="echo x >> big.txt"))
    assert chat.engine.database.history.used_bytes() < 9 * MB
    await chat.send(f"/tree {min(chat.session.log.parents)} files")
    assert (project / "big.txt").read_text() == "".join(rows)


def test_a_large_file_is_kept_and_read_in_constant_memory(database, project):
    with (project / "big").open("wb") as file:
        file.writelines(os.urandom(MB) for _ in range(100))
    tracemalloc.start()
    version = database.history.keep_path(project / "big", Holder("session", 1))
    assert sum(map(len, database.history.chunks_of(version))) == 100 * MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * MB


async def test_damaged_content_is_never_restored(chat, turn, project):
    write_files(project, {"a": "old"})
    await turn("one", call("bash", command="echo new > a"))
    chat.engine.database.history.execute("UPDATE chunks SET data = (SELECT data FROM chunks ORDER BY id DESC)")
    assert "damaged" in (await chat.send("/undo")).text
    assert os.listdir(project) == ["a"]
    assert (project / "a").read_text() == "new\n"


async def test_the_oldest_history_goes_first_and_no_conversation_does(model, settings, open_chat, project):
    settings.write_text(f"max_undo_gb = 0.005\n{settings.read_text()}")
    old, new = open_chat(), open_chat()
    for chat, name in ((old, "a"), (new, "b"), (new, "c")):
        write_files(project, {name: os.urandom(2 * MB)})
        model.will(call("bash", command=f"rm {name}"), say(f"Removed {name}."))
        await chat.send("go")
    assert new.engine.database.history.used_bytes() <= 5 * MB
    assert "no longer kept" in (await old.send("/undo")).text
    assert old.id_of("Removed a.")
    await new.send("/undo")
    await new.send("/undo")
    assert sorted(os.listdir(project)) == ["b", "c"]


def test_deleting_sessions_frees_all_that_they_held(model, project, workspace):
    write_files(project, {"big": os.urandom(8 * MB)})
    model.will(call("bash", command="mv big ~/kept; seq 100000"), say("ok"))
    run_loop(project, "run", "go", stdin=os.urandom(MB).hex().encode())
    run_loop(project, "run", "--continue", "/clone")
    stored = json.loads(run_loop(project, "storage", "--json").stdout)
    assert {part["name"] for part in stored["parts"] if part["bytes"] > MB} == {
        *("Undo history", "Private homes, /tmp and logs", "Long piped input")
    }
    assert [(each["root"], each["sessions"]) for each in stored["projects"]] == [(str(project), 2)]
    assert "The undo budget is 10.0 GB" in run_loop(project, "storage").stdout

    clone, original = (session["id"] for session in json.loads(run_loop(project, "sessions", "--json").stdout))
    run_loop(project, "run", f"/delete {original}")
    assert len(list(workspace.home.glob("attachments/*"))) == 1
    run_loop(project, "run", "--session", clone, "/undo")
    assert (project / "big").stat().st_size == 8 * MB
    run_loop(project, "run", f"/delete {clone}")
    assert size_of(workspace.home) < 0.4 * MB
