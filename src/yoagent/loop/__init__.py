"""The agent loop. Start reading at `_turns.py`."""

from yoagent.loop._config import Inbox, Limits, LoopConfig, RetryConfig
from yoagent.loop._entry import Prompt, agent_loop, agent_loop_continue
from yoagent.loop._extension import Allow, Ask, Deny, Extension, RunContext
from yoagent.loop._runtime import Runtime
from yoagent.loop._stream import RunStream
from yoagent.loop._toolbox import Toolset
from yoagent.result import RunResult

__all__ = [
    "Allow",
    "Ask",
    "Deny",
    "Extension",
    "Inbox",
    "Limits",
    "LoopConfig",
    "Prompt",
    "RetryConfig",
    "RunContext",
    "RunResult",
    "RunStream",
    "Runtime",
    "Toolset",
    "agent_loop",
    "agent_loop_continue",
]
