"""OpenAI Agents SDK: `Runner.run_streamed` on its Chat Completions model."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from scenario import Config, OnText, Run

TEXT_DELTA = "response.output_text.delta"


def build_stored(config: Config, path: str) -> Run:
    from agents import SQLiteSession

    return build(config, SQLiteSession("chat", path))


def build(config: Config, session: object = None) -> Run:
    set_tracing_disabled(True)
    client = AsyncOpenAI(api_key=config.api_key, base_url=f"{config.base_url}/v1")
    agent = Agent(
        name="bench",
        instructions=config.system_prompt,
        model=OpenAIChatCompletionsModel(config.model_id, client),
        tools=[function_tool(tool) for tool in config.tools],
    )

    async def run(prompt: str, on_text: OnText) -> str:
        result = Runner.run_streamed(agent, prompt, max_turns=config.max_turns, session=session)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == TEXT_DELTA:
                on_text(event.data.delta)
        return str(result.final_output)

    return run
