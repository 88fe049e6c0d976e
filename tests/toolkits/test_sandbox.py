"""Each kind of sandbox, as this user and as an ordinary one, on folders and servers made here."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import yoagent
from yoagent._support import places
from yoagent._support.sandbox._sandbox import works

pytestmark = pytest.mark.posix("there is no sandbox")

NOBODY = 65534
SYSTEM_PYTHON = "/usr/bin/python3"  # our own may lie in a folder that only root can enter
# Runs each command in turn in one sandbox. It skips `yoagent/__init__.py`, which needs packages.
DRIVER = """
import json, os, pathlib, subprocess, sys, tempfile, types
source, kind, network, commands = json.loads(sys.argv[1])
sys.modules["yoagent"] = package = types.ModuleType("yoagent")
package.__path__ = [source]
from yoagent._support.sandbox import Sandbox
sandbox = Sandbox(kind, [pathlib.Path.cwd()], network=network)
env = {**os.environ, "OURS": str(os.getpid()), "PLANTED": ""}
for command in commands:
    with sandbox.placeholders(), tempfile.TemporaryFile("w+") as out:
        code = subprocess.call(sandbox.wrap(["bash", "-ec", command]), env=env,
            stdout=out, stderr=out, start_new_session=True)
        out.seek(0)
        print(json.dumps([code, out.read()]))
"""
KEYS = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".npmrc"]
KEYS += [".config/yoagent/config.toml", ".local/share/yoagent/tokens"]


class Machine:
    """A planted home folder with a repository in it."""

    def __init__(self, top, kind, user):
        self.top, self.kind, self.user = top, kind, user
        self.home, self.project = top / "home", top / "home/project"
        for name in KEYS:
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text("_authToken=planted")
        (self.home / "notes").write_text("mine")
        (self.home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
        subprocess.run(["git", "init", "-q", self.project], check=True)
        source = Path(yoagent.__file__).parent
        shutil.copytree(source / "_support", top / "source/_support")
        shutil.copy(source / "errors.py", top / "source")

    def run(self, *commands, network=True, folder=None):
        """Each command's exit code and output."""
        python, ids = sys.executable, {}
        if self.user:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.top], check=True)
            python, ids = SYSTEM_PYTHON, {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        path = f"{Path(python).parent}:/usr/local/bin:/usr/bin:/bin"
        env = {"HOME": str(self.home), "PATH": path, "PLANTED": "planted"}
        given = json.dumps([str(self.top / "source"), self.kind, network, commands])
        out = subprocess.check_output(
            [python, "-c", DRIVER, given], cwd=folder or self.project, env=env, timeout=120, **ids
        )
        return dict(zip(commands, map(json.loads, out.splitlines()), strict=True))

    def failing(self, *commands, **options):
        return {name: out for name, (code, out) in self.run(*commands, **options).items() if code}


@pytest.fixture(params=["bubblewrap", "landlock"])
def kind(request):
    if not works(request.param):
        pytest.skip(f"{request.param} does not work here")
    return request.param


@pytest.fixture(params=[None, NOBODY], ids=["this user", "an ordinary user"])
def machine(request, kind):
    if request.param and (os.geteuid() or not os.path.exists(SYSTEM_PYTHON)):
        pytest.skip("needs root, and a Python that anyone can run")
    with tempfile.TemporaryDirectory() as top:
        yield Machine(Path(top), kind, request.param)


only_bubblewrap = pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)


def test_nothing_outside_can_be_changed(machine):
    attempts = ["echo x > ~/new", "echo x >> ~/notes", "rm ~/notes", "mv ~/notes ."]
    attempts += ["ln -s ~/notes link; echo x > link", "ln ~/notes hard", "truncate -s0 ~/notes"]
    attempts += ["echo x > ~/.config/yoagent/config.toml", "touch ~/.local/share/yoagent/new"]
    assert list(machine.failing(*attempts)) == attempts
    assert (machine.home / "notes").read_text() == "mine"


@pytest.mark.parametrize("started_in", ["project", "home"])
def test_keys_and_our_process_cannot_be_read(machine, started_in):
    (machine.home / "alias").symlink_to(".ssh")
    attempts = [f"cat ~/{name}" for name in [*KEYS, "alias/id_ed25519"]]
    attempts += ["cat /proc/$OURS/environ", "cat /proc/$OURS/root/$HOME/.netrc"]
    attempts += ["mv ~/.config ~/moved", "cat ~/moved/gh/hosts.yml"]
    results = machine.run(*attempts, "cat ~/notes", folder=getattr(machine, started_in))
    assert results.pop("cat ~/notes") == [0, "mine"]
    assert all(code and "planted" not in out for code, out in results.values()), results


SERVE = (
    "import socket; s = socket.create_server(('127.0.0.1', 0));"
    "socket.create_connection(s.getsockname())"
)


def test_everyday_work_runs(machine):
    (machine.project / "lib").mkdir()
    (machine.project / "lib/package.json").write_text('{"name": "lib", "version": "1.0.0"}')
    (machine.project / "test_a.py").write_text("def test_a(tmp_path): (tmp_path / 'a').touch()")
    work = [
        "git add -A; git commit -qm one; git switch -qc other; echo >> test_a.py; git stash -q",
        "mkdir a b; touch a/f; mv a/f b; rm -r a b; echo x > $(mktemp); echo x > /dev/null",
        "yes | head -1; cat <(echo x); python3 -c 'import multiprocessing as m; m.Lock()'",
        f'python3 -c "{SERVE}"',
    ]
    if shutil.which("npm", path="/usr/local/bin:/usr/bin"):
        work.append("npm install --offline --no-audit --no-update-notifier --install-links ./lib")
    if not machine.user:
        wheel = "$(python3 -c 'import ensurepip as e; print(e.__path__[0])')/_bundled/pip*.whl"
        work.append(f"python3 -m pip install -q --no-index --no-compile --target deps {wheel}")
        work.append("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q test_a.py")
    assert machine.failing(*work) == {}


def test_git_works_in_a_linked_worktree(machine):
    assert not machine.failing("git commit -qm one --allow-empty; git worktree add -q tree")
    commit = "touch a; git add a; git commit -qm two"
    assert not machine.failing(commit, folder=machine.project / "tree")


def test_a_git_file_cannot_make_any_folder_writable(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/.git").write_text(f"gitdir: {tmp_path}\n")
    assert places.git_folders(tmp_path / "project") == []


@only_bubblewrap
def test_what_would_run_later_cannot_be_changed(machine):
    attempts = ["touch .git/hooks/pre-commit", "git config core.pager x", "mv .git old"]
    attempts += ["mv .git/hooks .git/old", "mkdir -p .yoagent; touch .yoagent/config.toml"]
    assert list(machine.failing(*attempts)) == attempts
    assert os.listdir(machine.project) == [".git"]


@only_bubblewrap
@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can make another user's folder"
)
def test_a_socket_in_another_users_private_folder_stops_no_offline_command(machine):
    (private := machine.top / "private").mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(private / "s"))
        unix.listen()
        os.chown(private, 12345, 12345)
        probe = f"test -S {private}/s"
        assert list(machine.failing("true", probe, network=False)) == [probe]


@only_bubblewrap
def test_offline_commands_reach_each_other_and_nothing_else(machine):
    connect = 'python3 -c "import socket; socket.socket(socket.%s).connect(%r)"'
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(machine.top / "socket"))
        unix.listen()
        ours = [connect % (it.family.name, it.getsockname()) for it in (tcp, unix)]
        assert not machine.failing(*ours)
        assert list(machine.failing(*ours, network=False)) == ours
    (machine.project / "serve.py").write_text(
        "import socket\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "print(server.getsockname()[1], flush=True)\n"
        "server.settimeout(30)\n"
        "server.accept()\n"
    )
    start = "python3 serve.py > port 2>&1 & until [ -s port ]; do sleep 0.02; done"
    assert not machine.failing(start, "echo > /dev/tcp/127.0.0.1/$(cat port)", network=False)
