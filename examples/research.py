"""A research agent: it searches the web, and returns a typed report with its sources.

python examples/research.py anthropic:claude-sonnet-5    # with no argument, a scripted model
"""

import asyncio
import sys
from dataclasses import dataclass

from yoagent import (
    Agent,
    Citation,
    ModelConfig,
    ServerToolCall,
    ServerToolResult,
    Text,
    WebSearch,
)
from yoagent.testing import MockProvider


@dataclass
class Report:
    headline: str
    findings: list[str]


def scripted_model() -> MockProvider:
    page = Citation(url="https://example.com/bridges", title="Long bridges")
    answer = '{"headline": "It is in China", "findings": ["It is 164.8 km long."]}'
    search = ServerToolCall("s1", "web_search", {"query": "longest bridge"})
    found = ServerToolResult("s1", "web_search", sources=(page,))
    return MockProvider([[search, found, Text(answer, citations=(page,))]])


async def research(agent: Agent[None], question: str) -> tuple[Report, list[Citation]]:
    """The sources come from the vendor's records, not from the model, so none is made up."""
    found: list[Citation] = []
    async with agent.stream(question, output=Report) as run:
        async for event in run:
            if event.type == "server_tool_start":
                print(f"{event.tool_name}: {event.arguments}")
            elif event.type == "server_tool_end" and event.result:
                found += event.result.sources
    # A model that writes JSON may cite nothing. Then the pages that it found are the sources.
    by_url = {source.url: source for source in run.result.citations or found}
    return run.result.output, list(by_url.values())


async def main(model: str | None) -> None:
    agent = Agent(
        model or ModelConfig.mock(),
        provider=None if model else scripted_model(),
        system_prompt="Search the web before you answer. Report only what your sources say.",
        tools=[WebSearch()],
    )
    report, sources = await research(agent, "Where is the world's longest bridge?")
    print(report.headline, *(f"- {finding}" for finding in report.findings), sep="\n")
    for source in sources:
        print(f"Source: {source.title!r} at {source.url!r}")  # a page's title is not to be trusted


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else None))
