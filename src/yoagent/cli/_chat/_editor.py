"""The input and its keys."""

from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings, KeyPressEvent

from yoagent.cli._chat._completion import Completions
from yoagent.cli._files import private_file


class InputEditor:
    """The text that the user is typing, with its history, completions and key bindings."""

    HELP = (
        ("Enter", "send; during a run, steer it"),
        ("Ctrl-J", "new line; so do Alt-Enter and \\ Enter"),
        ("@path", "attach a file or image; Tab completes"),
        ("!command", "run it yourself; the model sees the output"),
        ("Up, Down", "earlier prompts; Ctrl-R searches them"),
        ("Ctrl-G", "write the prompt in $EDITOR"),
        ("Ctrl-O", "show the last tool's whole output"),
        ("Esc, Ctrl-C", "stop the run"),
        ("Ctrl-D", "quit"),
    )

    def __init__(
        self,
        *,
        submit: Callable[[str], None],
        stop: Callable[[], bool],
        expand: Callable[[], None],
        save: bool,
    ) -> None:
        """`stop` returns whether there was anything to stop. `expand` shows a tool's output."""
        self._submit, self._stop = submit, stop
        self.about_to_quit = False
        self.typed_ahead = False
        """Whether the text was begun before the question that is now open."""
        history: History = InMemoryHistory()
        if save:
            with suppress(OSError):  # the user is warned when the session cannot be saved either
                history = FileHistory(private_file("history"))
        self.completions = Completions()
        self.buffer = Buffer(
            history=history,
            completer=ThreadedCompleter(self.completions),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=self._changed,
        )
        keys = KeyBindings()
        # During a search of the history, Enter and the rest belong to that.
        self.keys = ConditionalKeyBindings(keys, ~is_searching)
        keys.add("c-o")(lambda _: expand())
        keys.add("c-g")(self._open_editor)
        keys.add("enter")(self._enter)
        keys.add("c-j")(self._new_line)
        keys.add("escape", "enter")(self._new_line)
        keys.add("tab")(self._complete)
        keys.add("escape")(self._escape)
        keys.add("escape", filter=has_completions)(lambda _: self.buffer.cancel_completion())
        keys.add("c-c")(self._interrupt)
        keys.add("<sigint>")(self._interrupt)
        keys.add("c-d", filter=Condition(lambda: not self.buffer.text))(lambda key: key.app.exit())
        keys.add("c-z")(lambda key: key.app.suspend_to_background())

    def put_back(self, *texts: str) -> None:
        """Return text that was not sent to the input, ahead of whatever is there."""
        self.buffer.document = Document("\n".join(filter(None, [*texts, self.buffer.text])))

    def remember(self, text: str) -> None:
        if self.buffer.history.get_strings()[-1:] != [text]:
            self.buffer.history.append_string(text)

    def _changed(self, buffer: Buffer) -> None:
        self.about_to_quit = False
        self.typed_ahead &= bool(buffer.text)

    def _enter(self, key: KeyPressEvent) -> None:
        buffer = self.buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            self._new_line(key)
        elif text := buffer.text.strip().encode(errors="replace").decode():
            buffer.reset()
            self._submit(text)
            self.typed_ahead = False

    def _open_editor(self, key: KeyPressEvent) -> None:
        self.buffer.open_in_editor(validate_and_handle=False)

    def _new_line(self, key: KeyPressEvent) -> None:
        self.buffer.insert_text("\n")

    def _complete(self, key: KeyPressEvent) -> None:
        if (state := self.buffer.complete_state) and state.completions:
            self.buffer.apply_completion(state.current_completion or state.completions[0])
        else:
            self.buffer.start_completion(select_first=True)

    def _escape(self, key: KeyPressEvent) -> None:
        self._stop()

    def _interrupt(self, key: KeyPressEvent) -> None:
        if self._stop():
            return
        if self.about_to_quit:
            key.app.exit()
        self.about_to_quit, self.typed_ahead = not self.buffer.text, False
        self.buffer.reset()
