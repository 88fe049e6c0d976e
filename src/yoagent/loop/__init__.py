"""The agent loop. Start reading at `_loop.py`."""

from yoagent.loop._config import LoopConfig
from yoagent.loop._context import CallContext, RunContext
from yoagent.loop._decisions import Allow, Answer, Ask, Decisions, Deny, Retry
from yoagent.loop._deltas import deltas_of
from yoagent.loop._entry import (
    Steps,
    agent_loop,
    agent_loop_continue,
    drive,
    prepare_compaction,
    prepare_turns,
    request_reply,
)
from yoagent.loop._events import EventQueue
from yoagent.loop._execution import within_limits
from yoagent.loop._extension import Extension
from yoagent.loop._history import History
from yoagent.loop._inbox import Inbox
from yoagent.loop._keys import ApiKey, ApiKeys
from yoagent.loop._options import Limits, RetryConfig
from yoagent.loop._output import Output
from yoagent.loop._prompt import Prompt, as_messages
from yoagent.loop._run import Run
from yoagent.loop._runtime import Checkpoint, Runtime
from yoagent.loop._spec import AgentOptions, AgentSpec, RunOptions
from yoagent.loop._stream import RunStream
from yoagent.loop._toolbox import ToolChoice, Tools, Toolset, gather_tools
from yoagent.loop._window import context_usage, estimate_tokens

__all__ = [
    "AgentOptions",
    "AgentSpec",
    "Allow",
    "Answer",
    "ApiKey",
    "ApiKeys",
    "Ask",
    "CallContext",
    "Checkpoint",
    "Decisions",
    "Deny",
    "EventQueue",
    "Extension",
    "History",
    "Inbox",
    "Limits",
    "LoopConfig",
    "Output",
    "Prompt",
    "Retry",
    "RetryConfig",
    "Run",
    "RunContext",
    "RunOptions",
    "RunStream",
    "Runtime",
    "Steps",
    "ToolChoice",
    "Tools",
    "Toolset",
    "agent_loop",
    "agent_loop_continue",
    "as_messages",
    "context_usage",
    "deltas_of",
    "drive",
    "estimate_tokens",
    "gather_tools",
    "prepare_compaction",
    "prepare_turns",
    "request_reply",
    "within_limits",
]
