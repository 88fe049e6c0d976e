"""A server as a child process: one JSON message a line.

The SDK's own transport stops the process group only if its leader hangs, so the children of a
launcher outlive it. It also tells neither when nor why the process died.
"""

import asyncio
import json
import logging
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, Self

import anyio
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from yoagent._support import jsonio, platforms, processes, shells
from yoagent.toolkits._mcp._endpoints import Command

MAX_MESSAGE_BYTES = 64 * 2**20
_GRACE_SECONDS = 1.0
_LAST_WORDS_SECONDS = 0.25
_KEPT_BYTES = 16_000  # more than is shown, so that the cut falls in no secret that is shown
_SHOWN_CHARACTERS = 2000

logger = logging.getLogger("yoagent")


class ServerProcess(asyncio.SubprocessProtocol):
    """A server's process, and the stream by which the SDK writes to it.

    `on_end` is called once nothing more will come from it.
    """

    _process: asyncio.SubprocessTransport
    _stdin: Any

    def __init__(self, command: Command, on_end: Callable[[], None]) -> None:
        self._command, self._on_end = command, on_end
        self._line, self._stderr = bytearray(), bytearray()
        self._exited, self._finished = asyncio.Event(), asyncio.Event()
        self._fate = ""
        self.died = False
        """Whether it ended before we stopped it."""
        self._stopping = False
        self._kill: Callable[[], None] | None = None

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        command = self._command
        self._inbox, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
        env = get_default_environment() | platforms.named_as_inherited(command.env)
        with self._inbox, incoming, ExitStack() as confined:
            words, variables = shells.launch_program(
                [command.program, *command.args], env, command.cwd
            )
            if sandbox := command.sandbox:
                confined.enter_context(sandbox.placeholders())
                words = sandbox.wrap(words)
            with anyio.CancelScope(shield=True):  # a half-started process could not be stopped
                self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: self,
                    *words,
                    env=variables,
                    cwd=command.cwd,
                    **processes.group_leader(),
                )
                self._group = processes.ProcessGroup(self._process.get_pid())
                self._kill = self._group.kill
            self._stdin = self._process.get_pipe_transport(0)
            try:
                yield incoming, self
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop()

    def kill(self) -> None:
        """End it at once. It needs no event loop."""
        if self._kill:
            self._kill()

    def evidence(self) -> str:
        """What to add to an error."""
        program = self._command.program
        if " " in program and not os.path.exists(os.path.join(self._command.cwd or "", program)):
            return " Give the program and each argument as separate strings."
        stderr = self._command.redact(self._stderr.decode(errors="replace")).strip()
        tail = f" Its stderr ends:\n{stderr[-_SHOWN_CHARACTERS:]}" if stderr else ""
        return self._fate + tail

    async def send(self, item: SessionMessage, /) -> None:
        if self._stdin.is_closing():
            return  # the request fails when `_end` comes, with the server's last words
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._stdin.write(f"{line}\n".encode())

    async def aclose(self) -> None:
        pass  # `_stop` closes stdin

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._stderr += data
            del self._stderr[:-_KEPT_BYTES]
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._deliver((self._line + end).decode("utf-8-sig", "replace"))
            self._line.clear()
        self._line += rest
        if len(self._line) > MAX_MESSAGE_BYTES:
            self._line.clear()
            self._fate = f" It sent a message of over {MAX_MESSAGE_BYTES // 2**20} MiB."
            self._end()

    def _deliver(self, line: str) -> None:
        if (message := _parse(line)) is None:
            logger.debug("Skipped a line from %s that is no MCP message.", self._command)
            return
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._inbox.send_nowait(SessionMessage(message))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._end_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._end_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        self._finished.set()
        self._end_soon(0)

    def _end_soon(self, seconds: float = _LAST_WORDS_SECONDS) -> None:
        """The other pipes may have more to say, but a grandchild can hold them open for ever."""
        asyncio.get_running_loop().call_later(seconds, self._end)

    def _end(self) -> None:
        if self._stopping or self.died:
            return
        self.died = True
        if self._exited.is_set() and (code := self._process.get_returncode()) is not None:
            self._fate = (
                f" It exited with code {code}."
                if code >= 0
                else f" It was ended by signal {-code}."
            )
        self._inbox.close()
        self._on_end()

    async def _stop(self) -> None:
        """Close stdin, wait, TERM the group, wait, KILL it."""
        self._stopping = True
        try:
            self._stdin.close()
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._exited.wait()
            await self._group.stop(_GRACE_SECONDS)
        finally:
            self._group.kill()  # also if the first wait was cancelled
            self._kill = None  # the group's id may now be given to a stranger
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._exited.wait()
            self._process.close()
            with anyio.move_on_after(_LAST_WORDS_SECONDS):
                await self._finished.wait()


def _parse(line: str) -> JSONRPCMessage | None:
    """A malformed reply becomes an error for its request, which would otherwise wait in vain."""
    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(line)  # unlike the SDK's parser, it takes half of a cut emoji
        return jsonrpc_message_adapter.validate_json(jsonio.encode(data), by_name=False)
    match data:
        case {"jsonrpc": "2.0", "id": int() | str() as id, **rest} if "method" not in rest:
            error = ErrorData(code=PARSE_ERROR, message="Its reply is malformed")
            with suppress(ValueError):
                return JSONRPCError(jsonrpc="2.0", id=id, error=error)
    return None
