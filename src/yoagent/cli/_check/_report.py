"""The table that the check prints, and the file for a bug report."""

import json
import platform
import shlex
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import TextIO

from yoagent import ConfigError, ModelConfig
from yoagent.cli._check._findings import Finding, Verdict
from yoagent.cli._compat import MODEL_FIELDS, Flags, format_flag
from yoagent.cli._terminal import one_line, table

_DETAIL_WIDTH = 300
_MEANINGS = {
    Verdict.WEAK: "the request was accepted and the reply was read, but the model fell short.",
    Verdict.SERVER: "look at the key, the account, the address or the server's setup.",
    Verdict.FAULT: "no flag helped. Please file a bug, with the file that --report writes.",
}


def summary(findings: list[Finding], report: Path | None) -> str:
    rows = [("CHECK", "RESULT", "TIME", "")]
    for it in findings:
        rows.append(
            (it.probe, it.verdict, f"{it.seconds:.1f} s", one_line(it.detail, _DETAIL_WIDTH))
        )
    parts = [table(rows)]
    verdicts = {finding.verdict for finding in findings}
    parts += [f"{name}: {meaning}" for name, meaning in _MEANINGS.items() if name in verdicts]
    if flags := {name: value for it in findings for name, value in it.flags.items()}:
        parts.append(_advice(flags))
    if costs := [it.cost_usd for it in findings if it.cost_usd is not None]:
        parts.append(f"It cost ${sum(costs):.3f}.")
    if report:
        parts.append(f"The exchanges are in {report}, without keys.")
    return "\n\n".join(parts)


def _advice(flags: Flags) -> str:
    options = " ".join(f"--compat {shlex.quote(format_flag(*flag))}" for flag in flags.items())
    lines = [
        f"    model.{'' if name in MODEL_FIELDS else 'compat.'}{name} = {value!r}"
        for name, value in flags.items()
    ]
    return "\n".join(["It works with these flags:", f"    {options}", "In Python:", *lines])


def open_report(path: Path | None) -> AbstractContextManager[TextIO | None]:
    """Open the report's file, so that a bad path is found before anything is paid for.

    An earlier report stays in it until there is a new one.
    """
    try:
        return path.open("a", encoding="utf-8") if path else nullcontext()
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Name another file.") from None


def write_report(file: TextIO, model: ModelConfig, findings: list[Finding]) -> None:
    report = {
        "format": 1,
        "yoagent": version("yoagent"),
        "python": platform.python_version(),
        "model": json.loads(model.to_json()),
        "checks": [
            {
                "name": finding.probe,
                "result": finding.verdict,
                "detail": finding.detail,
                "flags": finding.flags,
                "exchanges": [exchange.without_secrets() for exchange in finding.exchanges],
            }
            for finding in findings
        ],
    }
    if file.seekable() and file.tell():
        file.truncate(0)
    json.dump(report, file, indent=1)
