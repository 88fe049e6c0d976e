"""What needs no server."""

import subprocess
import sys

import msgspec
import pytest

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    ConfigError,
    FailureCause,
    Limits,
    ModelConfig,
    RateLimitedError,
    Session,
    StreamConfig,
    Usage,
    UserMessage,
    to_json,
    tool,
)
from yoagent.durable import DurableAgent, idempotency_key
from yoagent.durable._failure import Failure
from yoagent.durable._live import load_event
from yoagent.durable._requests import _Settings
from yoagent.durable._wire import decode, encode
from yoagent.extensions import Approval, Telemetry
from yoagent.testing import call
from yoagent.toolkits import SharedState, SubAgentTool

from support.checks import scripted

MOCK = ModelConfig.mock()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"compaction": False}, "only compaction"),
        ({"handoffs": [AgentSpec(MOCK, name="b", compaction=False)]}, "agent b .* only compaction"),
        ({"messages": [UserMessage("Hi.")]}, "already holds a conversation"),
        ({"extensions": [Telemetry()]}, "spans again"),
        ({"extensions": [Approval(lambda ctx, call: Allow())]}, "ask again"),
        ({"tools": [SubAgentTool("a", MOCK, tools=[SharedState()])]}, "sub-agent a .* memory"),
        ({"tools": [SubAgentTool("a", MOCK, limits=Limits(max_turns=None))]}, "max_turns=500"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, words):
    with pytest.raises(ConfigError, match=words):
        DurableAgent(Agent(MOCK, **options))


def test_a_session_is_refused(tmp_path):
    with Session.open(tmp_path / "talk.jsonl") as session:
        with pytest.raises(ConfigError, match="Leave `session` out"):
            DurableAgent(Agent(MOCK, session=session))


def test_bad_options_are_refused():
    with pytest.raises(ConfigError, match="heartbeat_timeout is 2 seconds or more"):
        DurableAgent(Agent(MOCK), heartbeat_timeout=0.5)
    twins = [msgspec.defstruct("River", [(name, str)]) for name in "ab"]
    with pytest.raises(ConfigError, match="Two output types are named River"):
        DurableAgent(Agent(MOCK), outputs=twins)
    with pytest.raises(ConfigError, match="Only a tool"):
        idempotency_key()


def test_an_error_keeps_its_class_and_fields():
    class Busy(RateLimitedError):
        pass

    cause = FailureCause.TOKEN_RATE
    sent = Busy("Later.", status=429, retry_after=2.5, usage=Usage(3), cause=cause, window=9)
    error = decode(encode(Failure.of(sent)), Failure).error()
    assert isinstance(error, RateLimitedError) and error.cause is cause
    assert (repr(error), vars(error)) == (repr(sent), vars(sent))


def test_every_field_of_a_request_reaches_the_activity_or_stays_on_purpose():
    staying = {"api_key", "drain", "on_response", "on_wait", "encoder_cache"}
    assert {*_Settings.__struct_fields__, "messages", *staying} == {*StreamConfig.__struct_fields__}


async def test_events_survive_the_wire():
    def work() -> str:
        return "Worked."

    tools = [work, tool(work, name="held", needs_approval=True)]
    script = RateLimitedError(retry_after=0), call("work"), ["Now.", call("held")]
    async with scripted(*script, tools=tools).stream("Go.") as run:
        events = [event async for event in run]
    assert [load_event(msgspec.json.decode(to_json(event))) for event in events] == events
    assert load_event({"type": "from_a_later_version"}) is None


def test_the_core_does_not_import_temporal_and_the_extra_is_named():
    program = """
import sys, yoagent
assert not [name for name in sys.modules if "temporalio" in name or "durable" in name]
sys.modules["temporalio"] = None
import yoagent.durable
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ConfigError: This needs the `temporal` extra" in ended.stderr
