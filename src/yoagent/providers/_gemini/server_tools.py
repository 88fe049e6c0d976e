"""The server tools of a Gemini request."""

from yoagent.errors import ConfigError
from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._quirks.gemini import may_demand_signatures
from yoagent.models._quirks.server_tools import makes_images
from yoagent.tools import (
    CodeExecution,
    FileSearch,
    ImageGeneration,
    ServerTool,
    WebFetch,
    WebSearch,
)
from yoagent.wire import Json, StreamConfig, check_restrictions, missing_tool, tool_entry


def encode_server_tools(config: StreamConfig) -> list[Json]:
    model, tools = config.model, config.server_tools
    if tools and config.tools and not may_demand_signatures(model):
        raise ConfigError(
            f"{model.id} cannot use {tools[0]!r} beside functions. "
            "Choose Gemini 3 or later, or give the server tool to a sub-agent."
        )
    return [_encode(tool, model) for tool in tools if not isinstance(tool, ImageGeneration)]


def _encode(tool: ServerTool, model: ModelConfig) -> Json:
    is_on_vertex = model.api is ApiProtocol.GOOGLE_VERTEX
    if isinstance(tool, WebSearch):
        check_restrictions(model, tool, kept=("blocked_domains",) if is_on_vertex else ())
        return {"googleSearch": tool_entry(tool, excludeDomains=tool.blocked_domains)}
    if isinstance(tool, WebFetch):
        check_restrictions(model, tool)
        return {"urlContext": tool_entry(tool)}
    if isinstance(tool, CodeExecution):
        return {"codeExecution": tool_entry(tool)}
    if isinstance(tool, FileSearch) and is_on_vertex:
        corpora = [{"ragCorpus": name} for name in tool.stores]
        store = tool_entry(tool, ragResources=corpora, similarityTopK=tool.max_results)
        return {"retrieval": {"vertexRagStore": store}}
    if isinstance(tool, FileSearch):
        search = tool_entry(tool, fileSearchStoreNames=tool.stores, topK=tool.max_results)
        return {"fileSearch": search}
    return tool_entry(tool)


def shows_server_calls(config: StreamConfig) -> bool:
    """Whether to ask for the server's calls as parts. Beside functions, Gemini 3 demands it."""
    has_tool = any(not isinstance(tool, ImageGeneration) for tool in config.server_tools)
    is_on_vertex = config.model.api is ApiProtocol.GOOGLE_VERTEX
    return has_tool and may_demand_signatures(config.model) and not is_on_vertex


def image_fields(config: StreamConfig) -> Json:
    """The fields of `generationConfig` that ask for pictures. There is no tool for them."""
    tool = next((it for it in config.server_tools if isinstance(it, ImageGeneration)), None)
    if tool is None:
        return {}
    if not makes_images(config.model):
        raise missing_tool(config.model, tool, "Choose one of Gemini's image models.")
    if config.tools:
        raise ConfigError(
            f"{config.model.id} takes no functions. Give {tool!r} to an agent that has none."
        )
    options = {"imageConfig": tool_entry(tool)} if tool.definition else {}
    return {"responseModalities": ["TEXT", "IMAGE"], **options}
