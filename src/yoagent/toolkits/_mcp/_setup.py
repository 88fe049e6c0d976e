"""What every connection to one server is made from."""

from typing import TYPE_CHECKING, NamedTuple

from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._types import OnElicit

if TYPE_CHECKING:
    from yoagent.toolkits._mcp._login import Login


class Setup(NamedTuple):
    endpoint: Command | Address
    name: str
    """For people to read. It holds no secret."""
    connect_timeout: float | None
    on_elicit: OnElicit | None
    login: "Login | None"

    @property
    def label(self) -> str:
        return f"The MCP server {self.name}"
