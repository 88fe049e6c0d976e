"""Pydantic AI: `iter`, which streams the text of every turn for less than `run_stream_events`."""

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, UsageLimits
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from scenario import Config, OnText, Run


class Stored:
    """One conversation in SQLite, as in Pydantic AI's chat example: a row for each run."""

    def __init__(self, path: str) -> None:
        import sqlite3

        self._database = sqlite3.connect(path)
        self._database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (data BLOB)")

    def load(self) -> list[ModelMessage]:
        rows = self._database.execute("SELECT data FROM runs ORDER BY rowid")
        return [it for (data,) in rows for it in ModelMessagesTypeAdapter.validate_json(data)]

    def add(self, data: bytes) -> None:
        with self._database:
            self._database.execute("INSERT INTO runs VALUES (?)", (data,))


def build_stored(config: Config, path: str) -> Run:
    return build(config, Stored(path))


def build(config: Config, stored: Stored | None = None) -> Run:
    provider = AnthropicProvider(api_key=config.api_key, base_url=config.base_url)
    agent = Agent(
        AnthropicModel(config.model_id, provider=provider),
        instructions=config.system_prompt,
        tools=config.tools,
        model_settings={"max_tokens": config.max_tokens},
    )
    limits = UsageLimits(request_limit=config.max_turns)

    async def run(prompt: str, on_text: OnText) -> str:
        history = stored.load() if stored else None
        async with agent.iter(prompt, message_history=history, usage_limits=limits) as steps:
            async for node in steps:
                if not Agent.is_model_request_node(node):
                    continue
                async with node.stream(steps.ctx) as events:
                    async for event in events:
                        if isinstance(event, PartDeltaEvent):
                            if isinstance(event.delta, TextPartDelta):
                                on_text(event.delta.content_delta)
                        elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                            on_text(event.part.content)
        if stored:
            stored.add(steps.result.new_messages_json())
        return steps.result.output

    return run
