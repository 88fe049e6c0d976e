"""JSON-RPC messages, one a line, on what were stdin and stdout.

The SDK's own transport shares stdout with `print`, and leaves some malformed requests unanswered.
"""

import asyncio
import os
import queue
import re
import sys
import threading
from contextlib import suppress
from typing import Any, TypeAlias

from yoagent._support import jsonio

Json: TypeAlias = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS = -32700, -32600, -32602
INTERNAL_ERROR, NOT_FOUND = -32603, -32002

_MAX_LINE_BYTES = 64 * 2**20
_FLUSH_SECONDS = 2
_TOO_LONG = "The message is over 64 MiB. Attach less."
_NOT_JSON = "The line is not JSON. Send one message a line."
_NOT_AN_OBJECT = "Send one object, whose id is a string or integer."


class Wire:
    """The transport that the SDK is given.

    Once one is made, other code prints to stderr and reads an empty stdin.
    """

    def __init__(self) -> None:
        self.all_answered = asyncio.Event()
        self.all_answered.set()
        self._unanswered = 0
        self._pending_ids: set[object] = set()  # the ids of our requests that have had no answer
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[bytes] = asyncio.Queue()  # an empty line is the end
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        source, sink = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        # Threads work on pipes, sockets and files alike, and on every platform.
        self._writer = threading.Thread(target=self._write, args=(sink,), daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def post(self, message: Json) -> None:
        """Send without waiting. Messages leave in the order of these calls."""
        self._outgoing.put(jsonio.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def send(self, message: Json) -> None:
        self.post(message)
        if "method" not in message:
            self._unanswered -= 1
            if not self._unanswered:
                self.all_answered.set()
        elif "id" in message:
            self._pending_ids.add(message["id"])

    async def receive(self) -> Json | None:
        while line := await self._incoming.get():
            if line.strip() and (message := self._parse(line)):
                if "method" in message and "id" in message:
                    self._unanswered += 1
                    self.all_answered.clear()
                return message
        return None

    async def close(self) -> None:
        """Do nothing, though the SDK calls it. What is still queued leaves with `flush`."""

    def flush(self) -> None:
        self._outgoing.put(b"")
        self._writer.join(_FLUSH_SECONDS)

    def _parse(self, line: bytes) -> Json | None:
        """What the SDK should handle. None once the line has been answered with an error."""
        if len(line) > _MAX_LINE_BYTES:
            return self._fail_unreadable(line, INVALID_REQUEST, _TOO_LONG)
        try:
            message = jsonio.decode(line)
        except ValueError:
            return self._fail_unreadable(line, PARSE_ERROR, _NOT_JSON)
        if not (isinstance(message, dict) and _has_valid_id(message)):
            self._send_error(None, INVALID_REQUEST, _NOT_AN_OBJECT)
            return None
        if self._is_response(message):
            return self._response(message)
        if isinstance(message.get("method"), str):
            return message
        self._send_error(message.get("id"), INVALID_REQUEST, "A request needs a method's name.")
        return None

    def _fail_unreadable(self, line: bytes, code: int, reason: str) -> Json | None:
        """Fail the request that the line makes or answers, so that neither side waits for ever."""
        start = _envelope(line)
        if self._is_response(start):
            unread = f"something unreadable. {reason.partition('. ')[0]}"
            return self._response({"id": start.get("id"), "error": unread})
        self._send_error(start.get("id"), code, reason)
        return None

    def _is_response(self, message: Json) -> bool:
        if "method" in message:
            return False
        if "result" in message or "error" in message:
            return True
        return message.get("id") in self._pending_ids  # JavaScript leaves out an undefined result

    def _response(self, message: Json) -> Json:
        """A response with just one outcome. The SDK takes a null result for success."""
        self._pending_ids.discard(id := message.get("id"))
        if (error := message.get("error")) is None:
            return {"id": id, "result": message.get("result")}
        return {"id": id, "error": error if isinstance(error, dict) else {"message": str(error)}}

    def _send_error(self, id: object, code: int, reason: str) -> None:
        self.post({"id": id, "error": {"code": code, "message": reason}})

    def _read(self, source: int) -> None:
        with suppress(OSError), open(source, "rb") as stream:
            while line := stream.readline(_MAX_LINE_BYTES + 1):
                self._deliver(line)
                while line and not line.endswith(b"\n"):  # the rest of one that is too long
                    line = stream.readline(2**20)
        self._deliver(b"")

    def _write(self, sink: int) -> None:
        with suppress(OSError), open(sink, "wb") as stream:
            while line := self._outgoing.get():
                stream.write(line)
                stream.flush()
        self._deliver(b"")  # an editor that no longer reads has gone

    def _deliver(self, line: bytes) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)


def _has_valid_id(message: Json) -> bool:
    return type(message.get("id")) in (int, str, type(None))


def _envelope(line: bytes) -> Json:
    """The fields that come before the body of a message that cannot be read whole."""
    if start := re.match(rb'\s*\{.*?"(params|result)"\s*:', line[:1000]):
        with suppress(ValueError):
            fields: Json = jsonio.decode(start[0] + b"null}")
            return fields if _has_valid_id(fields) else {}
    return {}
