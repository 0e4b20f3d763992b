"""Freezes a well-used LOOP_HOME, with its project and what loop shows of it, for every later release to open.

Run it once for each new format: `cd tests && python -m support.freeze`. A store holds absolute paths, so it is made,
and opened again, at PLACE in a mount namespace.
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import tarfile
from base64 import b64encode
from pathlib import Path

from PIL import Image

from loop_server.commands.dispatch import perform, submit
from loop_server.engine.cells.notebook import Cell, Notebook
from loop_server.engine.engine import Engine
from loop_server.protocol.methods import GivenImage
from loop_server.store.handles import Handles
from loop_server.store.schema import MIGRATIONS
from loop_server.store.threads import move_thread
from support.driving import Chat, eventually, run_loop
from support.hosts import TEST_PATH, User
from support.model import ModelServer
from support.replies import call, say

FROZEN = Path(__file__).parents[1] / "store" / "frozen"
PLACE = Path("/var/tmp")
HOME, PROJECT = PLACE / "loop", PLACE / "shop"
PRICED = '[models."box/m"]\nprice = { input = 3, output = 15 }\n'


async def work_on_code(chat, model, user):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "teal").save(picture, "PNG")
    model.will(say("Olá 👋", reasoning="A greeting."))
    await chat.send("hello @cart.py", images=[GivenImage(data=b64encode(picture.getvalue()).decode())])
    model.will(call("write", path="abandoned.py", content="x = 1\n"), say("Wrote it."))
    await chat.send("try one way")
    await chat.send("/diff keep")
    await chat.send(f"/tree label {chat.id_of('Wrote it.')} first try")
    model.will(say("A file was written, and then abandoned."))
    await chat.send(f"/tree {chat.id_of('try one way')} conversation summarize")
    await chat.send("!echo typed")
    user.will_answer("always")
    model.will(
        call("todo", items=["[>] add tax"]) + call("remember", fact="Prices are in euros."),
        call("task", prompt="find the rate"),
        say("It is 20%."),
        call("edit", path="cart.py", old_string="tax = 0", new_string="tax = 20"),
        call("bash", command="echo made > log.txt", grants=["network"]),
        say("Added the tax."),
    )
    await chat.send("try another")
    await chat.send("/name tax")
    Handles(chat.session.log).keep("codex", "0199c0de", chat.session.log.head)


async def analyse(engine, model):
    notebook = Notebook(engine, PROJECT, submit, lambda _: None)
    query = "SELECT region, sum(amount) AS revenue FROM sales GROUP BY 1 ORDER BY 1"
    model.will(
        call("define", term="revenue", meaning="the sum of amounts") + call("sql", query=query),
        call("chart", kind="bar", query=query, x="region", y="revenue"),
        say("North leads."),
    )
    await notebook.run(Cell("revenue by region"))
    chat = Chat(engine, notebook.session)
    model.will(say("Revenue was charted."), say("Nothing new."))
    await chat.send("/compact")
    await chat.send("/loop 24h check the sales")
    engine.database.execute("UPDATE loops SET next_fire = since")
    engine.watch(PROJECT, perform)
    await eventually(lambda: engine.database.execute("SELECT 1 FROM runs WHERE result = 'finished'"))
    return chat


async def use_loop(model):
    engine = Engine(user := User())
    coding = Chat(engine, engine.new(PROJECT))
    await work_on_code(coding, model, user)
    move_thread(engine.database, (await analyse(engine, model)).session.id, coding.session.id)
    assert not model.script
    sessions = [session for (session,) in engine.database.execute("SELECT id FROM sessions ORDER BY created")]
    await engine.close()
    return sessions


def shown(run, read, sessions):
    """What a user can see of the store, through `run`, which takes loop's arguments, and `read`."""
    exports = {}
    for session in sessions:
        assert run("run", "--session", session, f"/export jsonl {PLACE}/{session}.jsonl").returncode == 0
        exports[session] = [json.loads(line) for line in read(PLACE / f"{session}.jsonl").splitlines()]
    return {
        "exports": exports,
        "loops": json.loads(run("loops", "--json").stdout),
        "spent": json.loads(run("cost", "--json").stdout)["lifetime"],
    }


def freeze():
    model = ModelServer()
    for folder in (HOME, PROJECT):
        folder.mkdir()
    (HOME / "config.toml").write_text(model.settings("anthropic") + PRICED)
    (PROJECT / "cart.py").write_text("tax = 0\n")
    (PROJECT / "sales.csv").write_text("region,amount\nnorth,7\nsouth,2\n")
    sessions = asyncio.run(use_loop(model))
    seen = shown(lambda *arguments: run_loop(PROJECT, *arguments), Path.read_text, sessions)
    (PLACE / "shown.json").write_text(json.dumps(seen))
    with tarfile.open(FROZEN / f"format-{len(MIGRATIONS)}.tar.xz", "x:xz") as archive:
        for path in (HOME / "store.sqlite", HOME / "history.sqlite", PROJECT, PLACE / "shown.json"):
            archive.add(path, path.relative_to(PLACE))


if __name__ == "__main__":
    if os.environ.get("LOOP_HOME") == str(HOME):
        freeze()
    else:
        box = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", PLACE, "--unshare-net", sys.executable, "-m", __spec__.name]
        subprocess.run(box, env={"PATH": TEST_PATH, "HOME": PLACE / "user", "LOOP_HOME": HOME}, check=True)
