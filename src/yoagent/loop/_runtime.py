"""Everything the loop takes from the outside world. Replace it to replay or distribute a run."""

import asyncio
import copy
import inspect
import random
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, Self

from yoagent._pacing import Pacer
from yoagent._records import Json, RunState
from yoagent._support.awaitables import resolved
from yoagent._support.threads import run_blocking
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.events import Compaction
from yoagent.loop._context import RunContext
from yoagent.loop._keys import ApiKey, Keyring
from yoagent.loop._spec import AgentSpec
from yoagent.loop._stop import exit_as_error, stand_in_for
from yoagent.loop._toolbox import Toolset
from yoagent.messages import AssistantMessage
from yoagent.models import ModelConfig
from yoagent.models._keys import key_for_model
from yoagent.providers import ProviderRegistry, StreamConfig
from yoagent.providers._base import Emit, Streams
from yoagent.providers._registry import check_server_tools
from yoagent.providers._repair import random_id
from yoagent.tools import Tool, ToolContext, ToolResult

_DEFAULT_PROVIDERS = ProviderRegistry.default()


class Checkpoint(Protocol):
    """A run between two turns, with nothing under way.

    `agent_loop_continue(messages, config, state=checkpoint.state())` goes on from it anywhere.
    """

    def state(self) -> RunState:
        """The run's counts, and its extensions' states."""

    def compact(self) -> Awaitable[Compaction | None]:
        """Shorten the requests from now on. None if there is too little to gain."""


class Runtime:
    """The loop's source of time, random numbers and ids, and its way to models and tools.

    Args:
        provider: For agents that name none.
        api_keys: Keys by provider name or origin, besides each agent's own.
    """

    def __init__(
        self,
        *,
        provider: Streams | ProviderRegistry | None = None,
        api_keys: Mapping[str, ApiKey] | None = None,
    ) -> None:
        self._provider = _DEFAULT_PROVIDERS if provider is None else provider
        self._keys = Keyring.of(api_keys)
        self._pacer = Pacer()

    def for_agent(self, spec: AgentSpec) -> Self:
        """The runtime that makes this agent's calls: a copy with its provider, keys and pacing."""
        pacer = Pacer(
            limit=self._pacer.limit if spec.rate_limit is None else spec.rate_limit,
            may_resend=spec.retry.max_retries > 0,
            patience=spec.retry.max_delay,
        )
        has_keys = spec._keys or self._keys.unbound
        if spec.provider is None and not has_keys and pacer == self._pacer:
            return self
        runtime = copy.copy(self)
        runtime._pacer = pacer
        if spec.provider is not None:
            runtime._provider = spec.provider
        runtime._keys = self._keyring_for(spec)
        return runtime

    def for_sub_agent(self, tool: Tool) -> "Runtime":
        """The runtime for a sub-agent that `tool` starts. It shares only the rate limit."""
        runtime = Runtime()
        runtime._pacer = self._pacer
        return runtime

    def now(self) -> float:
        """Unix time in seconds."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        """Wait before a retry."""
        await asyncio.sleep(seconds)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Callable[[], object]:
        """Set a timer. Returns a function that withdraws it."""
        return asyncio.get_running_loop().call_later(seconds, callback).cancel

    def random(self) -> float:
        """A random number from 0 up to 1."""
        return random.random()

    def new_call_id(self) -> str:
        """An id for a tool call that came with none, or with a used one."""
        return random_id()

    def model_for(self, model: ModelConfig) -> ModelConfig:
        """The config whose window, price and abilities the loop goes by.

        A runtime that replays gives those that it recorded, as the catalog may have changed since.
        Return the same object each time.
        """
        return model

    async def recorded(self, kind: str, choice: Json | None) -> Json | None:
        """What the loop acts on, given a choice that it has just made, such as a compaction.

        A runtime that replays gives the choice that was made the first time. None is the usual
        choice: to do nothing.
        """
        return choice

    def replays_0_1(self) -> bool:
        """Whether this step is being replayed from a history that version 0.1 made.

        The loop then makes the calls that that version made. Once this is False, it stays so.
        """
        return False

    def check_server_tools(self, config: StreamConfig) -> None:
        """Raise `ConfigError` if `call_model` would refuse this request's server tools."""
        check_server_tools(self._provider, config)

    async def call_model(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """Send one request. The key is chosen last, for the model that it really goes to."""
        if config.api_key is None:
            config = config.replace(api_key=await self._key_for(config.model))
        with exit_as_error():
            return await self._pacer.stream(self._provider, config, emit, cancel)

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], context: ToolContext[Any]
    ) -> ToolResult:
        """Run one call. Whatever it raises comes out as an `Exception`, for the loop to handle."""
        with exits_contained():
            return await tool.run(arguments, context)

    def open_toolset(self, toolset: Toolset) -> AbstractAsyncContextManager[object]:
        """The context that holds a toolset open for a run."""
        return toolset

    async def list_tools(self, toolset: Toolset, ctx: RunContext[Any]) -> Sequence[Tool]:
        """A toolset's tools for one turn."""
        return await toolset.list_tools(ctx)

    async def toolset_instructions(self, toolset: Toolset, ctx: RunContext[Any]) -> str:
        """A toolset's text for the system prompt. It is asked for after the tools."""
        return await toolset.instructions(ctx)

    async def between_turns(self, checkpoint: Checkpoint) -> None:
        """Called wherever the run could be moved to another process."""

    def _keyring_for(self, spec: AgentSpec) -> Keyring:
        """This runtime's keys with the agent's over them, bound to their models' origins."""
        keys = self._keys.bound_to(spec.models) | spec._keys if self._keys else spec._keys
        if keys.unbound:  # bind them now, or each hand-off would bind them to its own host
            keys = keys.bound_to(model for target in spec.team.values() for model in target.models)
        return keys

    async def _key_for(self, model: ModelConfig) -> str | None:
        source = self._keys.key_for(model)
        if not callable(source):
            return key_for_model(model, source)
        is_async = inspect.iscoroutinefunction(source)
        with exit_as_error():
            key = await resolved(source() if is_async else await run_blocking(source))
        if not isinstance(key, str):
            raise ConfigError(f"The `api_key` function for {model.provider} must return a string.")
        return key


class exits_contained:
    """Turns the likes of `SystemExit` into an `Exception` of the same name.

    As they are, they would stop the event loop, and every other conversation on it. This is for
    tools, whose every call needs a result. Round other callbacks, `exit_as_error` lets all but
    `SystemExit` through.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, Exception | asyncio.CancelledError):
            return
        if not (isinstance(error, KeyboardInterrupt) and _ctrl_c_raises_here()):
            raise stand_in_for(error) from error


def _ctrl_c_raises_here() -> bool:
    """Whether Ctrl-C raises in this thread. Under `asyncio.run` it cancels the main task."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
