"""One model call, with no loop around it."""

from collections.abc import Iterable

from yoagent.loop import (
    AgentSpec,
    ApiKeys,
    Prompt,
    RetryConfig,
    ToolChoice,
    Tools,
    as_messages,
    request_reply,
)
from yoagent.messages import AssistantMessage, Message
from yoagent.models import ModelConfig, ModelSettings, ThinkingLevel
from yoagent.models._enums import ThinkingOption
from yoagent.providers import CacheConfig, ProviderRegistry
from yoagent.providers._base import Streams


async def complete(
    model: ModelConfig | str,
    prompt: Prompt,
    *,
    system_prompt: str | None = None,
    tools: Tools = (),
    tool_choice: ToolChoice = "auto",
    api_key: ApiKeys | None = None,
    thinking_level: ThinkingOption = ThinkingLevel.OFF,
    max_tokens: int | None = None,
    temperature: float | None = None,
    settings: ModelSettings | None = None,
    cache: CacheConfig | bool = True,
    retry: RetryConfig | None = None,
    fallback: Iterable[ModelConfig | str] = (),
    provider: Streams | ProviderRegistry | None = None,
    messages: Iterable[Message] | None = None,
) -> AssistantMessage:
    """Get one reply, with retries. Tools are offered but not run. The options are `AgentSpec`'s.

    A reply that fails raises, as it would in a run.
    """
    spec = AgentSpec(
        model,
        system_prompt=system_prompt,
        tools=tools,
        api_key=api_key,
        thinking_level=thinking_level,
        max_tokens=max_tokens,
        temperature=temperature,
        settings=settings,
        cache=cache,
        retry=retry,
        compaction=False,
        fallback=fallback,
        provider=provider,
    )
    history = [*(messages or ()), *as_messages(prompt, spec.model)]
    return await request_reply(spec, history, tool_choice)
