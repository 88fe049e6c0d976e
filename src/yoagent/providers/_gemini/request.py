"""The body of a Gemini request."""

from collections.abc import Sequence
from itertools import groupby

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
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._gemini.decoder import CALL_ID, PART, SIGNATURE
from yoagent.providers._history import History, add_turn
from yoagent.providers._repair import Sendable
from yoagent.providers._settings import setting_fields
from yoagent.tools import Tool

_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's value for another model's calls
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
    if config.tools:
        body["tools"] = history.tools(lambda: _encode_tools(config.tools))
        if calling["mode"] != "AUTO":
            body["toolConfig"] = {"functionCallingConfig": calling}
    thinking = thinking_config(config.model, config.thinking_level)
    body["generationConfig"] = generation = options.without_none(
        maxOutputTokens=config.max_tokens or _default_limit(config.model, thinking),
        temperature=options.temperature(config),
        thinkingConfig=thinking,
    )
    generation |= setting_fields(config, _SETTINGS)
    if (tier := generation.pop("serviceTier", "auto")) != "auto":
        body["serviceTier"] = "standard" if tier == "default" else tier
    # A forced call is refused beside a JSON format, and that turn gives no answer anyway.
    if config.output_schema is not None and calling["mode"] != "ANY":
        generation["responseMimeType"] = "application/json"
        generation["responseJsonSchema"] = config.output_schema
    body["contents"] = [*history.settled, *history.recent]
    return body


def _default_limit(model: ModelConfig, thinking: Json | None) -> int | None:
    """Thinking counts against the limit, so a budget that fills it would leave no answer."""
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
        {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
        for t in tools
    ]
    return [{"functionDeclarations": declarations}]


def encode_messages(messages: Sequence[Sendable], model: ModelConfig) -> list[Json]:
    turns: list[Json] = []
    calls: list[ToolCall] = []
    apart = compat_of(model, GoogleCompat).results_in_own_turn
    apart = model.api is ApiProtocol.GOOGLE_VERTEX if apart is None else apart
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
            if apart and turns and "functionResponse" in turns[-1]["parts"][0]:
                add_turn(turns, "model", [{"text": "I have the tool results."}], "parts")
            add_turn(turns, "user", [_encode_part(block) for block in message.content], "parts")
    return turns


def _encode_reply(reply: AssistantMessage, model: ModelConfig) -> list[Json]:
    parts = []
    for block in reply.content:
        metadata = block.provider_metadata or {}
        signature = metadata.get(SIGNATURE)
        if PART in metadata or signature or not isinstance(block, Thinking):
            part = metadata.get(PART) or _encode_part(block)
            parts.append(part | {"thoughtSignature": signature} if signature else part)
    calls = [part for part in parts if "functionCall" in part]
    if calls and may_demand_signatures(model) and not any("thoughtSignature" in c for c in calls):
        calls[0]["thoughtSignature"] = _NO_SIGNATURE
    return parts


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
        if attached := [_encode_part(b) for b in result.content if not isinstance(b, Text)]:
            if is_gemini_3(model):
                answer["parts"] = attached
            else:
                later += {"text": f"Attached to the result of {call.name}:"}, *attached
        answers.append({"functionResponse": answer})
    return [{"role": "user", "parts": parts} for parts in (answers, later) if parts]


def _encode_part(block: Content) -> Json:
    if isinstance(block, Text):
        return {"text": block.text}
    if isinstance(block, ToolCall):
        return {"functionCall": _identify(block) | {"args": block.arguments}}
    if isinstance(block, Image | File):
        return {"inlineData": {"mimeType": block.mime_type, "data": block.data}}
    if isinstance(block, ServerToolCall | ServerToolResult):
        return dict((block.provider_metadata or {})[PART])
    return {"text": block.thinking, "thought": True}


def _identify(call: ToolCall) -> Json:
    return options.without_none(id=(call.provider_metadata or {}).get(CALL_ID), name=call.name)
