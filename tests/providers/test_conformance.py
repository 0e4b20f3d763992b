"""What must hold for every wire format."""

import asyncio
import re
from itertools import takewhile

import pytest

from loop_server.protocol.entries import Usage
from loop_server.providers import http
from loop_server.providers.draft import Spent
from support.driving import eventually
from support.replies import STREAMS, Raw, Socket, call, chunk, say, sse

pytestmark = pytest.mark.parametrize("api", STREAMS)


OVERFLOWS = {
    "openai-chat": "This model's maximum context length is 20000 tokens.",
    "openai-responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: 210000 tokens > 200000 maximum",
    "gemini": "The input token count (30000) exceeds the maximum number of tokens allowed (20000).",
    "ollama": "the input length exceeds the context length",
}


async def test_text_streams_before_the_answer_is_complete(chat, model):
    model.will(say("Grü", "ße \u2028", "🙂", pause=0.03))
    outcome = await chat.send("hi")
    assert (outcome.stop_reason, outcome.text) == ("finished", "Grüße \u2028🙂")
    assert "".join(delta.text for delta in chat.of("text_delta")) == outcome.text
    assert chat.of("step_finished")[0].usage == Usage(input=100, output=10)


async def test_the_deltas_of_one_read_become_one_event(chat, model):
    model.will(say(*["word "] * 2000))
    assert (await chat.send("hi")).text == "word " * 2000
    assert len(chat.of("text_delta")) < 100


async def test_parallel_calls_are_answered_in_order(chat, model, project):
    for name in "ab":
        (project / name).write_text(f"file {name}\n")
    model.will(say("Looking.") + call("read", path="a") + call("read", path="b"), call("read", path="a"), say("ok"))
    assert (await chat.send("go")).text == "ok"
    assert ["file a" in result for result in model.last.results] == [True, False, True]


async def test_reasoning_is_shown_kept_out_of_the_answer_and_sent_back(chat, model):
    model.will(say(reasoning="let me think") + call("ls"), say("done"))
    assert (await chat.send("go")).text == "done"
    assert [delta.text for delta in chat.of("reasoning_delta")] == ["let me think"]
    assert b"let me think" in model.last.raw


async def test_reasoning_never_goes_to_another_model(chat, model):
    model.will(say("one", reasoning="musing"), say("two"))
    await chat.send("go")
    await chat.send("/model box/other")
    assert (await chat.send("again")).text == "two"
    assert b"musing" not in model.last.raw


async def test_each_request_begins_with_the_one_before_across_a_restart(chat, model, open_chat):
    step = say(reasoning="hm") + call("ls") + call("find", pattern="*")
    model.will(*([step] * 9 + [say("done")]) * 3)
    await chat.send("one")
    await chat.send("two")
    await open_chat(chat.session.id, mode="ask").send("three")
    assert len(model.requests) == 30
    assert all(later.extends(earlier) for earlier, later in zip(model.requests, model.requests[1:], strict=False))


async def test_reasoning_stays_valid_through_a_compaction_and_a_branch(chat, model):
    """The server rejects any whose prefix has changed."""
    model.will(say("long " * 5000, reasoning="first"), say(reasoning="second") + call("ls"), say("b"))
    await chat.send("one")
    await chat.send("two")
    model.will(say("SUMMARY"), say(reasoning="third") + call("ls"), say("c"))
    await chat.send("/compact")
    await chat.send("three")
    assert model.last.said[-2:] == ["two", "three"]
    assert [b'"%b"' % word in model.last.raw for word in (b"second", b"third")] == [False, True]
    model.will(say("d"))
    await chat.send(f"/tree {chat.id_of('b')} conversation")
    assert (await chat.send("four")).text == "d"
    assert [b'"%b"' % word in model.last.raw for word in (b"second", b"third")] == [True, False]
    assert not chat.of("retrying")


async def test_rejected_reasoning_is_dropped_once_and_for_all(server, dial, api):
    line = await dial()
    server.will(say(reasoning="old") + call("look"), say(reasoning="new") + call("look"), say("ok"))
    await line.ask()
    line.messages[0] = line.messages[0].model_copy(update={"text": "edited"})
    if is_unsigned := api in ("openai-chat", "ollama"):
        server.script.appendleft(Raw({"error": {"message": "Invalid signature in thinking block"}}, 400))
    await line.answer()
    assert (await line.answer()).text == "ok"
    assert [b'"%b"' % word in server.last.raw for word in (b"old", b"new")] == [False, True]
    assert len(server.faults) == (not is_unsigned)
    server.faults.clear()


@pytest.mark.parametrize("origin", STREAMS)
@pytest.mark.parametrize("name", ["box/m", "other/m"], ids=["same name", "another name"])
async def test_history_from_any_format_is_accepted(server, dial, api, origin, name):
    server.will(say("Look.", reasoning="private") + call("look") + call("look"), call("look"))
    first, second = await dial(api=origin), await dial(name)
    await first.ask()
    await first.answer()
    second.messages = first.messages
    server.will(say("ok"))
    assert (await second.answer()).text == "ok"
    assert server.last.results == ["seen"] * 3
    if name == "box/m" and api == "gemini" != origin:  # only the server can tell that `api` was edited
        server.faults.pop()
    assert name == "box/m" or b"private" not in server.last.raw


async def test_calls_left_open_by_a_branch_are_answered(chat, model):
    model.will(say("Looking.", reasoning="hm") + call("ls") + call("ls"), say("done"), say("ok"))
    await chat.send("go")
    await chat.send(f"/tree {chat.id_of('Looking.')} conversation")
    assert (await chat.send("instead")).text == "ok"
    assert len(model.last.results) == len(model.last.texts("call"))


async def test_an_overflow_is_met_by_compaction_within_a_bound(chat, model, api):
    too_long = Raw({"error": {"message": OVERFLOWS[api]}}, 400)
    model.will(say("long " * 5000), too_long, say("SUMMARY"), say("long " * 5000))
    await chat.send("one")
    assert (await chat.send("two")).stop_reason == "finished"
    assert "SUMMARY" in model.last.texts("user")[0]
    model.otherwise = too_long
    assert "/new" in (await chat.send("three")).detail
    assert len(model.requests) <= 8


async def test_a_stream_without_usage_has_none(server, dial, api):
    stream = b"".join(STREAMS[api](say("ok"), ""))
    server.will(Raw(re.sub(rb'"(usage|usageMetadata|eval_count)"', b'"other"', stream)))
    line = await dial()
    assert ((await line.ask()).text, line.draft.usage) == ("ok", None)


async def test_a_cancelled_call_keeps_the_usage_reported_so_far(server, dial, api):
    server.will(say("Partial", hangs=True))
    line = await dial()
    step = asyncio.create_task(line.ask())
    await eventually(lambda: line.events)
    step.cancel()
    await asyncio.wait([step])
    reported = {"anthropic": Usage(input=100, output=1), "gemini": Usage(input=100)}.get(api)
    assert line.draft.spent() == Spent(reported, len("Partial"), None)


async def test_cancel_closes_the_request_and_keeps_what_was_shown(chat, model):
    model.will(say("Partial", reasoning="unfinished", hangs=True), say("next"))
    turn = chat.start("go")
    await chat.sees("text_delta")
    await chat.session.queue.cancel()
    assert (await turn).stop_reason == "cancelled"
    await eventually(model.abandoned.is_set)
    assert (await chat.send("again")).text == "next"
    assert model.last.texts("assistant") == ["Partial"]


@pytest.mark.parametrize("reply", [say(), say(""), say(" \n"), say(reasoning="only thought")])
async def test_an_empty_reply_leaves_the_session_usable(chat, model, reply):
    model.will(reply, say("fine"))
    await chat.send("go")
    assert (await chat.send("again")).text == "fine"


async def test_a_block_that_ends_before_any_delta_leaves_the_session_usable(chat, model, api):
    events = STREAMS[api](say("NEVER SENT"), "")
    model.will(Raw(b"".join(event for event in events if b"NEVER SENT" not in event)), say("fine"))
    await chat.send("go")
    assert (await chat.send("again")).text == "fine"
    assert model.last.said[-1] == "again"


async def test_reasoning_that_was_cancelled_before_its_signature_is_not_sent_back(chat, model, api):
    events = takewhile(
        lambda event: b"SIGNED" not in event, STREAMS[api](say(reasoning="unsigned", hangs=True), "SIGNED")
    )
    model.will(Socket(b"HTTP/1.1 200 OK\r\n\r\n" + b"".join(events)), say("fine"))
    turn = chat.start("go")
    await chat.sees("reasoning_delta")
    await chat.session.queue.cancel()
    assert (await turn).stop_reason == "cancelled"
    assert (await chat.send("again")).text == "fine"
    assert b"unsigned" not in model.last.raw


async def test_odd_and_repeated_call_ids_are_accepted_by_any_format(model, settings, open_chat, api):
    def step(*ids):
        calls = [{"index": index, "id": id, "function": {"name": "ls"}} for index, id in enumerate(ids)]
        return Raw(sse(chunk("tool_calls", tool_calls=calls)))

    settings.write_text(settings.read_text() + f'[providers.odd]\napi = "openai-chat"\nbase_url = "{model.url}/v1"\n')
    model.will(
        step("fn.ls:0", "", "call_0", "x" * 100), say("one"), step("call_0", "fn.ls:0"), say("two"), say("three")
    )
    first = open_chat(model="odd/m")
    for text in ("one", "two"):
        await first.send(text)
    assert (await open_chat(first.session.id, model="box/m").send("three")).text == "three"
    assert (model.last.api, len(model.last.results)) == (api, 6)


async def test_a_call_cut_off_at_the_output_limit_is_not_run(chat, model, project):
    cut = call("write", path="a.txt", content="half")
    cut.is_truncated = True
    model.will(cut, say("ok"))
    await chat.send("go")
    assert not (project / "a.txt").exists()
    assert "smaller pieces" in model.last.results[0]


async def test_an_answer_cut_off_at_the_output_limit_says_so(chat, model):
    model.will(say("It began", is_truncated=True))
    outcome = await chat.send("go")
    assert (outcome.stop_reason, outcome.text) == ("max_tokens", "It began")


@pytest.mark.parametrize(
    "failure",
    [Raw({"error": {"message": "slow down"}}, 429), Raw(b"<html>", 502), Raw(b""), Raw(b"\n", is_cut=True)],
    ids=["429", "502", "empty", "reset"],
)
async def test_a_passing_failure_is_retried_in_sight(chat, model, failure):
    model.will(failure, say("ok"))
    assert (await chat.send("go")).text == "ok"
    assert [retry.attempt for retry in chat.of("retrying")] == [1]


async def test_a_stream_cut_short_is_discarded_and_retried(chat, model, api):
    model.will(Raw(b"".join(STREAMS[api](say("Half an ans", hangs=True), ""))), say("Whole"), say("ok"))
    assert (await chat.send("go")).text == "Whole"
    await chat.send("again")
    assert model.last.texts("assistant") == ["Whole"]


async def test_a_retry_waits_as_told_and_can_be_cancelled(chat, model):
    model.will(Raw({"error": {"message": "Please try again in 90s."}}, 429))
    turn = chat.start("go")
    await chat.sees("retrying")
    assert chat.of("retrying")[0].seconds == 90
    await chat.session.queue.cancel()
    assert (await turn).stop_reason == "cancelled"


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        (Raw({"error": {"message": "later"}}, 429, {"retry-after": "200000"}), "200,000 seconds"),
        (Raw({"error": {"message": "No credit", "code": "insufficient_quota"}}, 429), "No credit"),
        (Raw({"error": {"message": "bad key"}}, 401), "api_key_env"),
        (Raw({"error": {"message": "API key not valid."}}, 400), "api_key_env"),
        (Raw({"error": "no such model"}, 404), "model's name"),
        (Raw(b"<html>Welcome", 200, {"content-type": "text/html"}), "base URL"),
        (Raw(b"", 307, {"location": "/elsewhere"}), "base URL"),
    ],
)
async def test_a_lasting_failure_is_reported_at_once(chat, model, failure, told):
    model.will(failure, say("fine"))
    outcome = await chat.send("go")
    assert (outcome.stop_reason, len(model.requests)) == ("error", 1)
    assert told in outcome.detail
    assert (await chat.send("again")).text == "fine"


async def test_retries_are_bounded(chat, model):
    model.otherwise = Raw({"error": {"message": "down"}}, 500)
    assert (await chat.send("go")).detail == "box/m: HTTP 500: down."
    assert len(model.requests) == http.MAX_ATTEMPTS


async def test_a_silent_server_times_out(model, open_chat, monkeypatch):
    monkeypatch.setattr(http, "LOCAL_SILENCE_SECONDS", 0.5)
    model.will(say(hangs=True), say("ok"))
    chat = open_chat()
    assert (await chat.send("go")).text == "ok"
    assert "sent nothing" in chat.of("retrying")[0].reason


async def test_the_key_is_sent_and_never_shown(model, settings, open_chat, monkeypatch):
    settings.write_text(settings.read_text() + 'api_key_env = "BOX_KEY"\n')
    monkeypatch.setenv("BOX_KEY", "dummy-key-123\n")
    model.will(Raw({"error": {"message": "Incorrect key dummy-key-123"}}, 401))
    outcome = await open_chat().send("go")
    assert {"Bearer dummy-key-123", "dummy-key-123"} & set(model.last.headers.values())
    assert outcome.detail == "box/m: HTTP 401: Incorrect key [key]. Check BOX_KEY."


async def test_a_server_on_this_machine_is_reached_without_the_proxy(model, open_chat, monkeypatch, nowhere):
    monkeypatch.setenv("HTTP_PROXY", nowhere)
    model.will(say("direct"))
    assert (await open_chat().send("go")).text == "direct"
