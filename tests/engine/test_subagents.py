import threading

from loop_server.engine.audit import mismatches
from support.driving import eventually, is_running, run_loop
from support.replies import Raw, call, say


def tasks(count):
    return sum((call("task", prompt=f"job {number}") for number in range(count)), say())


async def test_fifty_reads_add_only_the_report_to_the_parent(chat, model, project, open_chat):
    for number in range(50):
        (project / f"f{number}").write_text(f"content {number}\n" * 50)
    model.will(tasks(1), *(call("read", path=f"f{number}") for number in range(50)), say("THE REPORT"), say("ok"))
    await chat.send("a parent's secret")
    first, child, *_ = model.requests
    assert (model.last.results, model.last.extends(first)) == (["THE REPORT"], True)
    assert len(model.last.raw) - len(first.raw) < 400
    assert b"parent's secret" not in child.raw.partition(b'"messages"')[2].partition(b'"user"')[2]
    assert set(child.tools) == set(first.tools) - {"task", "loop_create", "loop_list", "loop_stop", "remember"}
    live = [event.event for event in chat.of("task_activity") if event.event.type == "tool_finished"]
    transcript = open_chat(chat.of("tool_finished")[0].view.session_id).session.history().history
    assert (len(live), live) == (50, [event for event in transcript if event.type == "tool_finished"])
    assert len(run_loop(project, "sessions").stdout.splitlines()) == 1


async def test_four_run_at_once(chat, model):
    together, active, most = threading.Barrier(4, timeout=20), [], []

    def child(request):
        active.append(request)
        most.append(len(active))
        together.wait()
        active.remove(request)
        return say(request.said[-1])

    model.will(tasks(8), *[child] * 8, say("ok"))
    await chat.send("go")
    assert (max(most), model.last.results) == (4, [f"job {number}" for number in range(8)])


async def test_its_approvals_reach_the_user_and_one_undo_covers_its_changes(model, open_chat, user, project):
    model.will(tasks(1), call("write", path="a", content="x") + call("bash", command="touch b"), say("made"), say("ok"))
    for _ in range(2):
        user.will_answer("once")
    chat = open_chat(mode="ask")
    await chat.send("go")
    assert (len(user.questions), len(list(project.iterdir()))) == (2, 2)
    await chat.send("/undo")
    assert not list(project.iterdir())


async def test_its_cost_is_the_parents_and_counts_against_the_limit(model, settings, open_chat, database):
    settings.write_text(settings.read_text() + '[models."box/m"]\nprice = {input = 10000, output = 0}\n')
    model.will(tasks(1))
    model.otherwise = call("ls")
    chat = open_chat(max_cost=5)
    assert (await chat.send("go")).stop_reason == "max_cost"
    assert [event.cost for event in chat.of("usage")] == [1, 2, 3, 4, 5]
    assert open_chat(chat.session.id).session.meter.total.dollars == 5
    await chat.send(f"/delete {chat.session.id}")
    assert (mismatches(database), database.execute("SELECT * FROM entries")) == ([], [])


async def test_cancel_stops_them_all(chat, model):
    model.will(tasks(2), *[call("bash", command="sleep 600.81; true")] * 2, say("after"))
    turn = chat.start("go")
    await eventually(lambda: is_running("600.81") and len(model.requests) == 3)
    await chat.session.queue.cancel()
    assert (await turn).stop_reason == "cancelled"
    await eventually(lambda: not is_running("600.81"))
    assert [event.view.type for event in chat.of("tool_finished")] == ["task"] * 2
    assert (await chat.send("again")).text == "after"


async def test_a_failure_or_an_unknown_agent_is_told_to_the_parent(chat, model):
    model.will(tasks(1), Raw({"error": "broken"}, 400), call("task", prompt="x", agent="nope"), say("ok"))
    await chat.send("go")
    assert "stopped early. box/m: HTTP 400: broken" in model.last.results[0]
    assert "The agents are: default, plan" in model.last.results[1]


async def test_a_url_in_its_prompt_is_not_the_users(chat, model):
    model.will(
        call("task", prompt=f"read {model.url}/page"), call("read", path=f"{model.url}/page"), say("no"), say("ok")
    )
    await chat.send("go")
    assert "nobody can be asked" in model.requests[2].results[0]
