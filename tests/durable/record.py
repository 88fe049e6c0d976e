"""Records histories for test_replay.py: `python -m durable.record NAME`, in tests/.

Add new ones beside the old. Each stands for conversations that are running somewhere.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from durable.cluster import HERE, Cluster, executions, save_history

from yoagent import (
    Agent,
    Allow,
    CompactionConfig,
    Limits,
    ModelConfig,
    RateLimitedError,
    Toolset,
    tool,
)
from yoagent.durable import Conversation, DurableAgent
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool


def build(*, needs_approval=True, hanging=None, **model_fields):
    async def fill(size: int) -> str:
        return "x" * size

    async def hang() -> str:
        hanging.set()
        return await asyncio.Future()

    class Listed(Toolset):
        async def list_tools(self, ctx):
            return [tool(fill, name="listed")]

    script = iter(
        [
            RateLimitedError(retry_after=0.1),
            [call("listed", size=1), call("helper", task="Help.")],
            *[call("fill", size=1500)] * 5,
            call("refund", size=1),
            call("hang"),
            "Stopped.",
            "many",
            '{"value": 3}',
        ]
    )
    provider = MockProvider([lambda r: "Notes." if r.purpose == "summary" else next(script)] * 99)
    helper = SubAgentTool("helper", ModelConfig.mock(), provider=MockProvider("Helped."))
    agent = Agent(
        ModelConfig.mock(**{"context_window": 2500, "max_tokens": 100} | model_fields),
        provider=provider,
        tools=[
            fill,
            hang,
            tool(fill, name="refund", needs_approval=needs_approval),
            helper,
            Listed(),
        ],
        compaction=CompactionConfig(summarize=True),
        limits=Limits(max_duration=600),
    )
    return DurableAgent(agent, outputs=[int])


async def main(name, cluster):
    client, hanging = await cluster.connect(), asyncio.Event()
    talk = Conversation(client, "recorded", task_queue="recorded")
    async with build(hanging=hanging).worker(client, task_queue="recorded", identity="worker"):
        await talk.steer("Be brief.")
        (held,) = (await talk.run("Go.")).pending
        await talk.start(decisions={held.id: Allow()})
        await hanging.wait()
        await talk.abort()
        await talk.result()
        await talk.run("Well?")
        assert (await talk.run("How many?", output=int)).output == 3
        await talk.close()
        await client.get_workflow_handle(talk.id).result()
    for number, history in enumerate(await executions(client, talk.id), 1):
        save_history(history, HERE / f"histories/{name}-{number}.json")


if __name__ == "__main__":
    often = "limit.historyCount.suggestContinueAsNew=90"
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), often) as running:
        asyncio.run(main(sys.argv[1], running))
