"""What only Windows can show. `scripts/test-windows` runs these under Wine."""

import os
import sys
from pathlib import Path

import pytest

from support.homes import move_home

PROGRAMS = {"bash": "bash.exe", "powershell": "pwsh.exe", "cmd": None}


def pytest_runtest_setup(item):
    if sys.platform != "win32":
        pytest.skip("run scripts/test-windows")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path_factory):
    move_home(monkeypatch, folder := tmp_path_factory.mktemp("home"))
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.delenv(f"XDG_{kind}_HOME", raising=False)
    return folder


@pytest.fixture
def install(monkeypatch, home):
    """Leaves only the named shells, and Python, to be found."""
    folders = [*os.environ.get("TEST_SHELL_FOLDERS", "").split(";"), *os.get_exec_path()]
    folders.append(os.path.expandvars(r"%PROGRAMFILES%\Git\usr\bin"))

    def folder_of(syntax):
        files = [PROGRAMS[syntax], *["msys-2.0.dll"] * (syntax == "bash")]
        having = (it for it in folders if it and all(Path(it, name).exists() for name in files))
        return next(having, None) or pytest.skip(f"{files[0]} is not installed")

    def only(*syntaxes):
        found = [folder_of(syntax) for syntax in syntaxes if PROGRAMS[syntax]]
        monkeypatch.setenv("PATH", ";".join([*found, os.path.dirname(sys.executable)]))
        monkeypatch.setenv("PROGRAMFILES", str(home))

    return only


@pytest.fixture(params=PROGRAMS)
def syntax(request, install):
    install(request.param)
    return request.param
