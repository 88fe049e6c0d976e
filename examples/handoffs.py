"""A front desk hands off to billing, whose tool is answered from outside: here, by a picker.

python examples/handoffs.py anthropic:claude-sonnet-5    # with no argument, a scripted model
"""

import asyncio
import sys

from yoagent import Agent, AgentSpec, Answer, ModelConfig, Tool, ToolCall
from yoagent.testing import MockProvider, call

# It has no function, so a call to it pauses the run until the application answers.
pick_order = Tool(
    "pick_order",
    "Have the customer pick one of their orders.",
    {
        "type": "object",
        "properties": {"orders": {"type": "array", "items": {"type": "string"}}},
        "required": ["orders"],
    },
)


def refund(order: str) -> str:
    """Pay an order back."""
    return "Refunded."


def show_picker(waiting: ToolCall) -> Answer:
    """Stands for your user interface. The answer may come days later, in another process."""
    orders = waiting.arguments["orders"]
    print(f"Picked {orders[0]!r} from {orders}.")
    return Answer(orders[0])


async def main(model: str | None) -> None:
    script = [
        call("transfer_to_billing"),
        call("pick_order", orders=["A17", "B52"]),
        call("refund", order="A17"),
        "A17 is refunded.",
    ]
    billing = AgentSpec(
        model or ModelConfig.mock(),
        name="billing",
        description="Handles refunds.",
        system_prompt="You handle refunds. This customer has the orders A17 and B52.",
        tools=[pick_order, refund],
    )
    desk = Agent(
        model or ModelConfig.mock(),
        provider=None if model else MockProvider(script),
        system_prompt="Pass the customer to the right colleague.",
        handoffs=[billing],
    )

    result = await desk.run("I want my money back.")
    while result.pending:
        result = await desk.resume({waiting.id: show_picker(waiting) for waiting in result.pending})
    print(f"{result.agent_name}: {result.text}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else None))
