"""Notices a model that goes round in circles.

Each turn is reduced to the set of its calls with their results. For each cycle length, one counter
holds how many turns in a row have equalled the turn that many before. So the work and the memory
for a turn do not depend on the length of the run.
"""

import hashlib
import json
from collections import deque
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from yoagent import (
    AssistantMessage,
    ConfigError,
    Extension,
    File,
    Image,
    LimitError,
    RunContext,
    StreamConfig,
    Text,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)

_Turn = frozenset[tuple[str, bytes]]  # each call's tool, and a digest of its arguments and result

_NUDGE = (
    "\n\n[Warning: you have made the same calls to {tools} {times} times in a row, with the same "
    "results. Try something else, or say what is in the way. If you go on, you will be stopped.]"
)


class _Trail:
    """What a run has done since the user last spoke."""

    def __init__(self, max_cycle: int) -> None:
        self.unanswered: dict[str, ToolCall] = {}
        self.answered: set[tuple[str, bytes]] = set()
        self.recent: deque[_Turn] = deque(maxlen=max_cycle)  # the latest comes first
        self.streaks = dict.fromkeys(range(1, max_cycle + 1), 0)

    def end_turn(self) -> None:
        turn = frozenset(self.answered)
        for length, earlier in enumerate(self.recent, 1):
            self.streaks[length] = self.streaks[length] + 1 if turn == earlier else 0
        self.recent.appendleft(turn)

    def cycle(self, times: int) -> str | None:
        """The tools of a cycle that the latest turn has completed for the `times`th time."""
        for length, streak in self.streaks.items():
            if streak == length * (times - 1):
                names = {name for turn in list(self.recent)[:length] for name, _ in turn}
                return ", ".join(sorted(names))
        return None


class LoopDetector(Extension[Any]):
    """Warns a model that gets the same results from the same calls, and then raises `LimitError`.

    Args:
        repeats: How many times a cycle comes round before the warning. Twice that ends the run.
        max_cycle: The most turns in a cycle. 1 finds plain repeats only, 2 alternation too.
        ignore: Names of tools that may be called over and over, such as one that waits.
    """

    sub_agent_hooks = ("on_input", "before_model", "after_tool")
    allows_streaming = True  # it only adds to a result

    def __init__(self, *, repeats: int = 3, max_cycle: int = 4, ignore: Iterable[str] = ()) -> None:
        for name, value, least in (("repeats", repeats, 2), ("max_cycle", max_cycle, 1)):
            if not (isinstance(value, int) and value >= least):
                raise ConfigError(f"{name} is a whole number, {least} or more, not {value!r}.")
        self._repeats, self._max_cycle = repeats, max_cycle
        self._ignore = frozenset([ignore] if isinstance(ignore, str) else ignore)

    def on_input(self, ctx: RunContext[Any], message: UserMessage, /) -> None:
        ctx.state.clear()  # the user may well ask for the same thing again

    def before_model(self, ctx: RunContext[Any], config: StreamConfig, /) -> None:
        if "trail" not in ctx.state:
            ctx.state["trail"] = _Trail(self._max_cycle)
        # Raised here and not in `after_tool`, where an error would withhold the last result.
        if tools := ctx.state["trail"].cycle(2 * self._repeats):
            raise LimitError(
                f"Stopped a loop: the model made the same calls to {tools} {2 * self._repeats} "
                "times in a row, with the same results. Give it a new prompt, or list a tool that "
                "is meant to repeat in LoopDetector(ignore=...)."
            )

    def after_tool(
        self, ctx: RunContext[Any], result: ToolResultMessage, /
    ) -> ToolResultMessage | None:
        trail: _Trail | None = ctx.state.get("trail")
        if trail is None or result.tool_name in self._ignore:
            return None  # with no trail yet, the call is left over from an earlier run
        if result.tool_call_id not in trail.unanswered:  # the first result of a turn
            reply = next(m for m in reversed(ctx.messages) if isinstance(m, AssistantMessage))
            trail.unanswered = {c.id: c for c in reply.tool_calls if c.name not in self._ignore}
            trail.answered.clear()
        call = trail.unanswered.pop(result.tool_call_id)
        trail.answered.add((call.name, _digest(call, result)))
        if trail.unanswered:
            return None
        trail.end_turn()
        if (tools := trail.cycle(self._repeats)) and not trail.cycle(2 * self._repeats):
            # In the stored result, so that later requests keep their prefix.
            nudge = Text(_NUDGE.format(tools=tools, times=self._repeats))
            return replace(result, content=(*result.content, nudge))
        return None


def _digest(call: ToolCall, result: ToolResultMessage) -> bytes:
    summary = json.dumps(
        [call.arguments, result.is_error, result.text], sort_keys=True, default=repr
    )
    digest = hashlib.sha256(summary.encode())
    for block in result.content:
        if isinstance(block, Image | File):
            digest.update(block.data or (block.url or "").encode(errors="replace"))
    return digest.digest()
