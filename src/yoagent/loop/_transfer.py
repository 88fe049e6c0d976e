"""The tool that a model calls to hand the conversation to another agent."""

from typing import Any

from yoagent._records import Json
from yoagent.tools import Tool, ToolContext

TRANSFER_PREFIX = "transfer_to_"


class TransferTool(Tool):
    """What a model calls to hand off. The loop records the hand-off beside the result."""

    __slots__ = ("target",)

    def __init__(self, target: str | None, description: str | None) -> None:
        self.target = target
        purpose = f"Hand the conversation over to the {target} agent."
        super().__init__(
            f"{TRANSFER_PREFIX}{target}",
            f"{purpose} {description}" if description else purpose,
            {"type": "object", "properties": {}, "required": [], "additionalProperties": False},
            self._transfer,
            read_only=True,
            does_io=False,
        )

    async def _transfer(self, arguments: Json, context: ToolContext[Any]) -> str:
        return f"Transferred. You are now the {self.target} agent: carry on from here."
