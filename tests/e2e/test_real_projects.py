"""Projects from the package registries behave in the sandbox as they do outside it."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from loop_server.protocol.questions import Answer
from support.driving import wait_for
from support.hosts import User, download_settings, require
from support.replies import call, say
from support.shell import git, make_repository, write_files

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

COMMAND_SECONDS = 300
REGISTRIES = {"connect pypi.org", "connect files.pythonhosted.org", "connect registry.npmjs.org"}
PYTEST = "pytest==8.4.2"
# Each project's pinned release, and what its tests need.
PYTHON_PROJECTS = {
    "flask": ("3.1.2", "asgiref==3.9.1 python-dotenv==1.1.1 click==8.2.1 werkzeug==3.1.3"),
    "click": ("8.2.1", ""),
    "filelock": ("3.19.1", "pytest-asyncio==1.1.0 pytest-mock==3.14.1 pytest-timeout==2.4.0 virtualenv==20.34.0"),
}
# These tests of click's race with their pager, and fail now and then outside loop too.
UNSTEADY = "test_echo_via_pager and (test5 or test6)"
NODE_PROJECTS = {
    "resolve": (
        "1.22.10",
        {"tape": "5.9.0", "array.prototype.map": "1.0.7", "object-keys": "1.1.1", "semver": "6.3.1"}
        | {"copy-dir": "1.3.0", "mkdirp": "0.5.6", "mv": "2.1.1", "rimraf": "2.7.1", "tmp": "0.0.31", "tap": "0.4.13"},
        # The files that are left out crash outside loop too.
        "npx tape $(ls test/*.js | grep -vE 'symlinks|pathfilter|resolver')",
    ),
    "@fastify/static": (
        "8.1.1",
        {"fastify": "5.2.1", "@fastify/compress": "8.0.1", "concat-stream": "2.0.0"}
        | {"pino": "9.6.0", "proxyquire": "2.1.3"},
        "node --test --test-reporter=tap test/*.test.js",
    ),
}
PNPM_VERSIONS = ("10.18.0", "12.31.0")
VITE, TSX = "6.3.6", "4.20.5"
CHROMIUM_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    "--no-proxy-server",  # A proxy would resolve the names of Google's hosts for it.
)


class Developer(User):
    """Answers "always" to the rules that it expects, and refuses all others."""

    def __init__(self):
        super().__init__()
        self.expected = set(REGISTRIES)

    async def ask(self, session_id, question):
        self.questions.append(question)
        return Answer(choice="always" if self._expects(question) else "refuse")

    @property
    def unexpected(self):
        return [question.title for question in self.questions if not self._expects(question)]

    def _expects(self, question):
        return question.type == "approval" and self.expected.issuperset(question.rules)


@pytest.fixture
def user():
    return Developer()


@pytest.fixture
def project(home):
    """It lies in the home folder, as most projects do."""
    folder = home / "code" / "project"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture(autouse=True)
def installers(home, monkeypatch):
    """Puts uv and Node on PATH, and lets them reach the registries."""
    require("bwrap", "apt install bubblewrap")
    programs = home / ".local" / "bin"
    programs.mkdir(parents=True)
    for name in ("uv", "node", "npm", "npx"):
        (programs / name).symlink_to(os.path.realpath(require(name, "run .ci/install")))
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    for name, value in download_settings().items():
        monkeypatch.setenv(name, value)
    if "SSL_CERT_FILE" in os.environ:
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", os.environ["SSL_CERT_FILE"])
    (home / ".npmrc").write_text("audit=false\nfund=false\nupdate-notifier=false\n")


@pytest.fixture
def inside(chat, model):
    """Runs a turn in which the model calls `bash` once, and returns what the model was told."""

    async def inside(command, **arguments):
        model.will(call("bash", command=command, timeout=COMMAND_SECONDS, **arguments), say("Done."))
        assert (await chat.send("Go on.")).stop_reason == "finished"
        result = model.last.results[-1]
        assert not re.search(r"\[(Exit code|Stopped after|Job \d+ has ended|The sandbox failed)", result), result
        return result

    return inside


def outside(folder, command):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=COMMAND_SECONDS,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def check_out(download, folder, ignored):
    """Commit the contents of the archive that a command downloads, and return a clone to run outside loop."""
    downloads = folder.with_name("downloads")
    downloads.mkdir()
    outside(downloads, download)
    [archive] = downloads.glob("*gz")
    with tarfile.open(archive) as contents:
        contents.extractall(downloads / "unpacked", filter="data")
    [top] = (downloads / "unpacked").iterdir()
    shutil.copytree(top, folder, dirs_exist_ok=True)
    make_repository(folder, {".gitignore": "".join(f"{pattern}\n" for pattern in ignored)})
    git(folder.parent, "clone", "-q", folder.name, "twin")
    return folder.with_name("twin")


def pytest_results(folder):
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {
        f"{case.get('classname')}::{case.get('name')}".replace(str(folder), ""): [part.tag for part in case] or "passed"
        for case in cases
    }


def tap_results(folder):
    text = (folder / "results.tap").read_text().replace(str(folder), "")
    assert "\n# tests " in text, "the suite stopped early"
    return re.findall(r"^ *((?:not )?ok) \d+ (.*)", text, re.MULTILINE)


def free_port():
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return trial.getsockname()[1]


def is_listening(port):
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


def curl_when_ready(url):
    return f"curl -fsS --retry 30 --retry-delay 1 --retry-all-errors {url}"


def files_in(folder):
    """Return the content and mode of each file, apart from installed packages and git's objects."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    names = (str(path.relative_to(folder)) for path in paths)
    return {
        name: ((folder / name).read_bytes(), (folder / name).stat().st_mode)
        for name in names
        if not name.startswith(("node_modules/", ".git/objects/"))
    }


@pytest.mark.parametrize(("name", "installer"), [("flask", "pip"), ("click", "uv"), ("filelock", "uv")])
async def test_a_python_suite_has_the_same_results(inside, project, user, name, installer):
    version, needs = PYTHON_PROJECTS[name]
    download = f"uv tool run -q pip==25.2 download -q --no-deps --no-binary {name} {name}=={version}"
    twin = check_out(download, project, [".venv", "__pycache__", "results.xml"])
    git(project, "tag", version)
    git(twin, "tag", version)
    python = os.path.realpath(sys.executable)
    install = {
        "pip": f"{python} -m venv .venv && .venv/bin/pip install -q -e . {PYTEST} {needs}",
        "uv": f"uv venv -q --python {python} && uv pip install -q -e . {PYTEST} {needs}",
    }[installer]
    test = f".venv/bin/pytest -q --tb=short -k 'not ({UNSTEADY})' --junitxml=results.xml || test $? = 1"

    outside(twin, install)
    outside(twin, test)
    await inside(install)
    output = await inside(test)

    expected = pytest_results(twin)
    assert list(expected.values()).count("passed") > 0.8 * len(expected) > 100
    assert pytest_results(project) == expected, output
    assert [question.title for question in user.questions] == ["Connect to pypi.org and files.pythonhosted.org"]
    assert git(project, "status", "--porcelain") == git(twin, "status", "--porcelain")
    if name == "flask":
        committed = (twin / "tests/test_apps/.env").read_bytes()
        assert (project / "tests/test_apps/.env").read_bytes() == committed
        assert expected["tests.test_cli::test_load_dotenv"] == "passed"


@pytest.mark.parametrize("name", NODE_PROJECTS)
async def test_a_node_suite_has_the_same_results(inside, project, user, name):
    version, needs, runner = NODE_PROJECTS[name]
    twin = check_out(f"npm pack -s {name}@{version}", project, ["/node_modules", "results.tap"])
    for folder in (project, twin):
        manifest = json.loads((folder / "package.json").read_text())
        (folder / "package.json").write_text(json.dumps(manifest | {"devDependencies": needs, "scripts": {}}))
    test = f"{runner} > results.tap || test $? = 1"

    outside(twin, "npm install")
    outside(twin, test)
    await inside("npm install")
    output = await inside(test)

    expected = tap_results(twin)
    assert [verdict for verdict, _ in expected].count("ok") > 0.8 * len(expected) > 100
    assert sorted(tap_results(project)) == sorted(expected), output
    assert [question.title for question in user.questions] == ["Connect to registry.npmjs.org"]
    assert git(project, "status", "--porcelain") == git(twin, "status", "--porcelain")


async def test_tsx_runs_typescript(inside, project, user):
    source = "const answer: number = 6 * 7;\nconsole.log(`answer ${answer}`);\n"
    make_repository(project, {"package.json": "{}", "main.ts": source})
    await inside(f"npm install tsx@{TSX}")
    assert await inside("npx tsx main.ts") == "answer 42"
    assert not user.unexpected


@pytest.fixture(params=PNPM_VERSIONS)
def pnpm_version(request):
    return request.param


@pytest.fixture(params=["npm prefix", "PNPM_HOME"])
def pnpm(request, pnpm_version, installers, home, monkeypatch):
    """Installs the user's own pnpm, with npm or where pnpm's own installer puts it."""
    if request.param == "npm prefix":
        outside(home, f"npm install --global --prefix ~/.local pnpm@{pnpm_version}")
        return
    folder = home / ".local/share/pnpm"
    outside(home, f"npm install --global --prefix {folder}/.tools pnpm@{pnpm_version}")
    (folder / "pnpm").write_text('#!/bin/sh\nexec "$(dirname "$0")/.tools/bin/pnpm" "$@"\n')
    (folder / "pnpm").chmod(0o755)
    monkeypatch.setenv("PNPM_HOME", str(folder))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize("first", ["agent", "user"])
async def test_the_agent_and_the_user_share_pnpms_node_modules(pnpm, inside, project, user, first):
    manifest = {"name": "app", "dependencies": {"is-odd": "3.0.1"}}
    make_repository(project, {"package.json": json.dumps(manifest), ".gitignore": "node_modules\n"})

    async def as_user(command):
        return outside(project, command)

    one, other = (inside, as_user) if first == "agent" else (as_user, inside)
    outputs = [await one("pnpm install"), await other("pnpm add ms@2.1.3"), await other("pnpm install")]
    outputs += [await one("pnpm add semver@7.7.2"), await one("pnpm install"), await other("pnpm remove is-odd")]

    assert not re.search(r"ERR_PNPM|Recreating|\[Blocked", "".join(outputs)), outputs
    for run in (one, other):
        assert "60000 1" in await run("""node -p 'require("ms")("1m") + " " + require("semver").major("1.2.3")'""")
    assert not list(project.parent.rglob(".pnpm-store"))
    assert set(git(project, "status", "--porcelain").splitlines()) == {" M package.json", "?? pnpm-lock.yaml"}
    assert not user.unexpected


async def test_chromium_takes_a_screenshot_of_a_background_server(inside, project, user):
    from PIL import Image

    chromium, port = require("chromium", "apt install chromium"), free_port()
    make_repository(project, {"index.html": '<body style="background: rgb(0, 128, 255)">'})
    url = f"http://127.0.0.1:{port}/"
    flags = [*CHROMIUM_FLAGS, "--user-data-dir=/tmp/profile", "--screenshot=page.png"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")

    await inside(f"python -m http.server --bind 127.0.0.1 {port}", background=True)
    await inside(f"{curl_when_ready(url)} && {shlex.join([chromium, *flags, url])}")

    with Image.open(project / "page.png") as screenshot:
        assert screenshot.convert("RGB").getpixel((50, 50)) == (0, 128, 255)
    assert not user.unexpected


@pytest.mark.parametrize(
    "copy",
    ["cp -a source copy", "rsync -aH source/ copy/", "mkdir copy && tar cf - -C source . | tar xf - -C copy"],
    ids=["cp", "rsync", "tar"],
)
async def test_a_copy_keeps_modes_times_and_links_and_can_be_undone(inside, chat, project, user, copy):
    require("rsync", "apt install rsync")
    make_repository(project, {"source/folder/file": "text\n", "source/run": "#!/bin/sh\n"})
    outside(project / "source", "chmod +x run && ln run hard && ln -s folder/file link && mkfifo pipe")
    outside(project, "find source -exec touch -h -d 2020-01-01 {} +")
    listing = "find . -printf '%P %y %m %n %T@ %l\\n' | sort"

    await inside(copy)
    assert outside(project / "copy", listing) == outside(project / "source", listing)

    await chat.send("/undo")
    assert not user.questions
    assert not (project / "copy").exists()


async def test_folders_can_be_made_from_many_threads_at_once(inside, project):
    """Installers do this. One thread makes a folder while another is asking for one inside it."""
    script = """
import os
from concurrent.futures import ThreadPoolExecutor

def make_when_possible(path):
    while True:
        try:
            return os.mkdir(path)
        except FileNotFoundError:
            pass

paths = [f"node_modules/{number}/{name}" for number in range(500) for name in [*"abcdefg", ""]]
os.mkdir("node_modules")
with ThreadPoolExecutor(8) as pool:
    list(pool.map(make_when_possible, paths))
"""
    make_repository(project, {"install.py": script})
    await inside("python install.py")
    assert len(list(project.glob("node_modules/*/*"))) == 3500


@pytest.fixture
def origin(tmp_path):
    """The folder and URL of an empty repository that a git server on loopback accepts pushes to."""
    folder, port = tmp_path / "served" / "app.git", free_port()
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "--bare")
    daemon = Path(git(folder, "--exec-path").strip(), "git-daemon")
    options = ("--listen=127.0.0.1", f"--port={port}", f"--base-path={folder.parent}", "--enable=receive-pack")
    with subprocess.Popen([daemon, "--export-all", "--reuseaddr", *options]) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield folder, f"git://127.0.0.1:{port}/app.git"
        finally:
            server.terminate()


async def test_a_days_work_takes_three_approvals_and_can_be_undone(inside, chat, project, user, origin):
    served, remote = origin
    manifest = {"type": "module", "scripts": {"test": "node --test", "dev": "vite"}, "devDependencies": {"vite": VITE}}
    test = 'import assert from "node:assert";\nimport { total } from "./total.js";\nassert.equal(total(1, 2), 3);\n'
    files = {"package.json": json.dumps(manifest), ".gitignore": "node_modules\n", "total.test.js": test}
    files["total.js"] = "export const total = (a, b) => a - b;\n"
    files["index.html"] = '<script type="module" src="/total.js"></script>\n'
    make_repository(project, files)
    git(project, "remote", "add", "origin", remote)
    write_files(project, {"README.md": "An app.\n"})
    outside(project, "git add . && git commit -qm Describe && git push -qu origin main && git switch -qc fix HEAD~")
    before, port = files_in(project), free_port()
    url = f"http://127.0.0.1:{port}/total.js"
    user.expected |= {"grant git", "push -u origin fix"}

    await inside("npm install")
    await inside("sed -i 's/a - b/a + b/' total.js && npm test")
    await inside(f"npm run dev -- --host 127.0.0.1 --port {port} --strictPort", background=True)
    assert "a + b" in await inside(curl_when_ready(url))
    assert "a + b" in await asyncio.to_thread(outside, project, f"curl -fsS {url}")
    await inside("git add . && git commit -qm Add", grants=["git"])
    await inside("git rebase origin/main", grants=["git"])
    await inside("git push -u origin fix", grants=["git"])

    assert git(served, "log", "--format=%s", "fix").split() == ["Add", "Describe", "First"]
    assert git(project, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/fix\n"

    assert "stays on the remote" in (await chat.send("/undo")).text
    for _ in ("rebase", "commit", "edit", "install"):
        assert "Undoing" in (await chat.send("/undo")).text
    assert files_in(project) == before
    assert git(project, "status", "--porcelain") == ""
    git(project, "fsck", "--full")
    assert len(user.questions) <= 3, user.questions
    assert not user.unexpected
