"""Helpers for tests that run commands."""

import os
import shlex
import subprocess
import sys
import time

import psutil

from loop_server.tools.bash import Bash, BashJob
from support.hosts import require


def git(folder, *arguments):
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repository(folder, files):
    write_files(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", "First")


def python(code):
    """A command that runs this Python."""
    return f"{sys.executable} -c {shlex.quote(code)}"


def install_program(folder, name, script, monkeypatch):
    write_files(folder, {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def picture(folder):
    """Every file's content and permissions, every link's target and every folder's permissions."""

    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes() if path.is_file() else None, path.stat().st_mode & 0o7777

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def processes_in(folder):
    """The live processes whose working folder this is."""
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Terminal:
    """The shell tools on a workbench."""

    def __init__(self, bench):
        require("bwrap", "apt install bubblewrap")
        self._bench = bench
        self._bash = Bash(bench.permissions.boundary, bench.log.session_id)
        self._job = BashJob(self._bash)
        self.permissions = bench.permissions

    @property
    def jobs(self):
        return self._bash.jobs

    async def run(self, command, **arguments):
        return await self._bench.call(self._bash, command=command, **arguments)

    async def granted(self, command, *grants, **arguments):
        self._bench.user.will_answer("once")
        return await self.run(command, grants=list(grants), **arguments)

    async def job(self, number, **arguments):
        return await self._bench.call(self._job, id=number, **arguments)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        await self._bash.close()
