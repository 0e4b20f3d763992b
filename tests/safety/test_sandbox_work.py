"""Everyday work in the default mode."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loop_server.safety.sandbox.linux import kernel
from support.hosts import require
from support.shell import picture, python, write_files

TEST_FILE = "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n"


@pytest.fixture
def provide(monkeypatch, home):
    def provide(program, install):
        (home / "bin").mkdir(exist_ok=True)
        (home / "bin" / program).symlink_to(require(program, install))
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")

    return provide


@pytest.fixture
def index(tmp_path):
    """A package index. Its one package, `runner`, lends the tests' own pytest to whoever installs it."""
    folder = tmp_path / "index" / "runner"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "runner-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("runner.pth", sysconfig.get_path("purelib"))
        for name, content in {
            "METADATA": "Metadata-Version: 2.1\nName: runner\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\npytest = pytest:console_main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"runner-1.0.dist-info/{name}", content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def uv_project(project, provide, index, monkeypatch):
    provide("uv", "see https://docs.astral.sh/uv/")
    for name, value in {"DEFAULT_INDEX": index, "PYTHON": sys.executable, "PYTHON_DOWNLOADS": "never"}.items():
        monkeypatch.setenv(f"UV_{name}", value)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    manifest = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    write_files(project, {"pyproject.toml": manifest, "test_it.py": TEST_FILE})


async def test_pytest_needs_no_prompt(shell, project, user):
    write_files(project, {"test_it.py": TEST_FILE, ".env": "A=1"})
    assert "1 passed" in (await shell.run("pytest -q")).text
    assert user.questions == []


@pytest.mark.usefixtures("uv_project")
async def test_uv_run_pytest_needs_no_prompt(shell, project, user):
    subprocess.run(["uv", "add", "-q", "runner"], cwd=project, check=True)
    assert "1 passed" in (await shell.run("uv run pytest -q")).text
    assert user.questions == []


@pytest.mark.usefixtures("uv_project")
async def test_installing_asks_once_for_the_host_and_fills_a_private_cache(shell, user, home, index):
    user.will_answer("always")
    assert "+ runner==1.0" in (await shell.run("uv add runner")).text
    assert "1 passed" in (await shell.run("rm -r .venv && uv run --refresh pytest -q")).text
    assert [question.rules for question in user.questions] == [[f"connect localhost:{index.rpartition(':')[2]}"]]
    assert not (home / ".cache").exists()


async def test_npm_test_needs_no_prompt(shell, project, provide, user, nowhere, monkeypatch):
    provide("node", "apt install nodejs")
    provide("npm", "apt install npm")
    monkeypatch.setenv("npm_config_registry", nowhere)
    test = "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2))"
    write_files(project, {"package.json": json.dumps({"scripts": {"test": "node --test"}}), "a.test.js": test})
    output = await shell.run("npm test")
    assert output.status == "done"
    assert "pass 1" in output.text
    assert user.questions == []


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
async def test_multiprocessing_needs_no_prompt(shell, user, method):
    code = f"import multiprocessing as m; c = m.get_context({method!r})\n"
    code += "print(c.Pool(1).map(abs, [-1]), c.Manager().list())"
    assert ((await shell.run(python(code))).text, user.questions) == ("[1] []", [])


@pytest.mark.parametrize("path", ["s", "/tmp/s"])
@pytest.mark.parametrize("has_landlock", [True, False])
async def test_a_later_command_can_call_a_unix_socket(shell, path, has_landlock, monkeypatch):
    if not has_landlock:
        monkeypatch.setattr(kernel, "landlock_version", lambda: 0)
    serving = f"import socket; s = socket.create_server({path!r}, family=1); print('up'); s.accept()[0].send(b'hello')"
    await shell.run(python(serving), background=True)
    calling = f"import socket; s = socket.socket(1); s.connect({path!r}); print(s.recv(9))"
    assert (await shell.run(python(calling))).text == "b'hello'"


async def test_files_behave_as_they_do_outside(shell, project, tmp_path):
    script = r"""
        umask 002; mkdir -p d/e; echo 1 > d/f; (umask 077; echo 2 > g); ln g h; ln -s d l; echo 3 >> l/f; mkfifo p
        cat p & echo piped > p; wait; touch -d 2001-02-03 g; date -r g +%F; cp -a d d2; install -m 750 g d2/x
        mv d2 d/e; mv g /tmp/g.$$; mv /tmp/g.$$ g2; ln -s missing dangling; echo 4 > dangling; chmod g+s d; mkdir d/s
        rmdir d; mkdir d; rm d; rmdir g2; mv d d/e; echo x > d; echo x > no/f; touch g2/; set -C; echo x > g2; set +C
        flock g2 echo locked; sed -i s/1/one/ d/f; truncate -s 1 missing; tar cf - d | tar xf - -C d/s; rm p
        python -c "import tempfile as t, os; f = t.TemporaryFile(dir='.'); f.write(b'x'); os.fchmod(f.fileno(), 0o600)"
        test -w d/f && echo writable
    """
    (tmp_path / "outside").mkdir()
    arguments = {"cwd": tmp_path / "outside", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    outside = subprocess.run([shutil.which("bash"), "-c", script], **arguments)
    assert (await shell.run(script)).text == outside.stdout.strip()
    assert picture(project) == picture(tmp_path / "outside")
