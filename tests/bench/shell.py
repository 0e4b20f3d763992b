"""Times commands and undo in a small and a large repository: `python tests/bench/shell.py`."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


from loop_server.store.database import Database
from loop_server.workspace import Workspace
from support.hosts import SYSTEM_PATH, User
from support.shell import Terminal, git, make_repository
from support.workbench import Workbench


async def show(label, action, runs=15, pause=0.0):
    times = []
    for _ in range(runs):
        await asyncio.sleep(pause)
        start = time.perf_counter()
        await action()
        times.append(time.perf_counter() - start)
    print(f"  {label:<44}{statistics.median(times) * 1000:9.1f} ms")


async def bare(*argv, cwd):
    await (await asyncio.create_subprocess_exec(*argv, cwd=cwd, stdout=subprocess.DEVNULL)).wait()


async def time_cancel(shell, bench):
    bench.live_output.clear()
    call = asyncio.create_task(shell.run("trap '' TERM; setsid sleep 60 & echo begun; wait"))
    while not bench.live_output:
        await asyncio.sleep(0.01)
    call.cancel()
    await show("cancel a tree that ignores SIGTERM", partial(asyncio.wait, [call]), runs=1)


async def measure(project, count):
    files = {f"p{n // 500}/m{n // 10}/f{n}.py": f"value = {n}\n" * 250 for n in range(count)}
    make_repository(project, files | {".gitignore": ".env\n"})
    (project / ".env").write_text("A=1\n")
    await asyncio.sleep(2)  # what is newer than this is looked at again each time
    git(project, "gc", "-q")  # as in a clone
    workspace = Workspace.at(project)
    print(f"{count:,} files in {count // 10:,} folders")

    bench = Workbench(workspace, Database(workspace.home), User())
    async with Terminal(bench) as shell:
        await show("first command (which starts the sandbox)", partial(shell.run, "true"), runs=1)
        await show("bare `bash -c true`", partial(bare, "bash", "-c", "true", cwd=project))
        await show("sandboxed `true`", partial(shell.run, "true"))
        await show("sandboxed, changing one file", partial(shell.run, "echo x >> p0/m0/f0.py"))
        making = "mkdir {0}; cd {0}; seq 10000 | xargs touch"
        await show("10,000 new files, with no sandbox", partial(bare, "bash", "-c", making.format("a"), cwd=project), 1)
        await show("10,000 new files", partial(shell.run, making.format("b")), runs=1)
        await show("10,000 new files in node_modules", partial(shell.run, making.format("node_modules")), runs=1)
        await show("remove 10,000 files", partial(shell.run, "rm -r b"), runs=1)
        await bare("rm", "-r", "a", cwd=project)
        await bare("bash", "-c", "head -c 900000000 /dev/urandom > big", cwd=project)
        await show("remove a file of 900 MB", partial(shell.run, "rm big"), runs=1)
        await show("100 MB of output", partial(shell.run, "head -c 100000000 /dev/zero"), runs=3)
        await time_cancel(shell, bench)
        await bare("rm", "-r", "node_modules", cwd=project)
        bench.permissions.mode = "full"
        await show("first unsandboxed command (which copies)", partial(shell.run, "true"), runs=1)
        await show("unsandboxed `true`", partial(shell.run, "true"))
        await time_cancel(shell, bench)


with tempfile.TemporaryDirectory() as scratch:
    os.environ.clear()
    os.environ.update(HOME=f"{scratch}/home", PATH=SYSTEM_PATH)
    Path.home().mkdir()
    (Path.home() / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")
    for size in (100, 50_000):
        asyncio.run(measure(Path(scratch, str(size)), size))
