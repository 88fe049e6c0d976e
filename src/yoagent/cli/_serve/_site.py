"""The page and its `chat_app`, closed to other sites and to the machine's other users.

Every request for data needs the token that was printed, in a header. A cookie would not do: a
browser sends it to every port of the host, and with other sites' requests.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from yoagent import Agent, Tool
from yoagent.stores import Store
from yoagent.web import Caller, chat_app

_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_PAGE_HEADERS = {
    # The page builds no markup from text. Should that ever slip, the browser refuses it too.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cache-control": "no-cache",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
}


def local_site(agent: Agent[Any], *, store: Store, token: str, owner: str) -> Starlette:
    spec = agent.spec

    def authenticate(request: Request) -> Caller | None:
        given = request.headers.get("authorization", "").encode()
        is_right = secrets.compare_digest(given, f"Bearer {token}".encode())
        return Caller(owner, agent.deps) if is_right else None

    async def about(request: Request) -> Response:
        if authenticate(request) is None:
            return JSONResponse({"error": "You are not signed in."}, 401)
        return JSONResponse(
            {
                "name": spec.name,
                "description": spec.description,
                "model": f"{spec.model.provider}:{spec.model.id}",
                "tools": [item.name for item in spec.tools if isinstance(item, Tool)],
            }
        )

    chats = chat_app(spec, store=store, authenticate=authenticate, debug=True)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with chats.router.lifespan_context(chats):  # which a mount does not run
            yield

    return Starlette(
        routes=[*_page_routes(), Route("/about", about), Mount("/", chats)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
        lifespan=lifespan,
    )


def _page_routes() -> list[Route]:
    routes = []
    for file in files(__package__).joinpath("page").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            response = Response(file.read_bytes(), headers=_PAGE_HEADERS, media_type=media_type)
            routes.append(Route(path, response, methods=["GET"]))
    return routes
