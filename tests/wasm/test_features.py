"""The loop's features, all in one conversation on WebAssembly."""

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    Answer,
    CompactionConfig,
    CostConfig,
    ExtensionEvent,
    LimitError,
    ModelConfig,
    Output,
    Retry,
    Tool,
    ToolContext,
    Usage,
    messages_from_json,
    to_json,
    tool,
)


async def converse():
    import contextlib

    from yoagent.extensions import Budget
    from yoagent.testing import MockProvider, call
    from yoagent.toolkits import SubAgentTool

    class Store:
        saved = "[]"

        async def load(self):
            return messages_from_json(self.saved)

        async def append(self, messages):
            self.saved = to_json([*await self.load(), *messages])

    class Guard:
        @contextlib.asynccontextmanager
        async def around_model(self, ctx, config):
            yield
            ctx.spend(Usage(), 1)

        def after_model(self, ctx, reply):
            return Retry("Leave it out.") if "s3cret" in reply.text else None

        def after_tool(self, ctx, result):
            ctx.record("audit", result.tool_name)
            ctx.emit(ExtensionEvent("audited"))
            return result.text.replace("s3cret", "[hidden]")

        def on_event(self, ctx, event):
            events.append(event)

    @tool(needs_approval=lambda ctx, arguments: arguments["amount"] > ctx.deps)
    def pay(ctx: ToolContext, amount: int) -> str:
        ctx.progress("s3cret")
        return f"Paid {amount} with s3cret."

    events, store = [], Store()
    model = ModelConfig.local("http://127.0.0.1:1", "m", cost=CostConfig(input=0, output=1))
    echo = lambda request: request.messages[-1].text  # noqa: E731
    clerk = AgentSpec(
        model, name="clerk", tools=[pay], provider=MockProvider([call("pay", amount="90"), echo])
    )
    billing = AgentSpec(
        model,
        name="billing",
        system_prompt=["Bill.", lambda ctx: f"The limit is {ctx.deps}."],
        tools=[Tool("ask", "Ask.", {"type": "object"}), SubAgentTool(clerk)],
        output=Output(int, validate=lambda ctx, value: None if value == 90 else Retry("Wrong.")),
        compaction=CompactionConfig(strategy=lambda ctx, messages, max_tokens: []),
    )
    calls = [call("ask"), call("clerk", task="Pay.")]
    mock = MockProvider([call("transfer_to_billing"), "s3cret", calls, 9, 90])
    extensions = [Guard(), Budget(5, per="conversation")]
    front = AgentSpec(model, handoffs=[billing], extensions=extensions, provider=mock)

    def reloaded():
        return Agent.from_spec(front, deps=10, session=store)

    ask, payment = (await reloaded().run("Pay.")).pending
    result = await reloaded().resume({ask.id: Answer("word " * 2_000), payment.id: Allow()})
    with contextlib.suppress(LimitError):
        await reloaded().run("Over budget.")
    await reloaded().compact()
    messages = await store.load()
    return {
        "answer": (result.agent_name, result.output),
        "system prompt": mock.requests[-1].system_prompt,
        "requests": len(mock.requests),
        "last result": [it.text for it in messages if it.role == "tool_result"][-1],
        "audited": sorted(it.data for it in messages if getattr(it, "kind", "") == "audit"),
        "leaked": "s3cret" in store.saved + to_json(events),
        "events": {event.type for event in events},
    }


def test_the_features_work_together(wasm):
    outcome = wasm(converse)
    events = outcome.pop("events")
    assert {"block_start", "block_end", "approval_requested", "extension", "compaction"} <= events
    assert "tool_update" not in events
    assert outcome == {
        "answer": ("billing", 90),
        "system prompt": "Bill.\n\nThe limit is 10.",
        "requests": 5,
        "last result": "Paid 90 with [hidden].",
        "audited": ["ask", "clerk", "pay", "transfer_to_billing"],
        "leaked": False,
    }
