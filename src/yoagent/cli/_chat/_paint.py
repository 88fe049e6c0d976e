"""Makes lines for the terminal. All that the conversation shows passes through `paint`."""

from collections.abc import Iterable

from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from yoagent.cli._terminal import printable

# Only the terminal's own sixteen colours, so that light and dark themes both work.
_THEME = {
    "markdown.code": "cyan",
    "markdown.block_quote": "dim",
    "markdown.item.bullet": "dim",
    "markdown.item.number": "dim",
    "markdown.link": "none",
    "markdown.link_url": "blue underline",
    "markdown.list": "none",
    "markdown.table.border": "dim",
    "markdown.table.header": "bold",
    **{f"markdown.h{level}": "bold" for level in range(1, 7)},
}
_console = Console(theme=Theme(_THEME), markup=False, emoji=False, highlight=False)


def width() -> int:
    return max(_console.width - 1, 8)  # terminals differ on what the last column does


def paint(content: RenderableType, *, lead: Text | None = None) -> list[str]:
    """Render `content` as wrapped lines. `lead` starts the first, and the rest are indented."""
    lead = lead or Text("  ")
    first = _ansi([Segment(lead.plain, _console.get_style(lead.style or "none"))])
    rest = " " * lead.cell_len
    options = _console.options.update(width=max(width() - lead.cell_len, 4))
    lines = _console.render_lines(content, options, pad=False)
    return [
        ((rest if index else first) + _ansi(_trimmed(line))).rstrip(" ")
        for index, line in enumerate(lines)
    ]


def unwrapped(text: Text) -> str:
    """One line, however long, with its tabs."""
    return _ansi(text.render(_console))


def safe_text(text: str, style: str = "") -> Text:
    """A model's or a tool's text, with nothing that the terminal would obey."""
    return Text(printable(text), style, overflow="fold", tab_size=4)


def _trimmed(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip(" "):
        line.pop()
    return line


def _ansi(segments: Iterable[Segment]) -> str:
    """The segments as text with ANSI styles, and never a hyperlink.

    The text is made printable again, as Markdown decodes entities.
    """
    parts = []
    for text, style, _ in Segment.simplify(segments):
        style = style or Style()
        style = style.without_color if _console.no_color else style
        style = style.update_link(None) if style.link else style
        parts.append(style.render(printable(text), color_system=ColorSystem.STANDARD))
    return "".join(parts)
