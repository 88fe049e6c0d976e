"""The carry: what one workflow execution hands to the next at continue-as-new."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from yoagent import ExtensionMessage, Message, ModelConfig, Usage, to_data
from yoagent.durable._wire import Command, Json, RunRecord, load_message
from yoagent.runtime import RunState, Spend, needed_positions

DROPPED = ExtensionMessage("yoagent.dropped", None, timestamp=0)
"""Holds the place of a message that was left behind, so that positions stay as they were."""


class Progress(Struct, kw_only=True, omit_defaults=True):
    """A run between two turns."""

    command: Command
    state: RunState | None = None

    # Version 0.1 wrote these in place of `state`.
    started: float = 0.0
    turn: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    fallbacks_used: int = 0
    corrections: int = 0
    states: dict[str, Json] = {}

    def run_state(self, model: ModelConfig, now: float) -> RunState:
        if self.state is not None:
            return self.state
        spend = Spend(usage=self.usage, cost_usd=self.cost_usd)
        return RunState(
            turn=self.turn,
            spend=spend,
            run_spend=spend,
            seconds=now - self.started,
            fallbacks_used=self.fallbacks_used,
            fallback_from=f"{model.provider}:{model.id}",
            corrections=self.corrections,
            extension_states=self.states,
        )


class Carry(Struct, kw_only=True, omit_defaults=True):
    """All that a conversation needs to go on."""

    length: int = 0
    """The length of the whole history."""
    messages: dict[int, Json] = {}
    """The messages that are still needed, by position."""
    queues: tuple[list[Json], list[Json], list[Json]] = msgspec.field(
        default_factory=lambda: ([], [], [])
    )
    """Prompts that version 0.1 had not yet stored, steering, and follow-ups."""
    events: int = 0
    """How many events there have been."""
    runs: list[RunRecord] = []
    progress: Progress | None = None

    def history(self) -> list[Message]:
        history: list[Message] = [DROPPED] * self.length
        for position, saved in self.messages.items():
            history[position] = load_message(saved)
        return history

    def steering(self) -> list[Message]:
        prompts, steering, _ = self.queues
        return [load_message(saved) for saved in (*prompts, *steering)]

    def follow_ups(self) -> list[Message]:
        _, _, follow_ups = self.queues
        return [load_message(saved) for saved in follow_ups]


def still_needed(history: Sequence[Message]) -> dict[int, Json]:
    """The saved form of the messages that a conversation cannot go on without, by position."""
    return {position: to_data(history[position]) for position in needed_positions(history)}
