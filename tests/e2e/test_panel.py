"""The chat panel, on `loop serve`, in Chromium."""

import subprocess
import threading
import time

import pytest
from PIL import Image
from playwright.sync_api import expect

from loop_server.protocol.entries import AssistantMessage, Text, TurnEnd, UserMessage
from loop_server.store.log import SessionLog
from loop_server.store.sessions import create_session
from support.browser import Tab, chromium, serving
from support.replies import Raw, call, say


@pytest.fixture
def browser():
    """Not shared between tests: while Playwright runs, no other event loop can in this thread."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_tab(model, settings, project, browser):
    settings.write_text(f"{settings.read_text()}[serve]\nenabled = true\n")
    tabs = []

    def open_tab():
        tabs.append(Tab(context, server.url))
        return tabs[-1]

    with serving(project) as server, browser.new_context(viewport={"width": 320, "height": 700}) as context:
        yield open_tab
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(open_tab):
    return open_tab()


def test_approvals_a_queued_message_and_escape(tab, model, project):
    tab.button("Mode: auto").click()
    expect(tab.page.get_by_role("option", selected=True)).to_contain_text("auto")
    tab.option("ask asks").click()
    expect(tab.button("Mode: ask")).to_be_visible()
    model.will(*(call("write", path="a.txt", content=text) for text in ("first\n", "second\n")))
    model.will(say("Written."), say("Thinking it ", "over", hangs=True))
    tab.send("write it")
    expect(tab.page.get_by_role("group", name="Edit a file")).to_contain_text("+first")
    tab.send("then this")
    queue = tab.page.get_by_role("list", name="Queued messages")
    expect(queue).to_contain_text("then this")
    tab.page.get_by_label("Reason").fill("not that")
    tab.button("Refuse").click()
    expect(tab.page.get_by_role("group", name="Edit a file")).to_contain_text("+second")
    assert b"not that" in model.last.raw
    assert not (project / "a.txt").exists()
    tab.button("Allow once").click()
    tab.shows("Thinking it over")
    assert (project / "a.txt").read_text() == "second\n"
    expect(queue).to_be_hidden()

    tab.send("and last")
    expect(queue).to_contain_text("and last")
    tab.composer.press("Escape")
    tab.shows("Stopped.")
    tab.becomes_idle()
    expect(tab.composer).to_have_value("and last")


def test_a_double_click_answers_one_approval(tab, model, project):
    tab.finish("/mode ask")
    model.will(call("write", path="a.txt", content="a\n") + call("write", path="b.txt", content="b\n"), say("Over."))
    tab.send("write them")
    tab.button("Allow once").click()
    expect(tab.page.locator(".approval")).to_contain_text("b.txt")
    tab.button("Allow once").evaluate("button => button.dispatchEvent(new MouseEvent('click', { detail: 2 }))")
    tab.button("Refuse").click()
    expect(tab.page.get_by_role("status")).to_have_text("Over.")
    assert [path.name for path in project.glob("*.txt")] == ["a.txt"]


def test_the_composer_and_the_header(tab, model, project, tmp_path):
    (project / "notes.md").write_text("milk\n")
    for agent in ("plan", "data-analyst", "default"):
        tab.composer.press("Tab")
        expect(tab.button(f"Agent: {agent}")).to_be_visible()
    expect(tab.transcript).not_to_contain_text("/agent")

    tab.button("Model: box/m").click()
    expect(tab.page.get_by_role("group", name="Anthropic")).to_be_visible()
    model.pages["/v1/models"] = Raw({"data": [{"id": "m"}, {"id": "newer"}]})
    tab.button("Refresh this list").click()
    expect(tab.option("box/newer")).to_be_attached()
    tab.page.keyboard.type("box/new\n")
    expect(tab.button("Model: box/newer")).to_be_visible()

    Image.new("RGB", (8, 8)).save(tmp_path / "dot.png")
    tab.page.locator("input[type=file]").set_input_files(tmp_path / "dot.png")
    expect(tab.button("Remove dot.png")).to_be_visible()
    tab.composer.fill("see @not")
    expect(tab.option("@notes.md")).to_be_visible()
    tab.composer.press("Tab")
    model.will(say("Seen."))
    tab.composer.press("Enter")
    tab.shows("Seen.")
    assert b"milk" in model.last.raw
    assert b"data:image/" in model.last.raw
    expect(tab.page.locator("footer")).to_contain_text("110 tokens")
    tab.composer.press("ArrowUp")
    expect(tab.composer).to_have_value("see @notes.md")


def test_images_are_pasted_or_dropped_and_can_be_removed(tab):
    tab.composer.evaluate("""(field) => {
      const holding = (name, type) => {
        const data = new DataTransfer();
        data.items.add(new File(["x"], name, { type }));
        return data;
      };
      field.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding("pasted.png", "image/png") }));
      field.dispatchEvent(new DragEvent("drop", { bubbles: true, dataTransfer: holding("dropped.png", "image/png") }));
      field.dispatchEvent(new DragEvent("drop", { bubbles: true, dataTransfer: holding("a.zip", "application/zip") }));
    }""")
    tab.shows("a.zip is not an image")
    tab.button("Remove pasted.png").click()
    expect(tab.page.locator(".composer .chip")).to_have_text(["dropped.png"])
    tab.button("Send").click()
    tab.shows("Write a few words")


def test_a_form_is_saved_and_the_keys_are_listed(tab, settings):
    tab.send("/settings")
    tab.page.get_by_label("max_steps").fill("7")
    tab.button("Save").click()
    tab.shows("Saved max_steps.")
    assert "max_steps = 7" in settings.read_text()
    tab.send("/hotkeys")
    tab.shows("Alt+Enter")


def test_a_prompt_that_cannot_start_comes_back_with_its_image(tab):
    broken = {"name": "bad.png", "mimeType": "image/png", "buffer": b"not a picture"}
    tab.page.locator("input[type=file]").set_input_files(broken)
    expect(tab.button("Remove bad.png")).to_be_visible()
    tab.send("a long thought")
    tab.shows("bad.png")
    expect(tab.composer).to_have_value("a long thought")
    expect(tab.button("Remove bad.png")).to_be_visible()


def test_the_tree_and_the_session_list(tab, model):
    model.will(say("Answer one."), say("Answer two."), say("Answer three."))
    tab.finish("first")
    tab.finish("second")
    rows, keyboard = tab.page.get_by_role("option"), tab.page.keyboard
    tab.button("Tree").click()
    expect(rows).to_have_count(4)
    keyboard.press("ArrowUp")
    keyboard.press("ArrowLeft")
    expect(rows.last).to_contain_text("+1 folded")
    keyboard.press("Shift+L")
    keyboard.type("mark\n")
    expect(rows.last).to_contain_text("mark")
    keyboard.type("absent")
    expect(rows).to_have_count(0)
    tab.page.get_by_label("Search the tree").fill("")
    expect(rows).to_have_count(3)
    tab.button("Bookmarks").click()
    expect(rows).to_have_count(1)
    keyboard.press("Enter")
    tab.option("No summary").click()
    expect(tab.composer).to_have_value("second")
    expect(tab.transcript).not_to_contain_text("Answer two.")
    tab.finish("another way")
    tab.shows("Answer three.")
    assert b"Answer two." not in model.last.raw

    tab.button("New session").click()
    expect(tab.page.get_by_text("What shall we work on?")).to_be_visible()
    tab.button("Sessions").click()
    tab.option("first").click()
    tab.shows("Answer three.")


def test_changes_are_kept_or_undone_by_hunk(tab, model, project):
    middle = "same\n" * 20
    (project / "a.txt").write_text(f"top\n{middle}end\n")
    model.will(call("read", path="a.txt") + call("ls"), call("write", path="a.txt", content=f"TOP\n{middle}END\n"))
    model.will(say("Done."), say("Busy", hangs=True))
    tab.finish("shout")
    tab.shows("2 lookups")
    changes = tab.page.locator(".changes")
    changes.get_by_text("1 file").click()
    changes.get_by_text("a.txt").click()
    tab.button("Undo hunk 1").dblclick()  # the second click must not take the hunk that becomes the first
    expect(changes).not_to_contain_text("+TOP")
    tab.becomes_idle()
    assert (project / "a.txt").read_text() == f"top\n{middle}END\n"
    tab.finish("/diff")
    expect(tab.transcript.locator(".shown .loop-added")).to_have_text("+END")
    expect(tab.transcript.get_by_role("button", name="Undo")).to_have_count(0)  # it would outlive this diff
    tab.button("Keep a.txt").click()
    expect(changes).to_be_hidden()


def test_gits_state_and_a_folder_are_among_the_changes(tab, model, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    model.will(call("bash", command=f"mkdir empty; {commit}", grants=["git"]), say("Committed."))
    tab.send("commit")
    tab.button("Allow once").click()
    changes = tab.page.locator(".changes")
    changes.get_by_text("2 files").click()
    for name, summary in {".git": "git's own state changed", "empty": "Created folder"}.items():
        changes.get_by_text(name, exact=True).click()
        expect(changes).to_contain_text(summary)
    tab.button("Undo empty").click()
    expect(changes).to_contain_text("1 file")
    assert not (project / "empty").exists()
    tab.button("Keep .git").click()
    expect(changes).to_be_hidden()


def test_a_prompt_is_taken_back_with_its_files(tab, model, project):
    model.will(call("write", path="a.txt", content="wrong\n"), say("Written."))
    tab.finish("a wrong turn")
    tab.button("Go back to before this prompt").click()
    tab.option("Conversation and files").click()
    tab.option("No summary").click()
    expect(tab.composer).to_have_value("a wrong turn")
    tab.becomes_idle()
    assert not (project / "a.txt").exists()


def test_the_end_is_followed_until_the_reader_leaves_it(tab, model):
    model.will(say("line\n\n" * 60, reasoning="Hmm.") + call("ls"), say("Last."))
    tab.finish("a long one")
    tab.transcript.evaluate("""(viewport) => {
      const answer = viewport.querySelector(".answer");
      answer.hidden = true;
      viewport.scrollTop;
      answer.hidden = false;
      answer.append(answer.lastChild.cloneNode(true));
    }""")  # as when a retry takes back a step
    expect(tab.transcript.get_by_text("Last.")).to_be_in_viewport()
    tab.button("a long one").click()
    expect(tab.transcript.locator(".prompt")).to_be_in_viewport()
    expect(tab.button("a long one")).to_be_hidden()
    expect(tab.button("Go to the end")).to_be_visible()

    opened = tab.transcript.locator("details[open] > summary")
    tab.transcript.press("r")
    expect(opened).to_have_text(["Reasoning"])
    tab.transcript.press("t")
    tab.transcript.press("r")
    expect(opened).to_contain_text(["ls"])
    expect(opened).to_have_count(1)


def test_a_chart_and_a_proposal(model, project, open_tab):
    (project / ".loop").mkdir()
    (project / ".loop/config.toml").write_text('kind = "ideas"\n')
    tab = open_tab()
    tab.finish("/agent data-analyst")
    model.will(call("chart", query="select 'a' as x, 2 as y", kind="bar", x="x", y="y", title="Twos"))
    model.will(say("- Kites: they fly\n- Boats: they float"))
    tab.finish("ideas")
    expect(tab.page.get_by_role("img", name="Twos")).not_to_have_js_property("naturalWidth", 0)
    tab.page.get_by_role("checkbox", name="Kites").uncheck()
    tab.transcript.locator(".primary").click()
    tab.becomes_idle()
    assert ["float" in note.read_text() for note in project.glob("*.md")] == [True]


def test_a_second_tab_and_a_reload_in_mid_turn_lose_nothing(tab, open_tab, model, project):
    tab.finish("/mode ask")
    model.will(call("bash", command="echo ran"), say("Settled.\n\n", "Still\n", "**going**", hangs=True))
    tab.send("go")
    other = open_tab()
    expect(tab.button("Allow once")).to_be_visible()
    expect(other.button("Allow once")).to_be_visible()
    tab.page.reload()
    expect(tab.button("Allow once")).to_be_visible()
    tab.composer.press("Control+Enter")
    other.shows("Still going")
    expect(other.button("Allow once")).to_be_hidden()
    tab.send("waiting")
    expect(other.page.get_by_role("list", name="Queued messages")).to_contain_text("waiting")
    tab.composer.fill("a draft")
    tab.page.reload()
    tab.shows("Still going")
    assert tab.transcript.inner_text() == other.transcript.inner_text()
    tab.page.locator("#stop").click()
    expect(tab.composer).to_have_value("a draft\n\nwaiting")


def test_a_lost_server_is_reported_and_takes_no_text(model, settings, project, browser):
    settings.write_text(f"{settings.read_text()}[serve]\nenabled = true\n")
    with serving(project) as server:
        tab = Tab(browser.new_context(), server.url)
    expect(tab.page.get_by_role("alert")).to_contain_text("Reconnecting")
    tab.send("precious")
    expect(tab.transcript.locator(".problem")).to_be_visible()
    expect(tab.composer).to_have_value("precious")


def test_a_loop_fires(tab, model, database):
    model.will(say("All green."))
    tab.finish("/loop 1h check CI")
    expect(tab.button("1 loop")).to_be_visible()
    database.execute("UPDATE loops SET next_fire = ?", time.time())
    tab.shows("All green.")
    expect(tab.transcript.locator(".prompt").last).to_contain_text("Loop ")


def test_a_task_is_live_in_its_card_and_a_plan_has_buttons(tab, model):
    release = threading.Event()
    model.will(call("task", prompt="look"), say("Looking **around**.") + call("ls"))
    model.will(lambda _: release.wait(60) and say("The report."), say("Over."))
    tab.send("delegate")
    expect(tab.transcript.locator(".task strong")).to_have_text("around")
    release.set()
    tab.shows("Over.")
    model.will(call("plan", markdown="1. Dig"), say("Built."))
    tab.finish("/plan a cache")
    tab.button("Implement it").click()
    tab.shows("Built.")


def test_markup_stays_text_and_nothing_is_fetched(tab, model, project):
    markup = f"<img src={model.url}/a.png onerror=alert(1)>"
    name = "<img src=x>.csv"
    requested = []
    tab.page.on("request", lambda request: requested.append(request.url))
    model.will(
        call("write", path=name, content=markup) + call("sql", query=f"select '{markup}' as \"{markup}\""),
        say(f"{markup} ![b]({model.url}/b.png) [c](javascript:alert(1))\n\n|a|\n|-:|\n|{markup}|", reasoning=markup),
    )
    tab.finish(markup)
    expect(tab.transcript.locator("td")).to_have_text([markup, markup])
    expect(tab.page.locator(".changes")).to_contain_text(name)
    tab.button("Tree").click()
    expect(tab.page.get_by_role("option")).to_have_count(2)
    expect(tab.page.locator("img, [style], a[href^=javascript]")).to_have_count(0)
    assert [url for url in requested if not url.endswith("/icon.svg")] == []
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 320


def test_earlier_pages_come_as_the_reader_scrolls_up(open_tab, database, workspace):
    log = SessionLog(database, create_session(database, workspace).id)
    for number in range(200):
        log.append(UserMessage(text=f"question {number}"))
        log.append(AssistantMessage(parts=[Text(text=f"answer {number}")], model="box/m"))
        log.append(TurnEnd(stop_reason="finished"))
    tab = open_tab()
    prompts = tab.transcript.locator(".prompt-text")
    expect(prompts.last).to_be_in_viewport()
    assert prompts.count() < 200
    oldest = prompts.first.inner_text()
    tab.transcript.evaluate("transcript => transcript.scrollTo(0, 0)")
    expect(prompts).to_have_text([f"question {number}" for number in range(200)])
    expect(tab.transcript.get_by_text(oldest, exact=True)).to_be_in_viewport()
    tab.button("Go to the end").click()
    expect(prompts.last).to_be_in_viewport()
