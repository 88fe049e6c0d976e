"""Server tools on Responses: their entries in a request, and what their output items say."""

from contextlib import suppress

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.messages import Citation
from yoagent.models._quirks.server_tools import has_openais_tools
from yoagent.tools import CodeExecution, FileSearch, ImageGeneration, WebFetch, WebSearch
from yoagent.wire import (
    Json,
    StreamConfig,
    check_restrictions,
    missing_tool,
    objects_in,
    string_or_none,
    tool_entry,
)

TOOL_NAMES = {
    "web_search_call": WebSearch.name,
    "code_interpreter_call": CodeExecution.name,
    "file_search_call": FileSearch.name,
    "image_generation_call": ImageGeneration.name,
    "mcp_call": "mcp_call",
    "mcp_list_tools": "mcp_list_tools",
}
"""The items that hold a call of the server's own, with its result."""
_DETAILS = {
    WebSearch.name: "web_search_call.action.sources",
    CodeExecution.name: "code_interpreter_call.outputs",
    FileSearch.name: "file_search_call.results",
}
_CLIENT_CALLS = ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")


def encode_server_tools(config: StreamConfig, container: str | None) -> list[Json]:
    entries = []
    for tool in config.server_tools:
        if tool.name and not has_openais_tools(config.model):
            raise missing_tool(config.model, tool)
        if isinstance(tool, WebSearch):
            check_restrictions(config.model, tool, kept=("allowed_domains", "max_uses"))
            filters = {"allowed_domains": tool.allowed_domains} if tool.allowed_domains else None
            place = {"type": "approximate", **tool.location} if tool.location else None
            entries.append(
                tool_entry(tool, type="web_search", filters=filters, user_location=place)
            )
        elif isinstance(tool, WebFetch):
            _check_fetch(config, tool)
        elif isinstance(tool, CodeExecution):
            sandbox = container or {"type": "auto"}
            entry = tool_entry(tool, type="code_interpreter", container=sandbox)
            entries.append(entry | {"container": container} if container else entry)
        elif isinstance(tool, FileSearch):
            search = {"vector_store_ids": tool.stores, "max_num_results": tool.max_results}
            entries.append(tool_entry(tool, type="file_search", **search))
        else:
            entries.append(tool_entry(tool, type=tool.name))
    return entries


def _check_fetch(config: StreamConfig, fetch: WebFetch) -> None:
    """Refuse a `WebFetch` that the search tool, which is what opens pages, cannot stand in for."""
    search = next((it for it in config.server_tools if isinstance(it, WebSearch)), None)
    if search is None:
        raise ConfigError(
            f"{config.model.provider}:{config.model.id} has no WebFetch() of its own: "
            "it opens pages as part of searching. Add WebSearch()."
        )
    is_same = fetch.allowed_domains == search.allowed_domains
    kept = ("max_uses", "allowed_domains") if is_same else ("max_uses",)
    check_restrictions(config.model, fetch, kept)


def details_to_include(config: StreamConfig) -> list[str]:
    """The entries for `include`: a result's sources and output come only if they are asked for."""
    return [_DETAILS[tool.name] for tool in config.server_tools if tool.name in _DETAILS]


def most_calls(config: StreamConfig) -> int | None:
    """The one cap on the calls of all server tools together: the lowest `max_uses`."""
    tools = [it for it in config.server_tools if isinstance(it, WebSearch | WebFetch)]
    return min((tool.max_uses for tool in tools if tool.max_uses), default=None)


def is_server_item(kind: str) -> bool:
    """Whether items of this type are calls that the server runs, known to us or not."""
    is_call = kind.endswith("_call") and kind.removesuffix("_call") not in _CLIENT_CALLS
    return is_call or kind in TOOL_NAMES


def name_of(item: Json) -> str:
    kind = item["type"]
    if kind == "web_search_call" and _action(item).get("type") not in (None, "search"):
        return WebFetch.name
    return string_or_none(item.get("name")) or TOOL_NAMES.get(kind) or kind.removesuffix("_call")


def arguments_of(item: Json) -> Json:
    if isinstance(text := item.get("arguments"), str):
        with suppress(ValueError):
            return next(iter(objects_in(jsonio.decode(text))), {})
    given = _action(item) or {key: item.get(key) for key in ("code", "queries", "server_label")}
    return {key: it for key, it in given.items() if it and key not in ("type", "sources")}


def is_failure(item: Json) -> bool:
    return item.get("status") in ("failed", "incomplete") or bool(item.get("error"))


def text_of(item: Json) -> str:
    texts = [item.get("output"), item.get("revised_prompt"), item.get("error")]
    texts += [it.get("message") for it in objects_in(item.get("error"))]
    texts += [it.get("logs") for it in objects_in(item.get("outputs"))]
    texts += [it.get("name") for it in objects_in(item.get("tools"))]
    text = "\n".join(filter(None, map(string_or_none, texts)))
    return text or ("The call failed." if is_failure(item) else "")


def sources_of(item: Json) -> list[Citation]:
    action = _action(item)
    found = [*objects_in(action.get("sources")), *objects_in(item.get("results")), action]
    return [source for source in map(as_citation, found) if source.url or source.title]


def as_citation(note: Json, offset: int = 0) -> Citation:
    """An annotation or a source. A file's annotation marks a point, and so has no span."""
    start, end = note.get("start_index"), note.get("end_index")
    has_span = type(start) is int and type(end) is int and start >= 0
    return Citation(
        url=string_or_none(note.get("url")),
        title=string_or_none(note.get("title") or note.get("filename") or note.get("file_id")),
        quote=string_or_none(note.get("text")),
        start=offset + note["start_index"] if has_span else None,
        end=offset + note["end_index"] if has_span else None,
    )


def _action(item: Json) -> Json:
    return next(iter(objects_in(item.get("action"))), {})
