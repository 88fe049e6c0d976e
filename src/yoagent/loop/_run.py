"""`Run`: the parts of one run, each of which owns its own state."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from yoagent._call_states import PausedSubAgent
from yoagent.events import Event
from yoagent.loop._account import Account, limit_reached
from yoagent.loop._config import LoopConfig
from yoagent.loop._context import RunContext
from yoagent.loop._decisions import Decisions
from yoagent.loop._events import EventQueue, Events
from yoagent.loop._history import History
from yoagent.loop._hooks import Hooks
from yoagent.loop._output import Output, as_output
from yoagent.loop._runtime import Runtime
from yoagent.loop._spec import AgentSpec
from yoagent.loop._stop import Stop
from yoagent.loop._team import Team
from yoagent.loop._writer import Writer
from yoagent.messages import (
    AssistantMessage,
    Citation,
    ExtensionMessage,
    Message,
    StopReason,
)
from yoagent.models import ModelConfig, ModelSettings
from yoagent.models._settings import checked_settings
from yoagent.result import RunResult


class ParentCall(Struct, frozen=True):
    """The tool call that started a sub-agent, and the run that made that call."""

    run: "Run"
    call_id: str
    context: RunContext[Any]
    hooks: Hooks
    """The calling agent's hooks. A tool may outlive its run, which drops them and `context`."""
    paused: PausedSubAgent | None = None
    """The sub-agent to go on with, if the call is being resumed."""
    decisions: Decisions = {}
    """The decisions on that sub-agent's pending calls."""


class Ending(Struct, frozen=True):
    """How a run ended: its last reply, and its typed output."""

    reply: AssistantMessage | None = None
    outputs: tuple[Any, ...] = ()
    """The valid output as a tuple of one, or else empty. None itself may be a valid output."""


class Run:
    """The parts of one run, held together for the steps of the loop. No step assigns to it."""

    def __init__(
        self,
        config: LoopConfig,
        history: History,
        runtime: Runtime,
        *,
        output: object = None,
        settings: ModelSettings | None = None,
        consumer: EventQueue | Callable[[Event], object] | None = None,
        parent: ParentCall | None = None,
    ) -> None:
        self.config, self.history, self.runtime, self.parent = config, history, runtime, parent
        _ = config.spec.team  # bad hand-offs are refused now, not when one is taken
        self.stop = Stop(runtime.now)
        self.events: Events = Events(self.stop, consumer, parent.run.events if parent else None)
        self.account: Account = Account(runtime.now, parent.run.account if parent else None)
        parent_writer = parent.run.writer if parent else None
        self.writer: Writer = Writer(history, self.stop, self.events, parent_writer)
        self.team: Team = Team(self)
        self.result: RunResult[Any] | None = None
        """The run's result, which is set before `agent_end`."""
        self._output = as_output(output)
        self._settings = checked_settings(settings)
        self._cached_runtime: tuple[object, Runtime] = None, runtime  # (specs, their runtime)

    @property
    def hooks(self) -> Hooks:
        return self.team.active.hooks

    @property
    def model(self) -> ModelConfig:
        """The model that the next request goes to."""
        return self.agent_runtime.model_for(self.account.model_of(self.team.spec))

    @property
    def output(self) -> Output[Any] | None:
        """The type of the answer: this run's, or else the active agent's, or else the first's."""
        return self._output or self.team.spec.output or self.config.spec.output

    @property
    def agent_runtime(self) -> Runtime:
        """The runtime, with the active agent's provider and keys in front of the first one's."""
        specs = first, active = self.config.spec, self.team.spec
        if self._cached_runtime[0] != specs:
            runtime = self.runtime.for_agent(first)
            self._cached_runtime = specs, runtime if active is first else runtime.for_agent(active)
        return self._cached_runtime[1]

    @property
    def depth(self) -> int:
        return self.parent.run.depth + 1 if self.parent else 0

    def settings_for(self, spec: AgentSpec) -> ModelSettings | None:
        """The agent's settings, with this run's over them."""
        if spec.settings and self._settings:
            return spec.settings | self._settings
        return self._settings or spec.settings

    def timestamp(self) -> int:
        return int(self.runtime.now() * 1000)

    def new_record(self, kind: str, data: object) -> ExtensionMessage:
        return ExtensionMessage(kind, data, timestamp=self.timestamp())

    def start_time_limit(self) -> Callable[[], object]:
        """Stop the run when `max_duration` is up. Returns a function that withdraws the timer."""
        limits = self.config.spec.limits
        if limits.max_duration is None:
            return lambda: None
        seconds_left = max(limits.max_duration - self.account.snapshot().seconds, 0.001)
        self.account.start_clock()
        error = limit_reached(limits, "max_duration")
        return self.runtime.call_later(seconds_left, lambda: self.stop.fail(error))

    def conclude(self, ending: Ending, messages: list[Message]) -> RunResult[Any]:
        """Build and keep the result. `messages` are those that the run added."""
        pending = self.history.calls.pending()
        stop_reason = self._stop_reason(ending.reply, is_pending=bool(pending))
        text = ending.reply.text if ending.reply else ""
        typed_outputs = ending.outputs if stop_reason is StopReason.STOP else ()
        spend = self.account.state.run_spend
        self.result = RunResult(
            text=text,
            messages=messages,
            usage=spend.usage,
            cost_usd=spend.cost_usd,
            cost_is_estimate=spend.is_estimate,
            stop_reason=stop_reason,
            pending=pending,
            agent_name=self.team.active.name,
            outputs=typed_outputs if self.output else (text,),
            _earlier_citations=self._earlier_citations(messages, ending.reply),
        )
        return self.result

    def close(self) -> None:
        """Drop what refers back to this run, once it has ended.

        Otherwise its history and `deps` would stay in memory until Python's collector came by.
        """
        self.events.close()
        self.team.close()

    def _earlier_citations(
        self, added: Sequence[Message], answer: AssistantMessage | None
    ) -> tuple[Citation, ...]:
        """The citations that earlier runs made for the same prompt, if this run resumes one."""
        first_added = len(self.history.messages) - len(added)
        return tuple(
            citation if reply is answer else replace(citation, start=None, end=None)
            for position, reply in self.history.citations.replies().items()
            if position < first_added
            for citation in reply.citations
        )

    def _stop_reason(self, reply: AssistantMessage | None, *, is_pending: bool) -> StopReason:
        if isinstance(self.stop.failure, asyncio.CancelledError):
            return StopReason.ABORTED
        if self.stop.failure is not None:
            return StopReason.ERROR
        if self.stop.is_stopped:
            return StopReason.ABORTED
        if is_pending:
            return StopReason.PENDING
        if reply is None or reply.stop_reason is StopReason.TOOL_USE:
            return StopReason.STOP
        return reply.stop_reason
