"""The server tools of a Chat Completions request. Each server that has any asks in its own way."""

from yoagent.models import ModelConfig
from yoagent.models._quirks.server_tools import chat_dialect
from yoagent.tools import CodeExecution, ServerTool, WebFetch, WebSearch
from yoagent.wire import Json, StreamConfig, check_restrictions, missing_tool, tool_entry

_DOMAINS = ("allowed_domains", "blocked_domains")
_COMPOUND_TOOLS = {
    WebSearch.name: "web_search",
    WebFetch.name: "visit_website",
    CodeExecution.name: "code_interpreter",
}


def encode_server_tools(config: StreamConfig) -> tuple[list[Json], Json]:
    """The entries for `tools`, and the fields for the top of the body."""
    model, dialect = config.model, chat_dialect(config.model)
    entries: list[Json] = []
    fields: Json = {}
    for tool in config.server_tools:
        if not tool.name:
            entries.append(tool_entry(tool))
        elif dialect == "openrouter" and isinstance(tool, WebSearch | WebFetch):
            entries.append(_on_openrouter(tool))
        elif dialect == "compound" and tool.name in _COMPOUND_TOOLS:
            custom = fields.setdefault("compound_custom", {"tools": {"enabled_tools": []}})
            custom["tools"]["enabled_tools"].append(_COMPOUND_TOOLS[tool.name])
            fields |= _on_compound(tool, model)
        elif dialect == "perplexity" and isinstance(tool, WebSearch):
            fields |= _on_perplexity(tool, model)
        elif dialect == "search_model" and isinstance(tool, WebSearch):
            check_restrictions(model, tool)
            place = {"type": "approximate", "approximate": tool.location} if tool.location else None
            fields["web_search_options"] = tool_entry(tool, user_location=place)
        else:
            fix = "Choose another model, or if its server speaks Responses, that protocol."
            raise missing_tool(model, tool, fix)
    return entries, fields


def _on_openrouter(tool: WebSearch | WebFetch) -> Json:
    options: Json = {"max_uses": tool.max_uses, "allowed_domains": tool.allowed_domains}
    if isinstance(tool, WebFetch):
        options["blocked_domains"] = tool.blocked_domains
    else:
        options["excluded_domains"] = tool.blocked_domains
        options["user_location"] = tool.location and {"type": "approximate", **tool.location}
    return {"type": f"openrouter:{tool.name}", "parameters": tool_entry(tool, **options)}


def _on_compound(tool: ServerTool, model: ModelConfig) -> Json:
    if not isinstance(tool, WebSearch):
        check_restrictions(model, tool)
        return {}
    check_restrictions(model, tool, kept=_DOMAINS)
    domains = {"include_domains": tool.allowed_domains, "exclude_domains": tool.blocked_domains}
    settings = tool_entry(tool, **domains)
    return {"search_settings": settings} if settings else {}


def _on_perplexity(tool: WebSearch, model: ModelConfig) -> Json:
    """The fields for Perplexity, which always searches, so that only the options are sent."""
    check_restrictions(model, tool, kept=_DOMAINS)
    domains = [*(tool.allowed_domains or ()), *(f"-{it}" for it in tool.blocked_domains or ())]
    return tool_entry(tool, search_domain_filter=domains or None)
