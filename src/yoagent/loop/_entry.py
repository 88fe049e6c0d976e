"""The start and end of a run: checking what was asked, and turning how it ended into a result."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeAlias

from yoagent._records import pending_calls
from yoagent._support.typevars import OutputT
from yoagent.cancel import CancellationToken
from yoagent.errors import ConfigError, YoagentError
from yoagent.events import AgentEnd, AgentStart, Event
from yoagent.loop._config import LoopConfig
from yoagent.loop._extension import Allow, Deny
from yoagent.loop._run import Run
from yoagent.loop._runtime import Runtime
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._turns import Decisions, take_turns
from yoagent.messages import ExtensionMessage, File, Image, Message, StopReason, Text, UserMessage
from yoagent.models import ModelConfig
from yoagent.models._config import can_read
from yoagent.result import RunResult

Prompt: TypeAlias = str | Message | Sequence[str | Text | Image | File | Message]
"""Text, or a list of text and blocks, or of whole messages."""


async def agent_loop(
    prompt: Prompt | None,
    messages: list[Message],
    config: LoopConfig,
    *,
    emit: Callable[[Event], object] | None = None,
    cancel: CancellationToken | None = None,
    runtime: Runtime | None = None,
    output: type[OutputT] | None = None,
    tool_choice: ToolChoice = "auto",
    decisions: Decisions | None = None,
) -> RunResult[OutputT]:
    """The loop beneath `Agent.run`. It keeps no state: what it adds is appended to `messages`."""
    run = Run(messages, config, runtime or Runtime(), output=output, tool_choice=tool_choice)
    run.sink = emit
    turns = plan(run, prompt, decisions)
    withdraw = (cancel or CancellationToken()).on_cancel(run.cancel.cancel)
    try:
        return await drive(run, turns)
    finally:
        withdraw()


async def agent_loop_continue(
    messages: list[Message],
    config: LoopConfig,
    *,
    emit: Callable[[Event], object] | None = None,
    cancel: CancellationToken | None = None,
    runtime: Runtime | None = None,
    output: type[OutputT] | None = None,
    decisions: Decisions | None = None,
) -> RunResult[OutputT]:
    """`agent_loop` with no prompt: go on from the history as it stands."""
    return await agent_loop(
        None,
        messages,
        config,
        emit=emit,
        cancel=cancel,
        runtime=runtime,
        output=output,
        decisions=decisions,
    )


def plan(
    run: Run, prompt: Prompt | None, decisions: Decisions | None
) -> Callable[[], Awaitable[object]]:
    """Refuses a bad request before anything has happened."""
    prompts = [] if prompt is None else as_messages(prompt, run.model, run.timestamp())
    said = any(not isinstance(message, ExtensionMessage) for message in run.history)
    if not (prompts or said or run.config.inbox):
        raise ConfigError("There is no conversation to go on with. Give a prompt.")
    waiting = [call.id for call in pending_calls(run.history)]
    for call_id, decision in (decisions or {}).items():
        if call_id not in waiting:
            known = ", ".join(waiting) or "none"
            raise ConfigError(f"Call {call_id!r} does not await approval. Those that do: {known}.")
        if not isinstance(decision, Allow | Deny):
            raise ConfigError(f"A decision is Allow() or Deny(reason), not {decision!r:.80}.")
    return lambda: take_turns(run, prompts, decisions or {})


async def drive(run: Run, steps: Callable[[], Awaitable[object]]) -> RunResult[Any]:
    run.first_new = len(run.history)
    run.emit(AgentStart())
    with run.guard():
        needs_set_up = run.toolsets or run.config.limits.max_duration is not None
        await (_with_set_up(run, steps) if needs_set_up else steps())

    await run.finish_listeners()
    result = run.conclude()
    failed = result.stop_reason is StopReason.ERROR
    run.emit(
        AgentEnd(
            messages=result.messages,
            stop_reason=result.stop_reason,
            usage=result.usage,
            cost_usd=result.cost_usd,
            pending=result.pending,
            error=str(run.failure) if failed else None,
            error_type=type(run.failure).__name__ if failed else None,
        )
    )
    await run.finish_listeners()
    if (failure := run.failure) is None:
        return result
    if isinstance(failure, YoagentError) or not hasattr(failure, "result"):
        with suppress(AttributeError):  # a frozen exception of the user's
            failure.result = result  # type: ignore[attr-defined]
    raise failure


async def _with_set_up(run: Run, steps: Callable[[], Awaitable[object]]) -> None:
    limits = run.config.limits
    async with AsyncExitStack() as stack:
        if limits.max_duration is not None:
            late = limits._reached("max_duration")
            stack.callback(run.runtime.call_later(limits.max_duration, lambda: run.fail(late)))
        for toolset in run.toolsets:
            with run.cancel.scope():
                await stack.enter_async_context(toolset)
        await steps()


def as_messages(prompt: Prompt, model: ModelConfig | None, timestamp: int) -> list[Message]:
    """Strings and blocks that stand together become one user message."""
    messages: list[Message] = []
    blocks: list[Text | Image | File] = []
    for item in [*(prompt if isinstance(prompt, list | tuple) else [prompt]), None]:
        if isinstance(item, str | Text | Image | File):
            blocks.append(Text(item) if isinstance(item, str) else item)
            continue
        if blocks:
            messages.append(UserMessage(blocks, timestamp=timestamp))
            blocks = []
        if isinstance(item, Message):
            messages.append(item)
        elif item is not None:
            raise ConfigError(f"A prompt holds strings, blocks or messages, not {item!r:.80}.")
    if not messages:
        raise ConfigError("The prompt is empty.")
    for message in messages:
        if isinstance(message, UserMessage):
            _check_readable(message, model)
    return messages


def _check_readable(message: UserMessage, model: ModelConfig | None) -> None:
    attachments = [block for block in message.content if isinstance(block, Image | File)]
    if not (attachments or message.text.strip()):
        raise ConfigError("The prompt is empty.")
    for block in attachments:
        if model and not can_read(model, block):
            raise ConfigError(
                f"{model.id} cannot read an attachment of type {block.mime_type}. "
                "Convert it, leave it out, or choose another model."
            )
