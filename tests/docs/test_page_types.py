"""The manual's Python blocks pass `mypy --strict`, with no check relaxed."""

import subprocess
import sys
import textwrap
from itertools import zip_longest

from docs.blocks import PAGES, ROOT, python_blocks

# The names that a page uses without defining them.
ASSUMED = {
    "docs/mcp.md": "token: str",
    "docs/openapi.md": "key: str; service_url: str",
    "docs/temporal.md": "import asyncio, yoagent; refund: yoagent.Tool",
    "docs/webassembly.md": "key: str",
}
MISTAKE = '\n\nfrom yoagent import Agent\nsize: int = (await Agent("a:b").run("Hi")).text\n'


def as_module(blocks, assumed):
    """Blocks as the body of one async function, since they await. Line numbers are the page's."""
    lines = ["".join(parts) for parts in zip_longest(*map(str.splitlines, blocks), fillvalue="")]
    body = textwrap.indent("\n".join(lines[2:]), "    ")  # the title's two lines make room
    return f"{assumed}\nasync def page() -> None:\n{body}\n"


def test_blocks_pass_strict_mypy(tmp_path):
    blocks_by_page = {page: python_blocks(page) for page in PAGES} | {"mistake": [MISTAKE]}
    for page, blocks in blocks_by_page.items():
        if blocks:
            module = tmp_path / f"page_{page.translate(str.maketrans('/.-', '___'))}.py"
            module.write_text(as_module(blocks, ASSUMED.get(page, "")), "utf-8")

    command = [sys.executable, "-m", "mypy", "--strict", "src", tmp_path]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    problems = [line for line in checked.stdout.splitlines() if tmp_path.name in line]
    in_pages = [line for line in problems if "page_mistake" not in line]
    assert not in_pages, "\n".join(in_pages)
    assert problems, f"The planted mistake went unseen.\n{checked.stdout}{checked.stderr}"
