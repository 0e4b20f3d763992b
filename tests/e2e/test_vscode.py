"""The packaged extension in real VS Code."""

import json
import random
import re
import subprocess
import threading
from contextlib import ExitStack

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.driving import LOOP, wait_for
from support.replies import call, say
from support.vscode import install_extension, running_vscode

pytestmark = pytest.mark.timeout(400)
DIRTY = re.compile(r"\bdirty\b")
NUMBERED = "".join(f"line {number}\n" for number in range(1, 31))
# The whole file fits on the screen, and no suggestion takes the Enter key.
PLAIN_TYPING = {"editor.fontSize": 10, "editor.lineHeight": 14, "editor.quickSuggestions": {"other": "off"}}
COUNT_FEWEST_LENSES = """() => {
  const count = () => document.querySelectorAll(".codelens-decoration:has(a)").length;
  window.fewestLenses = count();
  new MutationObserver(() => (window.fewestLenses = Math.min(window.fewestLenses, count())))
    .observe(document.body, { childList: true, subtree: true });
}"""


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    install_extension(folder := tmp_path_factory.mktemp("vscode"))
    return folder


def install_loop(home):
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/loop").symlink_to(LOOP)


@pytest.fixture
def start(installed, home, project, model):
    with ExitStack() as stack:
        yield lambda settings={}, folder=project: stack.enter_context(running_vscode(installed, home, folder, settings))


def test_a_conversation_with_approvals_on_an_unsaved_buffer(start, model, home, project):
    install_loop(home)
    on_disk = 'export const face = "😀😀", size: number = 1;\nconsole.log(size);\n'
    (project / "a.ts").write_text(on_disk)
    code = start({"loop.diagnosticsPatience": 8})
    code.open("a.ts")
    code.text.click()
    code.press("Control+End")
    code.page.keyboard.insert_text("// mine 🎉")
    code.press("Shift+Home", "Alt+k")
    expect(code.composer).to_have_value(re.compile("@a.ts:3-3"))
    expect(code.attached).to_have_text(["Selected: a.ts:3-3"])
    code.leave_chat()
    code.press("Control+Alt+j")
    expect(code.composer).to_be_focused()

    model.will(call("read", path="a.ts"), call("editor", action="references", path="a.ts", line=2, symbol="size"))
    model.will(*(call("edit", path="a.ts", old_string="= 1;", new_string=f"= {new};") for new in ("2", '"big"')))
    model.will(say("It is ", "big now."))
    code.send("/mode ask")
    expect(code.status).to_contain_text("ask")
    code.send("Change the size")
    expect(code.diff).to_contain_text("= 2;")
    expect(code.chat.locator(".approval")).to_contain_text("= 2;")
    expect(code.status).to_contain_text("waiting")
    code.action("Reject Edit").click()
    code.fill_in("Use a word")
    expect(code.diff).to_contain_text('"big"')
    code.chat.get_by_role("button", name="Allow once").click()
    code.sees("It is big now.")
    read, references, rejected, accepted = model.last.results
    assert "Lines 3-3 of the active tab:\n// mine 🎉" in model.requests[0].prompt
    assert "// mine 🎉" in read
    assert "a.ts:2: console.log(size);" in references
    assert "Use a word" in rejected
    assert "a.ts:1: error: Type 'string' is not assignable to type 'number'" in accepted
    expect(code.diff).to_be_hidden()
    expect(code.text).to_contain_text('"😀😀", size: number = "big";')
    assert (project / "a.ts").read_text() == on_disk

    code.text.click()
    code.press("Control+z")
    expect(code.text).to_contain_text("size: number = 1;")
    code.press("Control+s")
    wait_for(lambda: (project / "a.ts").read_text() == f"{on_disk}// mine 🎉")

    model.will(say("Half of", hangs=True), say("On the other branch."))
    code.send("A wrong turn")
    expect(code.transcript).to_contain_text("Half of")
    code.chat.locator("#stop").click()
    wait_for(model.abandoned.is_set)
    code.run("loop: Conversation Tree")
    code.chat.get_by_role("option", name="A wrong turn").click()
    code.chat.get_by_role("option", name="No summary").click()
    expect(code.composer).to_have_value("A wrong turn")
    code.ask("A better turn", "On the other branch.")
    assert model.last.said == ["Change the size", "A better turn"]

    code.page.reload()
    code.open_chat()
    code.sees("On the other branch.")
    expect(code.transcript).not_to_contain_text("Half of")

    model.will(call("write", path="b.txt", content="never\n"), say("Still here."))
    code.send("Before the crash")
    expect(code.diff).to_contain_text("never")
    crashed = code.server()
    crashed.kill()
    expect(code.diff).to_be_hidden()
    expect(code.status).not_to_contain_text(re.compile("waiting|working|starting"))
    code.sees("loop stopped during this turn")
    code.ask("After the crash", "Still here.")
    assert "A better turn" in model.last.said
    assert code.server().pid != crashed.pid
    assert not (project / "b.txt").exists()


def test_changes_are_saved_then_kept_or_undone_and_a_selection_is_rewritten(start, model, home, project):
    install_loop(home)
    notes = project / "my notes.txt"
    original = "".join(f"line {number}  \n" for number in range(1, 26))
    notes.write_text(original)
    (home / "link").symlink_to(project)
    code = start({"files.trimTrailingWhitespace": True}, home / "link")
    code.open("my notes.txt")

    model.will(say("```\nFIRST 🎉\n```"))
    code.text.click()
    code.press("Control+Home", "Shift+End", "Control+Alt+k")
    code.fill_in("Shout")
    expect(code.diff).to_contain_text("FIRST 🎉")
    assert notes.read_text() == original.replace("line 1  ", "FIRST 🎉")
    expect(code.page.locator("iframe.webview")).to_have_count(0)
    code.action("Undo This Change").click()
    expect(code.diff).to_be_hidden()
    wait_for(lambda: notes.read_text() == original)

    code.open_chat()
    edits = [call("edit", path=notes.name, old_string=f"line {n} ", new_string=f"row {n} ") for n in (2, 12, 22)]
    model.will(call("read", path=notes.name), *edits, call("write", path="new.txt", content="new\n"))
    model.will(call("bash", command="grep -c row 'my notes.txt'"), say("Three rows."))
    code.ask("Rename", "Three rows.")
    assert model.last.results[-1].strip() == "3"
    expect(code.tab).not_to_have_class(DIRTY)
    lenses = code.lenses
    expect(lenses).to_have_count(3)
    lenses.first.get_by_text("Undo").click()
    expect(lenses).to_have_count(2)
    lenses.first.get_by_text("Keep").click()
    expect(lenses).to_have_count(1)
    code.changes.get_by_text("2 files").click()
    code.changes.get_by_role("button", name="Open the diff of new.txt").click()
    expect(code.diff).to_contain_text("new")
    code.action("Undo File").click()
    expect(code.changes).to_contain_text("1 file")
    assert not (project / "new.txt").exists()
    code.run("loop: Undo All Changes")
    expect(code.changes).to_be_hidden()
    assert notes.read_text() == original.replace("line 12 ", "row 12 ")

    model.will(call("bash", command="echo rewritten > 'my notes.txt'"), call("read", path=notes.name), say("Seen."))
    code.ask("Use the shell", "Seen.")
    assert "rewritten" in model.last.results[-1]

    model.will(call("write", path="asked.txt", content="yes\n"), say("Written."))
    code.send("/mode ask")
    code.send("Write it")
    expect(code.diff).to_contain_text("yes")
    code.run("View: Toggle Primary Side Bar Visibility")
    expect(code.page.locator(".activitybar .badge-content", has_text="1")).to_be_visible()
    code.action("Accept Edit").click()
    expect(code.notifications).to_contain_text("loop has finished.")
    expect(code.status).to_contain_text("finished")
    assert (project / "asked.txt").read_text() == "yes\n"


def test_hunks_are_marked_kept_and_undone_around_the_users_typing(start, model, home, project):
    install_loop(home)
    (path := project / "a.txt").write_text(NUMBERED)
    code = start(PLAIN_TYPING)
    code.open("a.txt")
    code.open_chat()
    rows = ["row 2", "row 11", "row 20", "row 29"]
    changed = re.sub(r"line (2|11|20|29)\n", r"row \1\n", NUMBERED)
    model.will(call("read", path="a.txt"), call("write", path="a.txt", content=changed), say("Four rows."))
    code.ask("Rename", "Four rows.")
    code.shows_marks(rows, rows)

    code.page.evaluate(COUNT_FEWEST_LENSES)
    code.type_at(30, "\nbelow")
    code.type_at(10, "\nbetween")
    code.type_at(1, "\nabove")
    code.shows_marks(rows, rows)
    code.page.wait_for_timeout(1500)  # the list is fetched again in this pause
    code.shows_marks(rows, rows)
    assert code.page.evaluate("fewestLenses") == 4

    code.page.keyboard.type(" it")
    code.lenses.first.get_by_text("Undo").click()
    code.shows_marks(rows[1:], rows[1:])
    wait_for(lambda: path.read_text() == changed.replace("row 2\n", "line 2\n"))
    code.type_at(13, " is mine")
    code.shows_marks(["row 11 is mine", *rows[2:]], rows[2:])
    code.lenses.nth(1).get_by_text("Undo").click()
    code.shows_marks(["row 11 is mine", "row 29"], ["row 29"])
    code.lenses.first.get_by_text("Keep").click()
    code.shows_marks(["row 29"], ["row 29"])

    typed = NUMBERED.replace("line 1\n", "line 1\nabove it\n").replace("line 11", "between\nrow 11 is mine")
    code.type_at(33, "!")
    code.press("Control+s")
    wait_for(lambda: path.read_text() == typed.replace("line 29", "row 29") + "below!\n")
    code.shows_marks(["row 29"], ["row 29"])
    code.page.keyboard.type("!")
    code.run("loop: Undo All Changes")
    expect(code.changes).to_be_hidden()
    code.shows_marks([], [])
    code.press("Control+s")
    wait_for(lambda: path.read_text() == f"{typed}below!!\n")


@pytest.mark.full
def test_a_hunk_that_typing_splits_and_clicks_at_any_time_after_a_key(start, model, home, project):
    install_loop(home)
    original = "".join(f"line {number}\n" for number in range(1, 50))
    (path := project / "a.txt").write_text(original)
    code = start(PLAIN_TYPING | {"editor.lineHeight": 10})
    code.open("a.txt")
    code.open_chat()
    changed = re.sub(r"line (2|9|17|25|33|41|49)\n", r"row \1\n", original)
    model.will(call("read", path="a.txt"), call("write", path="a.txt", content=changed), say("Renamed."))
    code.ask("Rename", "Renamed.")
    code.changes.get_by_text("1 file").click()
    code.changes.get_by_text("a.txt").click()
    buttons = code.changes.get_by_role("button", name="Undo hunk")
    expect(buttons).to_have_count(6)
    code.type_at(5, "\nmine")
    expect(buttons).to_have_count(7)
    expect(code.lenses).to_have_count(7)
    for undone, pause_ms in enumerate((0, 200, 350, 500, 650, 750, 900), 1):
        code.type_at(6, "!")
        code.page.wait_for_timeout(pause_ms)
        code.lenses.first.get_by_text("Undo").click(delay=80)
        expect(code.lenses).to_have_count(7 - undone)
    code.press("Control+s")
    wait_for(lambda: path.read_text() == original.replace("line 5\n", "line 5\nmine!!!!!!!\n"))


def test_a_commands_changes_are_undone_under_unsaved_typing(start, model, home, project):
    install_loop(home)
    subprocess.run(["git", "init", "-q", project], check=True)
    (path := project / "a.txt").write_text(NUMBERED)
    code = start(PLAIN_TYPING)
    code.open("a.txt")
    code.open_chat()
    sed = call("bash", command="sed -i 's/^line 2$/by the shell/' a.txt")

    def undo_and_save(on_disk, typed):
        code.send("/undo")
        expect(code.changes).to_be_hidden()
        expect(code.text).not_to_contain_text("by the shell")
        expect(code.tab).to_have_class(DIRTY)
        assert path.read_text() == on_disk
        code.leave_chat()
        code.press("Control+s")
        wait_for(lambda: path.read_text() == typed)

    code.type_at(30, "\nbefore")
    model.will(sed, say("Once."))
    code.ask("Use sed", "Once.")
    expect(code.changes).to_contain_text("1 file")
    code.shows_marks([], [])
    undo_and_save(NUMBERED, f"{NUMBERED}before\n")

    model.will(sed, say("Twice."))
    code.ask("Again", "Twice.")
    code.shows_marks(["by the shell"], ["by the shell"])
    code.type_at(31, "\nafter")
    undo_and_save(f"{NUMBERED}before\n", f"{NUMBERED}before\nafter\n")

    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    model.will(call("bash", command=f"mkdir empty; {commit}", grants=["git"]), say("Committed."))
    code.send("Commit")
    code.chat.get_by_role("button", name="Allow once").click()
    code.sees("Committed.")
    code.changes.get_by_text("2 files").click()
    for name, summary in {".git": "git's own state changed", "empty": "Created folder"}.items():
        code.changes.get_by_role("button", name=f"Open the diff of {name}").press("Enter")
        expect(code.notifications).to_contain_text(f"{name}: {summary}")
    expect(code.tab).to_contain_text("a.txt")
    code.run("loop: Keep All Changes")
    expect(code.changes).to_be_hidden()

    code.type_at(32, "\nlast")
    model.will(call("read", path="a.txt"), call("edit", path="a.txt", old_string="line 9", new_string="9"))
    model.will(sed, say("Thrice."))
    code.ask("Both ways", "Thrice.")
    code.leave_chat()
    code.press("Control+s")
    expect(code.notifications).to_contain_text("The content of the file is newer")


@pytest.mark.full
def test_typing_goes_on_beside_a_proposal_and_is_never_lost(start, model, settings, home, project):
    install_loop(home)
    settings.write_text(f'mode = "ask"\n{settings.read_text()}')
    (project / "clean.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    (project / "draft.txt").write_text("title\n")
    code = start({"workbench.editor.enablePreview": False})
    code.open("clean.txt")
    code.open("draft.txt")
    code.open_chat()
    typing = threading.Event()

    def edit_once_typing(_):
        typing.wait(100)
        return call("edit", path="clean.txt", old_string="two", new_string="2")

    model.will(call("read", path="clean.txt"), edit_once_typing, say("Saved."))
    code.send("Edit the other")
    code.text.click()
    typed = ""
    while not code.diff.is_visible():
        code.page.keyboard.press("7", delay=100)
        typed += "7"
        if code.page.locator(".tab.dirty").count() and len(typed) > 10:
            typing.set()
    code.press("8", "Control+Alt+y")
    code.sees("Saved.")
    assert (project / "clean.txt").read_bytes() == b"\xef\xbb\xbfone\r\n2\r\n"
    expect(code.tab).to_contain_text("draft.txt")
    expect(code.text).to_contain_text(f"{typed}8")

    model.will(call("read", path="draft.txt"), call("write", path="draft.txt", content="lost"), say("Refused."))
    code.text.click()
    code.press("Control+End", "Shift+Home")
    code.send("Edit this one")
    expect(code.diff).to_contain_text("lost")
    code.page.get_by_role("tab", name="draft.txt", exact=True).click()
    code.text.click()
    code.press("Control+End", "9")
    code.chat.get_by_role("button", name="Allow once").click()
    code.sees("Refused.")
    assert "changed in the meantime" in model.last.results[-1]

    model.will(say("```\nUnwanted\n```"), say("```\nHeading\n```"))
    code.text.click()
    code.press("Control+Home", "Control+Alt+k")
    code.fill_in("Spoil it")
    code.chat.get_by_role("button", name="Refuse").click()
    expect(code.diff).to_be_hidden()
    code.send("/mode auto")
    expect(code.status).to_contain_text("auto")
    code.text.click()
    code.press("Control+Home", "Control+Alt+k")
    code.fill_in("Name it")
    expect(code.tab).to_contain_text("changed by loop")
    assert not code.page.locator(".notification-toast", has_text="refused").count()
    code.action("Keep File").click()
    expect(code.diff).to_be_hidden()
    assert (project / "draft.txt").read_text() == "title\n"
    code.run("File: Save All")
    wait_for(lambda: (project / "draft.txt").read_text() == f"Heading\n{typed}89")


@pytest.mark.full
def test_edits_that_race_with_typing_garble_nothing_and_each_is_one_undo(start, model, home, project):
    install_loop(home)
    # VS Code takes a while to compare long and unlike lines, and keys must land in that while.
    noise = random.Random(0).randbytes
    old, new = ([f"😀{noise(3000).hex()}\n" for _ in range(6)] for _ in range(2))
    (project / "a.txt").write_text("".join(old))
    code = start()
    code.open("a.txt")
    code.open_chat()
    edits = [
        call("read", path="a.txt", limit=1) + call("edit", path="a.txt", old_string=before, new_string=after)
        for before, after in zip(old, new, strict=True)
    ]
    typing = threading.Event()
    model.will(lambda _: typing.wait(100) and edits[0], *edits[1:4], say("Raced."), *edits[4:], say("At rest."))
    code.send("Race me")
    code.leave_chat()
    typed = ""
    while len(model.requests) < 5:
        code.page.keyboard.press("Enter", delay=400)  # each moves the lines that are being edited
        typed += "\n"
        typing.set()
    code.sees("Raced.")
    code.ask("Two more", "At rest.")
    assert (project / "a.txt").read_text() == "".join(old)
    results = model.last.results[1::2]
    raced = [(new if result.startswith("Changed") else old)[number] for number, result in enumerate(results[:4])]
    code.leave_chat()
    code.press("Control+z", "Control+s")
    wait_for(lambda: (project / "a.txt").read_text() == "".join([typed, *raced, new[4], old[5]]))


@pytest.mark.full
def test_images_are_picked_pasted_and_dropped_and_a_selection_is_left_out(start, model, home, project):
    install_loop(home)
    (project / "a.txt").write_text("not for the model")
    for name, colour in {"picked": "red", "pasted": "green", "dropped": "blue"}.items():
        Image.new("RGB", (8, 8), colour).save(home / f"{name}.png")
    code = start()
    code.open("a.txt")
    code.open_chat()
    code.text.click()
    code.press("Control+a")
    code.copy_image(home / "pasted.png")
    code.chat.get_by_role("button", name="Do not send the selection").click()
    with code.page.expect_file_chooser() as chooser:
        code.chat.get_by_role("button", name="Attach an image").click()
    chooser.value.set_files(home / "picked.png")
    expect(code.attached).to_have_count(1)
    code.composer.press("Control+v")
    expect(code.attached).to_have_count(2)
    code.drop_on_chat(home / "dropped.png")
    expect(code.attached).to_have_text(["picked.png", "image.png", "dropped.png"])
    model.will(say("Three colours."))
    code.ask("Look", "Three colours.")
    assert model.last.raw.count(b"data:image/") == 3
    assert "active tab: a.txt" in model.last.prompt
    assert b"not for the model" not in model.last.raw


def test_loop_is_found_only_where_the_user_put_it_and_markup_stays_text(start, model, home, project):
    planted = project / "planted"
    planted.write_text(f"#!/bin/sh\ntouch {project}/ran\n")
    planted.chmod(0o755)
    (project / ".vscode").mkdir()
    (project / ".vscode/settings.json").write_text(json.dumps({"loop.path": str(planted)}))
    code = start()
    expect(code.status).to_contain_text("not running")
    code.status.click()
    expect(code.page.locator(".welcome-view-content", has_text="uv tool install")).to_be_visible()
    install_loop(home)
    code.page.get_by_role("button", name="Look Again").click()
    code.open_chat()
    assert not (project / "ran").exists()

    fetched = []
    model.pages["/pixel"] = fetched.append
    markup = f'<img src="{model.url}/pixel" id="made">'
    name = "<b id=made>.txt"
    model.will(call("write", path=name, content="x\n"), call("sql", query=f"SELECT '{markup}' AS cell"))
    model.will(say(f"{markup} ![pixel]({model.url}/pixel)\n\n| a |\n|---|\n| <i id=made>x</i> |\n\nShown."))
    code.ask("Show markup", "Shown.")
    for text in (name, markup, "<i id=made>x</i>"):
        expect(code.transcript).to_contain_text(text)
    expect(code.chat.locator("#made, #transcript img")).to_have_count(0)
    expect(code.changes).to_contain_text(name)
    assert not fetched

    code.ask("/hotkeys", "Ctrl+Alt+K")
    expect(code.transcript).to_contain_text("Shift+Enter")


@pytest.mark.full
def test_a_notebooks_cells_a_code_action_and_a_loop_elsewhere(start, model, home, project):
    install_loop(home)
    cell = {"id": "one", "cell_type": "code", "source": "x = 1", "metadata": {}, "outputs": [], "execution_count": None}
    saved = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    (project / "n.ipynb").write_text(saved)
    (project / "a.txt").write_text("a riddle\n")
    code = start()
    code.open("a.txt")
    code.text.click()
    model.will(say("It is a riddle."))
    code.press("Control+a")
    expect(code.page.locator(".lightBulbWidget")).to_be_visible()
    code.press("Control+.")
    code.page.locator(".action-widget").get_by_text("loop: Explain this").hover(force=True)
    code.press("Enter")
    code.sees("It is a riddle.")
    assert "a riddle" in model.last.prompt

    code.open("n.ipynb")
    source = code.page.locator(".notebookOverlay .code-cell-row .view-lines")
    source.click()
    code.press("End")
    code.page.keyboard.insert_text("  # unsaved 😀")
    expect(code.tab).to_have_class(DIRTY)
    edit = call("edit", path="n.ipynb", cell="one", old_string="x = 1", new_string="x = 2")
    model.will(call("read", path="n.ipynb"), edit, say("Cell changed."))
    code.ask("Change the cell", "Cell changed.")
    assert "active tab: n.ipynb" in model.last.prompt
    assert "x = 1  # unsaved 😀" in model.last.results[-2]
    expect(source).to_contain_text("x = 2 # unsaved 😀")
    assert (project / "n.ipynb").read_text() == saved
    code.changes.get_by_text("1 file").click()
    code.changes.get_by_role("button", name="Open the diff of n.ipynb").click()
    expect(code.diff).to_contain_text("x = 2")
    code.action("Undo File").click()
    expect(source).to_contain_text("x = 1 # unsaved 😀")

    model.otherwise = say("[All well](command:workbench.action.closeWindow)")
    code.send("/loop 10s check")
    expect(code.chat.locator("footer")).to_contain_text("1 loop")
    code.run("loop: New Conversation")
    code.chat.get_by_role("option", name="Leave").click()
    expect(code.transcript).not_to_contain_text("Cell changed.")
    expect(code.notifications).to_contain_text("All well")
    expect(code.notifications.locator(".notification-list-item-message a")).to_have_count(0)
    code.notifications.get_by_role("button", name="Open", exact=True).first.click()
    expect(code.transcript).to_contain_text("Cell changed.")
