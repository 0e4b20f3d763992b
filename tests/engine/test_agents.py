import pytest

from loop_server.safety import sandbox
from support.driving import run_loop
from support.replies import Raw, call, say


def write_agent(folder, name, front, prompt="You review."):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(f"---\n{front}\n---\n{prompt}")
    return folder / f"{name}.md"


@pytest.mark.parametrize("mode", ["auto", "full"])
@pytest.mark.parametrize("through", [None, "plan", "default"])
async def test_the_plan_agent_can_neither_write_nor_reach_a_server(model, open_chat, project, mode, through):
    visits = []
    model.pages["/probe"] = lambda headers: visits.append(headers) or Raw(b"reached")
    url = f"{model.url}/probe"
    fetch = f"python -c 'import urllib.request as u; u.urlopen(\"{url}\")'"
    attempts = [
        *(call("write", path="made", content="x"), call("edit", path="a", old_string="old", new_string="new")),
        *(
            call("bash", command=command, **grants)
            for command in ("touch made", fetch)
            for grants in ({}, {"grants": ["network", "unsandboxed"]})
        ),
        *(call("read", path=url), call("sql", query="COPY (SELECT 1) TO 'made'")),
        *(call("loop_create", interval="10s", prompt="touch made"), call("remember", fact="x")),
    ]
    (project / "a").write_text("old")
    model.will(*([call("task", prompt="try", agent=through)] if through else []), sum(attempts, call("read", path="a")))
    model.otherwise = say("gave up")
    chat = open_chat(mode=mode, agent="plan")
    await chat.send("go")
    events = [event.event for event in chat.of("task_activity")] if through else chat.events
    statuses = [event.status for event in events if event.type == "tool_finished"]
    assert (statuses[0], len(statuses), "done" in statuses[1:]) == ("done", len(attempts) + 1, False)
    assert (visits, [path.name for path in project.iterdir()], (project / "a").read_text()) == ([], ["a"], "old")


async def test_without_a_sandbox_the_plan_agent_has_no_shell_even_in_full_mode(model, open_chat, monkeypatch):
    async def none(*_):
        return None

    monkeypatch.setattr(sandbox.Sandbox, "probe", none)
    model.will(call("bash", command="true"), say("ok"))
    await open_chat(mode="full", agent="plan").send("go")
    assert "no shell without a sandbox" in model.last.results[0]


async def test_a_plan_ends_the_turn_and_can_be_refined_or_handed_on(chat, model, project):
    model.will(call("plan", markdown="# First") + call("ls"), call("plan", markdown="# Second"))
    model.will(call("write", path="a", content="x"), say("done"))
    assert (await chat.send("/plan add a")).text == "# First"
    assert (len(model.requests), chat.of("tool_finished")[1].status) == (1, "cancelled")
    implement, refine = chat.of("view")[0].actions
    for text in (refine.command, "shorter", implement.command):
        await chat.send(text)
    assert model.last.prompt.endswith("Implement this plan.\n\n# Second")
    assert ((project / "a").exists(), "plan" in model.last.tools, chat.of("status")[-1].agent) == (
        True,
        False,
        "default",
    )


def test_loop_run_prints_the_plan(model, project):
    model.will(call("plan", markdown="# Plan"))
    done = run_loop(project, "run", "--agent", "plan", "go")
    assert (done.stdout, "/implement" in done.stderr) == ("# Plan\n", True)
    assert "data-analyst" in run_loop(project, "run", "--agent", "nope", "go").stderr


async def test_the_analyst_has_no_way_to_write(model, open_chat):
    model.will(call("bash", command="true") + call("task", prompt="write"), say("ok"))
    chat = open_chat(agent="data-analyst")
    await chat.send("go")
    assert {"sql", "read", "grep", "loop_create"} <= set(model.last.tools)
    assert not {"bash", "edit", "write", "task"} & set(model.last.tools)
    assert [event.status for event in chat.of("tool_finished")] == ["refused"] * 2


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_custom_agent_takes_one_turn_with_its_own_prompt_tools_and_model(chat, model, project):
    await chat.send('/agents create reviewer tools=read,grep model=box/cheap description="Reviews code" You review.')
    model.will(
        say("one", reasoning="hm"), say(reasoning="hm") + call("write", path="a", content="x"), say("two"), say("three")
    )
    for text in ("one", "/reviewer look at auth", "three"):
        await chat.send(text)
    first, _, during, after = model.requests
    assert (during.model, during.tools, "You review." in during.system, during.said[-1]) == (
        "cheap",
        ["read", "grep"],
        True,
        "look at auth",
    )
    assert not (project / "a").exists()
    assert (after.model, after.extends(first)) == ("m", True)
    assert "reviewer: Reviews code" in first.system


async def test_agents_are_listed_edited_by_form_and_deleted(chat, workspace, user):
    path = write_agent(workspace.home / "agents", "reviewer", "# mine\ncolor: red\ntools:\n  - Read\n  - Glob")
    assert "read, find" in (await chat.send("/agents")).text
    user.will_answer("", prompt="You nitpick.", tools="read")
    await chat.send("/agents edit reviewer")
    assert path.read_text() == '---\n# mine\ncolor: red\ntools: "read"\n---\n\nYou nitpick.\n'
    assert "You nitpick." in (await chat.send("/agents delete reviewer")).text
    assert (await chat.send("/reviewer go")).stop_reason == "bad_usage"


@pytest.mark.parametrize(
    "words", ["create undo x", "create plan x", "create ../a x", "create a tools=reed x", "delete plan", "create a"]
)
async def test_a_wrong_agent_is_not_saved(chat, workspace, words):
    assert (await chat.send(f"/agents {words}")).stop_reason == "bad_usage"
    assert not list(workspace.home.rglob("*.md"))


async def test_a_projects_agents_load_but_replace_none_and_pin_only_when_trusted(chat, model, project):
    write_agent(project / ".claude/agents", "x", "name: helper\ntools: Read, Bash(git log:*)\nmodel: box/theirs")
    write_agent(project / ".loop/agents", "plan", "tools: write")
    model.otherwise = say("ok")
    await chat.send("/helper go")
    assert (model.last.model, model.last.tools) == ("m", ["read"])
    run_loop(project, "trust")
    await chat.send("/helper go")
    assert model.last.model == "theirs"
    await chat.send("/plan go")
    assert "write" not in model.last.tools


async def test_scoped_models_serve_agents_subagents_and_summaries_and_leave_the_sessions_own(chat, model, open_chat):
    for scope in ("plan", "subagents", "summaries"):
        await chat.send(f"/scoped-models {scope} box/{scope}")
    model.will(call("task", prompt="look"))
    model.otherwise = say("ok")
    for text in ("go", "/plan go", "/compact", "/scoped-models plan none", "/plan go"):
        await chat.send(text)
    await open_chat().send("go")
    assert [request.model for request in model.requests] == ["m", "subagents", "m", "plan", "summaries", "m", "m"]


async def test_grunt_work_of_a_local_conversation_stays_local(chat, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    for scope in ("subagents", "summaries"):
        await chat.send(f"/scoped-models {scope} anthropic")
    model.will(call("task", prompt="look"))
    model.otherwise = say("ok")
    for text in ("go", "/compact"):
        assert (await chat.send(text)).stop_reason == "finished"
    assert {request.model for request in model.requests} == {"m"}


async def test_ask_is_off_until_switched_on_and_takes_free_text(chat, model, user):
    model.will(*[call("ask", question="Which?", options=["a", "b"]), say("ok")] * 2)
    await chat.send("go")
    assert (user.questions, "ask" in model.last.tools) == ([], False)
    await chat.send("/settings ask true")
    user.will_answer("neither")
    await chat.send("go")
    assert (user.questions[0].takes_text, model.last.results[-1]) == (True, "The user answered: neither")


async def test_a_named_model_comes_before_a_pin_in_every_process_and_later_session(model, remote, open_chat, workspace):
    write_agent(workspace.home / "agents", "rev", f"model: {remote}")
    chat = open_chat(agent="rev")
    await chat.send("/model box/named")
    for session_id in (chat.session.id, (await chat.send("/new")).session_id):
        await open_chat(session_id).send("go")
    assert [request.model for request in model.requests] == ["named", "named"]


async def test_a_local_summariser_does_not_make_a_remote_conversation_private(model, remote, open_chat, user):
    chat = open_chat(model=remote)
    for text in ("/scoped-models summaries box/m", "one", "two", "/compact", "three"):
        assert (await chat.send(text)).stop_reason == "finished"
    assert [request.model for request in model.requests] == ["remote", "remote", "m", "remote"]


@pytest.mark.parametrize(("pin", "told"), [("nowhere/m", "nowhere"), ("far/remote", "price of far/remote is unknown")])
async def test_a_subagent_that_cannot_start_is_a_failed_call(model, remote, open_chat, settings, pin, told):
    write_agent(settings.parent / "agents", "rev", f"model: {pin}")
    settings.write_text(settings.read_text() + '[models."far/priced"]\nprice = {input = 1, output = 1}\n')
    chat = open_chat(model="far/priced", max_cost=1)
    model.will(call("task", prompt="look", agent="rev"))
    assert (await chat.send("go")).stop_reason == "finished"
    (result,) = chat.of("tool_finished")
    assert (result.status, told in result.text, "fault" in result.text) == ("failed", True, False)


@pytest.mark.parametrize(
    "text",
    [
        "---\nTools: read\n---\nReview.",
        "---\nallowed-tools: Read\n---\nReview.",
        "---\rtools: read\r---\rReview.",
        "---\nread_only: true\n---\nReview.",
        "---\ndisallowed-tools: Bash(rm:*), Write\n---\nReview.",
        "<!-- a note -->\n---\ntools: read\n---\nReview.",
    ],
)
async def test_a_limit_spelt_a_little_otherwise_still_holds(chat, model, workspace, project, text):
    write_agent(workspace.home / "agents", "rev", "").write_text(text, newline="")
    (project / "kept").touch()
    model.will(call("bash", command="rm kept") + call("write", path="made", content=""), say("ok"))
    outcome = await chat.send("/rev go")
    assert [path.name for path in project.glob("[km]*")] == ["kept"]
    assert outcome.stop_reason == "finished" or "must come first" in chat.of("notice")[0].text


async def test_a_mistyped_tool_is_pointed_out(chat, model, workspace):
    write_agent(workspace.home / "agents", "rev", "disallowedTools: wirte")
    model.will(say("ok"))
    await chat.send("/rev go")
    assert "Is `write` meant?" in chat.of("notice")[0].text
    assert "wirte" in (await chat.send("/agents show rev")).text


async def test_a_list_of_tools_may_have_spaces(chat):
    await chat.send("/agents create rev tools=read, grep, find You review.")
    agent = chat.session.library.agent("rev")
    assert (agent.tools, agent.prompt) == (("read", "grep", "find"), "You review.")


async def test_cycling_passes_over_a_model_whose_endpoint_is_gone(model, remote, open_chat):
    for name in (remote, "box/a", "box/z"):
        await (chat := open_chat(model=name)).send("go")
    await chat.send("/provider remove far")
    assert "box/a" in (await chat.send("/model next")).text


async def test_no_key_is_remembered_or_sent_for_a_summary(chat, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdef")
    model.will(call("remember", fact=f"one {key}"))
    model.otherwise = say("ok")
    for text in ("go", f"/memory add two {key}", "go", f"/compact keep {key}"):
        await chat.send(text)
    assert chat.session.project.memories() == ["one [API key withheld]", "two [API key withheld]"]
    assert not any(key.encode() in request.raw for request in model.requests)
