"""What a probe found."""

import enum
from dataclasses import dataclass, field

from yoagent.cli._check._recorder import Exchange
from yoagent.cli._compat import Flags


class Verdict(enum.StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WEAK = "weak model"
    """The request was right and its reply was read, but the model did not do as it was asked."""
    FLAGS = "needs flags"
    SERVER = "server"
    """The key, the account, the network or the server's setup."""
    FAULT = "our fault"
    """The request was refused whatever the flags, or its reply was misread."""


@dataclass
class Finding:
    probe: str
    verdict: Verdict
    detail: str = ""
    flags: Flags = field(default_factory=dict)
    """The flags that made the probe pass."""
    saw_thinking: bool = False
    seconds: float = 0.0
    cost_usd: float | None = None
    exchanges: list[Exchange] = field(default_factory=list)

    @property
    def is_problem(self) -> bool:
        return self.verdict in (Verdict.FLAGS, Verdict.SERVER, Verdict.FAULT)
