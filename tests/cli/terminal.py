"""A pseudo-terminal, and an emulator that shows what a person would see on it."""

import os
import select

import pyte
import pytest
from cli.driving import wait_for


class Terminal:
    def __init__(self, columns, rows):
        termios = pytest.importorskip("termios", reason="not on Windows: needs a pseudo-terminal")
        self._ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, (rows, columns))
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.process = None

    @property
    def text(self):
        """The scrollback and the screen."""
        while select.select([self._ours], [], [], 0)[0]:
            data = os.read(self._ours, 65536)
            self.raw += data
            self._stream.feed(data)
        columns = range(self.screen.columns)
        above = ["".join(row[x].data for x in columns) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in above + self.screen.display).rstrip()

    def shows(self, words, times=1):
        wait_for(lambda: self.text.count(words) >= times, lambda: f"no {words!r} in\n{self.text}")

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def say(self, line, until=None):
        self.type(f"{line}\r")
        if until:
            self.shows(until)
            self.is_idle()

    def is_idle(self):
        self.shows("Ask anything")

    def answer(self, line):
        self.shows("Type your answer")
        self.say(line)
        wait_for(lambda: "Allow this?" not in self.text, lambda: self.text)

    def colour_of(self, words):
        row = next(y for y, line in enumerate(self.screen.display) if words in line)
        return self.screen.buffer[row][self.screen.display[row].index(words)].fg

    def exit_code(self):
        wait_for(lambda: self.text is None or self.process.poll() is not None, lambda: self.text)
        assert "Traceback" not in self.text
        return self.process.returncode

    def quit(self):
        self.type("\x04")
        assert self.exit_code() == 0

    def hang_up(self):
        if self._ours is not None:
            os.close(self._ours)
            os.close(self.theirs)
            self._ours = None
