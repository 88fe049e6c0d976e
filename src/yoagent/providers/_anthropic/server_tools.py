"""Server tools on Messages: their entries in a request, and what their blocks say."""

from yoagent._support import jsonio
from yoagent.messages import Citation
from yoagent.models import AnthropicCompat, ModelConfig
from yoagent.models._config import compat_of
from yoagent.models._quirks.server_tools import has_claudes_tools
from yoagent.tools import CodeExecution, ServerTool, WebFetch, WebSearch
from yoagent.wire import Json, missing_tool, objects_in, string_or_none, tool_entry

_CODE_TOOLS = ("bash_code_execution", "text_editor_code_execution")
_READABLE = ("text", "stdout", "stderr", "content", "error_code", "error_message")


def encode_server_tool(tool: ServerTool, model: ModelConfig) -> Json:
    """A tool's entry, in the oldest version that all current models take. Results can be cited."""
    if not tool.name:
        return tool_entry(tool)
    is_on_vertex = compat_of(model, AnthropicCompat).raw_predict
    if not has_claudes_tools(model) or (is_on_vertex and not isinstance(tool, WebSearch)):
        raise missing_tool(model, tool)
    if isinstance(tool, CodeExecution):
        return tool_entry(tool, type="code_execution_20250825", name=tool.name)
    if not isinstance(tool, WebSearch | WebFetch):
        raise missing_tool(model, tool)
    fields: Json = {"name": tool.name, **{it: getattr(tool, it) for it in tool.restrictions}}
    if isinstance(tool, WebFetch):
        return tool_entry(tool, type="web_fetch_20250910", citations={"enabled": True}, **fields)
    place = {"type": "approximate", **tool.location} if tool.location else None
    return tool_entry(tool, type="web_search_20250305", user_location=place, **fields)


def runs_code(tool: ServerTool) -> bool:
    kind = str(tool.definition.get("type"))
    return isinstance(tool, CodeExecution) or kind.startswith("code_execution")


def common_name(name: str) -> str:
    return CodeExecution.name if name in _CODE_TOOLS else name


def is_failure(result: Json) -> bool:
    """Whether a result block says that its tool failed, or that the code did."""
    content = result.get("content")
    if not isinstance(content, dict):
        return bool(result.get("is_error"))
    return str(content.get("type")).endswith("_error") or bool(content.get("return_code"))


def text_of(result: Json) -> str:
    """What a person can read of a result block. A search's pages are encrypted."""
    if isinstance(content := result.get("content"), str):
        return content
    return "\n".join(filter(None, map(_text_of_item, objects_in(content))))


def _text_of_item(item: Json) -> str:
    if "url" in item:
        sources = [it.get("source") for it in objects_in(item.get("content"))]
        pages = [it.get("data") for it in objects_in(sources) if it.get("type") == "text"]
        return "".join(filter(None, map(string_or_none, pages)))
    if not item.keys() & _READABLE:
        return jsonio.encode(item).decode()
    texts = [string_or_none(item.get(key)) for key in _READABLE]
    texts += [f"Wrote the file {it.get('file_id')}." for it in objects_in(item.get("content"))]
    return "\n".join(filter(None, texts))


def sources_of(result: Json) -> list[Citation]:
    """The pages that a search found, or the one that was fetched."""
    sources = []
    for item in objects_in(result.get("content")):
        if url := string_or_none(item.get("url")):
            page = next(iter(objects_in(item.get("content"))), item)
            sources.append(Citation(url=url, title=string_or_none(page.get("title"))))
    return sources


def as_citation(cited: Json) -> Citation:
    """A citation with no span: the vendor's offsets are into the source, and not the reply."""
    return Citation(
        url=string_or_none(cited.get("url") or cited.get("source")),
        title=string_or_none(cited.get("title") or cited.get("document_title")),
        quote=string_or_none(cited.get("cited_text")),
    )
