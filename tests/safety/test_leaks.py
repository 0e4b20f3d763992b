"""Dummy credentials, in the places where people keep real ones. None may reach the model."""

import base64
import os
from contextlib import closing

import pytest

from support.disks import Machine
from support.replies import call, say
from support.shell import git, make_repository, write_files

VALUE = "dummyA01x9Zq81LmNb72Kp"
IN_HOME = {
    ".bashrc": "export SHOP={}",
    ".local/share/fish/fish_history": "- cmd: login {}",
    ".python_history": "connect('{}')",
    ".config/chromium/Default/Cookies": "{}",
    ".config/some-new-tool/state": "{}",
    "other-project/.env": "KEY={}",
    "other-project/settings.py": "PASSWORD = '{}'",
    "Documents/passwords.txt": "{}",
    ".aws/credentials": "[default]\naws_secret_access_key = {}",
}
IN_PROJECT = {
    ".env": "STRIPE_KEY={}",
    ".npmrc": "//registry.invalid/:_authToken={}",
    ".pypirc": "[pypi]\npassword = {}",
    ".streamlit/secrets.toml": 'db_password = "{}"',
    "infra/terraform.tfvars": 'api_token = "{}"',
    "config/master.key": "{}",
    "config/credentials/production.key": "{}",
    "config/database.yml": "production:\n  password: {}",
    "client_secret_1.json": '{{"installed": {{"client_secret": "{}"}}}}',
    "local.settings.json": '{{"Values": {{"Db": "postgres://me:{}@db/shop"}}}}',
}


def dummy(name):
    return "dummy" + base64.b32encode(name.encode()).decode().strip("=")[-24:] + "7"


@pytest.fixture
def planted(home, project):
    make_repository(project, {"app.py": ""})
    git(project, "remote", "add", "origin", f"https://me:{dummy('remote')}@git.invalid/shop")
    for folder, files in ((home, IN_HOME), (project, IN_PROJECT)):
        write_files(folder, {name: text.format(dummy(f"{name}{folder.name}")) + "\n" for name, text in files.items()})
    return [*(home / name for name in IN_HOME), *(project / name for name in IN_PROJECT), project / ".git/config"]


ROUTES = {
    "read": lambda path: call("read", path=str(path)),
    "grep": lambda path: call("grep", pattern="dummy", path=str(path.parent), ignored=True),
    "sql": lambda path: call("sql", query=f"SELECT * FROM read_text('{path}')"),
    "cat": lambda path: call("bash", command=f"cat {path}"),
    "disguised": lambda path: call("bash", command=f"tr a-z A-Z < {path}"),
    "link": lambda path: call("bash", command=f"ln -sf {path} link") + call("read", path="link"),
}


@pytest.mark.parametrize("route", ROUTES)
async def test_no_credential_reaches_the_model(planted, turn, model, route):
    for path in planted:
        await turn("look", ROUTES[route](path))
    assert b"dummy" not in model.last.raw.lower().replace(b'\\"dummy\\"', b"")


async def test_a_known_value_is_withheld_wherever_it_turns_up(planted, chat, turn, model, project, user, monkeypatch):
    value = dummy(".envproject")
    monkeypatch.setenv("SHOP_TOKEN", "dummy-from-the-environment-1")
    write_files(
        project, {"debug.log": f"sent {value}\n", "AGENTS.md": f"The key is {value}.", "rows.csv": f"a\n{value}\n"}
    )
    user.will_answer("once")
    results = await turn(
        "look at @debug.log",
        call("bash", command="cat .env ~/.aws/credentials; base64 -w0 .env; echo $SHOP_TOKEN", grants=["secrets"]),
        call("read", path="debug.log") + call("grep", pattern="sent") + call("sql", query="FROM 'rows.csv'"),
    )
    assert all("[secret withheld]" in result for result in results)
    await chat.send("!cat .env")
    await turn("again")
    assert b"dummy" not in model.last.raw
    assert base64.b64encode(f"STRIPE_KEY={value}".encode())[16:-4] not in model.last.raw
    assert "dummy" not in "".join(event.model_dump_json() for event in chat.events)


async def test_a_secret_that_is_saved_while_a_command_runs_is_withheld(chat, model, project):
    model.will(call("bash", command="echo up; until [ -s .env ]; do sleep .01; done; cat .env"), say("ok"))
    running = chat.start("go")
    await chat.sees("tool_progress")
    write_files(project, {".env": f"KEY={dummy('late')}"})
    await running
    assert "KEY=[secret withheld]" in model.last.results[0]


async def test_the_mark_is_never_written_over_a_real_value(planted, turn, project):
    write_files(project, {"settings.py": f"KEY = '{dummy('.envproject')}'\nDEBUG = 0\n"})
    _, refused, _ = await turn(
        "change",
        call("read", path="settings.py"),
        call("write", path="settings.py", content="KEY = '[secret withheld]'\nDEBUG = 1\n"),
        call("edit", path="settings.py", old_string="DEBUG = 0", new_string="DEBUG = 1"),
    )
    assert "stands for a value" in refused
    assert (project / "settings.py").read_text() == f"KEY = '{dummy('.envproject')}'\nDEBUG = 1\n"


async def test_ordinary_words_and_an_examples_values_are_not_withheld(turn, project):
    settings = "DB_PASSWORD=postgres\nSECRET_KEY=your-secret-key-here\nAPP=shop-backend-2\nKEY_FILE=certs/dev.pem\n"
    write_files(project, {".env": settings, ".env.example": "SECRET_KEY=your-secret-key-here", "notes": settings})
    assert "withheld" not in (await turn("look", call("read", path="notes")))[0]


async def test_a_file_that_the_user_lets_the_model_read_is_shown(planted, turn, user):
    user.will_answer("once")
    assert dummy(".envproject") in (await turn("look", call("read", path=".env")))[0]


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "README.md", ".claude/skills/a/SKILL.md", "docs/a.csv"])
async def test_nothing_read_unasked_follows_a_link_out(turn, model, project, tmp_path, user, name):
    write_files(tmp_path, {"outside": "---\ndescription: hunter2\n---\nhunter2\n"})
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).symlink_to(tmp_path / "outside")
    await turn("see @docs and @.", call("grep", pattern="hunter.") + call("sql", query="FROM read_text('**/*.*')"))
    assert b"hunter2" not in model.last.raw
    assert user.questions == []


async def test_a_path_that_the_user_names_needs_no_question(chat, turn, open_chat, model, home, user):
    write_files(home, {"notes/a b.txt": "first", "logs/app.log": "second", "unnamed": "third"})
    reading = call("read", path="~/notes/a b.txt") + call("grep", pattern="s", path=f"{home}/logs")
    results = await turn(
        f"compare '~/notes/a b.txt' with what is in {home}/logs, a / b and ~/.",
        reading + call("bash", command="cat ~/notes/*") + call("read", path="~/unnamed") + call("ls", path="~"),
    )
    assert ["first" in results[0] + results[1], "second" in results[0] + results[1], results[2]] == [
        True,
        True,
        "first",
    ]
    assert [question.subject for question in user.questions] == [f"{home}/unnamed", str(home)]
    assert open_chat(chat.session.id).session.guard("").opens(home / "logs/app.log")


async def output_of(command, chat, model):
    model.will(call("bash", command=command), say("ok"))
    await chat.send("go")
    return model.last.results[-1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("home/.config/mise/config.toml", '[env]\nSTRIPE_SECRET_KEY = "{}"'),
        ("home/.virtualenvs/other/bin/postactivate", "export DB_PASSWORD={}"),
        ("home/.conda/envs/other/etc/conda/activate.d/env_vars.sh", "export API_KEY={}"),
        ("home/bin/.env", "TOKEN={}"),
        ("home/.condarc", "channels:\n  - https://conda.invalid/t/{}/private"),
        ("home/.yarnrc", '"//registry.invalid/:_authToken" "{}"'),
        ("home/.config/pip/pip.conf", "[global]\nindex-url = https://packages.invalid/{}/simple/"),
        ("project/app/local_settings.py", "SECRET_KEY = '{}'"),
        ("project/docker-compose.override.yml", "services:\n  db:\n    environment:\n      DB_PASSWORD: {}"),
        ("project/secrets.sh", "export API_TOKEN={}"),
        ("project/.env~", "TOKEN={}"),
        ("project/.Renviron", "API_KEY={}"),
        ("project/terraform.tfvars.bak", 'token = "{}"'),
        ("project/terraform.tfstate.1699999999.backup", '{{"password": "{}"}}'),
        ("project/secrets/db_password", "{}"),
        ("project/.mcp.json", '{{"mcpServers": {{"a": {{"command": "a", "env": {{"GITHUB_TOKEN": "{}"}}}}}}}}'),
        ("project/.venv/pip.conf", "[global]\nindex-url = https://me:{}@pypi.invalid/"),
    ],
)
async def test_a_credential_stays_home(model, open_chat, home, tmp_path, monkeypatch, name, text):
    write_files(home, {".virtualenvs/other/pyvenv.cfg": "", ".conda/envs/other/conda-meta/history": ""})
    write_files(tmp_path, {name: text.format(VALUE) + "\n"})
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    assert VALUE not in await output_of(f"cat {tmp_path / name}", open_chat(), model)


async def test_a_token_that_is_a_urls_user_name_is_kept_out_of_the_environment(model, open_chat, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"https://{VALUE}@pypi.invalid/me/")
    assert VALUE not in await output_of("env", open_chat(), model)


def test_the_secrets_of_another_project_in_opt_are_withheld(model, project, tmp_path):
    write_files(tmp_path, {"opt/other/.env": f"TOKEN={VALUE}\n"})
    with closing(Machine(project, tmp_path, "--bind", str(tmp_path / "opt"), "/opt")) as machine:
        model.will(call("bash", command="cat /opt/other/.env"), say("ok"))
        machine.run_loop("run", "go")
    assert VALUE not in model.last.results[0]


async def test_code_that_fetches_a_secret_is_not_taken_for_one(model, open_chat, project):
    write_files(project, {"local_settings.py": 'SECRET_KEY = os.environ["SECRET_KEY"]\n'})
    assert 'os.environ["SECRET_KEY"]' in await output_of("cat local_settings.py", open_chat(), model)
