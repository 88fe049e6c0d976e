"""The agent, defined as usual. A stand-in plays the model, so that no key is needed."""

from yoagent import AgentSpec, AssistantMessage, ModelConfig, TextDelta, ToolCall, tool
from yoagent.durable import idempotency_key


@tool(needs_approval=True)
def refund(amount: int) -> str:
    """Refund a customer."""
    return f"Refunded {amount}, as payment {idempotency_key()}."


class StandIn:
    async def stream(self, config, emit, cancel):
        last = config.messages[-1]
        if last.role == "user":
            return AssistantMessage([ToolCall("", "refund", {"amount": 250})])
        emit(TextDelta(last.text))
        return AssistantMessage(last.text)


# With a key on the workers: AgentSpec("anthropic:claude-sonnet-5", tools=[refund])
agent = AgentSpec(ModelConfig.mock(), provider=StandIn(), tools=[refund])
