"""A run's counts, and the limits on them."""

from collections.abc import Callable

from msgspec.structs import replace

from yoagent._records import RunState, Spend
from yoagent.errors import LimitError
from yoagent.loop._options import Limits
from yoagent.loop._spec import AgentSpec
from yoagent.models import ModelConfig


class Account:
    """Counts a run's turns, spend, time and fallbacks, as the only writer of its `RunState`.

    A sub-agent's spend goes on its parent's account too.
    """

    __slots__ = ("_clock_started", "_fell_back_from", "_now", "_parent", "state")

    def __init__(self, now: Callable[[], float], parent: "Account | None") -> None:
        self.state = RunState()
        self._now, self._parent = now, parent
        self._clock_started: float | None = None
        self._fell_back_from: ModelConfig | None = None

    def restore(self, state: RunState, model: ModelConfig) -> None:
        """Take over earlier counts. A fallback stays in use unless the model has been changed."""
        # `Team` owns these two fields. They are dropped so that a later pause does not store them.
        self.state = replace(state, extension_states={}, instructions=None)
        self._fell_back_from = model if state.fallback_from == label_of(model) else None

    def start_clock(self) -> None:
        self._clock_started = self._now()

    def snapshot(self) -> RunState:
        """The state as it is now, with the time so far."""
        if self._clock_started is None:
            return self.state
        return replace(self.state, seconds=self.state.seconds + self._now() - self._clock_started)

    def state_for_pause(self) -> RunState:
        """The state that a run which resumes this one starts with."""
        return replace(self.snapshot(), run_spend=Spend())

    def set_turn(self, turn: int) -> None:
        self.state = replace(self.state, turn=turn)

    def spend(self, spend: Spend) -> None:
        state = self.state
        self.state = replace(state, spend=state.spend + spend, run_spend=state.run_spend + spend)
        if self._parent:
            self._parent.spend(spend)

    def count_correction(self) -> int:
        self.state = replace(self.state, corrections=self.state.corrections + 1)
        return self.state.corrections

    def model_of(self, spec: AgentSpec) -> ModelConfig:
        """The spec's model, or the fallback that has taken over from it."""
        used = self._fallbacks_used(spec)
        return spec.fallback[used - 1] if used else spec.model

    def fall_back(self, spec: AgentSpec) -> bool:
        """Move on to the next fallback. False if there is none."""
        used = self._fallbacks_used(spec) + 1
        if used > len(spec.fallback):
            return False
        self._fell_back_from = spec.model
        self.state = replace(self.state, fallbacks_used=used, fallback_from=label_of(spec.model))
        return True

    def check(self, limits: Limits) -> None:
        """Raises `LimitError` if no further turn may start."""
        if limits.max_turns is not None and self.state.turn >= limits.max_turns:
            raise limit_reached(limits, "max_turns")
        most_tokens = limits.max_total_tokens
        if most_tokens is not None and self.state.spend.usage.total_tokens >= most_tokens:
            raise limit_reached(limits, "max_total_tokens")

    def _fallbacks_used(self, spec: AgentSpec) -> int:
        if spec.model is not self._fell_back_from:
            return 0
        return min(self.state.fallbacks_used, len(spec.fallback))


def limit_reached(limits: Limits, name: str) -> LimitError:
    advice = "Raise it, or call resume()."
    return LimitError(f"Reached {name} ({getattr(limits, name)}). {advice}", limit=name)


def label_of(model: ModelConfig) -> str:
    return f"{model.provider}:{model.id}"
