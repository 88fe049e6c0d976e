"""`yoagent check`: tries a real server with each kind of request, and says who is at fault."""

import asyncio
from pathlib import Path

from yoagent import ModelConfig
from yoagent.cli._check._diagnosis import diagnose
from yoagent.cli._check._findings import Finding, Verdict
from yoagent.cli._check._probes import STAGES, TEXT, estimated_usage, is_self_hosted
from yoagent.cli._check._report import open_report, summary, write_report
from yoagent.cli._compat import with_flags
from yoagent.cli._terminal import note, printable

TIME_LIMIT = 55.0  # seconds, for all probes together


async def run_check(model: ModelConfig, report: Path | None) -> int:
    """Print the table. Returns 1 if anything is wrong that is not the model's own doing."""
    with open_report(report) as file:
        note(f"Checking {model.provider}:{model.id} over {model.api}. {_expected_cost(model)}")
        findings = await check_model(model)
        if file:
            write_report(file, model, findings)
    print(printable(summary(findings, report)), flush=True)
    return int(any(finding.is_problem for finding in findings))


async def check_model(model: ModelConfig, time_limit: float = TIME_LIMIT) -> list[Finding]:
    """A finding for each probe. Each stage runs with the flags that the earlier ones needed."""
    deadline = asyncio.get_running_loop().time() + time_limit
    findings: list[Finding] = []
    # One's own server may take one request at a time.
    stages = [[probe] for stage in STAGES for probe in stage] if is_self_hosted(model) else STAGES
    for stage in stages:
        if findings and findings[0].verdict in (Verdict.FAULT, Verdict.SERVER):
            reason = f"not tried, as {TEXT.name} failed"
            findings += [Finding(probe.name, Verdict.SKIPPED, reason) for probe in stage]
            continue
        found = await asyncio.gather(*(diagnose(probe, model, deadline) for probe in stage))
        for finding in found:
            model = with_flags(model, finding.flags)
            model.reasoning |= finding.saw_thinking  # so that later probes leave it room
        findings += found
    return findings


def _expected_cost(model: ModelConfig) -> str:
    usage = estimated_usage(model)
    if model.cost is None:
        return f"It takes under a minute and about {usage.total_tokens:,} tokens, of unknown price."
    return f"It takes under a minute and costs about ${model.cost.cost_usd(usage):.3f}."
