"""One conversation that the editor has open, whichever agent it is with."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from acp import RequestError

from yoagent import Agent, Content, LimitError, RunResult, StopReason, ToolCall
from yoagent._support.awaitables import uninterrupted
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._notes import collect_warnings
from yoagent.cli._acp._transcript import Transcript
from yoagent.cli._acp._wire import INVALID_PARAMS, INVALID_REQUEST, Json
from yoagent.toolkits import FileChange

_STOP_REASONS = {
    StopReason.LENGTH: "max_tokens",
    StopReason.REFUSAL: "refusal",
    StopReason.ABORTED: "cancelled",
}
# The answers of the command's own questions, and what the protocol calls each.
_OPTION_KINDS = {"y": "allow_once", "a": "allow_always", "s": "allow_always", "n": "reject_once"}


class EditorSession(ABC):
    """Takes one prompt at a time. `resources` holds what must be closed with it."""

    def __init__(self, editor: Editor, resources: AsyncExitStack) -> None:
        self.editor, self.transcript = editor, Transcript(editor)
        self._resources = resources
        self._turn: asyncio.Task[RunResult[Any] | None] | None = None

    @property
    @abstractmethod
    def agent(self) -> Agent[Any]: ...

    @abstractmethod
    async def answer(self, content: list[Content]) -> RunResult[Any] | None:
        """Run a prompt. None if it needed no model."""

    def controls(self) -> Json:
        """The modes and options that the user can choose from."""
        return {}

    def commands(self) -> list[Json]:
        return []

    async def set_option(self, name: str, value: object) -> None:
        raise RequestError(INVALID_PARAMS, f"This agent has no option {name!r}.")

    def offer_commands(self) -> None:
        self.editor.update("available_commands_update", availableCommands=self.commands())

    async def prompt(self, content: list[Content]) -> str:
        """Returns the stop reason, after the turn's last update."""
        if self._turn:
            raise RequestError(INVALID_REQUEST, "A prompt is still running. Cancel it, or wait.")
        collect_warnings(self.editor.notes)
        self.transcript.say_notes()
        turn = self._turn = asyncio.create_task(self.answer(content))
        try:
            await asyncio.wait([turn])
        finally:
            await self._stop()
            self._turn = None
            self.transcript.end_turn()
            self.transcript.say_notes()
            self.report_usage()
        return _stop_reason(turn)

    def cancel(self) -> None:
        if self._turn and not self._turn.cancelling():  # a second would cut its clean-up short
            self._turn.cancel()

    async def close(self) -> None:
        await self._stop()
        await self._resources.aclose()

    async def ask(
        self, call: ToolCall, choices: Mapping[str, str], change: FileChange | None, why: str
    ) -> str:
        """The key of the user's choice. Anything that was not offered counts as `n`."""
        options = [
            {"optionId": key, "name": name, "kind": _OPTION_KINDS[key]}
            for key, name in choices.items()
        ]
        choice = await self.editor.choose(self.transcript.question(call, change, why), options)
        if choice is None:
            self.cancel()
        return choice if choice is not None and choice in choices else "n"

    def report_usage(self) -> None:
        used, size = self.agent.context_usage()
        replies = [it for it in self.agent.messages if it.role == "assistant"]
        dollars = sum(it.cost_usd or 0 for it in replies)
        cost = {"cost": {"amount": dollars, "currency": "USD"}} if dollars else {}
        self.editor.update("usage_update", used=used, size=size, **cost)

    async def _stop(self) -> None:
        if self._turn and not self._turn.done():
            self.cancel()
            await uninterrupted(asyncio.wait([self._turn]))


def _stop_reason(turn: asyncio.Task[RunResult[Any] | None]) -> str:
    """Of a turn that is over. Raises what it failed with, unless it had been cancelled."""
    error = None if turn.cancelled() else turn.exception()
    if turn.cancelled() or turn.cancelling():
        return "cancelled"
    if isinstance(error, LimitError) and error.limit == "max_turns":
        return "max_turn_requests"
    result = turn.result()
    return _STOP_REASONS.get(result.stop_reason, "end_turn") if result else "end_turn"
