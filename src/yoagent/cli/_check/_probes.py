"""The probes. Each makes a small request or two, and judges what came back."""

import base64
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from yoagent import (
    AssistantMessage,
    Image,
    Message,
    ModelConfig,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from yoagent.cli._check._findings import Verdict
from yoagent.cli._check._trial import Trial

Result = tuple[Verdict, str]

_QUESTION = "What is the weather in Paris?"
_TEMPERATURE = "17"
_CALL_ON_THE_WIRE = r'"tool_calls":\s*\[\s*\{|"(tool_use|function_call|functionCall|toolUse)"'
_CALL_AS_TEXT = r'<tool_call>|\[TOOL_CALLS\]|<function=|"name":\s*"get_weather"'
_RED_SQUARE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAS0lEQVR42u3PQQkAAAgAsetfWiP4FgYrsKZeS0BAQE"
    "BAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEDgsqnc8OJg6Ln3AAAAAElFTkSuQmCC"
)
_MAX_ABORT_SECONDS = 2.0


@dataclass
class Capital:
    city: str
    country: str


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"{_TEMPERATURE} degrees and foggy"


async def text(trial: Trial) -> Result:
    # A vendor's model is asked with its usual output limit, which is part of what is checked.
    options = {} if is_self_hosted(trial.model) else {"max_tokens": None}
    result = await trial.agent((), **options).run("Say hello.")
    if result.text.lstrip().startswith("<think>"):
        return Verdict.FAULT, "its thinking was taken for the answer"
    if not trial.replies[-1].content:
        return Verdict.WEAK, f"the reply was empty ({result.stop_reason})"
    return Verdict.OK, "" if trial.replies[-1].usage.input else "the server counts no tokens"


async def tool_round_trip(trial: Trial) -> Result:
    result = await trial.agent(tools=[get_weather]).run(_QUESTION)
    if not trial.replies[0].tool_calls:
        return _why_no_call(trial)
    if not re.search(rf"{_TEMPERATURE} degrees", trial.last_request):
        was_refused = any(it.role == "tool_result" and it.is_error for it in result.messages)
        if was_refused:
            return Verdict.WEAK, "it called the tool wrongly"
        return Verdict.FAULT, "the tool's result was not sent"
    if _TEMPERATURE not in result.text:
        return Verdict.WEAK, "it was sent the result, and did not use it"
    return Verdict.OK, ""


def _why_no_call(trial: Trial) -> Result:
    if re.search(_CALL_ON_THE_WIRE, trial.first_response):
        return Verdict.FAULT, "the server sent a call that was not read"
    if re.search(_CALL_AS_TEXT, trial.replies[0].text):
        return Verdict.SERVER, "it sent the call as text: turn on its parser for tool calls"
    return Verdict.WEAK, "it did not call the tool"


async def parallel_calls(trial: Trial) -> Result:
    await trial.agent(tools=[get_weather]).run(
        "What is the weather in Paris, and in Rome? Make both calls at once."
    )
    calls = trial.replies[0].tool_calls
    if not calls:
        return _why_no_call(trial)
    return (Verdict.OK, "") if len(calls) > 1 else (Verdict.WEAK, "it made one call at a time")


async def forced_call(trial: Trial) -> Result:
    if not getattr(trial.model.compat, "supports_forced_tool_choice", True):
        return Verdict.SKIPPED, "this model cannot be forced"
    await trial.agent(tools=[get_weather]).run(_QUESTION, tool_choice="required")
    return (Verdict.OK, "") if trial.replies[0].tool_calls else _why_no_call(trial)


async def steered_history(trial: Trial) -> Result:
    """Another model's call, and a user who speaks straight after its result."""
    call = ToolCall("toolu_from_another_model", "get_weather", {"city": "Paris"})
    answer = [Text(get_weather("Paris"))]
    history: list[Message] = [
        UserMessage(_QUESTION),
        AssistantMessage([call], stop_reason=StopReason.TOOL_USE, model="other", provider="other"),
        ToolResultMessage(answer, tool_call_id=call.id, tool_name=call.name),
    ]
    await trial.agent(history, tools=[get_weather]).run("Say that in five words.")
    return Verdict.OK, ""


async def thinking_sent_back(trial: Trial) -> Result:
    if not trial.model.reasoning:
        return Verdict.SKIPPED, "this model was not seen to think"
    agent = trial.agent(tools=[get_weather], thinking_level="low")
    await agent.run("Work out which city has the Louvre, then get its weather.")
    thoughts = [block for block in trial.replies[0].content if isinstance(block, Thinking)]
    if not thoughts:
        return Verdict.SKIPPED, "the request was accepted, but no thinking came"
    if not trial.replies[0].tool_calls:
        return _why_no_call(trial)
    signatures = [it.signature for it in thoughts if it.signature]
    if any(signature not in trial.last_request for signature in signatures):
        return Verdict.FAULT, "its signed thinking was not sent back"
    return Verdict.OK, "" if any(it.thinking for it in thoughts) else "its words are withheld"


async def image(trial: Trial) -> Result:
    if not trial.model.image_input:
        return Verdict.SKIPPED, "this model reads no images"
    question = "What colour is this image? One word."
    result = await trial.agent().run([question, Image(_RED_SQUARE, "image/png")])
    if "red" in result.text.lower():
        return Verdict.OK, ""
    return Verdict.WEAK, "it was sent a red square, and did not say so"


async def typed_output(trial: Trial) -> Result:
    question = "Which city is the capital of Norway?"
    await trial.agent().run(question, output=Capital)
    compat = trial.model.compat
    if getattr(compat, "supports_json_schema", False) and compat.json_schema_with_tools:
        await trial.agent(tools=[get_weather]).run(question, output=Capital)
    return Verdict.OK, ""


async def cache_hit(trial: Trial) -> Result:
    sentences = _cached_tokens(trial.model) // 10
    notes = "".join(f"Shelf {n} holds a box of plain old books.\n" for n in range(sentences))
    agent = trial.agent(system_prompt=f"Answer in one word.\n{notes}")
    await agent.run("Say yes.")
    await agent.run("Say no.")
    if tokens := trial.replies[-1].usage.cache_read:
        return Verdict.OK, f"{tokens:,} tokens were read from the cache"
    return Verdict.SKIPPED, "the server reported no hit, and many do not promise one"


async def abort(trial: Trial) -> Result:
    agent, aborted_at = trial.agent(), None
    async with agent.stream("Count from 1 to 100.") as run:
        async for event in run:
            if aborted_at is None and event.type in ("text_delta", "thinking_delta"):
                aborted_at = time.monotonic()
                agent.abort()
    if aborted_at is None:
        return Verdict.SKIPPED, "nothing was streamed"
    if (seconds := time.monotonic() - aborted_at) > _MAX_ABORT_SECONDS:
        return Verdict.FAULT, f"stopping took {seconds:.1f} s"
    await agent.run("Never mind. Say hello.")  # the conversation must be able to go on
    return Verdict.OK, ""


def is_self_hosted(model: ModelConfig) -> bool:
    return model.provider in ("local", "ollama")


def _cached_tokens(model: ModelConfig) -> int:
    """How many tokens the cache probe sends. Vendors cache no less than some thousands."""
    return 200 if is_self_hosted(model) else min(4_500, model.context_window // 2)


def estimated_usage(model: ModelConfig) -> Usage:
    """About what all the probes use."""
    cached = _cached_tokens(model)
    return Usage(5_000, 2_000 if model.reasoning else 500, cache_read=cached, cache_write=cached)


@dataclass(frozen=True)
class Probe:
    name: str
    run: Callable[[Trial], Awaitable[Result]]
    suspects: tuple[str, ...] = ()
    """The flags that may be why it fails."""


_TOOL_CALL_FLAGS = ("requires_tool_result_name", "replays_reasoning_content", "call_id_pattern")

TEXT = Probe(
    "text",
    text,
    (
        *("supports_usage_in_streaming", "max_tokens_field", "inline_think_tags", "max_tokens"),
        *("supports_store", "supports_developer_role", "supports_prompt_cache_key"),
        *("encrypted_reasoning", "bearer_auth"),
    ),
)
STAGES: Sequence[Sequence[Probe]] = (
    (TEXT,),
    (Probe("tool round trip", tool_round_trip, _TOOL_CALL_FLAGS),),
    (
        Probe("parallel calls", parallel_calls),
        Probe("forced call", forced_call, ("supports_forced_tool_choice",)),
        Probe(
            "steered history",
            steered_history,
            ("requires_assistant_after_tool_result", *_TOOL_CALL_FLAGS),
        ),
        Probe(
            "thinking sent back",
            thinking_sent_back,
            (
                *("replays_reasoning_content", "supports_reasoning_effort", "thinking_switch"),
                *("adaptive_thinking", "reasoning_summary", "encrypted_reasoning"),
            ),
        ),
        Probe("image", image, ("image_input",)),
        Probe(
            "typed output",
            typed_output,
            ("json_schema_with_tools", "supports_json_schema", "native_structured_output"),
        ),
        Probe("abort", abort),
    ),
    (Probe("cache hit", cache_hit, ("supports_cache_control",)),),  # alone, or others may evict it
)
"""The probes of one stage run at the same time."""
