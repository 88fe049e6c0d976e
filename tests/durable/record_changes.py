"""Records, with version 0.1, each case in which the loop has since come to act otherwise.

Run `python -m durable.record_changes` in tests/, with that version on the path.
"""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path

from durable.cluster import HERE, Cluster, save_history

from yoagent import (
    Agent,
    Allow,
    ApiError,
    AssistantMessage,
    CompactionConfig,
    ContextOverflowError,
    CostConfig,
    Limits,
    ModelConfig,
    RateLimitedError,
    RetryConfig,
    StopReason,
    Toolset,
    YoagentError,
    tool,
)
from yoagent.durable import Conversation, DurableAgent
from yoagent.extensions import Budget
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool


async def fill(size: int) -> str:
    return "x" * size


class Listed(Toolset):
    async def list_tools(self, ctx):
        return [tool(fill, name="listed", needs_approval=True)]


def scripted(steps):
    """It answers "Went on." once the steps are used up."""
    steps = iter(steps)

    def reply(request):
        return "Notes." if request.purpose == "summary" else next(steps, "Went on.")

    return MockProvider([reply] * 999)


def overflow():
    return ContextOverflowError("The prompt is too long.", status=400)


def failed(words):
    return AssistantMessage((), stop_reason=StopReason.ERROR, error_message=words)


HELD = tool(fill, name="held", needs_approval=True)
SMALL = ModelConfig.mock(context_window=2500, max_tokens=100)
SUMMARIES = CompactionConfig(summarize=True)
ONE, LARGE = call("fill", size=1), call("fill", size=1500)

CASES = {
    "invalid-arguments-in-sub-agent": {
        "script": [call("helper", task="Help."), "Done."],
        "helper": [call("fill", size="many"), call("held"), "Helped."],
        "steps": ["Go.", "approve"],
    },
    "resume-without-decisions": {
        "script": [call("listed", size=1), "Done."],
        "tools": [Listed()],
        "steps": ["Go.", "resume", "approve"],
    },
    "overflow": {"script": [LARGE, overflow(), "Done."], "steps": ["Go."]},
    "overflow-with-nothing-to-remove": {"script": [overflow()], "steps": ["Go."]},
    "overflow-with-summary": {
        "script": ["a" * 900, "b" * 900, overflow(), "Done."],
        "steps": ["One.", "Two.", "Three."],
        "compaction": SUMMARIES,
    },
    "empty-reply": {"script": [ONE, ""], "steps": ["Go."]},
    "refused-requests": {
        "script": [
            failed("The reply ended with MALFORMED_FUNCTION_CALL."),
            [ONE, ApiError("The arguments of a call are not JSON.")],
            ApiError("Bad request.", status=400),
            failed("The image is too large."),
        ],
        "steps": ["One.", "Two.", "Three.", "Four."],
    },
    "long-retry-after": {
        "script": [RateLimitedError(retry_after=60), "Done."],
        "steps": ["Go."],
        "retry": RetryConfig(initial_delay=0.01, max_delay=0.01),
    },
    "compaction": {
        "script": ["Yes.", "Yes.", "Done."],
        "steps": [letter * 4000 for letter in "abc"],
        "model": SMALL,
        "compaction": SUMMARIES,
    },
    "limits-after-approval": {
        "script": [call("held", size=1), "Done."],
        "steps": ["Go.", "approve"],
        "limits": Limits(max_turns=1),
    },
    "budget-without-usage": {
        "script": [ONE, "Done."],
        "steps": ["Go."],
        "model": ModelConfig.mock(cost=CostConfig(input=1e6, output=1e6)),
        "extensions": [Budget(1)],
    },
    "output-in-a-sentence": {
        "script": ['It is {"value": 3}.', '{"value": 3}'],
        "steps": ["number"],
    },
}


def build(case, *, is_scripted=True):
    options = {
        key: value for key, value in case.items() if key not in ("script", "helper", "steps")
    }
    script, helper_script = (
        case.get(key, []) if is_scripted else [] for key in ("script", "helper")
    )
    helper = SubAgentTool(
        "helper", ModelConfig.mock(), provider=scripted(helper_script), tools=[fill, HELD]
    )
    agent = Agent(
        options.pop("model", ModelConfig.mock()),
        provider=scripted(script),
        tools=[fill, HELD, helper, *options.pop("tools", [])],
        **options,
    )
    return DurableAgent(agent, outputs=[int])


async def play(case, talk):
    for step in case["steps"]:
        with suppress(YoagentError):
            if step == "approve":
                await talk.resume({held.id: Allow() for held in await talk.pending()})
            elif step == "resume":
                await talk.resume()
            elif step == "number":
                await talk.run("How many?", output=int)
            else:
                await talk.run(step)


async def main(cluster):
    client = await cluster.connect()
    for name, case in CASES.items():
        async with build(case).worker(client, task_queue=name, identity="worker"):
            await play(case, Conversation(client, name, task_queue=name))
        history = await client.get_workflow_handle(name).fetch_history()
        save_history(history, HERE / f"histories/changes/0.1.0-{name}.json")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as running:
        asyncio.run(main(running))
