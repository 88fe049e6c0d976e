"""Everything the loop takes from the outside world. Replace it to replay or distribute a run."""

import asyncio
import inspect
import os
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from yoagent._support.threads import run_blocking
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.messages import AssistantMessage
from yoagent.providers import ProviderRegistry, StreamConfig, resolve_api_key
from yoagent.providers._base import Emit, Streams
from yoagent.providers._registry import stream_with
from yoagent.providers._repair import portable_id
from yoagent.tools import Tool, ToolContext, ToolResult

ApiKey: TypeAlias = str | Callable[[], str | Awaitable[str]]

_DEFAULT_PROVIDERS = ProviderRegistry.default()


class Runtime:
    """Time, chance, ids, model calls and tool calls. Keys live here, out of the loop's sight."""

    def __init__(
        self,
        *,
        provider: Streams | ProviderRegistry | None = None,
        api_keys: Mapping[str, ApiKey] | None = None,
    ) -> None:
        self._provider = _DEFAULT_PROVIDERS if provider is None else provider
        self._api_keys = {} if api_keys is None else api_keys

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
        """From 0 up to 1."""
        return random.random()

    def new_call_id(self) -> str:
        """An id for a tool call that came with none, or with a used one."""
        return portable_id(os.urandom(8))

    async def call_model(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """One attempt. The key is chosen last, for the model that the request really goes to."""
        if config.api_key is None:
            config = config.replace(api_key=await self._key_for(config.model.provider))
        return await stream_with(self._provider, config, emit, cancel)

    async def call_tool(
        self, tool: Tool, arguments: dict[str, Any], context: ToolContext[Any]
    ) -> ToolResult:
        """Run one call. Exceptions are for the loop to handle."""
        return await tool.run(arguments, context)

    async def _key_for(self, provider: str) -> str | None:
        source = self._api_keys.get(provider)
        if not callable(source):
            return resolve_api_key(provider, source)
        key = source() if inspect.iscoroutinefunction(source) else await run_blocking(source)
        if inspect.isawaitable(key):
            key = await key
        if not isinstance(key, str):
            raise ConfigError(f"The `api_key` function for {provider} must return a string.")
        return key
