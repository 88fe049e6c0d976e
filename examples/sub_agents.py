"""A lead agent hands work to two sub-agents, which run in parallel with histories of their own.

python examples/sub_agents.py anthropic:claude-sonnet-5    # with no argument, scripted models
"""

import asyncio
import sys

from yoagent import Agent, AgentSpec, ModelConfig
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool


def forecast(city: str) -> str:
    """The weekend's weather in a city."""
    return "Saturday: rain. Sunday: sun."


def fares(city: str) -> dict[str, int]:
    """The weekend's train fares to a city, in euros."""
    return {"Saturday": 80, "Sunday": 45}


async def main(model: str | None) -> None:
    weather_script = MockProvider([call("forecast", city="Bergen"), "Sunday is dry."])
    travel_script = MockProvider([call("fares", city="Bergen"), "Sunday is cheapest."])
    tasks = [call("weather", task="Dry day in Bergen?"), call("travel", task="Fares to Bergen?")]
    lead_script = MockProvider([tasks, "Go on Sunday."])

    weather = AgentSpec(
        model or ModelConfig.mock(),
        name="weather",
        provider=None if model else weather_script,
        description="Answers questions about the weather.",
        tools=[forecast],
    )
    travel = AgentSpec(
        model or ModelConfig.mock(),
        name="travel",
        provider=None if model else travel_script,
        description="Finds trains and their prices.",
        tools=[fares],
    )
    lead = Agent(
        model or ModelConfig.mock(),
        provider=None if model else lead_script,
        tools=[SubAgentTool(weather), SubAgentTool(travel)],
    )

    async with lead.stream("Which day this weekend should I visit Bergen?") as run:
        async for event in run:
            if event.type == "tool_end":
                print(f"{event.tool_name}: {event.result.text}")
    print(run.result.text)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else None))
