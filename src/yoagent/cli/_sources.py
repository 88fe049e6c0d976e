"""Puts a vendor's own tool calls and a reply's sources into words. Both may quote the web."""

from yoagent import AssistantMessage, ServerToolResult, ServerToolStart, ToolCall
from yoagent.cli._terminal import counted, one_line

_MAX_SOURCES = 20


def server_call(start: ServerToolStart) -> ToolCall:
    """A vendor's own call as a `ToolCall`, with a search's words always under `query`."""
    queries = start.arguments.get("queries")
    if start.tool_name == "web_search" and isinstance(queries, list):
        query = "; ".join(str(it) for it in queries if it)
        return ToolCall(start.tool_call_id, start.tool_name, {"query": query})
    return ToolCall(start.tool_call_id, start.tool_name, start.arguments)


def outcome(result: ServerToolResult | None) -> str:
    """How a vendor's own call ended, in a few words. It may be empty."""
    if result is None:
        return "unfinished"
    if result.is_error:
        return one_line(result.text[:1000], 200) or "failed"
    return counted(len(result.sources), "source") if result.sources else ""


def source_list(reply: AssistantMessage) -> list[str]:
    """A numbered line for each page or document that the reply cites. A URL is never cut."""
    labels = {
        it.url or it.title: " ".join(filter(None, (one_line(it.title or "", 80), it.url)))
        for it in reply.citations
        if it.url or it.title
    }
    lines = [f"{number}. {one_line(it)}" for number, it in enumerate(labels.values(), 1)]
    if (more := len(lines) - _MAX_SOURCES) > 0:
        lines[_MAX_SOURCES:] = [f"and {more} more"]
    return ["Sources:", *lines] if lines else []
