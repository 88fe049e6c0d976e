"""`.ci/run`, in a copy of the checkout whose scripts only say that they ran."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.posix("needs a POSIX shell")


def run_ci(folder, *shared):
    scripts = folder / "checkout/scripts"
    scripts.mkdir(parents=True)
    for name in [*os.listdir(ROOT / "scripts"), "apt-get"]:
        (scripts / name).write_text(f"#!/bin/sh\necho ran {name}\n")
        (scripts / name).chmod(0o755)
    for name in shared:
        (folder / "shared" / name).mkdir(parents=True)
    ci = shutil.copytree(ROOT / ".ci", folder / "checkout/.ci")
    env = {"PATH": f"{scripts}:{os.environ['PATH']}"}
    return subprocess.run([ci / "run"], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("present", "missing"), [((), "streams"), (["openapi"], "streams"), (["streams"], "openapi")]
)
def test_it_fails_at_once_without_the_shared_folder(tmp_path, present, missing):
    result = run_ci(tmp_path, *present)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"../shared/{missing}, which is missing" in result.stderr


def test_it_runs_the_tests_with_the_shared_folder(tmp_path):
    result = run_ci(tmp_path, "streams", "openapi")
    assert result.returncode == 0 and "ran test\n" in result.stdout
