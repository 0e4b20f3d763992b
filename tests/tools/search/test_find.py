import os
from dataclasses import replace

import pytest

FILES = (".ci/run", "README.md", "a.py", "app/[id].tsx", "src/a.py", "src/b.ts", "src/lib/c.py", "src/lib/é.tsx")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", FILES),
        ("**", FILES),
        ("*.py", ["a.py", "src/a.py", "src/lib/c.py"]),
        ("**/*.py", ["a.py", "src/a.py", "src/lib/c.py"]),
        ("./*.py", ["a.py"]),
        ("src/*.py", ["src/a.py"]),
        ("src/**/*.py", ["src/a.py", "src/lib/c.py"]),
        ("src/{a,b}.*", ["src/a.py", "src/b.ts"]),
        ("src/lib/c.py", ["src/lib/c.py"]),
        (".ci/r*", [".ci/run"]),
        ("*/lib/**", ["src/lib/c.py", "src/lib/é.tsx"]),
        ("lib/", ["src/lib/c.py", "src/lib/é.tsx"]),
        ("*.{md,ts}", ["README.md", "src/b.ts"]),
        ("{app,.ci}/*", [".ci/run", "app/[id].tsx"]),
        ("?.tsx", ["src/lib/é.tsx"]),
        ("[!a].py", ["src/lib/c.py"]),
        ("[id].tsx", ["app/[id].tsx"]),
        ("!*.*", [".ci/run"]),
    ],
)
async def test_globs(pattern, expected, write, find):
    write(dict.fromkeys(FILES, ""))
    assert await find(pattern) == list(expected)


@pytest.mark.parametrize("pattern", ["README", "--help", "[", "{", "a:b", "\0", "*a" * 40 + "b"])
async def test_an_odd_glob_just_finds_nothing(pattern, write, find):
    write({"README.md": "", "a" * 200: ""})
    assert (await find(pattern))[0].startswith("No files match.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "/src/*.py"}, "relative to `path`"),
        ({"pattern": "{a,b}" * 30}, "more than 64 alternatives"),
        ({"pattern": "*", "path": "nowhere"}, "does not exist"),
        ({"pattern": "*", "path": "a\0"}, "does not exist"),
        ({"pattern": "*", "path": "a.py"}, "is a file"),
        ({"pattern": "*", "offset": 5}, "past the end"),
    ],
)
async def test_bad_input_names_its_cause(arguments, cause, write, find):
    write({"a.py": ""})
    assert cause in (await find(**arguments, status="failed"))[0]


async def test_pages_add_up_to_the_whole(write, find):
    names = [f"{index:03}.txt" for index in range(250)]
    write(dict.fromkeys(names, ""))
    *first, note = await find("*")
    assert note == "[Showing 1-200 of 250 files. Pass offset=200 for more, or narrow `pattern` or `path`.]"
    assert first + await find("*", offset=200) == [*names, "[Showing 201-250 of 250 files.]"]


async def test_names_start_at_the_sessions_folder(write, bench, project, find):
    write({"src/a.py": "", "b.py": "", "../other/c.py": ""})
    bench.workspace = replace(bench.workspace, folder=project / "src")
    assert await find("*", path=str(project)) == ["../b.py", "a.py"]
    bench.user.will_answer("once")
    assert await find("*", path=str(project.parent / "other")) == [f"{project.parent}/other/c.py"]


async def test_links_and_pipes_are_passed_over(write, project, find):
    write({"real/a.py": ""})
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe")
    assert await find("*") == ["real/a.py"]
    assert "[Symbolic links were skipped, such as loop. Give one as `path` to follow it.]" in await find("b.py")


async def test_a_folder_that_cannot_be_read_is_reported(write, project, monkeypatch, find):
    write({"a.py": ""})
    monkeypatch.chdir(project)
    for _ in range(20):  # deeper than a path can name, which stops root too
        os.mkdir("d" * 250)
        os.chdir("d" * 250)
    rows = await find("*")
    assert rows[0] == "a.py"
    assert rows[1].startswith("[1 of the paths could not be read, such as ddd")
