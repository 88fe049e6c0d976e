"""What a client is shown of one reply's tool calls.

A call is shown when it is taken up, and not when it is written. One that waits its turn behind an
approval would look unfinished, and the AI SDK sends no approval while a call is unfinished.
"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from yoagent import Content, Deny, File, Image, ToolCall, ToolResultMessage
from yoagent.runtime import Decisions
from yoagent.web._updates import Ask, Attachment, CallReady, Progress, Result, Step, Update

_DENIED = "Tool call denied"  # how the loop's result for a denial starts
_LONGEST_PROGRESS = 2_000  # characters
_FREE_REPORTS = 200  # of one call. Then one a second, since a run's feed keeps them all.


class Calls:
    """The calls of one reply, and how much of each has been shown."""

    def __init__(self, calls: Sequence[ToolCall], *, debug: bool) -> None:
        self._debug = debug
        self._unshown = {call.id: call for call in calls}
        self._unanswered: dict[str, ToolCall] = {}
        self._asked: set[str] = set()
        self._reports: Counter[str] = Counter()
        self._reported_at: dict[str, float] = {}
        self._has_inner_step = False

    def take_up(self, call_id: str) -> list[Update]:
        """Show this call, after those before it. An id from another reply shows nothing."""
        updates: list[Update] = []
        while call_id in self._unshown:
            updates.append(self._show(self._unshown.pop(next(iter(self._unshown)))))
        return updates

    def progress(self, call_id: str, text: str) -> list[Update]:
        if call_id not in self._unanswered:
            return []
        now = time.monotonic()
        self._reports[call_id] += 1
        is_too_soon = now < self._reported_at.get(call_id, 0.0) + 1
        if is_too_soon and self._reports[call_id] > _FREE_REPORTS:
            return []
        self._reported_at[call_id] = now
        return [Progress(call_id, text[-_LONGEST_PROGRESS:])]

    def answer(self, result: ToolResultMessage) -> list[Update]:
        call_id = result.tool_call_id
        updates = self.take_up(call_id)
        if self._unanswered.pop(call_id, None) is None:
            return updates
        if not result.is_error:
            shown = Result(call_id, "ok", result.text, attachments_in(result.content))
        elif result.text.startswith(_DENIED):
            shown = Result(call_id, "denied", result.text if self._debug else "Denied.")
        else:  # its words were written for the model, and may be an exception's
            shown = Result(call_id, "error", result.text if self._debug else "The tool failed.")
        return [*updates, shown]

    def wait_for(
        self, pending: Sequence[ToolCall], outside: Sequence[ToolCall], decided: Iterable[str] = ()
    ) -> list[Update]:
        """Show the pending calls, and ask about each that is not decided or asked already."""
        updates: list[Update] = []
        inner = []
        for call in pending:
            if outer_id := self._outer_id(call.id):
                inner.append(call)
            updates += self.take_up(outer_id or call.id)
        for call in inner:
            if call.id not in self._unanswered:
                # In a step of their own, as the call that started their sub-agent is unfinished.
                updates += [] if self._has_inner_step else [Step(f"{call.id}-step")]
                updates.append(self._show(call))
                self._has_inner_step = True
        for call in pending:
            if call.id not in self._asked and call.id not in decided:
                self._asked.add(call.id)
                updates.append(Ask(call.id, call.name, call.arguments, is_for_page=call in outside))
        return updates

    def settle_inner(self, decisions: Decisions) -> list[Update]:
        """End the calls of sub-agents that have been decided. Their results are not ours to see."""
        updates: list[Update] = []
        for call_id, decision in decisions.items():
            if self._outer_id(call_id) and self._unanswered.pop(call_id, None):
                if isinstance(decision, Deny):
                    updates.append(Result(call_id, "denied", "Denied."))
                else:
                    updates.append(Result(call_id, "ok", "Passed on to the sub-agent."))
        return updates

    def abandon(self) -> list[Update]:
        """End each call that has no result and will get none, as after a crash."""
        updates = self.take_up(next(reversed(self._unshown), ""))
        updates += [Result(call_id, "error", "Interrupted.") for call_id in self._unanswered]
        self._unanswered.clear()
        return updates

    def _show(self, call: ToolCall) -> Update:
        self._unanswered[call.id] = call
        return CallReady(call.id, call.name, call.arguments)

    def _outer_id(self, call_id: str) -> str | None:
        """For a sub-agent's call, whose id is `outer/inner`: the call that started it."""
        own_ids = [*self._unanswered, *self._unshown]
        return next((it for it in own_ids if call_id.startswith(f"{it}/")), None)


def attachments_in(content: Sequence[Content]) -> tuple[Attachment, ...]:
    """The images and files that a page can get: by their bytes, or by a web address."""
    attachments = []
    for block in content:
        if isinstance(block, Image | File):
            name = block.name if isinstance(block, File) else None
            address = None if block.data else web_address(block.url)
            if block.data or address:
                attachments.append(Attachment(block.mime_type, block.data, name, address))
    return tuple(attachments)


def inline_attachments_in(content: Sequence[Content]) -> tuple[Attachment, ...]:
    """For a prompt, which a client sends back to regenerate. An address would be refused then."""
    return tuple(it for it in attachments_in(content) if it.data)


def web_address(url: str | None) -> str | None:
    """`url`, if a page may put it in a link. There, `javascript:` would run."""
    return url if url and url.lower().startswith(("https://", "http://")) else None
