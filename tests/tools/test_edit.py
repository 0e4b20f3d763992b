import asyncio
import codecs
import os
import stat

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from loop_server.protocol.questions import Answer
from loop_server.tools.edit import Edit
from loop_server.tools.read import Read
from support.workbench import Workbench

reusing_fixtures = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def file(project):
    return project / "f"


@pytest.fixture
def edit(bench, file):
    """Saves the content as `f`, reads it and edits it."""

    async def edit(content, old, new, **options):
        file.write_bytes(content)
        await bench.call(Read(), path="f")
        return await bench.call(Edit(), path="f", old_string=old, new_string=new, **options)

    return edit


async def test_an_edit_gives_a_diff_and_keeps_the_before_image(bench, edit, file):
    output = await edit(b"a\nb\nc\n", "b", "B\nb2")
    assert output.text == "Changed f (+2 -1). Replaced at f:2."
    assert output.view.diff == "@@ -1,3 +1,4 @@\n a\n-b\n+B\n+b2\n c\n"
    assert bench.before_images() == [(str(file), b"a\nb\nc\n")]


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nX", b"a\r\nX\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\nb", "a\nX\nb", b"a\rX\rb\r"),
        (b"a\nb\n", "a\r\nb", "A\r\nb", b"A\nb\n"),
        (b"a\nb\r\nc\nd", "a\nb\nc\n", "a\nB\nB2\nc\n", b"a\nB\r\nB2\r\nc\nd"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\x0cb\r\nc\r\n", "c", "C", b"a\x0cb\r\nC\r\n"),
        (b"n=1\n# Gr\xfc\xdfe\n", "n=1", "n=2", b"n=2\n# Gr\xfc\xdfe\n"),
        (b"n=1 # Gr\xfc\xdfe\n", "n=1 # Gr\ufffd\ufffde", "n=2 # Gr\ufffd\ufffde", b"n=2 # Gr\xfc\xdfe\n"),
        (b"\xef\xbb\xbf<a/>", "<a/>", "<b/>", b"\xef\xbb\xbf<b/>"),
        (b"\xff\xfea\0\r\0\n\0", "a", "é\nb", codecs.BOM_UTF16_LE + "é\r\nb\r\n".encode("utf-16-le")),
        (b"\xfe\xff\0a", "a", "😀", codecs.BOM_UTF16_BE + "😀".encode("utf-16-be")),
        (b"a\n", "a", r"\1 \g<0> $&", b"\\1 \\g<0> $&\n"),
        (b"", "", "first\n", b"first\n"),
        (b"a  \nb\t\nc\n", "a\nb\nc", "a\nb\nC", b"a  \nb\t\nC\n"),
        ("It\u2019s a dog\n".encode(), "It's a dog", "It's a cat", "It\u2019s a cat\n".encode()),
    ],
)
async def test_only_the_edit_changes(edit, file, content, old, new, expected):
    assert (await edit(content, old, new)).status == "done"
    assert file.read_bytes() == expected


async def test_normalising_serves_only_to_locate(edit, file):
    untouched = "a \u2014 b  \n2\n3\n4\n".encode()
    output = await edit(untouched + b'say("hi")\n', "say(\u201chi\u201d)", "say(\u201cbye\u201d)")
    assert file.read_bytes() == untouched + b'say("bye")\n'
    assert output.view.diff.endswith('-say("hi")\n+say("bye")\n')
    assert "differed in quotes" in output.text


async def test_replace_all_gives_each_place_its_own_ending(edit, file):
    output = await edit(b"x\nx\r\nx", "x", "a\nb", replace_all=True)
    assert file.read_bytes() == b"a\nb\na\r\nb\r\na\r\nb"
    assert "f:1, f:2, f:3" in output.text


@pytest.mark.parametrize(
    ("content", "old", "new", "options", "message"),
    [
        (b"x\ny\nx\n", "x", "z", {}, "matches 2 places: f:1, f:3. Add surrounding lines, or set replace_all"),
        (b"aaa", "aa", "b", {}, "matches 2 places"),
        (b"'a' 'a'", "\u2018a\u2019", "b", {"replace_all": True}, "nearly matches 2 places"),
        (b"a", "a", "a", {}, "are the same"),
        (b"a", "", "b", {}, "old_string is empty"),
        (b"a", "a", "\udcfc", {}, "surrogate"),
        (b"a", "a", "b", {"cell": "one"}, "f is not a notebook"),
        (b"a\n", "zebra", "b", {}, "Nothing is like it"),
        (b"a = 1\nb = 2\n", "2|b = 2", "b", {}, "Leave out the line numbers"),
        (b"a  = 1\n", "a = 1", "b", {}, "it has 'a  = 1' where old_string has 'a = 1'"),
        (b"x\ntotal = price * 2\n", "total = prise * 2", "b", {}, "The nearest lines:\n2|total = price * 2\n"),
        (b"y;" * 5000 + b"needle(1);", "needle(2)", "b", {}, "y;needle(1);"),
        (b"Gr\xfc\xdfe\n", "Grüße", "b", {}, "name its `encoding`"),
        (b"a Gr\xfc\xdfe\n", "a", "é", {}, "would mix encodings"),
        (b"a Gr\xfc\xdfe\n", "a", "é", {"encoding": "utf-8"}, "would mix encodings"),
        ("a Grüße\n".encode(), "a", "é", {"encoding": "latin-1"}, "f is UTF-8, so iso8859-1 would mix"),
        (b"a Gr\xfc\xdfe\n", "a", "😀", {"encoding": "cp1252"}, "which has no '😀'"),
        (b"a \x87\x90\n", "a", "b", {"encoding": "cp932"}, "would alter other bytes"),
        ("表 a\\b".encode("shift_jis"), "\\", "/", {"replace_all": True}, "may be part of a character"),
    ],
)
async def test_a_doubtful_edit_changes_nothing(bench, edit, file, content, old, new, options, message):
    output = await edit(content, old, new, **options)
    assert output.status == "failed"
    assert message in output.text
    assert (file.read_bytes(), bench.before_images()) == (content, [])


async def test_a_miss_names_the_whitespace_difference(edit):
    output = await edit(b"package p\nif x {\n\t\treturn\n}\n", "if x {\n        return\n}", "")
    assert output.text == (
        "old_string is not in f. The nearest lines:\n2|if x {\n3|\t\treturn\n4|}\n"
        "Line 3 is indented with 2 tabs, but old_string has 8 spaces."
    )


@pytest.mark.parametrize(("codec", "old", "new"), [("cp1252", "Grüße", "5 €"), ("shift_jis", "表", "日本")])
async def test_new_text_takes_the_named_encoding(edit, file, codec, old, new):
    await edit(f"{old} {old}!".encode(codec), f"{old}!", new, encoding=codec)
    assert file.read_bytes() == f"{old} {new}".encode(codec)


TRICKY_BYTES = [b"\r", b"\n", b"\r\n", b" \t", b"\xef\xbb\xbf", b"\xe2\x80", b"\xed\xa0\x80", b"\xff", b"\x0c", b"\x85"]
any_bytes = st.lists(st.binary(max_size=6) | st.sampled_from(TRICKY_BYTES)).map(b"".join)


@reusing_fixtures
@given(head=any_bytes, tail=any_bytes, new=st.text("ab \t\n\r\\é"))
async def test_bytes_outside_the_edit_never_change(edit, file, head, tail, new):
    content = head + b"<NEEDLE>" + tail
    assume(content.count(b"<NEEDLE>") == 1)
    output = await edit(content, "<NEEDLE>", new)
    after = file.read_bytes()
    if output.status == "done":
        assert after.startswith(head)
        assert after[len(head) :].endswith(tail)
        middle = after[len(head) : len(after) - len(tail)]
        assert middle.translate(None, b"\r\n") == new.encode().translate(None, b"\r\n")
        assert output.view.model_dump_json()
    else:
        assert after == content
        assert b"\0" in content or content.startswith((b"\xff\xfe", b"\xfe\xff")) or "é" in new
    assert output.text.encode()


@reusing_fixtures
@given(
    lines=st.lists(st.tuples(st.text("a😀é \t", min_size=1), st.sampled_from(["\n", "\r\n", "\r"])), min_size=1),
    codec=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    position=st.integers(0),
)
async def test_lines_quoted_for_context_keep_their_bytes(edit, file, lines, codec, position):
    def saved(lines):
        return ("\ufeff" + "".join(body + ending for body, ending in lines)).encode(codec)

    def quoted(lines):
        return "".join(body + "\n" for body, _ in lines)

    lines = [(f"{number}{body}", ending) for number, (body, ending) in enumerate(lines)]
    changed = [("new", line[1]) if index == position % len(lines) else line for index, line in enumerate(lines)]
    await edit(saved(lines), quoted(lines), quoted(changed))
    assert file.read_bytes() == saved(changed)


async def test_links_and_mode_survive(bench, project, file):
    file.write_text("a\n")
    file.chmod(0o755)
    (project / "soft").symlink_to("f")
    await bench.call(Read(), path="f")
    await bench.call(Edit(), path="soft", old_string="a", new_string="bb")
    os.link(file, project / "hard")
    await bench.call(Edit(), path="soft", old_string="bb", new_string="c")
    assert (project / "soft").is_symlink()
    assert ((project / "hard").read_text(), file.read_text()) == ("bb\n", "c\n")
    assert stat.S_IMODE(file.stat().st_mode) == 0o755


async def test_a_read_only_file_is_refused(bench, file):
    file.write_text("a")
    file.chmod(0o444)
    await bench.call(Read(), path="f")
    assert "f is read-only" in (await bench.call(Edit(), path="f", old_string="a", new_string="b")).text
    assert file.read_text() == "a"


async def test_permission_is_checked_on_a_links_target(bench, tmp_path, file, user):
    (tmp_path / "outside").write_text("a")
    file.symlink_to(tmp_path / "outside")
    user.will_answer("once")
    await bench.call(Read(), path="f")
    assert (await bench.call(Edit(), path="f", old_string="a", new_string="b")).status == "refused"
    assert [each.title for each in user.questions] == ["Read outside the workspace", "Edit outside the workspace"]
    assert file.read_text() == "a"


async def test_read_only_mode_refuses(bench, edit, file):
    bench.permissions.mode = "read-only"
    assert (await edit(b"a", "a", "b")).status == "refused"
    assert file.read_text() == "a"


async def test_a_missing_file_is_not_created(bench, file):
    assert "f does not exist" in (await bench.call(Edit(), path="f", old_string="", new_string="b")).text
    assert not file.exists()


@pytest.mark.parametrize("old", ["KEY=hunter", "KEY=wrong", "KEY=hunter2"])
async def test_an_unread_secret_gives_nothing_away(bench, project, user, old):
    (project / ".env").write_text("KEY=hunter2\n")
    await bench.call(Read(), path=".env")
    output = await bench.call(Edit(), path=".env", old_string=old, new_string="x")
    assert (output.text, output.view) == (".env exists and you have not read it. Read it first.", None)


async def test_edits_started_together_both_land(bench, file):
    file.write_text("a\nb\n")
    await bench.call(Read(), path="f")
    await asyncio.gather(*(bench.call(Edit(), path="f", old_string=old, new_string=old.upper()) for old in "ab"))
    assert file.read_text() == "A\nB\n"


async def test_two_sessions_cannot_overwrite_each_other(bench, workspace, database, user, project, file):
    file.write_text("a\nb\n")
    (project / "link").symlink_to("f")
    other = Workbench(workspace, database, user)
    await bench.call(Read(), path="f")
    await other.call(Read(), path="link")
    first, second = await asyncio.gather(
        bench.call(Edit(), path="f", old_string="a", new_string="A"),
        other.call(Edit(), path="link", old_string="b", new_string="B"),
    )
    assert (first.status, second.text) == ("done", "f has changed since you read it. Read it again.")
    assert file.read_text() == "A\nb\n"


@pytest.mark.parametrize("meanwhile", ["save", "delete", "open", "relink"])
async def test_the_file_is_checked_again_after_approval(bench, file, project, user, meanwhile):
    async def approve_late(session_id, question):
        assert question.view.diff == "@@ -1,1 +1,1 @@\n-a\n+b\n"
        if meanwhile == "save":
            file.write_text("theirs\n")
        elif meanwhile == "open":
            user.open_buffers[file] = "theirs\n"
        else:
            file.rename(project / "moved")
        if meanwhile == "relink":
            file.symlink_to("moved")
        return Answer(choice="once")

    user.ask = approve_late
    asking = Workbench(bench.workspace, bench.database, user)
    asking.permissions.mode = "ask"
    file.write_text("a\n")
    await asking.call(Read(), path="f")
    output = await asking.call(Edit(), path="f", old_string="a", new_string="b")
    assert "changed in the meantime" in output.text
    assert "b\n" not in [path.read_text() for path in project.iterdir()]
    assert bench.before_images() == []


async def test_an_open_document_is_edited_in_its_buffer(bench, edit, file, user):
    user.open_buffers[file] = "😀 unsaved\r\n"
    output = await edit(b"saved\n", "unsaved", "one\ntwo")
    assert "until the user saves" in output.text
    await bench.call(Edit(), path="f", old_string="two", new_string="2")
    assert (user.open_buffers[file], file.read_bytes()) == ("😀 one\r\n2\r\n", b"saved\n")
    assert bench.before_images()[0] == (str(file), "😀 unsaved\r\n".encode())
    user.open_buffers[file] += "typed"
    assert "has changed since" in (await bench.call(Edit(), path="f", old_string="2", new_string="3")).text


async def test_opening_a_file_that_was_read_does_not_make_it_stale(bench, edit, file, user):
    await edit(b"a\n", "a", "b")
    user.open_buffers[file] = "b\n"
    await bench.call(Edit(), path="f", old_string="b", new_string="c")
    assert user.open_buffers[file] == "c\n"
