"""The agents that a worker serves, and the reasons for which one is refused."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct

from yoagent import AgentSpec, ConfigError, Extension, Output, Runtime, ServerTool, Tool, Toolset
from yoagent.durable._wire import HANDOFF, Path, is_in_sub_agent
from yoagent.extensions import Approval, Telemetry
from yoagent.toolkits import SharedState, SubAgentTool

_MAX_SUB_AGENT_TURNS = 500


class Blueprint:
    """One agent's parts. Workflows and activities share it, and refer to them by name or number.

    Args:
        path: The first way that was found to it. Several agents may share a sub-agent.
        first: For an agent that a hand-off leads to, the one that its runs start with.
    """

    def __init__(self, spec: AgentSpec, path: Path, first: "Blueprint | None" = None) -> None:
        self.spec, self.path, self.first = spec, path, first or self
        self.caller: Blueprint | None = None
        """For a sub-agent, the agent by which it was first found."""
        self.models = spec.models
        self.extensions = [*spec.extensions, *(first.spec.extensions if first else ())]
        """The extensions that apply while it is active."""
        self.server_tools = [tool for tool in spec.tools if isinstance(tool, ServerTool)]
        self.tools: dict[str, Tool] = {}
        self.toolsets: list[Toolset] = []
        """The toolsets that do I/O, and so are asked in an activity."""
        self.neighbours: dict[str, Blueprint] = {}
        """Its sub-agents and the agents that hand-offs reach, by their step in a `Path`."""
        self._gather(spec.tools)
        if reason := next(self._reasons_to_refuse(), None):
            raise ConfigError(f"{self.title} cannot run on Temporal: {reason}")

    @property
    def title(self) -> str:
        """What error messages call it."""
        if not self.path:
            return "This agent"
        if self.first is self:
            return f"The sub-agent {self.path[-1]}"
        return f"The agent {self.spec.name}"

    def local_runtime(self) -> Runtime:
        """The runtime with its provider and keys, for an activity."""
        runtime = Runtime()
        if caller := self.first.caller:  # its rate limit covers this agent too
            runtime = caller.local_runtime().for_sub_agent(caller.tools[self.first.path[-1]])
        runtime = runtime.for_agent(self.first.spec)
        return runtime if self.first is self else runtime.for_agent(self.spec)

    def hiding_extensions(self, *hooks: str) -> list[object]:
        """The extensions that have any of these hooks, and have not set `allows_streaming`."""
        return [
            extension
            for extension in self.extensions
            if not getattr(extension, "allows_streaming", False)
            if set(hooks).intersection(Extension.hooks_of(extension))
        ]

    def _gather(self, sources: Sequence[Tool | Toolset | ServerTool]) -> None:
        for source in sources:
            if isinstance(source, Tool):
                self.tools.setdefault(source.name, source)  # as in a run, a namesake is hidden
        for source in sources:
            if isinstance(source, Toolset) and source.parts:
                self._gather(source.parts)
            elif isinstance(source, Toolset):
                self.toolsets.append(source)

    def _reasons_to_refuse(self) -> Iterator[str]:
        is_sub_agent, max_turns = is_in_sub_agent(self.path), self.first.spec.limits.max_turns
        if self.spec.compaction is None and not is_sub_agent:
            yield "only compaction keeps a long history within Temporal's limits. Turn it on."
        if is_sub_agent and (max_turns is None or max_turns > _MAX_SUB_AGENT_TURNS):
            yield (
                "a sub-agent's call must fit in one workflow history. "
                f"Give it Limits(max_turns={_MAX_SUB_AGENT_TURNS}) or less."
            )
        for extension in self.spec.extensions:
            if isinstance(extension, Telemetry):
                yield (
                    "a replay would make Telemetry send its spans again. "
                    "Use temporalio.contrib.opentelemetry instead."
                )
            if isinstance(extension, Approval) and extension.decide:
                yield (
                    "a replay would make Approval ask again. Leave `decide` out, and answer with "
                    "Conversation.resume()."
                )
        for toolset in self.toolsets:
            if isinstance(toolset, SharedState) and toolset.is_in_memory:
                yield "its SharedState is in one worker's memory. Give it a store that all share."


def blueprints_of(spec: AgentSpec) -> list[Blueprint]:
    """This agent's blueprint, and then those of every agent that it can lead to."""
    found: list[Blueprint] = []
    sub_agents: dict[int, Blueprint] = {}  # by the id of each tool, as they may form a cycle

    def add_team(first: Blueprint) -> None:
        for name, target in first.spec.team.items():
            step = f"{HANDOFF}{name}"
            first.neighbours[step] = Blueprint(target, (*first.path, step), first)
        team = [first, *first.neighbours.values()]
        found.extend(team)
        for agent in team:
            for name, tool in agent.tools.items():
                if not isinstance(tool, SubAgentTool):
                    continue
                if id(tool) not in sub_agents:
                    sub_agents[id(tool)] = Blueprint(tool.spec, (*agent.path, name))
                    sub_agents[id(tool)].caller = agent
                    add_team(sub_agents[id(tool)])
                agent.neighbours[name] = sub_agents[id(tool)]

    add_team(Blueprint(spec, ()))
    return found


class Registration(Struct, frozen=True, kw_only=True):
    """All that a `DurableAgent` was given."""

    agents: list[Blueprint]
    """The conversation's own agent comes first."""
    deps: Any
    outputs: dict[str, Output[Any]]
    idempotent: frozenset[str]
    heartbeat_timeout: timedelta

    def agent_at(self, path: Path) -> Blueprint:
        agent = self.agents[0]
        for step in path:
            if step not in agent.neighbours:
                raise ConfigError(f"This worker has no agent at {'/'.join(path)}.")
            agent = agent.neighbours[step]
        return agent
