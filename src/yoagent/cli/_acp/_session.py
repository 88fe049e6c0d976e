"""One conversation that the editor has open, whichever agent it is with."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from acp import RequestError

from yoagent import (
    Agent,
    ConfigError,
    Content,
    LimitError,
    Message,
    RunResult,
    StopReason,
    ToolCall,
)
from yoagent._support.awaitables import uninterrupted
from yoagent.cli._acp._content import split_command
from yoagent.cli._acp._notes import collect_warnings
from yoagent.cli._acp._transcript import as_markdown
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._acp._wire import INVALID_PARAMS, INVALID_REQUEST, Json
from yoagent.cli._messages import prompts_in
from yoagent.extensions import Budget
from yoagent.toolkits import FileChange, McpServer

_STOP_REASONS = {
    StopReason.LENGTH: "max_tokens",
    StopReason.REFUSAL: "refusal",
    StopReason.ABORTED: "cancelled",
}
# The answers of the command's own questions, and what the protocol calls each.
_OPTION_KINDS = {"y": "allow_once", "a": "allow_always", "s": "allow_always", "n": "reject_once"}
_LOGIN = {"name": "login", "description": "Log in to an MCP server", "input": {"hint": "its name"}}


class EditorSession(ABC):
    """An open conversation, which takes one prompt at a time.

    `resources` holds what must be closed with it.
    """

    def __init__(
        self, user: EditorUser, resources: AsyncExitStack, servers: Sequence[McpServer]
    ) -> None:
        self.user, self.editor, self.transcript = user, user.editor, user.transcript
        self._resources = resources
        self._servers = {it.name: it for it in servers}
        self._turn_lock = asyncio.Lock()
        self._turn: asyncio.Task[str] | None = None

    @property
    @abstractmethod
    def agent(self) -> Agent[Any]: ...

    @abstractmethod
    async def answer(self, content: list[Content]) -> RunResult[Any] | None:
        """Run a prompt. None if it needed no model."""

    @abstractmethod
    async def take_back_prompt(self) -> None:
        """Go on from before the latest prompt. What it cost still counts."""

    def controls(self) -> Json:
        """The modes and options that the user can choose from."""
        return {}

    def commands(self) -> list[Json]:
        return [_LOGIN] if self._servers else []

    async def logged_in(self, server: McpServer) -> None:
        self.transcript.say(f"Logged in to {as_markdown(server.name)}.")

    async def set_option(self, name: str, value: object) -> None:
        raise RequestError(INVALID_PARAMS, f"This agent has no option {name!r}.")

    def offer_commands(self) -> None:
        self.editor.update("available_commands_update", availableCommands=self.commands())

    async def prompt(self, content: list[Content]) -> str:
        """Run a prompt. Returns the protocol's stop reason, after the turn's last update."""
        if self._turn and not (self._turn.done() or self._turn.cancelling()):
            raise RequestError(INVALID_REQUEST, "A prompt is still running. Cancel it, or wait.")
        turn = self._turn = asyncio.create_task(self._take_turn(content))
        try:
            await asyncio.wait([turn])
        finally:
            _cancel(turn)
            await uninterrupted(asyncio.wait([turn]))
        return _stop_reason(turn)

    def cancel(self) -> None:
        if self._turn:
            _cancel(self._turn)

    async def close(self) -> None:
        self.cancel()
        await uninterrupted(self._turn_lock.acquire())  # until every turn has ended
        self._turn_lock.release()
        await self._resources.aclose()

    async def ask(
        self, call: ToolCall, choices: Mapping[str, str], change: FileChange | None, why: str
    ) -> str:
        """Ask whether a call may run. Returns a key of `choices`, or `n` for any other answer."""
        options = [
            {"optionId": key, "name": name, "kind": _OPTION_KINDS[key]}
            for key, name in choices.items()
        ]
        choice = await self.editor.choose(self.transcript.question(call, change, why), options)
        if choice is None:
            self.cancel()
            return "n"
        if choice == "n" or choice not in choices:
            return "n"
        self.transcript.start_call(call.id)
        return choice

    def report_usage(self) -> None:
        used, size = self.agent.context_usage()
        dollars = Budget.tally(self.agent.messages).data
        cost = {"cost": {"amount": dollars, "currency": "USD"}} if dollars else {}
        self.editor.update("usage_update", used=used, size=size, **cost)

    async def _take_turn(self, content: list[Content]) -> str:
        collect_warnings(self.editor.notes)
        async with self._turn_lock:  # a turn that was cancelled may still be ending
            self.transcript.say_notes()
            try:
                with self.editor.turn():
                    name, rest = split_command(content)
                    if name == "/login" and self._servers:
                        await self._log_in(rest)
                        return "end_turn"
                    return await self._conclude(await self.answer(content))
            finally:
                self.transcript.end_turn()
                self.transcript.say_notes()
                self.report_usage()

    async def _conclude(self, result: RunResult[Any] | None) -> str:
        """The protocol's stop reason for a run that has ended.

        `refusal` tells the editor that the prompt has left the conversation, so it is taken back.
        """
        if result is None:
            return "end_turn"
        if result.stop_reason is StopReason.REFUSAL:
            if _has_called_tools(self.agent.messages):  # the model must know what they did
                self.transcript.say("\n\nThe model refused to go on.")
                return "end_turn"
            await self.take_back_prompt()
        return _STOP_REASONS.get(result.stop_reason, "end_turn")

    async def _log_in(self, name: str) -> None:
        try:
            if name not in self._servers:
                raise ConfigError(f"After /login, name one of these: {', '.join(self._servers)}.")
            await self._servers[name].login()
            await self.logged_in(self._servers[name])
        except ConfigError as error:
            self.editor.notes.append(str(error))


def _cancel(turn: asyncio.Task[Any]) -> None:
    if not turn.cancelling():  # a second cancellation would cut its clean-up short
        turn.cancel()


def _has_called_tools(messages: Sequence[Message]) -> bool:
    """Whether any call has had a result since the latest prompt."""
    position, _ = prompts_in(messages)[-1]
    return any(it.role == "tool_result" for it in messages[position:])


def _stop_reason(turn: asyncio.Task[str]) -> str:
    """The stop reason of a finished turn. Raises what it failed with, unless it was cancelled."""
    error = None if turn.cancelled() else turn.exception()
    if turn.cancelled() or turn.cancelling():
        return "cancelled"
    if isinstance(error, LimitError) and error.limit == "max_turns":
        return "max_turn_requests"
    return turn.result()
