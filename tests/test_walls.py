"""What is built on the library, an outsider could have built: it uses nothing private."""

import ast
import importlib
from pathlib import Path

import pytest

import yoagent

SOURCE = Path(yoagent.__file__).parent
WALLED = ("cli", "durable", "extensions", "toolkits", "web")
PUBLIC_NAMES = (Path(__file__).parent / "docs/public_names.txt").read_text().split()
PUBLIC_MODULES = {name.rpartition(".")[0] for name in PUBLIC_NAMES}


def is_within(module, package):
    return module == package or module.startswith(f"{package}.")


def private_imports(node, package):
    if is_within(node.module, f"yoagent.{package}") or is_within(node.module, "yoagent._support"):
        return []
    if node.module not in PUBLIC_MODULES:
        return [node.module]
    exported = importlib.import_module(node.module).__all__
    names = [it.name for it in node.names if it.name not in exported]
    return [name for name in names if f"{node.module}.{name}" not in PUBLIC_MODULES]


def private_uses(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (it.name for it in node.names if it.name.startswith("yoagent"))
        elif isinstance(node, ast.ImportFrom) and node.level:
            yield "a relative import"
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("yoagent"):
            yield from private_imports(node, package)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            if node.attr.startswith("_") and not node.attr.endswith("__"):
                yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr"):
            yield from (name for name in map(ast.unparse, node.args) if name.startswith("'_"))


@pytest.mark.parametrize("package", WALLED)
def test_a_package_uses_nothing_private(package):
    files = [file.relative_to(SOURCE) for file in (SOURCE / package).rglob("*.py")]
    found = [
        (file.as_posix(), use)
        for file in files
        for use in private_uses((SOURCE / file).read_text(encoding="utf-8"), package)
    ]
    assert files and found == []


@pytest.mark.parametrize(
    "source",
    [
        "import yoagent.loop",
        "from . import _calls",
        "from yoagent._saved import to_json",
        "from yoagent import _saved",
        "from yoagent import loop",
        "from yoagent.loop import Run",
        "from yoagent.errors import ConfigError",
        "from yoagent.toolkits import _paging",
        "from yoagent.toolkits._paging import page",
        "from yoagent.client import Client",
        "self.agent._config",
        "getattr(agent, '_run')",
    ],
)
def test_the_check_notices(source):
    assert list(private_uses(source, "cli"))


@pytest.mark.parametrize(
    "source",
    [
        "from yoagent import Agent, toolkits",
        "from yoagent.toolkits import Skills",
        "from yoagent._support import jsonio",
        "from yoagent.cli._calls import headline",
        "self._agent.messages",
    ],
)
def test_the_check_allows(source):
    assert list(private_uses(source, "cli")) == []
