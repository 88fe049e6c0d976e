import functools
import os
import shutil
import sys
import tempfile

import pytest

pytest.register_assert_rewrite("support")

from support.recordings import SHARED  # noqa: E402
from support.server import Server  # noqa: E402

pytest_plugins = ["support.databases", "support.real_model"]

_CREDENTIALS = ("ANTHROPIC_", "AWS_", "AZURE_", "CLOUDSDK_", "GCLOUD_", "GOOGLE_", "YOAGENT_")
# A variable that gives an address would send a test's requests there.
_ADDRESSES = ("OPENAI_", "GROQ_", "CEREBRAS_", "OLLAMA_", "CLOUD_ML_")
_IN_SHARED = {"streams": "recorded vendor responses", "openapi": "third-party API specs"}


@functools.cache
def can_make_links():
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.symlink(folder, link := os.path.join(folder, "link"))
        except OSError:
            return False
        return os.path.islink(link)  # Wine says that it made one, and makes nothing


def pytest_collection_modifyitems(items):
    has_git = shutil.which("git")
    for item in items:
        if (posix := item.get_closest_marker("posix")) and sys.platform == "win32":
            item.add_marker(pytest.mark.skip(f"not on Windows: {posix.args[0]}"))
        elif item.get_closest_marker("needs_links") and not can_make_links():
            item.add_marker(pytest.mark.skip("symbolic links cannot be made here"))
        elif item.get_closest_marker("needs_git") and not has_git:
            item.add_marker(pytest.mark.skip("git is not installed"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield  # so that these lines come after the long list of skips
    for folder, content in _IN_SHARED.items():
        if not (SHARED / folder).is_dir():
            terminalreporter.write_line(
                f"Left out: every test on {content}, because ../shared/{folder} is missing.",
                yellow=True,
            )


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path_factory):
    """No test may find a developer's key, or ask a cloud's metadata service for one."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.startswith(_CREDENTIALS + _ADDRESSES):
            monkeypatch.delenv(name)
    nowhere = str(tmp_path_factory.getbasetemp() / "no-credentials")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, nowhere)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"):
        monkeypatch.setenv(name, "127.0.0.1:1")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    monkeypatch.setenv("AZURE_POD_IDENTITY_AUTHORITY_HOST", "http://127.0.0.1:1")


@pytest.fixture
def server():
    with Server() as running:
        yield running
