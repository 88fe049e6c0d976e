"""`chat_app`: the routes."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from yoagent import Agent, AgentSpec, ConfigError, SessionError
from yoagent._support import jsonio
from yoagent._support.awaitables import resolved
from yoagent.stores import ChatInfo, Store
from yoagent.web._ag_ui import AgUiWriter
from yoagent.web._ag_ui_messages import messages_before_answer
from yoagent.web._ag_ui_request import read_ag_ui
from yoagent.web._ai_sdk import AiSdkWriter
from yoagent.web._ai_sdk_messages import ui_messages
from yoagent.web._ai_sdk_request import read_ai_sdk
from yoagent.web._chats import Chats
from yoagent.web._encoders import can_erase
from yoagent.web._exchanges import exchanges_in
from yoagent.web._feed import Feed, FeedResponse
from yoagent.web._options import Caller, ChatLimits
from yoagent.web._plan import Plan
from yoagent.web._requests import ChatId, Refusal, Submission, decode, invalid
from yoagent.web._sse import Json

Authenticate: TypeAlias = Callable[[Request], Caller | Awaitable[Caller | None] | None]
_Handler: TypeAlias = Callable[[Request, Caller], Awaitable[Response]]

_NO_SUCH_CHAT = "There is no such chat."

logger = logging.getLogger("yoagent")


def chat_app(
    spec: AgentSpec,
    *,
    store: Store,
    authenticate: Authenticate,
    limits: ChatLimits | None = None,
    ai_sdk_version: Literal[6, 7] = 7,
    debug: bool = False,
) -> Starlette:
    """An ASGI application that serves an agent to the Vercel AI SDK and to AG-UI clients.

    Run it with any ASGI server, or mount it in FastAPI or Starlette. Any number of workers may
    share one store.

    Args:
        store: A `SqliteStore` or a `PostgresStore`.
        authenticate: Given each Starlette request, sync or async. It returns the `Caller`, or
            None for a 401.
        ai_sdk_version: The major version of your `ai` package. 6 cannot erase a failed attempt,
            so it gets each reply when that is whole. A request's `X-AI-SDK-Version` overrules it.
        debug: Also send clients each reply's tokens, cost and time, and the words of errors.
    """
    if not isinstance(spec, AgentSpec):
        raise ConfigError(f"chat_app takes an AgentSpec, such as `agent.spec`, not {spec!r:.80}.")
    if not isinstance(store, Store):
        raise ConfigError(f"`store` is a SqliteStore or a PostgresStore, not {store!r:.80}.")
    if not callable(authenticate):
        raise ConfigError("`authenticate` is a function of the request that returns a Caller.")
    _ = spec.team  # bad hand-offs are refused now, and not at the first request
    limits = limits or ChatLimits()
    chats = Chats(spec, store, limits, debug=debug)
    api = _Api(chats, store, limits, erases=can_erase(ai_sdk_version), debug=debug)

    def route(method: str, path: str, handler: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            return await _respond(request, authenticate, handler)

        return Route(path, endpoint, methods=[method], name=handler.__name__)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await chats.stop_all()

    routes = [
        route("POST", "/ai-sdk", api.post_ai_sdk),
        route("GET", "/ai-sdk/{id}/stream", api.join_ai_sdk),
        route("POST", "/ag-ui", api.post_ag_ui),
        route("GET", "/chats", api.list_chats),
        route("GET", "/chats/{id}", api.get_chat),
        route("PATCH", "/chats/{id}", api.rename_chat),
        route("DELETE", "/chats/{id}", api.delete_chat),
        route("POST", "/chats/{id}/stop", api.stop_chat),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


async def _respond(request: Request, authenticate: Authenticate, handler: _Handler) -> Response:
    try:
        caller = await resolved(authenticate(request))
        if caller is None:
            raise Refusal(401, "You are not signed in.")
        if not isinstance(caller, Caller):
            raise ConfigError(f"authenticate must return a Caller or None, not a {type(caller)}.")
        return await handler(request, caller)
    except Refusal as refusal:
        return _json({"error": str(refusal)}, refusal.status)
    except ClientDisconnect:
        return Response(status_code=400)
    except SessionError as error:
        logger.error("A chat request failed. %s", error)
        return _json({"error": "Chats are not available just now. Try again."}, 503)


class _Page(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class _Renaming(Struct):
    title: Annotated[str, Meta(min_length=1, max_length=200)]


class _Api:
    def __init__(
        self, chats: Chats, store: Store, limits: ChatLimits, *, erases: bool, debug: bool
    ) -> None:
        self._chats, self._store, self._limits = chats, store, limits
        self._erases, self._debug = erases, debug

    async def post_ai_sdk(self, request: Request, caller: Caller) -> Response:
        submission = read_ai_sdk(await self._body(request), self._limits)
        _check_content_type(request)
        erases = self._can_erase(request)

        def new_writer(_: Agent[Any], plan: Plan) -> AiSdkWriter:
            is_half = submission.has_half_reply and not plan.decisions
            return AiSdkWriter(can_erase=erases, decided=plan.decisions, has_half_reply=is_half)

        return await self._chats.submit(caller, submission, new_writer)

    async def join_ai_sdk(self, request: Request, caller: Caller) -> Response:
        chat_id, erases = _chat_id(request), self._can_erase(request)
        if not (run_id := await self._chats.running(caller, chat_id)):
            return Response(status_code=204, headers={"cache-control": "no-store"})
        return self._chats.join(caller, chat_id, run_id, AiSdkWriter(can_erase=erases))

    async def post_ag_ui(self, request: Request, caller: Caller) -> Response:
        submission, only_joins = read_ag_ui(await self._body(request), self._limits)
        _check_content_type(request)
        if only_joins:
            return await self._join_ag_ui(caller, submission)

        def new_writer(agent: Agent[Any], plan: Plan) -> AgUiWriter:
            def earlier() -> list[Json]:
                return messages_before_answer(agent, plan.exchanges, debug=self._debug)

            ids = submission.chat_id, submission.run_id or ""
            return AgUiWriter(*ids, earlier, decided=plan.decisions)

        return await self._chats.submit(caller, submission, new_writer)

    async def _join_ag_ui(self, caller: Caller, submission: Submission) -> Response:
        chat_id = submission.chat_id
        run_id = await self._chats.running(caller, chat_id)
        agent = await self._chats.load(caller, chat_id)
        earlier = messages_before_answer(agent, exchanges_in(agent.messages), debug=self._debug)
        ids = chat_id, submission.run_id or ""
        writer = AgUiWriter(*ids, lambda: earlier, starts_with_snapshot=True)
        if run_id:
            return self._chats.join(caller, chat_id, run_id, writer)
        return FeedResponse(Feed(self._chats.last_answer(agent)), writer)

    async def list_chats(self, request: Request, caller: Caller) -> Response:
        try:
            page = msgspec.convert(dict(request.query_params), _Page, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(400, f"The query is not valid: {error}.") from None
        listed = await self._store.chats(owner=caller.id, limit=page.limit, offset=page.offset)
        return _json([_summary(chat) for chat in listed])

    async def get_chat(self, request: Request, caller: Caller) -> Response:
        chat_id = _chat_id(request)
        # Asked first: a run that ends meanwhile is then whole in the messages.
        is_running = bool(await self._chats.running(caller, chat_id))
        info = await self._existing(caller, chat_id)
        agent = await self._chats.load(caller, chat_id)
        messages = ui_messages(agent, debug=self._debug, is_running=is_running)
        return _json(_summary(info) | {"running": is_running, "messages": messages})

    async def rename_chat(self, request: Request, caller: Caller) -> Response:
        title = decode(await self._body(request), _Renaming).title
        if not await self._store.set_title(_chat_id(request), title, owner=caller.id):
            raise Refusal(404, _NO_SUCH_CHAT)
        return Response(status_code=204)

    async def delete_chat(self, request: Request, caller: Caller) -> Response:
        if not await self._chats.delete(caller, _chat_id(request)):
            raise Refusal(404, _NO_SUCH_CHAT)
        return Response(status_code=204)

    async def stop_chat(self, request: Request, caller: Caller) -> Response:
        chat_id = _chat_id(request)
        was_running = await self._chats.stop(caller, chat_id)
        if not was_running:
            await self._existing(caller, chat_id)
        return _json({"stopped": was_running})

    def _can_erase(self, request: Request) -> bool:
        """The AI SDK's majors send the same requests, so only the page can say which it has."""
        version = request.headers.get("x-ai-sdk-version")
        if version is None:
            return self._erases
        if version not in ("6", "7"):
            raise invalid("X-AI-SDK-Version", "expected 6 or 7")
        return can_erase(int(version))

    async def _existing(self, caller: Caller, chat_id: str) -> ChatInfo:
        if info := await self._store.chat(chat_id, owner=caller.id):
            return info
        raise Refusal(404, _NO_SUCH_CHAT)

    async def _body(self, request: Request) -> bytes:
        most = self._limits.max_body_bytes
        too_large = Refusal(413, f"The body is larger than {most} bytes.")
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > most:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
        return bytes(body)


def _check_content_type(request: Request) -> None:
    """Another site's form can post with the caller's cookies, but not with this type."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise Refusal(415, "The header `Content-Type` must be application/json.")


def _chat_id(request: Request) -> str:
    try:
        chat_id: str = msgspec.convert(request.path_params["id"], ChatId)
    except msgspec.ValidationError as error:
        raise invalid("id", str(error)) from None
    return chat_id


def _summary(chat: ChatInfo) -> Json:
    times = {"createdAt": chat.created_at, "updatedAt": chat.updated_at}
    return {"id": chat.id, "title": chat.title} | times


def _json(value: object, status: int = 200) -> Response:
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return Response(jsonio.encode(value), status, headers, media_type="application/json")
