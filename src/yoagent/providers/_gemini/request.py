"""The body of a Gemini request."""

from collections.abc import Sequence
from itertools import groupby
from typing import assert_never

from yoagent._support.media import is_recording
from yoagent.messages import (
    AssistantMessage,
    Content,
    File,
    Image,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
)
from yoagent.models import ApiProtocol, GoogleCompat, ModelConfig
from yoagent.models._config import compat_of
from yoagent.models._quirks.gemini import is_gemini_3, may_demand_signatures, thinking_config
from yoagent.providers import _options as options
from yoagent.providers._gemini.decoder import CALL_ID, IS_THOUGHT, SIGNATURE
from yoagent.providers._gemini.server_tools import (
    encode_server_tools,
    image_fields,
    shows_server_calls,
)
from yoagent.tools import Tool
from yoagent.wire import (
    WIRE,
    History,
    Json,
    Sendable,
    StreamConfig,
    add_turn,
    gist_of,
    setting_fields,
    without_none,
)

_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's value for another model's calls
_OLD_PART = "part"  # where version 0.1 kept a part that had no block, on an empty `Thinking`
_SETTINGS = {
    "top_p": "topP",
    "top_k": "topK",
    "stop": "stopSequences",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "service_tier": "serviceTier",
}


def build_body(config: StreamConfig, history: History) -> Json:
    body: Json = {}
    if config.system_prompt.strip():
        body["systemInstruction"] = {"parts": [{"text": config.system_prompt}]}
    calling = _calling_config(config)
    server_tools = encode_server_tools(config)
    if config.tools or server_tools:
        body["tools"] = history.tools(lambda: [*_encode_tools(config.tools), *server_tools])
    if tool_config := without_none(
        functionCallingConfig=None if calling["mode"] == "AUTO" else calling,
        includeServerSideToolInvocations=shows_server_calls(config) or None,
    ):
        body["toolConfig"] = tool_config
    thinking = thinking_config(config.model, config.thinking_level)
    body["generationConfig"] = generation = without_none(
        maxOutputTokens=config.max_tokens or _default_limit(config.model, thinking),
        temperature=options.temperature(config),
        thinkingConfig=thinking,
    )
    generation |= setting_fields(config, _SETTINGS) | image_fields(config)
    if (tier := generation.pop("serviceTier", "auto")) != "auto":
        body["serviceTier"] = "standard" if tier == "default" else tier
    # A forced call is refused beside a JSON format, and that turn gives no answer anyway.
    if config.output_schema is not None and calling["mode"] != "ANY":
        generation["responseMimeType"] = "application/json"
        generation["responseJsonSchema"] = config.output_schema
    body["contents"] = [*history.settled, *history.recent]
    return body


def _default_limit(model: ModelConfig, thinking: Json | None) -> int | None:
    """The model's output limit, raised if the thinking budget would fill it and leave no answer."""
    budget: int = (thinking or {}).get("thinkingBudget", 0)
    limit = model.max_tokens
    return limit + budget if limit and limit <= budget else limit


def _calling_config(config: StreamConfig) -> Json:
    choice = config.tool_choice if config.tools else "auto"
    if isinstance(choice, Tool):
        return {"mode": "ANY", "allowedFunctionNames": [choice.name]}
    return {"mode": "ANY" if choice == "required" else choice.upper()}


def _encode_tools(tools: Sequence[Tool]) -> list[Json]:
    # Not `parameters`, which takes only a subset of JSON Schema.
    declarations = [
        {"name": t.name, "description": t.description, "parametersJsonSchema": t._schema}
        for t in tools
    ]
    return [{"functionDeclarations": declarations}] if declarations else []


def encode_messages(messages: Sequence[Sendable], model: ModelConfig) -> list[Json]:
    turns: list[Json] = []
    calls: list[ToolCall] = []
    results_stand_alone = compat_of(model, GoogleCompat).results_in_own_turn
    if results_stand_alone is None:
        results_stand_alone = model.api is ApiProtocol.GOOGLE_VERTEX
    for are_results, group in groupby(messages, lambda message: message.role == "tool_result"):
        if are_results:
            results = [message for message in group if isinstance(message, ToolResultMessage)]
            turns += _encode_results(calls, results, model)
            continue
        for message in group:
            if isinstance(message, AssistantMessage):
                calls = message.tool_calls
                add_turn(turns, "model", _encode_reply(message, model), "parts")
                continue
            if results_stand_alone and turns and "functionResponse" in turns[-1]["parts"][0]:
                add_turn(turns, "model", [{"text": "I have the tool results."}], "parts")
            add_turn(turns, "user", [_encode_part(block) for block in message.content], "parts")
    return turns


def _encode_reply(reply: AssistantMessage, model: ModelConfig) -> list[Json]:
    parts = []
    for block in reply.content:
        if part := _encode_reply_part(block):
            signature = (block.provider_metadata or {}).get(SIGNATURE)
            parts.append(part | {"thoughtSignature": signature} if signature else part)
    parts = parts or [_encode_part(it) for it in reply.content if not isinstance(it, Thinking)]
    calls = [part for part in parts if "functionCall" in part]
    if calls and may_demand_signatures(model) and not any("thoughtSignature" in c for c in calls):
        calls[0]["thoughtSignature"] = _NO_SIGNATURE
    return parts


def _encode_reply_part(block: Content) -> Json | None:
    """A block of a reply, or None for one that has no place in a request."""
    metadata = block.provider_metadata or {}
    if isinstance(block, ServerToolCall | ServerToolResult):
        return metadata.get(WIRE)  # one that was made from grounding metadata has none
    if _OLD_PART in metadata:
        return dict(metadata[_OLD_PART])
    if isinstance(block, Thinking) and SIGNATURE not in metadata:
        return None
    if isinstance(block, Thinking) and metadata.get(IS_THOUGHT) is False:
        return {"text": ""}
    part = _encode_part(block)
    return part | {"thought": True} if metadata.get(IS_THOUGHT) else part


def _encode_results(
    calls: list[ToolCall], results: list[ToolResultMessage], model: ModelConfig
) -> list[Json]:
    """One turn that answers every call. Before Gemini 3, attachments need a turn after it."""
    answers: list[Json] = []
    later: list[Json] = []
    for call, result in zip(calls, results, strict=True):
        text = "\n".join([block.text for block in result.content if isinstance(block, Text)])
        outcome = {"error" if result.is_error else "output": text or "(See the attachment.)"}
        answer = _identify(call) | {"response": outcome}
        attached = [block for block in result.content if isinstance(block, Image | File)]
        if attached and is_gemini_3(model) and all(map(_fits_in_result, attached)):
            answer["parts"] = list(map(_encode_part, attached))
        elif attached:
            later += (
                {"text": f"Attached to the result of {call.name}:"},
                *map(_encode_part, attached),
            )
        answers.append({"functionResponse": answer})
    return [{"role": "user", "parts": parts} for parts in (answers, later) if parts]


def _fits_in_result(block: Image | File) -> bool:
    return not (block.url or is_recording(block.mime_type))


def _encode_part(block: Content) -> Json:
    match block:
        case Text():
            return {"text": block.text}
        case ToolCall():
            return {"functionCall": _identify(block) | {"args": block.arguments}}
        case Thinking():
            return {"text": block.thinking, "thought": True}
        case Image() | File():
            if block.url:
                return {"fileData": {"mimeType": block.mime_type, "fileUri": block.url}}
            return {"inlineData": {"mimeType": block.mime_type, "data": block.data}}
        case ServerToolCall() | ServerToolResult():
            return {"text": gist_of(block).text}
        case _:
            assert_never(block)


def _identify(call: ToolCall) -> Json:
    return without_none(id=(call.provider_metadata or {}).get(CALL_ID), name=call.name)
