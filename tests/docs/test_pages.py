"""Every Python block in the README and the manual."""

import ast
import pkgutil
import re

import pytest
from docs.blocks import PAGES, ROOT, code_blocks, python_blocks

from docs import offline

NEEDS_A_SERVER = "docs/temporal.md"
NEEDS_THE_MODEL = "docs/local-model.md"
LANGUAGES = {"python", "js", "json", "lua", "markdown", "sh", "text", "toml", "yaml"}
WITH_PYTHON = [page for page in PAGES if python_blocks(page)]


def test_no_block_escapes_by_its_label():
    strays = [
        f"{page}:{line}"
        for page in PAGES
        for language, _, line in code_blocks(page)
        if language not in LANGUAGES
    ]
    assert not strays, f"Label each block as one of {sorted(LANGUAGES)}."
    assert {"README.md", "docs/first-steps.md", "docs/webassembly.md"} <= set(WITH_PYTHON)


@pytest.mark.parametrize("page", sorted({*WITH_PYTHON} - {NEEDS_A_SERVER, NEEDS_THE_MODEL}))
def test_blocks_run(page, tmp_path):
    offline.run(page, cwd=tmp_path)


@pytest.mark.real_model
def test_blocks_run_that_load_the_local_model(tmp_path, cached_model):
    assert "Foggy." in offline.run(NEEDS_THE_MODEL, cwd=tmp_path, **cached_model)


def test_temporal_blocks_are_not_run_but_compile_and_their_imports_exist():
    imported = []
    for source in python_blocks(NEEDS_A_SERVER):
        compile(source, NEEDS_A_SERVER, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                imported += [f"{node.module}:{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                imported += [alias.name for alias in node.names]
    assert [pkgutil.resolve_name(name) for name in imported if name.startswith("yoagent")]


def test_our_names_in_the_rust_table_exist():
    rows = re.findall(r"(?m)^\|.*?\|(.*?)\|", (ROOT / "docs/rust.md").read_text())
    names = re.findall(r"`([\w.]+)`", "".join(rows))
    assert [pkgutil.resolve_name(f"yoagent.{name}") for name in names]


@pytest.mark.parametrize(
    ("host", "refused"),
    [
        ("127.0.0.1", False),
        ("::1", False),
        ("localhost", False),
        ("192.0.2.1", True),
        ("localhost.invalid", True),
    ],
)
def test_the_guard_judges_hosts(host, refused):
    """On made-up audit events: no socket is opened."""
    expected = host if refused else None
    assert offline.outside_host("socket.connect", (None, (host, 443))) == expected
    assert offline.outside_host("socket.getaddrinfo", (host, 443)) == expected
