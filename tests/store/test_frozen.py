"""What a release stored opens, whole, in every later one. `support/freeze.py` made the archives; never remake one."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from loop_server.store.schema import MIGRATIONS
from support.disks import Machine
from support.freeze import FROZEN, HOME, PLACE, PRICED, PROJECT, shown
from support.replies import say

REPORTS = {"/memory": "Prices are in euros.", "/permissions": "network", "/datasource glossary": "the sum of amounts"}


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def version(request):
    return request.param


@pytest.fixture
def thawed(version, tmp_path):
    with tarfile.open(FROZEN / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path / "thawed", filter="data")
    return tmp_path / "thawed"


@pytest.fixture
def machine(thawed, server, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOP_HOME", str(HOME))
    machine = Machine(PROJECT, tmp_path, "--bind", thawed, PLACE)
    machine.path(HOME / "config.toml").write_text(server.settings("anthropic") + PRICED)
    yield machine
    machine.close()


def as_far_as(now, then):
    """`now`, less the fields that have been added since."""
    if isinstance(then, dict):
        return {name: as_far_as(now[name], value) for name, value in then.items()}
    return [as_far_as(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


def test_a_released_migration_has_not_been_edited(thawed, version):
    with closing(sqlite3.connect(thawed / "loop/store.sqlite")) as frozen, closing(sqlite3.connect(":memory:")) as new:
        for migration in MIGRATIONS[:version]:
            new.executescript(";".join(migration))
        query = "SELECT name, sql FROM sqlite_master ORDER BY name"
        assert new.execute(query).fetchall() == frozen.execute(query).fetchall()


def test_everything_is_shown_as_it_was_and_the_sessions_go_on(machine, thawed, server):
    then = json.loads((thawed / "shown.json").read_text())
    coding, _subagent, analysis = sessions = list(then["exports"])
    assert as_far_as(shown(machine.run_loop, lambda path: machine.path(path).read_text(), sessions), then) == then
    for command, words in REPORTS.items():
        assert words in machine.run_loop("run", command).stdout

    assert machine.run_loop("run", "--session", coding, "/undo").returncode == 0
    assert (thawed / "shop/cart.py").read_text() == "tax = 0\n"
    assert not (thawed / "shop/log.txt").exists()

    server.otherwise = say("ok")
    for session, earlier in ((coding, "A file was written, and then abandoned."), (analysis, "Revenue was charted.")):
        assert machine.run_loop("run", "--session", session, "go on").stdout == "ok\n"
        assert earlier in server.last.raw.decode()
    assert machine.run_loop("cost", "audit").returncode == 0


@pytest.mark.parametrize("version", [1])
def test_what_a_killed_turn_of_format_1_changed_can_be_undone(machine, thawed):
    coding = next(iter(json.loads((thawed / "shown.json").read_text())["exports"]))
    with closing(sqlite3.connect(thawed / "loop/store.sqlite")) as store, store:
        store.execute("UPDATE snapshots SET is_settled = 0")
    sales = (thawed / "shop/sales.csv").read_text()
    (thawed / "shop/sales.csv").unlink()
    machine.run_loop("run", "--session", coding, "/undo force")
    assert (thawed / "shop/sales.csv").read_text() == sales
    assert (thawed / "shop/abandoned.py").exists()
