"""bash, against real processes."""

import asyncio
import os
import re
import select
import subprocess
import sys
import tracemalloc

import pytest

from yoagent import Allow
from yoagent._support.sandbox._sandbox import works
from yoagent.errors import ConfigError, ToolError
from yoagent.extensions import LoopDetector
from yoagent.models._keys import KEY_VARIABLES
from yoagent.testing import call
from yoagent.toolkits import Workspace, coding_tools
from yoagent.toolkits._coding import _bash, _job, _workspace
from yoagent.tools import ToolContext

from support.checks import results_in, scripted
from support.homes import move_home

pytestmark = pytest.mark.posix(
    "its commands are written for bash, and tests/windows has the other shells"
)

PATIENCE = 20
STUBBORN = "trap '' TERM; exec 3>witness; echo started; touch ready; sleep 60 | sleep 60"


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path_factory):
    """The sandbox makes cache folders in the home folder, so no test has the real one."""
    folder = tmp_path_factory.mktemp("home")
    move_home(monkeypatch, folder)
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.delenv(f"XDG_{kind}_HOME", raising=False)
    return folder


@pytest.fixture
def bash(tmp_path):
    async def bash(command, cancel=None, bash_timeout=PATIENCE, **options):
        tool = coding_tools(tmp_path, bash_timeout=bash_timeout, **options)[0]
        return (await tool.run({"command": command}, ToolContext(cancel=cancel))).content[0].text

    return bash


@pytest.fixture
def all_ended(tmp_path):
    """Whether all that held `witness` open have ended. Unlike a pid, a zombie cannot fool it."""
    os.mkfifo(tmp_path / "witness")
    reader = os.open(tmp_path / "witness", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda: bool(select.select([reader], [], [], PATIENCE)[0])
    os.close(reader)


async def appears(path):
    async with asyncio.timeout(PATIENCE):
        while not path.exists():
            await asyncio.sleep(0.01)


def run_in_new_python(root, command, sandbox=True, **options):
    program = (
        "import asyncio, sys; from yoagent.toolkits import coding_tools\n"
        f"bash = coding_tools(sys.argv[1], sandbox={sandbox})[0]\n"
        "result = asyncio.run(bash.run({'command': sys.argv[2]}))\n"
        "print(result.content[0].text)"
    )
    arguments = [sys.executable, "-X", "dev", "-W", "error", "-c", program, root, command]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=PATIENCE, **options)
    return done.stdout + done.stderr


async def test_exit_code_then_both_streams(tmp_path, bash):
    assert await bash("pwd; echo no >&2; exit 3") == f"Exit code: 3\n{tmp_path}\nSTDERR:\nno"
    assert await bash("kill -KILL $$") == "Exit code: 137"


async def test_ansi_is_stripped_and_bad_bytes_are_replaced(bash):
    command = r"printf '\e[1;31mred\e(B\e[m \e]8;;file:///a\e\\link\e]8;;\a \xff'"
    assert await bash(command) == "Exit code: 0\nred link \ufffd"


async def test_a_command_that_cannot_start(bash, monkeypatch):
    with pytest.raises(ToolError, match="could not start"):
        await bash("echo \0")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match="not on PATH"):
        await bash("true")


async def test_secrets_are_not_inherited(bash, monkeypatch):
    secrets = [name for names in KEY_VARIABLES.values() for name in names]
    secrets += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
    secrets += ["PGPASSWORD", "MYSQL_PWD", "npm_token", "APIKEY2", "GH_TOKEN"]
    harmless = ["TOKENIZERS_PARALLELISM", "KEYBOARD", "GIT_CONFIG_KEY_9", "AWS_REGION"]
    for name in secrets + harmless:
        monkeypatch.setenv(name, "inherited")
    output = await bash("env | grep -E '=(inherited|given)$'", env={"GH_TOKEN": "given"})
    expected = {f"{name}=inherited" for name in harmless}
    *lines, remark = output.splitlines()
    assert set(lines) == {"Exit code: 0", "GH_TOKEN=given", *expected}
    assert all(name in remark for name in secrets if name != "GH_TOKEN")


SECRETS = {
    "DATABASE_URL": "postgres://app:hunter2@db/app",
    "SSHPASS": "hunter2",
    "NPM_CONFIG__AUTH": "aHVudGVyMg==",
    "BW_SESSION": "hunter2hunter2hunter2",
    "ALERTS": "https://hooks.slack.com/services/hunter2",
    "DB": "Server=db;Password=hunter2;",
    "DB_PASS_PROD": "hunter2",
    "SMTPPASS": "hunter2",
    "GO_DB": "app:hunter2@tcp(db:3306)/app",
    "ORACLE": "jdbc:oracle:thin:app/hunter2@db",
    "JAVA_OPTS": "-Djavax.net.ssl.keyStorePassword=hunter2",
    "DOCKER_AUTH_CONFIG": '{"auths": {"registry": {"auth": "hunter2"}}}',
    "VCAP_SERVICES": '{"db":[{"password":"hunter2"}]}',
    "GATEWAY_HEADERS": "X-Api-Key: hunter2",
    "COPY": "x hunter2hunter2hunter2",
}


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_secret_is_known_by_its_value_too(bash, monkeypatch, sandbox):
    plain = {"MAX_TOKENS": "4096", "CACHE_URL": "redis://localhost:6379/0", "USE_AUTH": "true"}
    for name, value in (SECRETS | plain).items():
        monkeypatch.setenv(name, value)
    output = await bash("env", sandbox=sandbox)
    assert "hunter2" not in output and all(f"{k}={v}" in output for k, v in plain.items())
    assert all(name in output.splitlines()[-1] for name in SECRETS)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_secret_that_a_command_finds_elsewhere_is_redacted(tmp_path):
    (tmp_path / ".env").write_text("PORT=80\nAPI_TOKEN='hunter2-from-a-file'\n")
    command = "tr '\\0' '\\n' < /proc/$PPID/environ; cat .env"
    output = run_in_new_python(tmp_path, command, sandbox=False, env=os.environ | SECRETS)
    assert "SSHPASS=[redacted]" in output and "PORT=80" in output and "hunter2" not in output


async def test_a_recursive_grep_shows_no_nested_env_secret_or_private_key(tmp_path, bash):
    (folder := tmp_path / "services/api").mkdir(parents=True)
    (folder / ".env.local").write_text("PORT=80\nDB_PASSWORD=hunter2-from-a-file\n")
    (folder / "tls.pem").write_bytes(b"-----BEGIN PRIVATE KEY-----\r\nhunter2Ab0hunter2Ab0\r\n")
    output = await bash("grep -r . services")
    assert "PORT=80" in output and "BEGIN" in output and "hunter2" not in output


SECRET_FILES = {
    "secrets.yaml": "db:\n  port: 5432\n  wifi: hunter2\n  notes: |\n    the hunter2 one\n",
    "a/credentials.json": '{"user":"me","login":"hunter2"}',
    "a/.secrets.toml": "[mail]\r\nlogin = 'hunter2' # was hunter2b\r\n",
    "a/b/terraform.tfstate": '{\n  "type": "aws_db_instance",\n  "value": "hunter2"\n}\n',
    "terraform.tfvars": 'count    = 2\ndb_login = "hunter2"\n',
    ".env": "PORT=80\nMAILER=hunter2\n# OLD=hunter2\nPIN_CODE=4hunter2\n",
    ".npmrc": "//registry.example/:_authToken=hunter2\n",
    ".pgpass": "localhost:5432:shop:me:hunter2\n",
    "master.key": "hunter2hunter2hunter2",
    "private/list.csv": "me,hunter2\n",
}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", False])
async def test_no_kind_of_secret_file_shows_in_output_and_commands_can_use_them(
    tmp_path, bash, sandbox
):
    if sandbox and not works(sandbox):
        pytest.skip(f"{sandbox} does not work here")
    for name, text in SECRET_FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "main.tf").write_text("resource aws_db_instance db\n")
    options = {"sandbox": sandbox, "secret_files": ["private/**"]}
    for command in "grep -rn . .", f"cat {' '.join(SECRET_FILES)} main.tf":
        output = await bash(command, **options)
        assert "hunter2" not in output
        assert "wifi: [redacted]" in output and "port: 5432" in output
        assert "resource aws_db_instance db" in output
    assert await bash('. ./.env; echo "${#MAILER}"', **options) == "Exit code: 0\n7"


async def test_a_long_value_of_a_secret_file_is_redacted_apart_from_its_line(tmp_path, bash):
    (tmp_path / "secrets.yaml").write_text("stripe: 'correct horse battery'\n")
    (tmp_path / "a.tfstate").write_text('{"password":"staple-staple-1","id":"i-0123456789"}')
    output = await bash("cut -d \\' -f 2 secrets.yaml; cut -d '\"' -f 4,8 a.tfstate")
    assert output == 'Exit code: 0\n[redacted]\n[redacted]"i-0123456789'


async def test_terraform_variables_hide_no_ids_and_crowd_out_no_other_secret_file(tmp_path, bash):
    image = "ami-0123456789abcdef0"
    for number in range(100):
        (tmp_path / f"{number}.tfvars").write_text(f'image = "{image}"\n')
    (tmp_path / "app").mkdir()
    (tmp_path / "app/.env").write_text("MAILER=hunter2\n")
    output = await bash(f"echo {image}; cat app/.env")
    assert output == f"Exit code: 0\n{image}\nMAILER=[redacted]"


@pytest.mark.skipif(not works("bubblewrap"), reason="needs bubblewrap")
async def test_a_login_that_git_ignores_is_unreadable_and_a_tests_key_is_not(tmp_path, bash):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for folder in "deploy", "tests":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "id_rsa").write_text("hunter2")
    (tmp_path / ".gitignore").write_text("deploy/\n")
    assert "aHVudGVyMg" not in await bash("base64 deploy/id_rsa")
    assert await bash("git add -A && wc -c < tests/id_rsa") == "Exit code: 0\n7"


async def test_f1_timeout_kills_a_pipeline_that_ignores_term(bash, all_ended):
    with pytest.raises(ToolError, match="(?s)^Timed out after 0.5 s.*\nstarted$"):
        await bash(STUBBORN, bash_timeout=0.5)
    assert all_ended()


async def test_f2_returns_while_a_background_job_goes_on_writing(tmp_path, bash):
    job = "until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch done"
    try:
        assert await bash(f"({job}) & echo up") == "Exit code: 0\nup"
    finally:
        (tmp_path / "go").touch()
    await appears(tmp_path / "done")


def test_f2_background_jobs_end_quietly_with_python(tmp_path, all_ended):
    assert run_in_new_python(tmp_path, "exec 3>witness; sleep 60 & echo up") == "Exit code: 0\nup\n"
    assert all_ended()


def test_f3_stdin_is_empty(tmp_path):
    assert run_in_new_python(tmp_path, "sort", input="the host's own input") == "Exit code: 0\n"


async def test_f4_endless_output_is_bounded_and_times_out(bash):
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="(?s)^Timed out.*bytes cut"):
            await bash("yes", bash_timeout=0.5)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


async def test_f4_each_stream_keeps_its_head_and_tail(bash):
    output = await bash("seq 100000; seq 100000 >&2")
    whole, half = "".join(f"{number}\n" for number in range(1, 100_001)), 128 * 1024
    kept = f"{whole[:half]}\n[... {len(whole) - 2 * half:,} bytes cut ...]\n{whole[-half:]}"
    assert re.split("^STDERR:\n", output + "\n", flags=re.M) == [f"Exit code: 0\n{kept}", kept]


async def test_a_cancelled_task_leaves_no_process(tmp_path, bash, all_ended):
    task = asyncio.create_task(bash(STUBBORN))
    await appears(tmp_path / "ready")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert all_ended()


@pytest.mark.parametrize("sandbox", [True, False])
async def test_an_abort_keeps_the_output_and_ends_even_another_group(tmp_path, all_ended, sandbox):
    command = "echo started; timeout 60 sh -c 'exec 3>witness; touch ready; sleep 60' | tail"
    agent = scripted(call("bash", command=command), tools=coding_tools(tmp_path, sandbox=sandbox))
    task = asyncio.create_task(agent.run("Go"))
    await appears(tmp_path / "ready")
    agent.abort()
    await task
    (result,) = results_in(agent.messages)
    assert result.is_error and re.match("Interrupted.*\nstarted", result.text) and all_ended()


async def test_a_call_can_ask_for_more_time(tmp_path):
    bash = coding_tools(tmp_path, bash_timeout=0.01)[0]
    result = await bash.run({"command": "sleep 0.2; echo built", "timeout": PATIENCE})
    assert result.content[0].text == "Exit code: 0\nbuilt"


async def test_a_job_can_be_read_waited_for_and_killed(tmp_path, all_ended):
    bash, *_, job = coding_tools(tmp_path)

    async def start(command):
        return (await bash.run({"command": command, "background": True})).metadata["job"]

    async def follow(id, action="wait", timeout=PATIENCE):
        return (await job.run({"id": id, "action": action, "timeout": timeout})).content[0].text

    build = await start(
        "echo one; touch ready; until [ -e go ]; do sleep 0.01; done; echo two; exit 4"
    )
    await appears(tmp_path / "ready")
    assert re.fullmatch("Running for .*\none", await follow(build, timeout=0.3))
    assert "\n" not in await follow(build, "read")
    (tmp_path / "go").touch()
    assert await follow(build) == "Exit code: 4\ntwo"

    server = await start("exec 3>witness; touch up; sleep 60")
    await appears(tmp_path / "up")
    assert await follow(server, "kill") == "Exit code: 143" and all_ended()
    with pytest.raises(ToolError, match="no job"):
        await follow("j0")


async def test_what_a_script_leaves_running_is_a_job_and_can_be_stopped(tmp_path, all_ended):
    (tmp_path / "start.sh").write_text("exec 3>witness; sleep 60 &")
    workspace = Workspace(tmp_path)
    assert "job" in (await workspace.tools[0].run({"command": "sh start.sh"})).metadata
    await workspace.stop_jobs()
    assert all_ended()


async def test_polling_a_job_is_no_loop_and_a_conversation_lists_only_its_own(tmp_path):
    workspace = Workspace(tmp_path)
    starter = scripted(call("bash", command="sleep 60 &"), call("job"), ".", tools=workspace.tools)
    await starter.run("Go")
    started, listing = results_in(starter.messages)
    assert listing.text.startswith(f"{started.metadata['job']}: Running")
    polls = [call("job", id=started.metadata["job"], timeout=0.01) for _ in range(8)]
    other = scripted(call("job"), *polls, ".", tools=workspace.tools, extensions=[LoopDetector()])
    assert (await other.run("Go")).text == "." and results_in(other.messages)[0].text == "None."
    await workspace.stop_jobs()


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
async def test_a_denial_is_explained_and_leaving_the_sandbox_needs_approval(tmp_path, home, kind):
    if not works(kind):
        pytest.skip(f"{kind} does not work here")
    touch = f"touch {home}/made"
    calls = call("bash", command=touch), call("bash", command=touch, unsandboxed=True)
    agent = scripted(*calls, ".", tools=coding_tools(tmp_path, sandbox=kind))
    await agent.run("Go")
    assert "unsandboxed=true" in results_in(agent.messages)[0].text and not (home / "made").exists()
    await agent.resume({agent.pending[0].id: Allow()})
    assert (home / "made").exists()


@pytest.mark.skipif(not works("landlock"), reason="needs Landlock")
async def test_landlock_reports_a_change_to_a_hook(tmp_path, bash):
    (tmp_path / ".git/hooks").mkdir(parents=True)
    output = await bash("touch .git/hooks/pre-commit", sandbox="landlock")
    assert output.endswith(f"may later run outside the sandbox: {tmp_path}/.git/hooks/pre-commit]")


def test_a_system_with_no_sandbox_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(_workspace, "available_kind", lambda: None)
    _bash._warn_of_no_sandbox.cache_clear()
    assert Workspace(tmp_path).sandbox is None and "no sandbox" in caplog.text
    with pytest.raises(ConfigError, match="bubblewrap"):
        Workspace(tmp_path, network=False)


async def test_term_comes_first_and_a_second_cancel_kills(tmp_path, bash, all_ended, monkeypatch):
    monkeypatch.setattr(_job, "GRACE_SECONDS", 60)
    command = "trap 'touch termed' TERM; exec 3>witness; touch ready; while :; do sleep 0.05; done"
    task = asyncio.create_task(bash(command))
    await appears(tmp_path / "ready")
    task.cancel()
    await appears(tmp_path / "termed")
    assert not task.done()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert all_ended()


async def test_the_newest_line_is_reported_as_progress(tmp_path):
    bash = coding_tools(tmp_path)[0]
    context = ToolContext(on_progress=lambda line: (tmp_path / line).touch())
    command = r"printf 'old\n\033[1mnew\n' >&2; until [ -e new ]; do sleep 0.01; done"
    assert (
        (await bash.run({"command": command}, context)).content[0].text.startswith("Exit code: 0")
    )
