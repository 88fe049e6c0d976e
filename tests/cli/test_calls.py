"""How calls are put into words, when their arguments come with defaults filled in."""

import pytest

from yoagent import ToolCall, ToolStart, tool
from yoagent.cli._calls import brief_call, full_arguments, headline
from yoagent.cli._diffs import diff_of
from yoagent.toolkits import coding_tools


def deploy(target: str | None, replicas: int = 1, note: str | None = None, tag: str | None = "v1"):
    """Deploy."""


@pytest.fixture
def started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tools = {it.name: it for it in [*coding_tools(tmp_path), tool(deploy)]}
    return lambda name, arguments: brief_call(
        ToolStart(tool_call_id="c", tool_name=name, arguments=arguments), tools
    )


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("read_file", {"path": "a", "offset": 1, "limit": None}, ("Read", "a")),
        ("list_files", {"path": ".", "pattern": "*.py", "max_depth": 3}, ("List", "*.py")),
        ("search", {"pattern": "x", "path": ".", "include": None}, ("Search", "x")),
        ("search", {"pattern": "x", "path": "src", "include": None}, ("Search", "x src")),
        ("deploy", {"target": "a", "replicas": 1, "note": None}, ("deploy", "target=a")),
        ("deploy", {"target": None, "tag": None}, ("deploy", "target=null tag=null")),
        ("deploy", {"replicas": 0, "extra": None}, ("deploy", "replicas=0 extra=null")),
        ("unknown", {"a": None}, ("unknown", "a=null")),
    ],
)
def test_a_headline_leaves_out_defaults_and_nothing_else(started, name, arguments, shown):
    assert headline(started(name, arguments)) == shown


def test_a_call_to_approve_shows_its_defaults():
    call = ToolCall("c", "deploy", {"target": "a", "replicas": 1, "note": None})
    assert full_arguments(call) == ["target: a", "replicas: 1", "note: null"]


def test_an_edit_to_nothing_still_has_its_diff():
    assert diff_of(b"one\n", b"") == [("-", 1, "one")]
