"""Runs a probe, and if it fails, looks for the fewest flags with which it passes.

Servers word their refusals in any way, so flags are found by trying them. Wording only sets
the order. A refused request is not billed.
"""

import asyncio
import itertools
import time
from collections.abc import Iterator
from contextlib import suppress

from yoagent import (
    ApiProtocol,
    ConfigError,
    FailureCause,
    LimitError,
    ModelConfig,
    OutputError,
    ProviderError,
    Thinking,
)
from yoagent.cli._check._findings import Finding, Verdict
from yoagent.cli._check._probes import TEXT, Probe, Result
from yoagent.cli._check._trial import Trial
from yoagent.cli._compat import Flags, with_flags
from yoagent.cli._terminal import explain

_MAX_TRIES = 40
_SAFE_OUTPUT_LIMIT = 4_096

# For each flag: the values to try, and a word that a refusal over it may have.
_REMEDIES: dict[str, tuple[tuple[object, ...], str]] = {
    "supports_usage_in_streaming": ((False,), "stream_options"),
    "max_tokens_field": (("max_tokens", "max_completion_tokens"), "max_"),
    "max_tokens": ((_SAFE_OUTPUT_LIMIT,), "max_"),
    "inline_think_tags": ((True,), "thinking"),
    "supports_store": ((False,), "store"),
    "supports_developer_role": ((False,), "developer"),
    "supports_prompt_cache_key": ((False,), "cache"),
    "supports_cache_control": ((False,), "cache"),
    "encrypted_reasoning": ((False,), "encrypted"),
    "reasoning_summary": ((False,), "summar"),
    "bearer_auth": ((True,), "auth"),
    "requires_tool_result_name": ((True,), "name"),
    "requires_assistant_after_tool_result": ((True,), "role"),
    "replays_reasoning_content": ((True, False), "reasoning"),
    "call_id_pattern": (("[a-zA-Z0-9]{9}",), " id"),
    "supports_forced_tool_choice": ((False,), "tool_choice"),
    "supports_reasoning_effort": ((False,), "effort"),
    "thinking_switch": ((None,), "thinking"),
    "adaptive_thinking": ((False,), "adaptive"),
    "json_schema_with_tools": ((False,), "tools"),
    "supports_json_schema": ((False,), "schema"),
    "native_structured_output": ((False,), "schema"),
    "image_input": ((False,), "image"),
}
_MODEL_CAUSES = (FailureCause.BAD_SAMPLE, FailureCause.UNUSABLE_REPLY)
_SERVER_CAUSES = (
    *(FailureCause.AUTH, FailureCause.QUOTA, FailureCause.UNKNOWN_MODEL, FailureCause.NETWORK),
    *(FailureCause.UNAVAILABLE, FailureCause.CONTENT_POLICY, FailureCause.TOKEN_RATE),
    FailureCause.CONTEXT_OVERFLOW,
)


async def diagnose(probe: Probe, model: ModelConfig, deadline: float) -> Finding:
    """What one probe finds, with any flags that it needs. `deadline` is in the loop's time."""
    if asyncio.get_running_loop().time() >= deadline:
        return Finding(probe.name, Verdict.SKIPPED, "not tried, as the time was up")
    started, trials = time.monotonic(), list[Trial]()

    async def attempt(flags: Flags) -> tuple[Result, int | None]:
        trials.append(trial := Trial(with_flags(model, flags)))
        return await _judge(probe, trial)

    # A server that has answered the first probe is only slow.
    timeout_verdict = Verdict.SERVER if probe is TEXT else Verdict.SKIPPED
    finding = Finding(probe.name, timeout_verdict, "no answer within the time limit")
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            (finding.verdict, finding.detail), status = await attempt({})
            for flags in _flags_to_try(probe, model, finding, status):
                (verdict, detail), _ = await attempt(flags)
                if verdict in (Verdict.FAULT, Verdict.SERVER):
                    continue
                if flags:
                    finding.verdict, finding.flags = Verdict.FLAGS, flags
                else:  # it failed only by chance
                    finding.verdict, finding.detail = verdict, detail
                break
    replies = [reply for trial in trials for reply in trial.replies]
    blocks = (block for reply in replies for block in reply.content)
    finding.saw_thinking = any(isinstance(block, Thinking) for block in blocks)
    costs = [reply.cost_usd for reply in replies]
    finding.cost_usd = sum(filter(None, costs)) if model.cost or any(costs) else None
    finding.exchanges = [exchange for trial in trials for exchange in trial.recorder.exchanges]
    finding.seconds = time.monotonic() - started
    return finding


async def _judge(probe: Probe, trial: Trial) -> tuple[Result, int | None]:
    """The result, and the HTTP status if the server refused."""
    try:
        return await probe.run(trial), None
    except (OutputError, LimitError) as error:
        return (Verdict.WEAK, str(error).partition(". ")[0]), None
    except ConfigError as error:
        if probe is TEXT:  # such as a missing key, with which no probe can run
            raise
        return (Verdict.SKIPPED, explain(error)), None
    except ProviderError as error:
        verdict = Verdict.FAULT
        if error.cause in _MODEL_CAUSES:
            verdict = Verdict.WEAK
        elif error.cause in _SERVER_CAUSES:
            verdict = Verdict.SERVER
        return (verdict, explain(error)), error.status


def _flags_to_try(
    probe: Probe, model: ModelConfig, failure: Finding, status: int | None
) -> Iterator[Flags]:
    """Sets of flags, the smaller first. The first is empty: the failure may have been chance."""
    # A chat template's complaint comes as a 500, and a key in the wrong header as a 401.
    may_want_bearer = status == 401 and model.api is ApiProtocol.ANTHROPIC_MESSAGES
    if may_want_bearer:
        names = [name for name in probe.suspects if name == "bearer_auth"]
    elif failure.verdict is Verdict.FAULT or status == 500:
        names = [name for name in probe.suspects if name != "bearer_auth"]
    else:
        return iter(())
    refusal = failure.detail.lower()
    names.sort(key=lambda name: _REMEDIES[name][1] not in refusal)  # those it hints at go first
    changes = [change for name in names for change in _changes(model, name)]
    sets = (itertools.combinations(changes, size) for size in range(len(changes) + 1))
    return map(dict, itertools.islice(itertools.chain.from_iterable(sets), _MAX_TRIES))


def _changes(model: ModelConfig, name: str) -> list[tuple[str, object]]:
    """The other values that this flag could have, if the model's protocol has the flag."""
    if name == "max_tokens" and (model.max_tokens or 0) <= _SAFE_OUTPUT_LIMIT:
        return []
    if name in ("encrypted_reasoning", "reasoning_summary") and "responses" not in model.api:
        return []
    owner = model if hasattr(model, name) else model.compat
    if not hasattr(owner, name):
        return []
    return [(name, value) for value in _REMEDIES[name][0] if value != getattr(owner, name)]
