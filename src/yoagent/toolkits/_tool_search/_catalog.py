"""A fixed list of deferred tools, and the tool with which a model searches it."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from yoagent import Tool, ToolError, ToolResult, tool
from yoagent.toolkits._tool_search._index import Index, summary
from yoagent.toolkits._tool_search._shallow import shallower, size_of
from yoagent.toolkits._tool_search._words import FILLER, SYNONYMS, stem, words

SEARCH = "tool_search"
"""The tool's name, and the key in its result's `metadata` that lists the names found."""

_FOUND = "Call one of these. If it is not among your tools, search for its exact name."
_MAX_QUERY_CHARACTERS = 1000
_MAX_NAMES = 30
_MAX_TOPICS = 100
_MAX_SUMMARY_CHARACTERS = 120


class Catalog:
    def __init__(self, tools: Mapping[str, Tool], *, about: str | None, max_results: int) -> None:
        self.tools = tools
        self._max_results = max_results
        self._sizes: dict[str, int] = {}
        self._shallower: dict[str, tuple[int, Tool]] = {}
        description = (
            "Find more tools. Those found can be called from your next turn on. Search before "
            f"you conclude that you cannot do something.\n{about or _overview(tools)}"
        )
        self.search_tool = tool(
            self._search, name=SEARCH, description=description, read_only=True, does_io=False
        )

    def size_of(self, name: str) -> int:
        if name not in self._sizes:
            self._sizes[name] = size_of(self.tools[name])
        return self._sizes[name]

    def shallower(self, name: str, room: int) -> Tool:
        """That tool within `room` bytes. The same copy is given again, to keep the prefix."""
        if name not in self._shallower or self._shallower[name][0] != room:
            self._shallower[name] = room, shallower(self.tools[name], room)
        return self._shallower[name][1]

    @cached_property
    def _index(self) -> Index:
        return Index(list(self.tools.values()))

    async def _search(self, query: str) -> ToolResult:
        """
        Args:
            query: One action and its object, such as "delete invoice", or exact tool names.
        """
        if not 0 < len(query.strip()) <= _MAX_QUERY_CHARACTERS:
            raise ToolError(f"Give a query of 1 to {_MAX_QUERY_CHARACTERS} characters.")
        found = self._index.search(query, self._max_results)
        if not found:
            return ToolResult("No tool matches. Try other words.")
        lines = [f"{t.name}: {summary(t)[:_MAX_SUMMARY_CHARACTERS]}".rstrip(": ") for t in found]
        return ToolResult(
            "\n".join([_FOUND, *lines]),
            metadata={SEARCH: [item.name for item in found]},
        )


def _overview(tools: Mapping[str, Tool]) -> str:
    """A few tools are named. For many, the model learns the words that their names use most."""
    if len(tools) <= _MAX_NAMES:
        return f"The tools: {', '.join(tools) or 'none at present'}."
    used = [w for name in tools for w in words(name) if w.isalpha() and w not in FILLER]
    spelling = {stem(word): word for word in sorted(used, key=len, reverse=True)}
    counts = Counter(term for term in map(stem, used) if term not in SYNONYMS)
    topics = ", ".join(spelling[term] for term, _ in counts.most_common(_MAX_TOPICS))
    return f"There are {len(tools)} tools, about: {topics}."
