"""`LoopConfig`: the settings of one conversation."""

from typing import Any, Unpack

from yoagent.errors import ConfigError
from yoagent.loop._inbox import Inbox
from yoagent.loop._spec import AgentOptions, AgentSpec
from yoagent.messages import Message
from yoagent.models import ModelConfig
from yoagent.session import SessionStore


class LoopConfig:
    """What `agent_loop` needs for one conversation, besides its messages.

    Give a `spec`, or a `model` with any options of `AgentSpec`.

    Args:
        deps: Your own object, for tools and hooks.
        session: Is given each message that a run adds. It is never read.
        inbox: Where steering and follow-up messages wait.
    """

    __slots__ = ("_changed_targets", "deps", "inbox", "session", "spec", "unsaved")

    def __init__(
        self,
        spec: AgentSpec | None = None,
        *,
        model: ModelConfig | str | None = None,
        deps: Any = None,
        session: SessionStore | None = None,
        inbox: Inbox | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        if spec is None and model is not None:
            spec = AgentSpec(model, **options)
        elif not isinstance(spec, AgentSpec):
            raise ConfigError(f"Give an AgentSpec, or a `model`, not {spec!r:.80}.")
        elif options or model is not None:
            spec = spec.replace(model=model, **options)
        self.spec: AgentSpec = spec
        """The first agent. Its extensions and limits apply after a hand-off too."""
        self.deps = deps
        self.session = session
        self.inbox = Inbox() if inbox is None else inbox
        self.unsaved: list[Message] = []
        """The messages that `session` failed to store. The next run offers them again."""
        self._changed_targets: dict[str | None, AgentSpec] = {}

    @property
    def model(self) -> ModelConfig:
        """The first agent's model. Set it to change the next request."""
        return self.spec.model

    @model.setter
    def model(self, model: ModelConfig | str) -> None:
        self.spec = self.spec.replace(model=model)

    def spec_named(self, name: str | None) -> AgentSpec:
        """An agent that hand-offs can reach. Any other name gives the first agent."""
        if name is None or name == self.spec.name:
            return self.spec
        return self._changed_targets.get(name) or self.spec.team.get(name, self.spec)

    def update(self, spec: AgentSpec) -> None:
        """Use `spec` in place of the agent of that name, from the next request on."""
        if spec.name == self.spec.name:
            self.spec = spec
        else:
            self._changed_targets[spec.name] = spec

    def __repr__(self) -> str:  # `deps` may hold secrets
        return f"<LoopConfig {self.model!r}>"
