"""One try of one probe: its agents, and the record of what they sent and were sent."""

from collections.abc import Iterable
from typing import Any

from yoagent import (
    Agent,
    AssistantMessage,
    Limits,
    Message,
    ModelConfig,
    ProviderRegistry,
    RetryConfig,
)
from yoagent.cli._check._recorder import Recorder

_SYSTEM_PROMPT = "You are a helpful assistant. Be brief."


class Trial:
    def __init__(self, model: ModelConfig) -> None:
        self.model = model
        self.recorder = Recorder()
        self._agents: list[Agent] = []

    def agent(self, messages: Iterable[Message] = (), **options: Any) -> Agent:
        """An agent with a low output limit, and nothing that would hide a refusal."""
        output_limit = 2_048 if self.model.reasoning else 200
        defaults: dict[str, Any] = {
            "system_prompt": _SYSTEM_PROMPT,
            "max_tokens": min(output_limit, self.model.max_tokens or output_limit),
            "retry": RetryConfig(max_retries=0),
            "limits": Limits(max_turns=4),
            "compaction": False,
            "provider": ProviderRegistry.default(transport=self.recorder),
        }
        self._agents.append(agent := Agent(self.model, messages=messages, **(defaults | options)))
        return agent

    @property
    def replies(self) -> list[AssistantMessage]:
        """The replies that the server gave, without any that a probe made up."""
        messages = (message for agent in self._agents for message in agent.messages)
        return [it for it in messages if isinstance(it, AssistantMessage) and it.api]

    @property
    def last_request(self) -> str:
        return self.recorder.exchanges[-1].request.body.decode()

    @property
    def first_response(self) -> str:
        return self.recorder.exchanges[0].body.decode(errors="replace")
