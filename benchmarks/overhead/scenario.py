"""What server, worker and drivers agree on: the scripted conversation and the tools."""

import zlib
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

Tool = Callable[..., Awaitable[str]]
OnText = Callable[[str], object]
Run = Callable[[str, OnText], Awaitable[str]]

SYSTEM_PROMPT = "You are a careful assistant. Use the tools when they help."
WORDS = ("The", " quick", " fox", ",", " naïve", " and", ' "so"', " on", ".\nIt", " ran", " →")
SOURCE_LINE = '    total += lookup("item", index)  # one line of a source file\n'
RESULT_BYTES = 2_000
FRAGMENT_BYTES = 20
SPARE = "spare_"  # the server allows further tools whose names start with this


class Config(NamedTuple):
    """What a driver's `build` receives."""

    base_url: str  # without the trailing /v1
    model_id: str
    tools: list[Tool]
    system_prompt: str = SYSTEM_PROMPT
    api_key: str = "x"
    max_turns: int = 200
    max_tokens: int = 64_000


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]
    result: str


class Script(NamedTuple):
    """`calls` replies that each call one tool, then a closing reply. Travels in the prompt."""

    calls: int = 0
    deltas: int = 5  # text deltas in the closing reply
    call_deltas: int = 0  # text deltas before each tool call
    pace_ms: int = 0
    fragments: int = 0  # if set, a call's arguments fill this many fragments
    first_call: int = 0  # so that the calls of a stored conversation all have different ids
    fields: int = 0  # if set, the closing reply is a JSON object with this many

    def prompt(self, conversation: int) -> str:
        return " ".join(map(str, ("conversation", conversation, *self)))

    @classmethod
    def from_prompt(cls, prompt: str) -> "Script":
        return cls(*map(int, prompt.split()[2:]))

    @property
    def turns(self) -> int:
        return self.calls + 1

    def text(self, turn: int) -> list[str]:
        if self.fields and turn == self.calls:
            pairs = [f'"field_{i}": "value {i}"' for i in range(self.fields)]
            return ["{", ", ".join(pairs), "}"]
        count = self.call_deltas if turn < self.calls else self.deltas
        return [WORDS[(i + i * i // 97 + turn * i) % len(WORDS)] for i in range(count)]

    def call(self, turn: int) -> Call:
        call_id = f"call_{self.first_call + turn:024}"
        if not self.fragments:
            key = f"record-{turn}"
            return Call(call_id, "lookup", {"key": key, "limit": turn + 1}, _record(key, turn + 1))
        escaped = len(SOURCE_LINE) + 3  # as JSON: two quotes and a newline
        path, content = "out.py", SOURCE_LINE * (self.fragments * FRAGMENT_BYTES // escaped)
        arguments = {"path": path, "content": content}
        return Call(call_id, "write_file", arguments, _receipt(path, content))


# Results depend on every argument, so the server's history check covers the arguments too.
def _record(key: str, limit: int) -> str:
    return (f"{key} field {limit}\n" * 200)[: RESULT_BYTES - 1] + "."


def _receipt(path: str, content: str) -> str:
    return f"wrote {path} with checksum {zlib.crc32(content.encode())}"


executions: list[str] = []


async def lookup(key: str, limit: int) -> str:
    """Look up a record by its key."""
    executions.append("lookup")
    return _record(key, limit)


async def write_file(path: str, content: str) -> str:
    """Write text to a file."""
    executions.append("write_file")
    return _receipt(path, content)


def unused_tool(name: str) -> Tool:
    async def tool(query: str, limit: int, exact: bool) -> str:
        executions.append(name)
        return ""

    tool.__name__ = tool.__qualname__ = name
    tool.__doc__ = f"Run {name} and return the entries that match the query."
    return tool


_TOPICS = ("code", "docs", "issues", "logs", "mail", "notes", "people", "tickets")
TOOLS: list[Tool] = [lookup, write_file, *(unused_tool(f"search_{t}") for t in _TOPICS)]


def schema(tool: Tool) -> dict[str, Any]:
    """JSON Schema of a tool's parameters, for contestants that do not derive one."""
    types = {str: "string", int: "integer", bool: "boolean"}
    fields = {k: {"type": types[t]} for k, t in tool.__annotations__.items() if k != "return"}
    return {"type": "object", "properties": fields, "required": list(fields)}
