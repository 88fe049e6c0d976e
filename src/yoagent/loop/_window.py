"""How large a request is, and how much of it fits."""

from collections.abc import Sequence

from yoagent.context import CompactionConfig
from yoagent.context._estimate import message_tokens, text_tokens, tool_tokens
from yoagent.context._view import View
from yoagent.loop._spec import AgentSpec
from yoagent.messages import Message
from yoagent.providers import StreamConfig
from yoagent.tools import Tool


def estimate_tokens(request: StreamConfig) -> int:
    """About how many input tokens a request has, at four bytes each."""
    overhead = text_tokens(request.system_prompt) + tool_tokens(request.tools)
    return overhead + sum(map(message_tokens, request.messages))


def context_usage(history: Sequence[Message], spec: AgentSpec) -> tuple[int, int]:
    """About how many tokens the next request will have, and how many the window holds.

    Toolsets and prompt functions are not called. After a reply, its usage accounts for them.
    """
    view = View(history, spec.model, spec.compaction or CompactionConfig())
    tools = [source for source in spec.tools if isinstance(source, Tool)]
    given = spec.system_prompt
    parts = [given] if isinstance(given, str) or callable(given) else given
    prompt_tokens = sum(text_tokens(part) for part in parts if isinstance(part, str))
    return view.tokens(tool_tokens(tools) + prompt_tokens), view.window
