"""`loop run "fix the failing test"`, from the checkout and from each way to install loop."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.driving import LOOP, run_loop
from support.hosts import download_settings, require
from support.replies import call, say

CHECKOUT = Path(__file__).parents[2]


def fix_the_failing_test(program, model, project):
    require("bwrap", "apt install bubblewrap")
    (project / "money.py").write_text("def total(prices):\n    return max(prices)\n")
    (project / "test_money.py").write_text(
        "import os\nfrom money import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n\n\n"
        "def test_sandboxed():\n    assert not os.path.exists(os.path.expanduser('~/.loop/config.toml'))\n"
    )
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    model.will(
        call("bash", command="pytest -q"),
        call("read", path="money.py"),
        call("edit", path="money.py", old_string="max(prices)", new_string="sum(prices)  # all"),
        call("bash", command="pytest -q"),
        say("Fixed."),
    )
    done = run_loop(project, "run", "fix the failing test", program=program)
    assert (done.returncode, done.stdout) == (0, "Fixed.\n"), done.stderr
    assert "1 failed, 1 passed" in model.last.results[0]
    assert "2 passed" in model.last.results[3]
    assert "sum(prices)" in (project / "money.py").read_text()


def test_from_the_checkout(model, project):
    fix_the_failing_test(LOOP, model, project)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed(model, project, tmp_path, source):
    def run(*command, cwd=tmp_path):
        subprocess.run(command, cwd=cwd, env=os.environ | download_settings(), check=True)

    uv = require("uv", "see https://docs.astral.sh/uv/")
    copy = tmp_path / "copy"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "node_modules"))
    if source == "wheel":
        run(uv, "build", "-q", "--wheel", "--out-dir", tmp_path / "dist", copy)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    else:
        run("sh", "-c", "git init -q && git add . && git commit -qm copy", cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    run(uv, "venv", "-q", "installed")
    run(uv, "pip", "install", "-q", "--python", "installed/bin/python", requirement)
    shutil.rmtree(copy)
    fix_the_failing_test(tmp_path / "installed/bin/loop", model, project)
