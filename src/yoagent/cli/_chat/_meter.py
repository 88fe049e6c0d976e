"""What the conversation has used, and the status line that shows it."""

from collections.abc import Sequence

from yoagent import Event, Message, RunContext, Usage
from yoagent.cli._chat._cards import row
from yoagent.cli._chat._paint import width
from yoagent.cli._conversation import Conversation
from yoagent.cli._terminal import short_count, table
from yoagent.extensions import Budget

_MODES = {
    "ask": ("", ""),
    "auto": ("· auto", "green"),
    "plan": ("· plan", "magenta"),
    "yes": ("· never asks", "red"),
}


class Meter:
    """The extension that counts tokens and cost."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.reset(conversation.agent.messages)

    def reset(self, messages: Sequence[Message]) -> None:
        self._ended = [(it.usage, it.cost_usd) for it in messages if it.role == "assistant"]
        # What no reply shows, such as the cost of prompts that were taken back.
        shown_usd = sum(cost or 0 for _, cost in self._ended)
        self._other_usd = max(float(Budget.tally(messages).data) - shown_usd, 0)
        self._running: list[tuple[Usage, float | None]] = []
        self.measure()

    def measure(self) -> None:
        self._tokens, self._window = self._conversation.agent.context_usage()

    def on_event(self, ctx: RunContext, event: Event) -> None:
        if event.type == "agent_end":
            self._ended.append((event.usage, event.cost_usd))
            self._running = []
        elif event.type in ("message_end", "compaction"):
            self._running = [(ctx.usage, ctx.cost_usd)]
            self.measure()

    def status(self) -> str:
        mode = self._conversation.permissions.policy.mode
        level, share = self._conversation.settings.config.thinking, self._tokens / self._window
        context = f"{short_count(self._tokens)}/{short_count(self._window)} tokens"
        parts = [
            (self._conversation.spec, "cyan"),
            (f"· thinking {level}" if level != "off" else "", "dim"),
            (f"· {context}", "yellow" if share > 0.7 else "dim"),
            (f"· {self._cost()}", "dim"),
            _MODES[mode],
            ("" if self._conversation.toolbox.workspace.sandbox else "· no sandbox", "red"),
        ]
        if sum(len(text) + 1 for text, _ in parts if text) > width():
            parts[1:3] = [(f"· {share:.0%}", parts[2][1])]
            parts = [part for part in parts if part[0] != "· no price"]
        return "".join(row(*parts))

    def report(self) -> str:
        usage = sum((usage for usage, _ in self._ended + self._running), Usage())
        return table(
            [
                ("Cost", self._cost()),
                ("Input", f"{usage.input:,} tokens"),
                ("Cache", f"{usage.cache_read:,} read, {usage.cache_write:,} written"),
                ("Output", f"{usage.output:,} tokens"),
                ("Context", f"about {self._tokens:,} of {self._window:,} tokens"),
            ]
        )

    def _cost(self) -> str:
        costs = [cost for usage, cost in self._ended + self._running if usage.total_tokens]
        total = self._other_usd + sum(cost or 0 for cost in costs)
        lacks_a_price = None in costs or self._conversation.agent.model.cost is None
        if lacks_a_price and not total:
            return "no price"
        dollars = f"${total:.4f}" if 0 < total < 0.1 else f"${total:.2f}"
        return f"over {dollars}" if None in costs else dollars
