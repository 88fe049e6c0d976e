"""The foot of the terminal: changing lines, the input and the status. The rest is scrollback."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import fragment_list_width, to_formatted_text
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    VSplit,
    Window,
)
from prompt_toolkit.layout.processors import AfterInput
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

_STYLE = {
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion": "bg:default fg:default",
    "completion-menu.completion.current": "noreverse bg:default bold ansicyan",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default ansicyan",
    "search-toolbar": "noreverse",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}
_CHROME_ROWS = 5  # a gap, two rules, the status, and one to spare
_MAX_INPUT_ROWS = 10
_MENU_ROWS = 9


@dataclass
class Frame:
    """What to draw next."""

    finished: list[str]
    """Lines for the scrollback, which are written once."""
    live: list[str]
    """Lines that are drawn again in each frame."""
    status: str
    placeholder: str


class _Output(Vt100_Output):
    """Writes each frame at once, so that the terminal never shows one half drawn."""

    holding = False

    def flush(self) -> None:
        if not self.holding:
            super().flush()


class Screen:
    def __init__(self, buffer: Buffer, keys: KeyBindingsBase, draw: Callable[[int], Frame]) -> None:
        """`draw` is told how many rows the live lines may take."""
        self._buffer, self._draw = buffer, draw
        self._frame, self._columns = Frame([], [], "", ""), 0
        self._output = _Output(sys.stdout, _size, term=os.environ.get("TERM"), enable_cpr=False)
        hint = AfterInput(lambda: "" if buffer.text else self._frame.placeholder, "dim")
        search = SearchToolbar(backward_search_prompt="  Search: ", ignore_case=True)
        editor = Window(
            BufferControl(
                buffer,
                input_processors=[hint],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=Dimension(min=1, max=_MAX_INPUT_ROWS),
            get_line_prefix=lambda line, wrap: [("bold ansicyan", "  " if line or wrap else "› ")],  # noqa: RUF001
            wrap_lines=True,
            dont_extend_height=True,
        )
        menu = VSplit([Window(width=1), CompletionsMenu(max_height=_MENU_ROWS)])
        rows: list[AnyContainer] = [
            _lines(lambda: [*self._frame.live, ""]),
            Window(height=1, char="─", style="dim"),
            editor,
            Window(height=1, char="─", style="dim"),
            search,
            ConditionalContainer(menu, has_completions),
            ConditionalContainer(_lines(lambda: [self._frame.status]), ~has_completions),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(rows, align=VerticalAlign.TOP, window_too_small=editor), editor),
            key_bindings=keys,
            style=Style.from_dict(_STYLE),
            color_depth=ColorDepth.from_env() or ColorDepth.ANSI_COLORS_ONLY,
            output=self._output,
            erase_when_done=True,
            min_redraw_interval=0.03,
            before_render=self._begin_frame,
            after_render=self._end_frame,
        )
        self.app.ttimeoutlen = self.app.timeoutlen = 0.05  # or Esc would seem not to work

    def ring(self) -> None:
        self._output.bell()

    def _begin_frame(self, app: Application[None]) -> None:
        typed = min(self._buffer.document.line_count, _MAX_INPUT_ROWS)
        menu = _MENU_ROWS if self._buffer.complete_state else 0
        room = max(_size().rows - _CHROME_ROWS - typed - menu, 1)
        rewrapped, frame = self._rewrapped_rows(), self._draw(room)
        self._frame = replace(frame, live=frame.live[-room:])
        self._output.holding = True
        self._output.write_raw("\x1b[?2026h")  # synchronised output, where the terminal has it
        if frame.finished or rewrapped:
            app.renderer.erase(leave_alternate_screen=False)
            self._output.cursor_up(rewrapped)
            self._output.erase_down()
            self._output.enable_autowrap()  # a long line of code is left for the terminal to fold
            self._output.write_raw("".join(f"{line}\r\n" for line in frame.finished))

    def _rewrapped_rows(self) -> int:
        """How many rows the last frame gained if the terminal has become narrower.

        The terminal wraps it again, which prompt_toolkit misses.
        """
        before, self._columns = self._columns, _size().columns
        if self._columns >= before:
            return 0
        widths = [
            before,
            *(fragment_list_width(to_formatted_text(ANSI(it))) for it in self._frame.live),
        ]
        return sum(max(min(width, before) - 1, 0) // self._columns for width in widths)

    def _end_frame(self, app: Application[None]) -> None:
        self._output.write_raw("\x1b[?2026l")
        self._output.holding = False
        self._output.flush()


def _lines(source: Callable[[], list[str]]) -> Window:
    control = FormattedTextControl(lambda: ANSI("\n".join(source()).replace("\t", "    ")))
    return Window(control, dont_extend_height=True)


def _size() -> Size:
    columns, rows = os.get_terminal_size(sys.stdout.fileno())
    return Size(rows or 24, columns or 80)
