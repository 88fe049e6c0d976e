"""An agent with `deps`, a tool, an extension and a loop over events. It passes strict mypy.

python examples/typed_agent.py anthropic:claude-sonnet-5    # with no argument, a scripted model
"""

import asyncio
import sys
from dataclasses import dataclass

from yoagent import Agent, Deny, Extension, ModelConfig, RunContext, ToolCall, ToolContext
from yoagent.testing import MockProvider, call


@dataclass
class Shop:
    stock: dict[str, int]
    is_open: bool


@dataclass
class Availability:
    item: str
    available: bool


async def count_stock(ctx: ToolContext[Shop], item: str) -> int:
    """How many of an item are in stock.

    Args:
        item: Its name, in the singular.
    """
    return ctx.deps.stock.get(item, 0)


class OpeningHours(Extension[Shop]):
    async def before_tool(self, ctx: RunContext[Shop], call: ToolCall) -> Deny | None:
        return None if ctx.deps.is_open else Deny("The shop is closed.")


async def main(model: str | None) -> None:
    script = MockProvider([call("count_stock", item="pear"), '{"item": "pear", "available": true}'])
    agent = Agent(
        model or ModelConfig.mock(),
        provider=None if model else script,
        deps=Shop(stock={"pear": 4}, is_open=True),
        tools=[count_stock],
        extensions=[OpeningHours()],
    )
    async with agent.stream("Can I get a pear?", output=Availability) as run:
        async for event in run:
            if event.type == "tool_start":
                print(f"{event.tool_name}({event.arguments})")
            elif event.type == "text_delta":
                print(event.delta, end="")
    answer: Availability = run.result.output
    print(f"\n{answer.item}: {'yes' if answer.available else 'no'}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else None))
