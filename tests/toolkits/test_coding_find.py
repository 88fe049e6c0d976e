"""list_files and search, in a child process and as they run without one."""

import asyncio
import os
import random
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from yoagent._support import processes
from yoagent.cancel import CancellationToken
from yoagent.errors import AbortedError, ConfigError, ToolError
from yoagent.toolkits import coding_tools
from yoagent.toolkits._coding import _find
from yoagent.tools import ToolContext

CATASTROPHIC = "(?=a)(a+)+$"  # ripgrep cannot take it, so Python has to
KILLED = -signal.SIGKILL if os.name == "posix" else 1


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    for name, data in {
        "b.py": b"\xef\xbb\xbfNeedle\r\nhay\r\nneedle \xe9\r\n",
        "src/a.py": b"needle",
        "src/deep/c.ts": b"needle",
        "src/deep/deeper/d.py": b"needle",
        "binary": b"needle\0",
        "slow": b"a" * 100 + b"!",
        "node_modules/x": b"needle",
        "src/__pycache__/x": b"needle",
        "../outside/x": b"needle",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    if os.name == "posix":
        (root / "out-folder").symlink_to("../outside")
        (root / "out-file").symlink_to("../outside/x")
        (root / "dangling").symlink_to("nowhere")
        (root / "src/up").symlink_to("..")
        os.mkfifo(root / "fifo")
    return root


@pytest.fixture
def call(root):
    tools = {tool.name: tool for tool in coding_tools(root)}

    async def call(name, cancel=None, **arguments):
        result = await tools[name].run(arguments, ToolContext(cancel=cancel))
        return result.content[0].text.splitlines()

    return call


@pytest.fixture
def pyodide(monkeypatch):
    if sys.platform == "win32":
        pytest.skip("not on Windows: only POSIX can pass for Pyodide")
    monkeypatch.setattr(sys, "platform", "emscripten")
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(threading, "Thread", None)


@pytest.fixture(params=["child", "pyodide"])
def everywhere(request):
    if request.param == "pyodide":
        request.getfixturevalue("pyodide")


@pytest.fixture
def children(monkeypatch):
    started, popen = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    return started


async def test_list(call, everywhere):
    top = ["b.py", "binary", "slow", "src/"]
    assert await call("list_files", max_depth=1) == top
    below = ["src/a.py", "src/deep/", "src/deep/c.ts", "src/deep/deeper/"]
    below += ["src/up/"] if os.name == "posix" else []
    assert await call("list_files") == top + below
    assert await call("list_files", path="node_modules") == ["node_modules/x"]
    assert await call("list_files", pattern="d.py") == ["src/deep/deeper/d.py"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", ["b.py", "src/a.py", "src/deep/deeper/d.py"]),
        ("./src/*.py", ["src/a.py"]),
        ("a.py, *.ts", ["src/a.py", "src/deep/c.ts"]),
        ("[!ab].p?", ["src/deep/deeper/d.py"]),
        ("*e*p*r", ["src/deep/deeper/"]),
        ("src/**/*.{py,ts}", ["src/a.py", "src/deep/c.ts", "src/deep/deeper/d.py"]),
    ],
)
async def test_globs(call, pattern, found):
    assert await call("list_files", pattern=pattern) == found


async def test_search(call, everywhere):
    assert await call("search", pattern="needle") == [
        "b.py:1:Needle",
        "b.py:3:needle \ufffd",
        "src/a.py:1:needle",
        "src/deep/c.ts:1:needle",
        "src/deep/deeper/d.py:1:needle",
    ]
    assert await call("search", pattern="^Needle$", case_sensitive=True) == ["b.py:1:Needle"]
    assert await call("search", pattern="needle", include="*.ts") == ["src/deep/c.ts:1:needle"]
    assert await call("search", pattern="hay", path="src/a.py") == ["No matches."]
    for pattern in ("f(", "[[:alpha:]]"):
        with pytest.raises(ToolError, match="not a valid Python regular expression"):
            await call("search", pattern=pattern)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
async def test_a_search_names_the_utf16_files_that_it_left_out(root, call, everywhere, encoding):
    for name in "abcdefghijkl":
        (root / f"src/{name}.txt").write_bytes("\ufeffpin\r\nneedle\r\n".encode(encoding))
    nothing, note = await call("search", pattern="pin", include="a.txt")
    assert nothing == "No matches." and note.startswith("[UTF-16 text is not searched: src/a.txt. ")
    *found, note = await call("search", pattern="needle", path="src", files_only=True)
    assert len(found) == 3 and "src/j.txt and 2 more. Convert it" in note


async def test_a_long_line_is_shown_round_its_match(root, call):
    (root / "long").write_text("x" * 1_500_000 + "pin" + "y" * 1000 + "\npin")
    assert await call("search", pattern="pin") == [
        f"long:1:...{'x' * 100}pin{'y' * 197}...",
        "long:2:pin",
    ]


async def test_result_limits(root, call):
    for number in range(201):
        (root / f"src/{number:03}.txt").write_text("pin")
    listed = await call("list_files", pattern="*.txt")
    assert listed[199:] == ["src/199.txt", "[Stopped at 200 entries. Narrow path or pattern.]"]
    found = await call("search", pattern="pin")
    assert len(found) == 51
    assert found[-1].startswith("[Stopped at 50 matches.")
    assert (await call("search", pattern="pin", include="0[0-4]*"))[-1] == "src/049.txt:1:pin"


async def test_list_time_limit(call, everywhere, monkeypatch):
    monkeypatch.setattr(_find, "LIST_SECONDS", 0)
    with pytest.raises(ToolError, match="Timed out"):
        await call("list_files")


async def test_catastrophic_pattern_times_out(call, children, monkeypatch):
    monkeypatch.setattr(_find, "SEARCH_SECONDS", 1)
    with pytest.raises(ToolError, match="Timed out after 1 s"):
        await call("search", pattern=CATASTROPHIC)
    assert children[-1].returncode == KILLED


@pytest.mark.parametrize("error", [AbortedError, asyncio.CancelledError])
async def test_catastrophic_pattern_is_aborted(call, children, error):
    cancel = CancellationToken()
    task = asyncio.create_task(call("search", cancel, pattern=CATASTROPHIC))
    while not any(child.args[-1].endswith("_scan.py") for child in children):
        await asyncio.sleep(0.01)
    (cancel if error is AbortedError else task).cancel()
    with pytest.raises(error):
        await task
    assert children[-1].wait(10) == KILLED


async def test_on_pyodide_files_work_and_the_rest_is_refused(call, pyodide):
    await call("write_file", path="new", content="f(x)*2")
    await call("edit_file", path="new", old_text="2", new_text="3")
    assert await call("read_file", path="new") == ["1\tf(x)*3"]
    assert await call("search", pattern=r"x\)*\*") == ["new:1:f(x)*3"]
    with pytest.raises(ToolError, match="repeated group"):
        await call("search", pattern=CATASTROPHIC)
    with pytest.raises(ConfigError, match="needs processes"):
        await call("bash", command="true")


@pytest.mark.parametrize(
    "glob", ["*.{py", "[a", "!*.py", ".*\\.py$", "../*", ",", "{a,b}" * 20, "*.py *.js", "*.c;*.h"]
)
async def test_a_bad_glob_says_so(call, glob):
    with pytest.raises(ToolError, match="include is not a valid glob"):
        await call("search", pattern="a", include=glob)


@pytest.mark.parametrize("folder", ["[id]", "[...slug]"])
async def test_a_glob_matches_a_name_that_has_brackets(root, call, folder):
    (root / folder).mkdir()
    (root / folder / "page.ts").write_text("route")
    found = await call("search", pattern="route", include=f"{folder}/*.ts", files_only=True)
    assert found == [f"{folder}/page.ts"]


async def test_copies_and_variants_of_secret_files_are_not_searched(root, call):
    secret = [".env-prod", ".env_old", ".env~", "#.env#", "id_rsa.bak", "tls.key.old", "a.p8"]
    secret += ["secrets.prod.yaml", "a.tfstate.1700000000.backup", "credentials"]
    plain = [".env-example", ".env.example~", "secrets.example.yaml", "secrets.py.bak"]
    for name in secret + plain:
        (root / name).write_text("hunter2")
    assert await call("search", pattern="hunter2", files_only=True) == plain


async def test_the_secret_files_of_common_tools_stay_closed_and_their_sources_do_not(root, call):
    secret = """terraform.tfvars prod.auto.tfvars.json a.pkrvars.hcl .terraformrc kubeconfig
        dev.kubeconfig kubeconfig.yaml .vault_pass.txt .vault-token .secrets secrets.properties
        key.properties local.settings.json serviceAccountKey.json app-firebase-adminsdk-1.json
        gcp-credentials.json me_accessKeys.csv .dev.vars.staging .my.cnf wp-config.php"""
    plain = """auth.json example.tfvars gradle.properties kubeconfig.go main.tf secrets.tf
        service-account.yaml settings.json terraform.tfvars.example tokens.json
        variables.sample.tfvars wp-config-sample.php"""
    for name in secret.split() + plain.split():
        (root / name).write_text("hunter2")
    assert await call("search", pattern="hunter2", files_only=True) == plain.split()
    for name in secret.split():
        with pytest.raises(ToolError, match="may hold secrets"):
            await call("search", pattern="hunter2", path=name)


async def test_a_folder_with_the_name_of_a_secret_file_is_searched(root, call):
    (root / "credentials").mkdir()
    (root / "credentials/chain.py").write_text("hunter2")
    for path in ".", "credentials":
        found = await call("search", pattern="hunter2", path=path, files_only=True)
        assert found == ["credentials/chain.py"]


async def test_context_and_files_only(root, call):
    (root / "c").write_text("a\npin\nb\nc\nd\npin\npin\n")
    assert await call("search", pattern="pin", context=1) == [
        *("c-1-a", "c:2:pin", "c-3-b", "--", "c-5-d", "c:6:pin", "c:7:pin")
    ]
    assert await call("search", pattern="pin|hay", files_only=True) == ["b.py", "c"]


def without_ripgrep(monkeypatch):
    find = processes.find_program
    monkeypatch.setattr(
        processes, "find_program", lambda name, **how: None if name == "rg" else find(name, **how)
    )


@pytest.mark.needs_git
@pytest.mark.parametrize("is_repository", [True, False])
@pytest.mark.parametrize("has_ripgrep", [True, False])
async def test_gitignore_decides(root, call, monkeypatch, is_repository, has_ripgrep):
    kept = ["a.log", "com/acme/target/A.java", "lib/kept", "new/b"]
    ignored = ["build/x", "b.log", "new/deep/c.log", "lib/made/x", "settings.local"]
    for name in kept + ignored:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("pin")
    (root / ".gitignore").write_text("/build/\n*.log\n*.local\n" + "!a.log\n" * (not is_repository))
    (root / "lib/.gitignore").write_text("made\n")
    if is_repository:
        commands = (
            "git init -q; git init -q lib; git add -f a.log; git config core.fsmonitor 'touch ran'"
        )
        subprocess.run(commands, shell=True, cwd=root, check=True)
    if not has_ripgrep:
        without_ripgrep(monkeypatch)
    assert sorted(await call("search", pattern="^pin", files_only=True)) == kept
    assert not set(await call("list_files", pattern="*")) & {*ignored, "build/", ".git/"}
    assert await call("search", pattern="pin", path="new") == ["new/b:1:pin"]
    assert await call("search", pattern="pin", path="build") == ["build/x:1:pin"]
    assert await call("list_files", pattern="**/*.java") == ["com/acme/target/A.java"]
    assert not (root / "ran").exists()


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
async def test_ripgrep_changes_no_result(root, call, children, monkeypatch):
    chance = random.Random(1)
    pieces = [b"a", b"B", b"\xc3\xa9", b"\xe9", b" ", b"\n", b"\r\n", b"1", b"<", b"_", b"\t"]
    for number in range(150):
        content = b"".join(chance.choices(pieces, k=chance.randrange(8)))
        (root / f"src/{number}.txt").write_bytes(chance.choice([b"", b"\xef\xbb\xbf"]) + content)
    patterns = [
        "^a",
        "b$",
        "a.b",
        "É",
        r"\w\s\d",
        r"\<",
        "^$",
        r"\bb\b",
        "a(?=b)",
        "[^a]1$",
        r"\S$",
    ]

    async def results():
        return [await call("search", pattern=it, path="src", files_only=True) for it in patterns]

    fast = await results()
    assert sum(child.args[0].endswith("rg") for child in children) >= 8
    without_ripgrep(monkeypatch)
    assert await results() == fast
