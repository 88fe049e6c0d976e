"""Gets a request from its workflow to a model activity, with no key and outside the history.

A request is lines: its settings, then its messages. A worker keeps the last one of each
conversation, and is sent only the lines that follow.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace
from temporalio.client import Client

from yoagent import (
    CacheConfig,
    CodeExecution,
    ConfigError,
    FileSearch,
    ImageGeneration,
    Message,
    ModelConfig,
    ModelSettings,
    ServerTool,
    StreamConfig,
    ThinkingLevel,
    Tool,
    ToolContext,
    WebFetch,
    WebSearch,
    messages_from_json,
    to_json,
)
from yoagent.durable._documents import Read, read
from yoagent.durable._wire import Json, ToolSpec, decode, encode

_PLAIN = (
    *("system_prompt", "system_prefix", "output_schema", "max_tokens", "temperature"),
    *("settings", "thinking_level", "cache", "purpose"),
)


_SERVER_TOOLS = {
    kind.name: kind
    for kind in (ServerTool, WebSearch, WebFetch, CodeExecution, FileSearch, ImageGeneration)
}


class _Settings(Struct, kw_only=True, omit_defaults=True):
    model: int | str
    """Its place among the agent's models, or else its saved form."""
    tools: list[ToolSpec]
    server_tools: list[int | tuple[str, Json]] = []
    """Each one's place among the agent's, since a definition may hold a token. Else its fields."""
    tool_choice: Literal["auto", "none", "required"] | int
    system_prompt: str
    system_prefix: str = ""
    output_schema: Json | None
    max_tokens: int | None
    temperature: float | None
    settings: ModelSettings | None = None
    thinking_level: ThinkingLevel
    cache: CacheConfig
    purpose: Literal["turn", "summary"]


def spec_of(tool: Tool) -> ToolSpec:
    return ToolSpec(
        name=tool.name,
        description=tool.description,
        parameters=tool.parameters,
        read_only=tool.read_only,
        needs_approval=bool(tool.needs_approval),  # a function cannot travel, so it always asks
        is_outside=tool.is_outside,
    )


class RemoteTool(Tool):
    """The definition of a tool that lives elsewhere."""

    __slots__ = ("toolset",)

    def __init__(self, spec: ToolSpec, toolset: int | None = None) -> None:
        super().__init__(
            spec.name,
            spec.description,
            spec.parameters,
            None if spec.is_outside else self._refuse,
            read_only=spec.read_only,
            needs_approval=spec.needs_approval,
        )
        self.toolset = toolset

    async def _refuse(self, arguments: Json, context: ToolContext[Any]) -> None:
        raise ConfigError(f"On Temporal only the loop can run {self.name}.")


class OutgoingRequest:
    """A request in its workflow. It is encoded only if asked for, so a replay pays nothing."""

    def __init__(
        self,
        request: StreamConfig,
        models: Sequence[ModelConfig],
        server_tools: Sequence[ServerTool],
    ) -> None:
        self._server_tools: list[int | tuple[str, Json]] = [
            server_tools.index(tool) if tool in server_tools else (tool.name, asdict(tool))
            for tool in request.server_tools
        ]
        if request.api_key is not None:
            raise ConfigError("On Temporal a hook cannot set a key. Use Agent(api_key=...).")
        self._request, model = request, request.model
        self._model = models.index(model) if model in models else model.to_json()
        if isinstance(self._model, str) and ModelConfig.from_json(self._model) != model:
            raise ConfigError(
                f"A hook chose {model.id}, whose headers or URL may hold a key. "
                "List that model in `fallback`, so that every worker has it."
            )

    def lines_after(self, count: int, digest: str) -> tuple[int, list[bytes]]:
        """The lines that a worker lacks, and the number of the first.

        The worker has `count` lines with this digest, which may be of another request.
        """
        request, choice = self._request, self._request.tool_choice
        names = [tool.name for tool in request.tools]
        settings = _Settings(
            model=self._model,
            tools=[spec_of(tool) for tool in request.tools],
            server_tools=self._server_tools,
            tool_choice=names.index(choice.name) if isinstance(choice, Tool) else choice,
            **{name: getattr(request, name) for name in _PLAIN},
        )
        lines = [encode(settings), *[to_json(m).encode() for m in request.messages]]
        start = count if hashlib.sha256(b"".join(lines[:count])).hexdigest() == digest else 0
        return start, lines[start:]


class IncomingRequest:
    """A conversation's last request on this worker."""

    _config: StreamConfig

    def __init__(self, models: Sequence[ModelConfig], server_tools: Sequence[ServerTool]) -> None:
        self._models, self._server_tools = models, server_tools
        self._count, self._digest = 0, hashlib.sha256()
        self._messages: list[Message] = []
        self.size = 0

    async def fetch(self, client: Client, id: str, execution: str, number: int) -> StreamConfig:
        what = Read(
            what="request", name=str(number), start=self._count, digest=self._digest.hexdigest()
        )
        header, lines = await read(client, id, execution, what)
        self._count, news = header.start + len(lines), b"".join(lines)
        if header.start == 0:
            self._digest, self._messages, self.size = hashlib.sha256(), [], 0
            self._config = self._load(decode(lines.pop(0), _Settings))
        self._digest.update(news)
        self.size += len(news)
        self._messages += messages_from_json(b"[%b]" % b",".join(lines))
        return replace(self._config, messages=list(self._messages))

    def _load(self, settings: _Settings) -> StreamConfig:
        model, choice = settings.model, settings.tool_choice
        tools = [RemoteTool(spec) for spec in settings.tools]
        return StreamConfig(
            model=self._models[model] if isinstance(model, int) else ModelConfig.from_json(model),
            tools=tools,
            server_tools=[
                self._server_tools[it] if isinstance(it, int) else _SERVER_TOOLS[it[0]](**it[1])
                for it in settings.server_tools
            ],
            tool_choice=tools[choice] if isinstance(choice, int) else choice,
            **{name: getattr(settings, name) for name in _PLAIN},
        )
