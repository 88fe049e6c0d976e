"""A scripted model, for testing agents with no network and no key."""

import asyncio
import inspect
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from yoagent._block_events import delta_of
from yoagent._support import jsonio
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError
from yoagent.events import Delta, TextDelta, ThinkingDelta
from yoagent.messages import AssistantMessage, Content, Text, Thinking, ToolCall
from yoagent.providers import StreamConfig, StreamProvider

_Step: TypeAlias = object  # a checker infers no more than this for a list of unlike steps


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script. The loop gives it an id."""
    return ToolCall("", tool, arguments)


class MockProvider(StreamProvider):
    """Answers each request with the next step of a script, streamed word by word.

        provider = MockProvider([call("weather", city="Oslo"), RateLimitedError(), "Rain."])
        agent = Agent(ModelConfig.mock(), provider=provider, tools=[weather])

    A step is text, a block, a list of those, a whole `AssistantMessage` or an exception. An
    exception inside a list breaks the stream at that point. A function, sync or async, is given
    the request and returns a step. Any other data, such as a dict, is played as JSON text.
    """

    runs_server_tools = True

    def __init__(self, script: Iterable[_Step] = ()) -> None:
        is_one_step = isinstance(script, str | Mapping)
        self._script: deque[_Step] = deque([script] if is_one_step else script)
        self.requests: list[StreamConfig] = []
        """Every request so far, with its history as a model would get it."""

    async def stream(
        self, config: StreamConfig, emit: Callable[[Delta], object], cancel: CancellationToken
    ) -> AssistantMessage:
        """Play the next step of the script."""
        self.requests.append(config)
        if not self._script:
            raise ConfigError(f"The mock's script has no step for request {len(self.requests)}.")
        step = self._script.popleft()
        with cancel.scope():
            made = step(config) if callable(step) else step
            reply = await made if inspect.isawaitable(made) else made
            content: list[Content] = []
            for part in _parts(reply):
                if isinstance(part, Exception):
                    raise part
                content.append(Text(part) if isinstance(part, str) else part)
                for delta in _deltas(content[-1], len(content) - 1):
                    emit(delta)
                    await config.drain()
                    await asyncio.sleep(0)  # as on a network, others get a turn between deltas
                    cancel.raise_if_cancelled()
        if isinstance(reply, AssistantMessage):
            return reply
        # Free, or the loop would estimate what a priced model that reports no usage has cost.
        return AssistantMessage(content, cost_usd=0.0 if config.model.cost else None)


def _parts(step: object) -> Sequence[str | Content | Exception]:
    if isinstance(step, AssistantMessage):
        return step.content
    if isinstance(step, str | Content | Exception):
        return [step]
    if isinstance(step, list | tuple):
        is_part = [isinstance(item, str | Content | Exception) for item in step]
        if all(is_part) or any(isinstance(item, Content | Exception) for item in step):
            return [part for item in step for part in _parts(item)]
    try:
        return [jsonio.encode(jsonio.to_plain(step)).decode()]
    except TypeError as error:
        raise ConfigError(f"The mock cannot play {step!r:.80}: {error}.") from None


def _deltas(block: Content, index: int) -> Sequence[Delta]:
    if isinstance(block, Text):
        return [TextDelta(word, index) for word in _words(block.text)]
    if isinstance(block, Thinking):
        return [ThinkingDelta(word, index) for word in _words(block.thinking)]
    whole = delta_of(block, index)
    return [whole] if whole else []


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)
