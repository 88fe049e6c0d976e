"""Markdown that arrives in pieces. Only its last, unfinished block is painted again."""

import re
from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.syntax import Syntax
from rich.text import Text

from yoagent.cli._chat._paint import paint, unwrapped
from yoagent.cli._terminal import printable

_LONG_BLOCK_LINES = 40  # a longer list or code block is settled in parts
_CODE_MARK = "\U0010fffd"  # holds a code block's place while the rest is laid out
# With these rules on, `List<int>`, `\.`, `&amp;`, images and link definitions would be changed.
_parser = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["entity", "escape", "image", "reference"])
)
_parser.validateLink = lambda url: ":" in url  # type: ignore[method-assign]  # not `calls[0](x)`


class _Heading(Heading):
    def __rich_console__(self, console: Console, _: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, _: ConsoleOptions) -> RenderResult:
        yield Text(f"  {_CODE_MARK}")


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in getattr(table, "columns", ()):
                column.overflow = "fold"  # or a narrow terminal would lose words
            yield table


class _Markdown(Markdown):
    elements: ClassVar = Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }


class MarkdownStream:
    """One growing piece of Markdown, as lines for the terminal."""

    def __init__(self, style: str = "none") -> None:
        self.settled: list[str] = []
        """Lines that will not change. The caller takes them from the front."""
        self._style = style
        self._source = ""  # the Markdown that is not yet settled
        self._arrived: list[str] = []
        self._gap = [""]
        self._unsettled: list[str] = []

    def add(self, text: str) -> None:
        self._arrived.append(text)

    def lines(self) -> list[str]:
        if self._arrived:
            self._source += "".join(self._arrived)
            self._arrived.clear()
            self._settle()
            self._unsettled = self._painted(self._source)
        return self.settled + self._unsettled

    def _settle(self) -> None:
        """Move the blocks that more text cannot change from the source to `settled`."""
        lines = self._source.split("\n")
        # A line that is not whole may yet turn out to belong to the block before it.
        tokens = _parser.parse(printable("\n".join(lines[:-1])))
        blocks = [(it, it.map) for it in tokens if it.level == 0 and it.map]
        if not blocks:
            return
        last, (start, end) = blocks[-1]
        if len(blocks) > 1:
            self._cut(lines[:start], lines[start:], gap=[""])
        if end - start > _LONG_BLOCK_LINES and last.type == "fence":
            self._cut(lines[start : end - 2], [lines[start], *lines[end - 2 :]], gap=[])
        elif end - start > _LONG_BLOCK_LINES and last.type.endswith("list_open"):
            items = [it.map[0] for it in tokens if it.level == 1 and it.map]
            if items[-1] > start:
                self._cut(lines[start : items[-1]], lines[items[-1] :], gap=[])

    def _cut(self, done: list[str], rest: list[str], gap: list[str]) -> None:
        self.settled += self._painted("\n".join([*done, ""]))
        self._source, self._gap = "\n".join(rest), gap

    def _painted(self, source: str) -> list[str]:
        lines: list[str] = []
        for block in _blocks(_parse(printable(source).replace(_CODE_MARK, ""))):
            markdown = _Markdown("", hyperlinks=False, style=self._style)
            markdown.parsed = block
            painted = _with_code(paint(markdown), block)
            if block[0].type != "fence":  # rich pads some blocks, and not others
                filled = [at for at, line in enumerate(painted) if line] or [0]
                painted = painted[filled[0] : filled[-1] + 1]
            lines += ([""] if lines else self._gap) + painted
        return lines


def _parse(source: str) -> list[Token]:
    """Markdown's tokens. Pipes in a table's inline code are escaped, or each would end a cell."""
    tokens, lines = _parser.parse(source), source.split("\n")
    rows = [token.map[0] for token in tokens if token.type == "tr_open" and token.map]
    for at in rows:
        lines[at] = re.sub("`[^`]*`", lambda code: re.sub(r"\\?\|", r"\\|", code[0]), lines[at])
    return _parser.parse("\n".join(lines)) if rows else tokens


def _with_code(painted: list[str], block: list[Token]) -> list[str]:
    """Puts code in the place of each mark. It is not wrapped, so that it can be copied."""
    codes = (token for token in block if token.type in ("fence", "code_block"))
    lines = []
    for line in painted:
        if _CODE_MARK not in line:
            lines.append(line)
            continue
        token, indent = next(codes), Text.from_ansi(line).plain.index(_CODE_MARK)
        code, language = token.content.removesuffix("\n"), token.info.partition(" ")[0]
        text = Syntax("", language or "text", theme="ansi_dark", tab_size=0).highlight(code)
        parts = text.split("\n", allow_blank=True)[: code.count("\n") + 1]
        lines += [" " * indent + unwrapped(it) if it.plain else "" for it in parts]
    return lines


def _restore_false_emphasis(children: list[Token]) -> None:
    """Turn emphasis back into text where it is part of `__init__.py`, `2*3*4` or `src/*/*.py`."""
    opened = []
    for at, child in enumerate(children):
        if child.type in ("em_open", "strong_open"):
            opened.append(at)
        elif child.type in ("em_close", "strong_close"):
            start = opened.pop()
            before = children[start - 1].content[-1:] if start else ""
            is_in_a_word = before.isascii() and (before.isalnum() or before in ("/", ".", ")"))
            inside = children[start + 1].content
            is_a_wildcard = child.markup == "*" and inside.startswith((".", "/", ")"))
            if child.markup.startswith("_") or is_in_a_word or is_a_wildcard:
                for mark in children[start], child:
                    mark.type, mark.content, mark.nesting, mark.tag = "text", mark.markup, 0, ""


def _blocks(tokens: list[Token]) -> Iterator[list[Token]]:
    block = []
    for token in tokens:
        _restore_false_emphasis(token.children or [])
        for child in token.children or ():
            if child.type == "softbreak":  # a model that starts a new line means it
                child.type = "hardbreak"
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            yield block
            block = []
