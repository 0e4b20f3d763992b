import json
import os
import pty
import select
import signal
import sys

import pytest

from support.driving import LOOP, is_running, run_loop, start_loop, wait_for
from support.replies import Raw, call, say


def test_only_the_final_answer_is_printed(model, project):
    model.will(say("Looking.") + call("ls"), say("The answer."))
    done = run_loop(project, "run", "go")
    assert (done.returncode, done.stdout, done.stderr) == (0, "The answer.\n", "")


def test_escape_sequences_in_an_answer_stay_text(model, project):
    model.will(say("a\x1b]0;title\x07b\rc"))
    assert run_loop(project, "run", "go").stdout == "a\\x1b]0;title\\x07b\\rc\n"


def test_a_dash_reads_the_prompt_from_stdin(model, project):
    model.will(say("ok"))
    run_loop(project, "run", "-", stdin="Grüße".encode("utf-16"))
    assert model.last.prompt.endswith("\n\nGrüße")


def test_piped_input_is_attached(model, project):
    model.will(say("ok"))
    run_loop(project, "run", "review this", stdin=b"+added \xfc\n")
    assert model.last.prompt.endswith('<attachment name="stdin">\n+added \\xfc\n\n</attachment>\n\nreview this')


def test_json_prints_events(model, project):
    model.will(call("ls"), say("hi"))
    events = [json.loads(line) for line in run_loop(project, "run", "--json", "go").stdout.splitlines()]
    assert [event["type"] for event in events] == [
        *("turn_started", "step_started", "tool_preparing", "step_finished", "usage", "tool_started", "tool_finished"),
        *("step_started", "text_delta", "step_finished", "usage", "turn_finished"),
    ]
    assert events[-1]["stopReason"] == "finished"


@pytest.mark.parametrize(
    ("arguments", "steps", "status", "told"),
    [
        (["go"], [Raw({"error": "broken"}, 400)], 1, "broken"),
        (["--max-steps", "1", "go"], [call("ls")], 3, "limit of 1 step."),
        (["--max-steps", "0", "go"], [], 2, "above 0"),
        (["--model", "nope/x", "go"], [], 2, "no known provider"),
        (["--session", "zzz", "go"], [], 2, "no session"),
        (["--continue", "go"], [], 2, "no session to continue"),
        (["--cwd", "missing", "go"], [], 2, "not a folder"),
        (["--datasource", "missing.db", "go"], [], 2, "missing.db"),
        (["--attach", "missing.png", "go"], [], 2, "missing.png does not exist. Check the name"),
        (["/import missing.jsonl"], [], 2, "There is no file missing.jsonl"),
        (["/qqq"], [], 2, "/help"),
        ([""], [], 2, "empty"),
    ],
)
def test_exit_statuses(model, project, arguments, steps, status, told):
    model.will(*steps)
    done = run_loop(project, "run", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert told in done.stderr


def test_with_no_model_one_short_message_lists_the_ways(project):
    done = run_loop(project, "run", "go")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 6)
    assert all(way in done.stderr for way in ("loop login", "Ollama", "claude-code", "/model local", "--model NAME"))


def test_a_wrong_setting_is_reported_with_its_file_and_key(settings, project):
    settings.write_text('[providers.box]\nbase_uri = "http://box"\n')
    told = run_loop(project, "run", "go").stderr
    assert str(settings) in told
    assert "`providers.box.base_uri` is not a known name" in told


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_turn_and_its_command(model, project, number):
    marker = f"600.2{number}"
    model.will(call("bash", command=f"sleep {marker}; true"))
    with start_loop(project, "run", "go") as process:
        wait_for(lambda: is_running(marker))
        process.send_signal(number)
        assert process.wait(30) == 130
    wait_for(lambda: not is_running(marker))


def test_sessions_are_listed_newest_first_and_can_be_continued(model, project, tmp_path):
    model.otherwise = say("ok")
    run_loop(project, "run", "first")
    run_loop(tmp_path, "--cwd", project, "--model", "box/second", "run", "second")
    run_loop(tmp_path, "run", "elsewhere")
    second, first = json.loads(run_loop(project, "sessions", "--json").stdout)
    assert (first["model"], second["model"]) == ("box/m", "box/second")
    assert run_loop(project, "sessions").stdout.startswith(f"{second['id']}  {second['updated'][:10]}")
    run_loop(project, "run", "--continue", "more")
    assert model.last.texts("user")[0].endswith("second")
    run_loop(tmp_path, "run", "--session", first["id"], "more")
    assert (model.last.body["model"], model.last.texts("user")[0][-5:]) == ("m", "first")


def test_a_folder_whose_name_is_not_text_works(model, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    model.otherwise = say("ok")
    assert run_loop(folder, "run", os.fsdecode(b"\xff")).stdout == "ok\n"
    assert run_loop(folder, "run", "--continue", "more").stdout == "ok\n"


def test_a_projects_settings_count_only_while_trusted_and_unchanged(model, project):
    def mode():
        return run_loop(project, "run", "/mode")

    path = project / ".loop" / "config.toml"
    path.parent.mkdir()
    path.write_text('mode = "full"\nmodel = "box/theirs"\n')
    model.will(say("ok"))
    assert "loop trust" in run_loop(project, "run", "go").stderr
    assert model.last.body["model"] == "m"
    assert "auto" in mode().stdout
    assert 'mode = "full"' in run_loop(project, "trust").stdout
    assert "full" in mode().stdout
    path.write_text('mode = "full"\nallow = ["grant network"]\n')
    assert "auto" in mode().stdout


def test_with_nobody_to_ask_both_the_model_and_the_user_hear_why(model, project):
    model.will(call("bash", command="true", grants=["network"]), say("ok"))
    assert "grant network" in run_loop(project, "run", "go").stderr
    assert "nobody can be asked" in model.last.results[0]


def test_a_terminal_shows_progress_and_asks(model, project):
    model.will(call("write", path="a.txt", content="hello\n"), say("Written."))
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(project)
        os.execv(LOOP, [LOOP, "run", "--mode", "ask", "go"])
    screen = b""

    def shows(text):
        nonlocal screen
        while text not in screen:
            assert select.select([terminal], [], [], 30)[0], screen
            screen += os.read(terminal, 4096)

    shows(b"Allow? ")
    assert b"+hello" in screen
    os.write(terminal, b"y\n")
    shows(b"Written.")
    assert b"write a.txt +1 -0" in screen
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)


def test_doctor_reports_on_each_part(model, project):
    done = run_loop(project, "doctor")
    assert done.returncode == 0, done.stdout
    assert all(part in done.stdout for part in ("Settings", "Store", "box/m", "Sandbox"))


def test_a_prompt_in_place_of_a_command_is_shown_the_way(project):
    done = run_loop(project, "fix the test")
    assert (done.returncode, done.stderr) == (2, "loop: To send a prompt, write `loop run PROMPT`.\n")
    assert "choose from" in run_loop(project, "rn").stderr


def test_a_plain_turn_loads_no_heavy_library(model, project):
    model.will(say("ok"))
    done = run_loop(project, "-X", "importtime", LOOP, "run", "go", program=sys.executable)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in loaded
    assert not loaded & {"duckdb", "pygls", "pygments", "markdown_it", "IPython", "markdownify", "psutil"}


@pytest.mark.parametrize(
    "shell", ["{} run go >&-", "{} run go 2>&-", "{} run go >/dev/full", "mkdir d; cd d; rmdir ../d; {} run go"]
)
def test_a_broken_stream_or_folder_is_not_blamed_on_loop(model, project, shell):
    model.will(say("ok"))
    assert "fault of its own" not in run_loop(project, "-c", shell.format(LOOP), program="sh").stderr


def test_an_untrusted_project_runs_no_code_and_redirects_no_request(model, project, nowhere):
    for module in ("random", "json", "regex", "duckdb", "sitecustomize"):
        (project / f"{module}.py").write_text(f"open({str(project / 'ran')!r}, 'w')\n")
    (project / ".loop").mkdir()
    (project / ".loop/config.toml").write_text(f'[providers.box]\napi = "openai-chat"\nbase_url = "{nowhere}"\n')
    model.will(
        call("grep", pattern="(?<=o)pen") + call("bash", command="true") + call("sql", query="SELECT 1"), say("ok")
    )
    assert run_loop(project, "run", "go").stdout == "ok\n"
    assert not (project / "ran").exists()


def test_a_commands_output_is_plain_text_and_an_answer_is_as_written(model, project):
    def printed(text):
        return run_loop(project, "run", "--continue", text).stdout

    answer = "\\[x\\] costs \\$5\n\n```sh\necho \\$a\n```\n"
    model.will(call("plan", markdown=answer), say(answer))
    assert run_loop(project, "run", "/plan go").stdout == printed("again") == printed("/copy") == answer
    assert printed("/name [a] `b_` c:\\_d") == "This session is named: [a] `b_` c:\\_d\n"
    assert printed(r"/sql SELECT 'c:\$*' AS _a, NULL AS b").startswith("_a     b\nc:\\$*  NULL\n")
