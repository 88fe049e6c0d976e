"""However a reply is cut into deltas, it looks the same."""

import random
import re
from itertools import pairwise

import pytest

from yoagent.cli._chat._markdown import MarkdownStream

REPLIES = {
    "blocks": "# T\nx\ny\n\n- a\n\n  b\n- c\n\n| h | i |\n|---|---|\n| 1 | 2 |\n\n> q\n\nEnd",
    "code": "Code:\n~~~\n" + "a\n\n\n```\n" * 40 + "~~~\nEnd",
    "list": "".join(f"- item {n}\n  - inner\n" for n in range(60)) + "\nEnd",
    "line endings": "One\r\n\r\nTwo\rstill\x0c\r\n\r\n- a\r\n- b\r\n\r\nEnd",
}


def streamed(pieces):
    stream = MarkdownStream()
    for piece in pieces:
        stream.add(piece)
        lines = stream.lines()
    return lines


@pytest.mark.parametrize("name", REPLIES)
def test_deltas_make_no_difference(name):
    text, chance = REPLIES[name], random.Random(1)
    whole = streamed([text])
    assert whole[-1] == "  End"
    for _ in range(5):
        cuts = [0, *sorted(chance.sample(range(1, len(text)), 25)), len(text)]
        assert streamed(text[a:b] for a, b in pairwise(cuts)) == whole


def test_what_looks_like_html_or_a_definition_is_kept():
    assert streamed(["<div>List<int></div>\n\n[a]: b"]) == [
        "",
        "  <div>List<int></div>",
        "",
        "  [a]: b",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Edit __init__.py and _a_.py",
        "2*3*4 in src/*/a/*.py",
        r"C:\new\.git &amp; a\_b",
        'Match "*.py" and "*.js"',
        "SELECT count(*), sum(*)",
        "/* a */ and /* b */",
        "Call handlers[0](event)",
    ],
)
def test_prose_is_not_changed(text):
    assert streamed([text]) == ["", f"  {text}"]


def test_a_pipe_in_a_cells_code_loses_nothing():
    table = "| type | use |\n|---|---|\n| `a | b` | either |\n| `c \\| d` | too |\n\n`e | f`"
    shown = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(streamed([table])))
    assert all(text in shown for text in ("a | b", "either", "c | d", "too", "e | f"))


@pytest.mark.parametrize("lead", ["", "- Run:\n  "])
def test_code_is_neither_wrapped_nor_changed(lead):
    code, indent = "make\t" + "--option " * 40 + "end", "  " * bool(lead)
    lines = streamed([f"{lead}```sh\n{indent}{code}\n{indent}```"])
    assert re.sub(r"\x1b\[[\d;]*m", "", lines[-1]).strip() == code
