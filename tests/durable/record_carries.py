"""Records what continue-as-new hands on: `python -m durable.record_carries NAME`, in tests/.

test_on_upgrade.py starts a conversation from each carry, and test_replay.py replays the execution
that made it. Add new ones beside the old.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from durable.cluster import HERE, Cluster, executions, save_history, until

from yoagent import (
    Agent,
    AgentSpec,
    AssistantMessage,
    CostConfig,
    ModelConfig,
    Tool,
    ToolCall,
    Usage,
    tool,
)
from yoagent.durable import Conversation, DurableAgent, _workflow
from yoagent.extensions import Budget
from yoagent.toolkits import SubAgentTool

STEPS = 12
A_DOLLAR_A_REPLY = ModelConfig.mock(cost=CostConfig(input=0, output=1_000_000))


class Obedient:
    """Does what the latest user message says. It keeps no state, so it can start anywhere."""

    async def stream(self, config, emit, cancel):
        return AssistantMessage(self._content(config.messages), usage=Usage(output=1))

    def _content(self, messages):
        last = messages[-1]
        if last.role != "user":
            if last.tool_name == "transfer_to_expert":
                return [ToolCall("", "ask", {})]
            if last.tool_name == "step" and int(last.text) < STEPS:
                return [ToolCall("", "step", {"number": int(last.text) + 1})]
            return f"Result: {last.text}"
        calls = {
            "Count.": ToolCall("", "step", {"number": 1}),
            "Refund.": ToolCall("", "refund", {"amount": 250}),
            "Hand off.": ToolCall("", "transfer_to_expert", {}),
            "Delegate.": ToolCall("", "clerk", {"task": "Refund."}),
        }
        return [calls[last.text]] if last.text in calls else f"Heard: {last.text}"


class CountsCalls:
    """Keeps a number in `ctx.state`, and tells `totals` at the end of a run."""

    def __init__(self, totals):
        self._totals = totals

    def before_tool(self, ctx, call):
        ctx.state["calls"] = ctx.state.get("calls", 0) + 1

    def on_stop(self, ctx, reply):
        self._totals.append(ctx.state.get("calls", 0))


def build(ran=None, totals=None, model=A_DOLLAR_A_REPLY):
    ran, totals = [] if ran is None else ran, [] if totals is None else totals

    async def step(number: int) -> str:
        ran.append(number)
        return str(number)

    @tool(needs_approval=True)
    async def refund(amount: int) -> str:
        ran.append(amount)
        return f"Refunded {amount}."

    clerk = SubAgentTool("clerk", A_DOLLAR_A_REPLY, provider=Obedient(), tools=[refund])
    ask = Tool("ask", "Ask the user.", {"type": "object", "properties": {}})
    agent = Agent(
        model,
        handoffs=[AgentSpec(model, name="expert", tools=[ask])],
        provider=Obedient(),
        tools=[step, refund, clerk],
        extensions=[Budget(100), CountsCalls(totals)],
    )
    return DurableAgent(agent)


async def mid_run(talk):
    await talk.follow_up("First follow-up.")
    await talk.follow_up("Second follow-up.")
    await talk.run("Count.")


async def pending_call(talk):
    await talk.run("Refund.")
    await talk.steer("Steering.")
    await talk.follow_up("Follow-up.")


async def pending_sub_agent_call(talk):
    await talk.run("Delegate.")


async def outside_call_after_handoff(talk):
    await talk.run("Hand off.")


async def record(name, client, scenario):
    id = scenario.__name__.replace("_", "-")
    await scenario(Conversation(client, id, task_queue="recorded"))

    async def has_moved():
        return len(await executions(client, id)) > 1

    await until(has_moved)
    first, second, *_ = await executions(client, id)
    (carry,) = second.events[0].workflow_execution_started_event_attributes.input.payloads
    (HERE / f"carries/{name}-{id}.json").write_bytes(carry.data + b"\n")
    save_history(first, HERE / f"carries/{name}-{id}.history.json")


async def main(name, cluster):
    _workflow._SETTLE_AFTER = 2.0
    client = await cluster.connect()
    async with build().worker(client, task_queue="recorded", identity="worker"):
        for scenario in mid_run, pending_call, pending_sub_agent_call, outside_call_after_handoff:
            await record(name, client, scenario)


if __name__ == "__main__":
    often = "limit.historyCount.suggestContinueAsNew=60"
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), often) as running:
        asyncio.run(main(sys.argv[1], running))
