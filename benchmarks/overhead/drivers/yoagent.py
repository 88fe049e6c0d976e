"""yoagent: `Agent.stream`. An Agent holds one conversation, so each run makes one."""

from typing import Any

from scenario import Config, OnText, Run

from yoagent import Agent, Limits, ModelConfig


def build(config: Config, **options: Any) -> Run:
    model = ModelConfig.anthropic(config.model_id, base_url=f"{config.base_url}/v1")

    async def run(prompt: str, on_text: OnText) -> str:
        agent = Agent(
            model,
            api_key=config.api_key,
            system_prompt=config.system_prompt,
            tools=config.tools,
            max_tokens=config.max_tokens,
            limits=Limits(max_turns=config.max_turns),
            **options,
        )
        async with agent.stream(prompt) as stream:
            async for event in stream:
                if event.type == "text_delta":
                    on_text(event.delta)
        return stream.result.text

    return run


def build_stored(config: Config, path: str) -> Run:
    from yoagent.stores import SqliteStore

    store = SqliteStore(path)
    return lambda prompt, on_text: build(config, session=store.session("chat"))(prompt, on_text)
