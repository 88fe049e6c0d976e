"""One request and its bounded reply."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from yoagent._support.http import origin_of, read_at_most
from yoagent.transport import Request, Transport

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


async def exchange(transport: Transport, request: Request, limit: int) -> Reply:
    response = await transport.send(request)
    try:
        return Reply(response.status, response.headers, await read_at_most(response, limit))
    finally:
        response.close()


def shown_url(url: str) -> str:
    """Without the user and the query, which may hold keys."""
    return origin_of(url) + urlsplit(url).path
