"""A server on the SDK with instructions, a prompt, and a tool that asks the user."""

from typing import Annotated, Literal

from mcp.server.mcpserver import Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("asking", instructions="Book before noon.", log_level=None)


class Table(BaseModel):
    guests: int
    seating: Literal["inside", "outside"] = "inside"


def ask() -> Elicit[Table]:
    return Elicit("Which table?", Table)


@server.tool()
def book(table: Annotated[ElicitationResult[Table], Resolve(ask)]) -> str:
    return f"{table.data.guests} {table.data.seating}" if table.action == "accept" else table.action


@server.prompt()
def review(dish: str, tone: str = "kind") -> str:
    """Review a dish."""
    return f"Write a {tone} review of {dish}."


server.run()
