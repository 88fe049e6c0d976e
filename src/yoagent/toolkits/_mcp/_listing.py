"""Asks a server what it offers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from pydantic import ValidationError

from yoagent.toolkits._mcp._leniency import AS_SENT, Json

_MAX_PAGES = 1000


class Listing(NamedTuple):
    tools: list[Json]
    has_resources: bool
    instructions: str


async def fetch_listing(client: Client) -> Listing:
    offers, tools = client.server_capabilities, []
    try:  # asked even if not declared, which some servers forget
        tools = [tool.meta[AS_SENT] for tool in await all_pages(client.list_tools, "tools")]
    except MCPError as error:
        if offers.tools or error.code != types.METHOD_NOT_FOUND:
            raise
    has_resources = offers.resources is not None and await _has_resources(client)
    return Listing(tools, has_resources, (client.instructions or "").strip())


async def _has_resources(client: Client) -> bool:
    """Many servers declare resources and have none."""
    with suppress(MCPError, ValidationError):
        page = await client.list_resources()
        if page.resources or page.next_cursor:
            return True
    return bool(await _templates(client))


async def resource_page(client: Client, cursor: str | None) -> Json:
    """One page of resources, the first with all the templates."""
    page = await client.list_resources(cursor=cursor)
    found: Json = {"resources": [_summary(resource) for resource in page.resources]}
    if not cursor and (templates := await _templates(client)):
        found["templates"] = [_summary(template) for template in templates]
    return found | {"next_cursor": page.next_cursor} if page.next_cursor else found


async def _templates(client: Client) -> list[Any]:
    with suppress(MCPError, ValidationError):  # servers often lack this method
        return await all_pages(client.list_resource_templates, "resource_templates")
    return []


def _summary(item: types.Resource | types.ResourceTemplate) -> Json:
    fields = {"uri", "uri_template", "name", "description", "mime_type", "size"}
    return item.model_dump(mode="json", include=fields, exclude_none=True)


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await fetch(cursor=cursor)
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            return items
    raise ValueError(f"its list of {field} has over {_MAX_PAGES} pages")
