"""Answers the editor's requests, and keeps the conversations that it has open."""

import argparse
import asyncio
import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

from acp import PROTOCOL_VERSION, WIRE_VALIDATION_CONTEXT, RequestError, schema
from acp.connection import Connection, StreamDirection, StreamEvent
from pydantic import ValidationError

from yoagent import Agent, ConfigError, LimitError, Session
from yoagent.cli._acp._coding import CodingSession
from yoagent.cli._acp._content import prompt_content
from yoagent.cli._acp._editor import Editor, EditorBuffers
from yoagent.cli._acp._notes import collect_warnings
from yoagent.cli._acp._own_agent import OwnAgentSession
from yoagent.cli._acp._session import EditorSession
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._acp._wire import INTERNAL_ERROR, INVALID_PARAMS, NOT_FOUND, Json, Wire
from yoagent.cli._sessions import saved_in, sessions_folder
from yoagent.cli._terminal import explain

OpenRequest: TypeAlias = (
    schema.NewSessionRequest | schema.LoadSessionRequest | schema.ResumeSessionRequest
)
SetOptionRequest: TypeAlias = schema.SetSessionConfigOptionSelectRequest

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}},
}
_LAST_ANSWER_SECONDS = 2


class Server:
    """The agent's side of the protocol.

    With `own_agent`, conversations are with that agent, and not with the command's. If it is the
    error that kept the agent from loading, that error is the answer to opening one.
    """

    def __init__(
        self, wire: Wire, options: argparse.Namespace, own_agent: Agent[Any] | Exception | None
    ) -> None:
        self._wire, self._options, self._own_agent = wire, options, own_agent
        self._sessions_folder = sessions_folder()
        if own_agent:  # a folder of its own, so that no other agent takes up its conversations
            self._sessions_folder /= hashlib.sha256(os.fsencode(options.target)).hexdigest()[:16]
        self._client_capabilities = schema.ClientCapabilities()
        self._sessions: dict[str, EditorSession] = {}
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._load),
            "session/resume": (schema.ResumeSessionRequest, self._load),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/close": (schema.CloseSessionRequest, self._close),
            "session/prompt": (schema.PromptRequest, self._prompt),
            "session/cancel": (schema.CancelNotification, self._cancel),
            "session/set_mode": (schema.SetSessionModeRequest, self._set_mode),
            "session/set_config_option": (SetOptionRequest, self._set_option),
        }
        self._connection = Connection(self._handle, wire, observers=[self._after_sending])

    async def listen(self) -> None:
        """Returns when the editor has gone."""
        await asyncio.shield(self._connection.main_loop())  # or it swallows a cancellation

    async def close(self) -> None:
        """Abort every run, store it, and end the programs that were started."""
        for session in self._sessions.values():
            session.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wire.all_answered.wait(), _LAST_ANSWER_SECONDS)
        await self._connection.close()
        async with AsyncExitStack() as stack:  # one that fails does not keep the others open
            for session in self._sessions.values():
                stack.push_async_callback(session.close)

    async def _handle(self, method: str, params: object, is_notification: bool) -> Json | None:
        if method not in self._methods:
            if is_notification:
                return None
            raise RequestError.method_not_found(method)
        kind, handler = self._methods[method]
        try:
            request = kind.model_validate(params or {}, context=WIRE_VALIDATION_CONTEXT)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(str(it) for it in ("params", *fault["loc"]) if "[" not in str(it))
            raise RequestError(INVALID_PARAMS, f"{method}, {field}: {fault['msg']}.") from None
        try:
            return await handler(request)
        except RequestError:
            raise
        except Exception as error:  # an editor shows the message, and seldom the data
            # The command's flags cannot change the user's own agent, so the library's advice stays.
            is_advice = self._own_agent and isinstance(error, ConfigError | LimitError)
            message = str(error) if is_advice else explain(error)
            raise RequestError(INTERNAL_ERROR, message) from error

    def _after_sending(self, event: StreamEvent) -> None:
        """Offer a new session's commands once its id is sent. Any sooner, they are dropped."""
        if event.direction is StreamDirection.OUTGOING:
            result = event.message.get("result") or {}
            if session := self._sessions.get(result.get("sessionId", "")):
                session.offer_commands()

    async def _initialize(self, request: schema.InitializeRequest) -> Json:
        self._client_capabilities = request.client_capabilities or self._client_capabilities
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "yoagent", "version": version("yoagent")},
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
        }

    async def _new(self, request: schema.NewSessionRequest) -> Json:
        id = os.urandom(5).hex()
        session = await self._open(id, request)
        return {"sessionId": id, **session.controls()}

    async def _load(self, request: schema.LoadSessionRequest | schema.ResumeSessionRequest) -> Json:
        id = request.session_id
        _roots(request)  # refuse a bad folder before an open conversation is closed
        if re.fullmatch(r"\w{1,64}", id) and self._file(id).is_file():
            if earlier := self._sessions.pop(id, None):
                await earlier.close()
            await self._open(id, request)
        if (session := self._sessions.get(id)) is None:  # one that is not saved stays as it is
            raise RequestError(NOT_FOUND, f"No conversation is saved with the id {id!r}.")
        if isinstance(request, schema.LoadSessionRequest):
            session.transcript.replay(session.agent.messages)
        session.offer_commands()
        session.report_usage()
        return session.controls()

    async def _list(self, request: schema.ListSessionsRequest) -> Json:
        folder = Path(request.cwd).resolve() if request.cwd else None
        sessions = [
            {
                "sessionId": it.path.stem,
                "cwd": request.cwd or it.folder,
                "title": it.title or None,
                "updatedAt": datetime.fromtimestamp(it.path.stat().st_mtime, UTC).isoformat(),
            }
            for it in saved_in(self._sessions_folder, folder)
        ]
        return {"sessions": sessions}

    async def _close(self, request: schema.CloseSessionRequest) -> Json:
        session = self._session(request.session_id)
        del self._sessions[request.session_id]
        await session.close()
        return {}

    async def _prompt(self, request: schema.PromptRequest) -> Json:
        session = self._session(request.session_id)
        return {"stopReason": await session.prompt(prompt_content(request))}

    async def _cancel(self, request: schema.CancelNotification) -> Json:
        if session := self._sessions.get(request.session_id):
            session.cancel()
        return {}

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> Json:
        await self._session(request.session_id).set_option("mode", request.mode_id)
        return {}

    async def _set_option(self, request: SetOptionRequest) -> Json:
        session = self._session(request.session_id)
        await session.set_option(request.config_id, request.value)
        return {"configOptions": session.controls()["configOptions"]}

    def _session(self, id: str) -> EditorSession:
        if id not in self._sessions:
            raise RequestError(NOT_FOUND, f"No conversation is open with the id {id!r}. Load it.")
        return self._sessions[id]

    def _file(self, id: str) -> Path:
        return self._sessions_folder / f"{id}.jsonl"

    async def _open(self, id: str, request: OpenRequest) -> EditorSession:
        editor = Editor(self._wire, self._connection, id, _roots(request))
        collect_warnings(editor.notes)
        resources = AsyncExitStack()
        try:
            self._sessions[id] = await self._start(editor, resources, request)
        except BaseException:
            await resources.aclose()
            raise
        return self._sessions[id]

    async def _start(
        self, editor: Editor, resources: AsyncExitStack, request: OpenRequest
    ) -> EditorSession:
        if isinstance(self._own_agent, Exception):
            raise self._own_agent
        file, saved = self._file(editor.session_id), None
        if file.is_file():
            saved = resources.enter_context(Session.open(file, read_only=self._options.no_save))
        user = EditorUser(editor, self._client_capabilities.elicitation)
        servers = request.mcp_servers or ()
        if self._own_agent:
            return await OwnAgentSession.open(
                user, resources, self._own_agent, editors_servers=servers, saved=saved, save_as=file
            )
        buffers, files = None, self._client_capabilities.fs
        if files and files.read_text_file:  # writing to a buffer unread would lose unsaved work
            buffers = EditorBuffers(editor, can_write=bool(files.write_text_file))
        return await CodingSession.open(
            user,
            resources,
            self._options,
            editors_servers=servers,
            buffers=buffers,
            saved=saved,
            save_as=file,
        )


def _roots(request: OpenRequest) -> list[Path]:
    """The working folder, and then the editor's others."""
    names = [request.cwd, *(request.additional_directories or ())]
    for name in names:
        if not (os.path.isabs(name) and os.path.isdir(name)):
            raise RequestError(INVALID_PARAMS, f"Give a folder's absolute path, not {name!r}.")
    return list(map(Path, names))
