"""For code that hosts the loop elsewhere, or builds on it as sub-agents and budgets do.

With `Runtime` and `agent_loop`, this is all that `yoagent.durable` and the toolkits stand on.
"""

from yoagent._call_states import pending_calls
from yoagent._records import RunState, Spend
from yoagent.context._cut import OutputReader
from yoagent.context._view import needed_positions
from yoagent.loop import (
    AgentOptions,
    ApiKeys,
    CallContext,
    Checkpoint,
    Decisions,
    RunOptions,
    as_messages,
    deltas_of,
    estimate_tokens,
    gather_tools,
    within_limits,
)
from yoagent.loop._partial import PartialOutput
from yoagent.loop._sub_agent import SubAgentResult, run_sub_agent
from yoagent.providers._repair import INTERRUPTED
from yoagent.tools._tool import NeedsApproval

__all__ = [
    "INTERRUPTED",
    "AgentOptions",
    "ApiKeys",
    "CallContext",
    "Checkpoint",
    "Decisions",
    "NeedsApproval",
    "OutputReader",
    "PartialOutput",
    "RunOptions",
    "RunState",
    "Spend",
    "SubAgentResult",
    "as_messages",
    "deltas_of",
    "estimate_tokens",
    "gather_tools",
    "needed_positions",
    "pending_calls",
    "run_sub_agent",
    "within_limits",
]
