"""What a client is shown of the tools that a vendor runs inside a reply, and of its sources."""

from yoagent import AssistantMessage, ServerToolResult
from yoagent._support import jsonio
from yoagent.web._calls import web_address
from yoagent.web._sse import present
from yoagent.web._updates import CallReady, Result, Source, Update


class ServerCalls:
    """Those of one step. They are shown under ids of ours, since a vendor may use one twice."""

    def __init__(self, step_id: str, *, debug: bool) -> None:
        self._step_id, self._debug = step_id, debug
        self._running: dict[str, str] = {}
        self.indexes: set[int] = set()
        """Of the blocks that have been shown."""

    def start(
        self, index: int, call_id: str, name: str, arguments: dict[str, object]
    ) -> list[Update]:
        updates = self._end_without_result(call_id)
        shown_id = self._running[call_id] = f"{self._step_id}-call-{index}"
        self.indexes.add(index)
        return [*updates, CallReady(shown_id, name, arguments, is_in_reply=True)]

    def end(self, index: int, result: ServerToolResult) -> list[Update]:
        call_id, updates = result.tool_call_id, []
        if call_id not in self._running:  # its call was in an earlier reply
            updates = self.start(index, call_id, result.tool_name, {})
        self.indexes.add(index)
        shown_id = self._running.pop(call_id)
        if result.is_error:
            words = result.text if self._debug and result.text else "The tool failed."
            return [*updates, Result(shown_id, "error", words)]
        found = [present(title=it.title, url=web_address(it.url)) for it in result.sources]
        data = present(text=result.text or None, sources=found)
        return [
            *updates,
            Result(shown_id, "ok", jsonio.encode(data).decode() if found else result.text),
        ]

    def close(self) -> list[Update]:
        return [it for call_id in list(self._running) for it in self._end_without_result(call_id)]

    def _end_without_result(self, call_id: str) -> list[Update]:
        shown_id = self._running.pop(call_id, None)
        return [Result(shown_id, "ok", "")] if shown_id else []


def sources_in(reply: AssistantMessage, step_id: str) -> list[Update]:
    """Each page or document that the reply cites, once."""
    sources: dict[str, Source] = {}
    for citation in reply.citations:
        url = web_address(citation.url)
        if (key := url or citation.title or citation.quote) and key not in sources:
            source_id = f"{step_id}-source-{len(sources)}"
            sources[key] = Source(source_id, url, citation.title, citation.quote)
    return list(sources.values())
