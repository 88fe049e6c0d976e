"""The records that the library keeps in a history, as `ExtensionMessage`s, and their data.

`_call_states.py` reads those about calls, and `context/_view.py` those about compaction.
"""

from typing import Any

from msgspec import Struct

from yoagent.messages import Usage

PENDING = "yoagent.pending"  # calls await a decision
PAUSED = "yoagent.paused"  # a call awaits decisions inside its sub-agent
STARTED = "yoagent.started"  # calls that were held back are now running
RUN_STATE = "yoagent.run_state"  # a paused run's counts, if they grew after its last record
SPENT = "yoagent.spent"  # how version 0.1 ended a paused sub-agent's history: a `Spend`
HANDOFF = "yoagent.handoff"  # `to` names the agent that answers from here on
COMPACTION = "yoagent.compaction"  # what requests carry from here on
RESET = "yoagent.reset"  # in a session: a new conversation starts here
REWIND = "yoagent.rewind"  # in a session: the conversation goes on from its first `keep` messages
REWOUND_CALLS = "yoagent.rewound_calls"  # the ids of calls that a rewind took back: none is reused

Json = dict[str, Any]


class _Data(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    pass


class Spend(_Data, frozen=True, kw_only=True):
    """Tokens, and what they cost."""

    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    """None if any part of it has no known price."""
    is_estimate: bool = False

    def __add__(self, other: "Spend") -> "Spend":
        cost = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost = self.cost_usd + other.cost_usd
        is_estimate = self.is_estimate or other.is_estimate
        return Spend(usage=self.usage + other.usage, cost_usd=cost, is_estimate=is_estimate)


class RunState(_Data, frozen=True, kw_only=True):
    """What a run carries from turn to turn. It is plain data, so the run can go on elsewhere."""

    turn: int = 0
    spend: Spend = Spend()
    """The spend since the prompt. Limits and budgets count this."""
    run_spend: Spend = Spend()
    """The spend since the last pause. The run's result reports this."""
    seconds: float = 0.0
    """Time spent running, if `max_duration` counts it. A pause takes none."""
    fallbacks_used: int = 0
    fallback_from: str = ""
    """The model that the fallbacks stand in for, as `provider:id`."""
    corrections: int = 0
    """How many invalid outputs went back to the model."""
    extension_states: dict[str, Json] = {}
    """The JSON values in each `ctx.state`. Never stored with a conversation: they may be secret."""
    instructions: tuple[str, str] | None = None
    """The system prompt that functions wrote, and its static prefix. Never stored either."""


class HeldCall(_Data, frozen=True, kw_only=True):
    """What was settled about a call before it had to wait. Arguments of None are the model's."""

    arguments: Json | None = None
    """The validated arguments, which the person is shown."""
    source: Json | None = None
    """The arguments that validate to those."""
    is_edited: bool = False
    is_outside: bool = False
    """Whether it awaits an `Answer`, and not approval."""
    is_stand_in: bool = False
    """Whether a `before_model` hook supplied its tool, or its turn had none of that name."""


class CallsRecord(_Data, frozen=True, kw_only=True):
    """The data of a PENDING, PAUSED or STARTED record."""

    tool_call_ids: list[str]
    queued_ids: list[str] = []
    """Calls that wait their turn behind those. Each is named once."""
    held: dict[str, HeldCall] = {}
    state: RunState | None = None
    messages: list[Json] = []
    """PAUSED: the sub-agent's saved messages, from position `offset` on."""
    offset: int = 0
