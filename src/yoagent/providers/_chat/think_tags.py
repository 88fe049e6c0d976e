"""Separates thinking that a model writes into its text as `<think>...</think>`.

Some chat templates put the opening tag into the prompt. The thinking then streams as text, since
nothing marks it, and becomes thinking when the closing tag comes.
"""

import enum

from yoagent.wire import Reply, TextDraft

_OPEN, _CLOSE = "<think>", "</think>"


class _State(enum.Enum):
    START = enum.auto()
    THINKING = enum.auto()
    UNMARKED = enum.auto()
    """Text that a closing tag may yet turn into thinking."""
    ANSWER = enum.auto()


class ThinkTags:
    """Splits a reply's streamed text into thinking and answer.

    Only the first pair of tags counts. What may be half a tag is held back.
    """

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._held = ""
        self._state = _State.START

    def add(self, fragment: str) -> None:
        text, self._held = self._held + fragment, ""
        if self._state is _State.START:
            text = self._at_start(text)
        if self._state is _State.THINKING:
            text = self._in_thinking(text)
        elif self._state is _State.UNMARKED:
            text = self._in_unmarked(text)
        self._reply.add_text(text)

    def flush(self) -> None:
        """Pass on what is held back, when the text has ended or a call interrupts it."""
        held, self._held = self._held, ""
        if self._state is _State.THINKING:
            self._reply.add_thinking(held)
        elif held != _CLOSE or not self._close_unmarked(following="\n"):
            self._reply.add_text(held)

    # Each of these takes its state's part of the text, and returns what is left of it.

    def _at_start(self, text: str) -> str:
        start = text.lstrip()
        if start.startswith(_OPEN):
            self._state = _State.THINKING
            return start.removeprefix(_OPEN)
        if _OPEN.startswith(start):
            self._held = text
            return ""
        # A server that sends thinking in a field of its own has dealt with the tags.
        self._state = _State.ANSWER if self._reply.blocks else _State.UNMARKED
        return text

    def _in_thinking(self, text: str) -> str:
        thinking, closed, rest = text.partition(_CLOSE)
        if closed:
            self._state = _State.ANSWER
        else:
            thinking = self._without_half_a_tag(thinking)
        self._reply.add_thinking(thinking)
        return rest

    def _in_unmarked(self, text: str) -> str:
        before, closed, rest = text.partition(_CLOSE)
        if not rest:  # a whole tag is held too, until what follows it is known
            return self._without_half_a_tag(text)
        self._reply.add_text(before)
        return rest if self._close_unmarked(following=rest[0]) else closed + rest

    def _without_half_a_tag(self, text: str) -> str:
        if (cut := text.rfind("<")) >= 0 and _CLOSE.startswith(text[cut:]):
            text, self._held = text[:cut], text[cut:]
        return text

    def _close_unmarked(self, *, following: str) -> bool:
        """Make thinking of the text so far, unless that text only speaks of the tag."""
        self._state = _State.ANSWER
        if not self._reply.blocks:
            return True
        draft = self._reply.blocks[-1]
        if type(draft) is not TextDraft or _is_mention(draft.text, following):
            return False
        self._reply.turn_into_thinking(draft)
        return True


def _is_mention(before: str, following: str) -> bool:
    """Whether a closing tag is quoted, or is a word in a sentence."""
    if _OPEN in before:
        return True
    if before.endswith("\n"):
        return before.count("```") % 2 == 1
    is_quoted = before[-1:] in "`'\"" and following == before[-1:]
    return is_quoted or (before.endswith(" ") and following in " .,;:?!)")
