import asyncio
import os

import psutil
import pytest

from loop_server.tools.search import grep as grep_module
from loop_server.tools.search import work

LINES = ["def foo(x):", '    log(f"{e}")  ', "", "--force a/b", "interface{} <div>", "Ünï 42", "aa && bb", "=1", "end"]
RUNAWAY = r"^(?=a)(a|aa)+\1$"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        (r"foo\(|end", [1, 9]),
        (r":$", [1]),
        (r"^$", [3]),
        (r"^\s*$", [3]),
        (r"\s$", [2]),
        (r"^.{3}$", [9]),
        (r"^.{,2}$", [3, 8]),
        (r":\s+log", []),
        (r"b[^x]", [7]),
        ("", range(1, 10)),
        ("--force", [4]),
        ("=1", [8]),
        (r"a\/b", [4]),
        ('"{e}"', [2]),
        ("interface{}", [5]),
        (r"\<div\>", [5]),
        (r"^\w+ \d+", [6]),
        (r"\p{Lu}", [6]),
        (r"[[:digit:]]{2}", [6]),
        (r"[a&&b]{2} ", [7]),
        (r"(?i)ünÏ", [6]),
        (r"\bfoo\b(?=\()", [1]),
        (r"bb(?!\s)", [7]),
        (r"(a)\1", [7]),
        (r"a++a", []),
        (r"\Aend", [9]),
        ("\0", []),
        ("\udcff", []),
    ],
)
async def test_patterns(pattern, numbers, ending, write, grep):
    write({"f": ending.join(LINES) + ending})
    expected = [f"f:{number}:{LINES[number - 1]}" for number in numbers] or ["No matches."]
    assert [row for row in await grep(pattern) if not row.startswith("[")] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "foo("}, "not a valid regular expression: missing )"),
        ({"pattern": "*.py"}, "not a valid regular expression: nothing to repeat"),
        ({"pattern": "a\nb"}, "within one line"),
        ({"pattern": "a" * 10_001}, "over 10,000 characters"),
        ({"pattern": "a", "path": "*.py"}, "does not exist"),
        ({"pattern": "a", "path": "a\0"}, "cannot hold"),
        ({"pattern": "a", "path": "\ud800"}, "cannot hold"),
        ({"pattern": "a", "path": "pipe"}, "device, pipe or socket"),
        ({"pattern": "a", "path": "data.bin"}, "binary file"),
        ({"pattern": "a", "offset": 1}, "past the end"),
    ],
)
async def test_bad_input_names_its_cause(arguments, cause, write, project, grep):
    write({"f": "a\n", "data.bin": b"abc\0\0\0"})
    os.mkfifo(project / "pipe")
    assert cause in (await grep(**arguments, status="failed"))[0]


async def test_an_empty_match_at_the_very_end_keeps_its_line_whole(write, grep):
    write({"a": "12:30", "b": "x\n"})
    assert await grep(r"\s*$") == ["a:1:12:30", "b:1:x"]


async def test_case_glob_and_files_only(write, grep):
    write({"b.py": "Needle\nneedle needle\n", "a/c.py": "needle", "d.md": "needle\n"})
    assert await grep("needle", glob="*.py") == ["a/c.py:1:needle", "b.py:2:needle needle"]
    assert await grep("needle", glob="./*.py", ignore_case=True, files_only=True) == ["b.py (2)"]
    assert "[No file fits `glob`. With a /, it must fit the whole path from `path`.]" in await grep("n", glob="*.rs")


async def test_context_is_merged_and_groups_are_parted(write, grep):
    write({"a": "1\nx\n3\n4\nx\n6\n7\n8\nx\n", "b": "x\n2\n3\n"})
    rows = "a-1-1 a:2:x a-3-3 a-4-4 a:5:x a-6-6 -- a-8-8 a:9:x -- b:1:x b-2-2".split()  # noqa: SIM905
    assert await grep("x", context=1) == rows
    assert (await grep("x", context=1, offset=2))[:-1] == rows[7:]


async def test_context_and_numbers_hold_far_into_a_file(write, grep):
    write({"f": "".join(f"line {number}\r\n" for number in range(1, 40_001))})
    assert await grep("e 39000$", context=1) == ["f-38999-line 38999", "f:39000:line 39000", "f-39001-line 39001"]


@pytest.mark.parametrize("path", [".", "f"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_encodings(encoding, path, write, grep):
    write({"f": "one\r\ncafé au lait\r\n".encode(encoding)})
    accent = "\ufffd" if encoding == "cp1252" else "é"
    assert await grep("^one$|caf. au", path=path) == ["f:1:one", f"f:2:caf{accent} au lait"]


async def test_binary_files_are_skipped_unless_named_and_mostly_text(write, grep):
    write({"early": b"\0needle\n", "late": b"needle\n" + b"x\n" * 99_000 + b"\0", "wide": "needle".encode("utf-16-le")})
    assert (await grep("needle"))[:2] == ["No matches.", "[Binary and secret files were skipped.]"]
    assert await grep("needle", path="late") == ["late:1:needle"]
    assert await grep("needle", path="wide") == ["wide:1:needle"]


async def test_odd_names_and_control_characters_stay_text(write, grep):
    write(dict.fromkeys(["-", "--pre=x", "a\nb", "c:1:", "\udcff"], "\x1b[1mneedle\n"))
    names = ["-", "--pre=x", "a\\nb", "c:1:", "\\udcff"]
    assert await grep("needle") == [f"{name}:1:\\x1b[1mneedle" for name in names]


async def test_a_long_line_is_clipped_around_the_match(write, grep):
    write({"f": "é" * 500_000 + "needle" + "z" * 500_000 + "\nneedle\n"})
    assert await grep("needle") == [
        f"f:1:…{'é' * 50}needle{'z' * 194}…",
        "f:2:needle",
        "[Lines over 300 bytes are clipped at …; `read` shows more of them.]",
    ]


@pytest.mark.parametrize("width", [1, 250])
async def test_pages_add_up_to_the_whole(width, write, grep):
    write(dict.fromkeys("abc", f"{'x' * width}\n" * 70))
    rows = []
    while len(rows) < 210:
        *page, note = await grep("x", offset=len(rows))
        assert note.startswith(f"[Showing {len(rows) + 1}-{len(rows) + len(page)} of 210 matching lines in 3 files.")
        assert len("".join(page)) < 17_000
        rows += page
    assert rows == [f"{name}:{number}:{'x' * width}" for name in "abc" for number in range(1, 71)]


async def test_a_total_that_was_not_counted_out_says_so(write, monkeypatch, grep):
    monkeypatch.setattr(grep_module, "MAX_FILES_COUNTED", 205)
    write({f"{index:03}": "x" for index in range(210)})
    assert "1-200 of at least 205 files" in (await grep("x", files_only=True))[-1]
    assert (await grep("x", files_only=True, offset=200))[-1] == "[Showing 201-210 of 210 files.]"


async def test_open_documents_stand_in_for_the_disk(write, user, project, grep):
    write({"a": "needle on disk\n", "b": "needle on disk\n", "c": "needle\n", ".gitignore": "out\n"})
    texts = {"a": "\r\nneedle unsaved", "b": "gone", "new/d": "needle", "out/e": "needle", ".env": "needle"}
    user.open_buffers = {project / name: text for name, text in texts.items()} | {project.parent / "f": "needle"}
    assert await grep("needle") == ["a:2:needle unsaved", "c:1:needle", "new/d:1:needle"]
    assert await grep("needle", glob="c") == ["c:1:needle"]
    assert await grep("needle", path="new/d") == ["new/d:1:needle"]
    assert await grep("needle", path="b") == ["No matches."]


@pytest.mark.parametrize("arguments", [{}, {"files_only": True}, {"glob": ".env"}, {"path": ".."}, {"ignored": True}])
async def test_a_result_is_the_same_whether_or_not_a_secret_matches(arguments, write, project, bench, user, grep):
    bench.permissions.configured_rules.add(f"read {project.parent}")
    key = "-----BEGIN PRIVATE KEY-----\nhunter2\n"
    write({".env": "hunter2", "tls.pem": key, "../home/.aws/config": "hunter2", "a": "plain\n" * 150})
    (project / "notes.txt").symlink_to(".env")
    (project / "cloud").symlink_to("../home/.aws")
    assert await grep("hunter2", **arguments) == await grep("hunter3", **arguments)
    assert await grep("hunter2|plain", **arguments) == await grep("hunter3|plain", **arguments)
    assert not user.questions


async def test_a_secret_cannot_be_probed_by_how_long_a_pattern_runs(write, monkeypatch, grep):
    monkeypatch.setattr(work, "TIME_LIMIT_SECONDS", 10)
    write({".env": "a" * 80 + "!"})
    assert (await grep(RUNAWAY))[0] == "No matches."


@pytest.mark.parametrize("path", [".env", "notes.txt", "~/.aws", "cloud"])
async def test_naming_a_secret_asks(path, write, project, user, grep):
    write({".env": "hunter2", "../home/.aws/config": "hunter2"})
    (project / "notes.txt").symlink_to(".env")
    (project / "cloud").symlink_to("../home/.aws")
    await grep("hunter", path=path, status="refused")
    user.will_answer("once")
    assert (await grep("hunter", path=path))[0].endswith(":1:hunter2")


async def test_full_mode_searches_secrets(write, bench, grep):
    write({".env": "hunter2"})
    bench.permissions.mode = "full"
    assert await grep("hunter") == [".env:1:hunter2"]


async def test_nothing_of_the_projects_or_the_users_steers_the_search(write, project, monkeypatch, grep):
    write({"a": "needle", "regex.py": "raise SystemExit('ran')", "rc": "--invert-match", "bin/rg": "#!/bin/sh\n"})
    monkeypatch.chdir(project)
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(project / "rc"))
    assert await grep("needle") == ["a:1:needle"]
    (project / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(project / "bin"))
    assert await grep("needle") == ["a:1:needle"]


def matchers():
    return [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]


async def test_cancel_kills_a_runaway_pattern(write, grep):
    write({"f": "a" * 80 + "!"})
    others = set(matchers())
    search = asyncio.create_task(grep(RUNAWAY))
    while not (started := set(matchers()) - others):
        await asyncio.sleep(0.01)
    search.cancel()
    with pytest.raises(asyncio.CancelledError):
        await search
    while any(process.is_running() for process in started):
        await asyncio.sleep(0.01)


async def test_a_runaway_pattern_meets_the_time_limit(write, monkeypatch, grep):
    monkeypatch.setattr(work, "TIME_LIMIT_SECONDS", 0.2)
    write({"f": "a" * 80 + "!"})
    assert "stopped after 0.2 seconds" in (await grep(RUNAWAY, status="failed"))[0]
