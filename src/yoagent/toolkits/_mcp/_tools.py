"""A server's listing as `Tool`s."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from yoagent import Text, Tool, ToolContext, ToolResult, tool
from yoagent.toolkits._bounded_schema import bounded
from yoagent.toolkits._imported import Json, legal_names, object_schema
from yoagent.toolkits._mcp._connection import Connection
from yoagent.toolkits._mcp._filter import ToolFilter
from yoagent.toolkits._mcp._listing import Listing, resource_page
from yoagent.toolkits._mcp._results import resource_blocks, result_blocks

Request = Callable[[Callable[[Connection], Awaitable[Any]]], Awaitable[Any]]

logger = logging.getLogger("yoagent")


def build_tools(
    listing: Listing,
    prefix: str | None,
    wanted: ToolFilter,
    request: Request,
    redact: Callable[[str], str],
) -> list[Tool]:
    definitions = {definition["name"]: definition for definition in listing.tools}
    readers = _resource_readers(request) if listing.has_resources else []
    # The server's own names come first, so they stay as they are if a reader has a namesake.
    own_names = [*definitions, *(reader.__name__ for reader in readers)]
    names = legal_names(own_names, prefix)
    tools = []
    for name, definition in zip(names, definitions.values(), strict=False):
        try:
            tools.append(_remote_tool(name, definition, request, redact))
        except (AttributeError, TypeError, RecursionError):
            logger.warning("Skipped the MCP tool %s, whose definition is malformed.", name)
    for name, reader in zip(names[len(definitions) :], readers, strict=True):
        tools.append(tool(reader, name=name, read_only=True))
    passing = wanted.passing(dict(zip(names, own_names, strict=True)))
    return [item for item in tools if item.name in passing]


def _remote_tool(
    name: str, definition: Json, request: Request, redact: Callable[[str], str]
) -> Tool:
    schema, map_back = object_schema(definition.get("inputSchema"))
    schema = bounded(schema)

    async def execute(arguments: Json, context: ToolContext[Any]) -> ToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            context.progress(message or (f"{progress:g}/{total:g}" if total else f"{progress:g}"))

        result = await request(
            lambda connection: connection.client.call_tool(
                definition["name"], map_back(arguments), progress_callback=report
            )
        )
        blocks = result_blocks(result)
        if result.is_error:  # some servers quote the key that they refuse
            blocks = [Text(redact(b.text)) if isinstance(b, Text) else b for b in blocks]
        return ToolResult(blocks or None, is_error=result.is_error)

    description = str(definition.get("description") or definition.get("title") or "")
    read_only = (definition.get("annotations") or {}).get("readOnlyHint") is True
    return Tool(name, description, schema, execute, read_only=read_only)


def _resource_readers(request: Request) -> list[Callable[..., object]]:
    async def list_resources(cursor: str | None = None) -> object:
        """List the documents and data that this server offers, and templates for more URIs.

        Args:
            cursor: The `next_cursor` of the previous page.
        """
        return await request(lambda connection: resource_page(connection.client, cursor or None))

    async def read_resource(uri: str) -> object:
        """Read one of this server's resources.

        Args:
            uri: From the list of resources, a filled-in template, or a link in a result.
        """
        result = await request(lambda connection: connection.client.read_resource(uri))
        return [block for item in result.contents for block in resource_blocks(item)] or None

    return [list_resources, read_resource]
