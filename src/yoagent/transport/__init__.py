"""HTTP, behind one method. The only place where sockets to models are opened."""

from yoagent._support import platforms
from yoagent.transport._aiohttp import AiohttpTransport
from yoagent.transport._base import Request, Response, Transport

__all__ = ["AiohttpTransport", "Request", "Response", "Transport", "default_transport"]


def default_transport() -> Transport:
    """The transport for this platform. All that it returns share their connections."""
    if platforms.is_webassembly():
        from yoagent.transport._fetch import FetchTransport

        return FetchTransport()
    return AiohttpTransport()
