"""Puts the fragments of Chat Completions tool calls together.

No one label can be trusted. Servers reuse an index or an id for a new call, or leave both out.
Gateways give each fragment a new id, or open a call with `{}` before its real arguments.
"""

import msgspec
from msgspec import Struct

from yoagent._support import jsonio
from yoagent.wire import CallDraft, Json, Reply


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class Fragment(Struct, gc=False):
    """An entry of a delta's `tool_calls`."""

    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Json | None = None


class _Call(Struct):
    wire_id: str
    draft: CallDraft
    holds_placeholder: bool = False
    """Whether only `{}` has come. It is held back, because the real arguments may follow."""

    def is_complete(self) -> bool:
        """Whether its arguments so far are a whole JSON value."""
        end = self.draft.received[-80:].rstrip()  # a glance first: this may run at each fragment
        if not self.draft.received or (end and not end.endswith(b"}")):
            return self.holds_placeholder
        try:
            return bool(msgspec.json.format(self.draft.input))
        except (ValueError, RecursionError):
            return False


class Calls:
    """The calls of one reply."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._all: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, fragment: Fragment) -> None:
        function = fragment.function or Function()
        name, arguments = function.name or "", function.arguments or ""
        if not isinstance(arguments, str):
            arguments = jsonio.encode(arguments).decode()
        wire_id = "" if fragment.id is None else str(fragment.id)
        call = self._find(fragment.index, wire_id, name)
        if call is None or _starts_another(call, wire_id, name, arguments):
            call = _Call(wire_id, self._reply.open_call(wire_id, name))
            self._by_index[fragment.index] = self._by_id[wire_id] = call
            self._all.append(call)
        draft = call.draft
        draft.name = draft.name or name
        if fragment.extra_content:  # where Gemini puts its signature
            draft.metadata = {"extra_content": fragment.extra_content}
        if draft.received:
            draft.add(arguments)
        elif start := arguments.strip():
            call.holds_placeholder = start == "{}"
            draft.add("" if call.holds_placeholder else arguments)

    def close(self, *, chose_to_stop: bool) -> None:
        """Mark the calls as complete.

        Unless the model chose to stop, a last call with no arguments may have been cut off.
        """
        for call in self._all:
            draft = call.draft
            if call.holds_placeholder:
                draft.add("{}")
            draft.closed = bool(draft.received) or chose_to_stop or call is not self._all[-1]

    def _find(self, index: int | None, wire_id: str, name: str) -> _Call | None:
        """The call that a fragment would continue."""
        if index is None and wire_id and wire_id in self._by_id:
            return self._by_id[wire_id]
        if call := self._by_index.get(index):
            return call
        is_unlabelled = not name and (index is None or not wire_id)
        return self._all[-1] if self._all and is_unlabelled else None


def _starts_another(call: _Call, wire_id: str, name: str, arguments: str) -> bool:
    """Whether a fragment begins a new call, although its labels point at `call`."""
    if not (name and call.draft.name):
        return False
    if name != call.draft.name:
        return True
    opens_an_object = arguments.lstrip().startswith("{")
    if wire_id and call.wire_id and wire_id != call.wire_id:
        # Only the middle of some arguments cannot be the start of a call.
        return opens_an_object or not arguments or not call.draft.received or call.is_complete()
    if call.holds_placeholder and call.wire_id:
        return False
    return opens_an_object and call.is_complete()
