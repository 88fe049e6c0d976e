"""The body of a ConverseStream request."""

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.models import ModelConfig, OpenAiCompat
from yoagent.models._quirks.bedrock import Family, family_of
from yoagent.models._quirks.server_tools import has_novas_tools
from yoagent.providers import _options as options
from yoagent.providers._bedrock.decoder import SYSTEM_TOOLS
from yoagent.providers._settings import SAMPLING, refused_by_claude
from yoagent.providers._strict import claude_schema
from yoagent.tools import ServerTool, Tool
from yoagent.wire import (
    History,
    Json,
    StreamConfig,
    check_restrictions,
    missing_tool,
    setting_fields,
    tool_entry,
    without_none,
)

_SETTINGS = {"top_p": "topP", "top_k": "top_k", "stop": "stopSequences", "service_tier": "tier"}


def build_body(config: StreamConfig, history: History) -> Json:
    family = family_of(config.model)
    options.check_forcing(
        config,
        supported=family.can_be_forced,
        while_thinking=family.claude is None or family.claude.adaptive_thinking,
    )
    body = _generation_fields(config, history, family)
    if schema := claude_schema(config.output_schema):
        described = {"name": "output", "schema": jsonio.encode(schema).decode()}
        text_format = {"type": "json_schema", "structure": {"jsonSchema": described}}
        body["outputConfig"] = {"textFormat": text_format}
    if config.tools or config.server_tools:
        server_tools = [_encode_server_tool(tool, config.model) for tool in config.server_tools]
        tools = history.tools(lambda: [*map(_encode_tool, config.tools), *server_tools])
        body["toolConfig"] = {"tools": tools}
        if isinstance(config.tool_choice, Tool):
            body["toolConfig"]["toolChoice"] = {"tool": {"name": config.tool_choice.name}}
        elif config.tool_choice == "required":
            body["toolConfig"]["toolChoice"] = {"any": {}}

    system: list[Json] = [{"text": part} for part in options.system_parts(config)]
    recent = list(history.recent)
    if config.cache.enabled and family.cache_points != "nowhere":
        ttl = config.cache.ttl if family.cache_ttl else None
        point = {"cachePoint": without_none(type="default", ttl=ttl)}
        system = [block for part in system for block in (part, point)]
        for position in options.turns_to_cache(config, len(recent)):
            recent[position] = _with_cache_point(recent[position], point, family)
    if system:
        body["system"] = system
    body["messages"] = [*history.settled, *recent]
    return body


def _generation_fields(config: StreamConfig, history: History, family: Family) -> Json:
    """Thinking, the output limit and the settings, which constrain each other."""
    max_tokens = config.max_tokens or config.model.max_tokens
    temperature = options.temperature(config) if family.takes_temperature else None
    effort = options.openai_effort(config, OpenAiCompat(max_reasoning_effort=family.max_effort))
    thinking: Json = {}
    refused = ["top_k"] if family.takes_temperature else list(SAMPLING)
    if family.claude:
        foreign = history.repair.in_foreign_exchange and bool(config.tools)
        thinking, max_tokens = options.claude_thinking(
            config, family.claude, in_foreign_exchange=foreign
        )
        refused = refused_by_claude(config, is_thinking=bool(thinking))
        if thinking:
            temperature = None
    elif effort and family.effort_fields:
        thinking = family.effort_fields(effort)
        if effort == "high" and family.unbounded_at_high_effort:
            max_tokens = temperature = None
            refused = list(SAMPLING)
    if temperature is not None and not 0 <= temperature <= 1:
        raise ConfigError(f"Bedrock takes a temperature from 0 to 1, not {temperature:g}.")
    inference = setting_fields(
        config, _SETTINGS, refused if family.takes_stop else [*refused, "stop"]
    )
    tier = inference.pop("tier", "auto")
    additional = thinking | without_none(top_k=inference.pop("top_k", None))
    inference |= without_none(maxTokens=max_tokens, temperature=temperature)
    return without_none(
        inferenceConfig=inference,
        additionalModelRequestFields=additional or None,
        serviceTier=None if tier == "auto" else {"type": tier},
    )


def _with_cache_point(turn: Json, point: Json, family: Family) -> Json:
    """A copy, with a cache point after the last block that can take one."""
    blocks = list(turn["content"])
    if family.cache_points == "after_text" and not all("text" in block for block in blocks):
        return turn
    last = max(i for i, block in enumerate(blocks) if "reasoningContent" not in block)
    blocks.insert(last + 1, point)
    return turn | {"content": blocks}


def _encode_server_tool(tool: ServerTool, model: ModelConfig) -> Json:
    if not tool.name:
        return tool_entry(tool)
    if tool.name not in SYSTEM_TOOLS or not has_novas_tools(model):
        raise missing_tool(model, tool)
    check_restrictions(model, tool)
    return {"systemTool": tool_entry(tool, name=SYSTEM_TOOLS[tool.name])}


def _encode_tool(tool: Tool) -> Json:
    spec = without_none(
        name=tool.name,
        description=tool.description.strip() or None,  # an empty one is refused
        inputSchema={"json": tool._schema},
    )
    return {"toolSpec": spec}
