"""The editor, as one conversation sees it: it shows updates, answers questions and holds files."""

import asyncio
import errno
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.connection import Connection

from yoagent._support import platforms
from yoagent.cli._acp._wire import INTERNAL_ERROR, NOT_FOUND, Json, Wire

_FILE_SECONDS = 30
_TURN_IS_OVER = "the run was stopped before the editor answered"
_NOT_ASKED = "The editor could not put a question to you, so nothing was approved."


class Editor:
    """One conversation's connection to the editor.

    `roots` are the conversation's folder and then any others that the editor has open. They are
    as the editor spells them, which may be through a link.
    """

    def __init__(
        self, wire: Wire, connection: Connection, session_id: str, roots: Sequence[Path]
    ) -> None:
        self.session_id = session_id
        self.folder, *self.other_folders = (it.resolve() for it in roots)
        self.notes = deque[str]()
        """Warnings that wait for a turn, outside which an editor may drop text."""
        self._wire, self._connection = wire, connection
        self._spellings = {it.resolve(): it for it in reversed(roots)}
        self.is_in_turn = False
        self._waiting: set[asyncio.Task[Any]] = set()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Mark a prompt's turn. Requests that are still open at its end are withdrawn.

        Outside a turn, an editor may drop a request.
        """
        self.is_in_turn = True
        try:
            yield
        finally:
            self.is_in_turn = False
            for request in self._waiting:
                request.cancel()

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session_id, "update": {"sessionUpdate": kind, **fields}}
        self._wire.post({"method": "session/update", "params": params})

    async def request(self, method: str, **params: Any) -> Any:
        """Send the editor a request, and return its result.

        Raises `ConnectionError` if the turn ends, or the editor goes, before it answers.
        """
        if not self.is_in_turn:
            raise ConnectionError(_TURN_IS_OVER)
        # The caller may be a server's task or a tool's thread, which stopping a run does not reach.
        sending = self._connection.send_request(method, {"sessionId": self.session_id, **params})
        self._waiting.add(request := asyncio.create_task(sending))
        try:
            await asyncio.wait([request])
        finally:
            self._waiting.remove(request)
            request.cancel()
        if request.cancelled():
            raise ConnectionError(_TURN_IS_OVER)
        return request.result()

    async def ask(self, method: str, **params: Any) -> object:
        """Put a question to the user. One that is withdrawn counts as cancelled."""
        try:
            return await self.request(method, **params)
        except ConnectionError:
            return {"outcome": {"outcome": "cancelled"}}
        except RequestError as error:  # with its own code, it would read as our answer
            raise RequestError(INTERNAL_ERROR, f"{_NOT_ASKED} It said: {error}") from None

    async def choose(self, call: Json, options: Sequence[Json]) -> str | None:
        """The id of the option that the user picked. None if the turn is cancelled."""
        match await self.ask("session/request_permission", toolCall=call, options=options):
            case {"outcome": {"outcome": "selected", "optionId": str(choice)}}:
                return choice
            case {"outcome": {"outcome": "cancelled"}}:
                return None
        raise RequestError(INTERNAL_ERROR, f"{_NOT_ASKED} Its answer names no option.")

    def name_of(self, path: str | Path) -> str:
        """The absolute path by which the editor knows a file."""
        file = Path(os.path.normpath(self.folder / os.path.expanduser(str(path).replace("\0", ""))))
        for folder in (self.folder, *self.other_folders):
            if file.is_relative_to(folder):
                return str(self._spellings[folder] / _in_true_case(file).relative_to(folder))
        return str(file)


def _in_true_case(file: Path) -> Path:
    """`file` in the disk's letter case. On Windows, an editor may take another for a new file."""
    real = Path(os.path.realpath(file)) if platforms.is_windows() else file
    return real if real == file else file  # paths that differ only in case compare equal there


class EditorBuffers:
    """The editor's text of each file, for the file tools. They call from threads of their own."""

    def __init__(self, editor: Editor, *, can_write: bool) -> None:
        self._editor, self._can_write = editor, can_write
        self._loop = asyncio.get_running_loop()

    def read(self, file: Path) -> str | None:
        try:
            reply = self._request("fs/read_text_file", file)
        except FileNotFoundError:
            return None
        except OSError:
            if file.exists():
                raise
            return None  # not every editor has the right code for a missing file
        if not isinstance(reply, dict) or not isinstance(text := reply.get("content"), str):
            raise OSError("the editor sent no text")
        return text

    def write(self, file: Path, text: str) -> bool:
        if not self._can_write:
            return False
        try:
            self._request("fs/write_text_file", file, content=text)
        except FileNotFoundError:  # it is outside the editor's project
            return False
        return True

    def _request(self, method: str, file: Path, **params: str) -> object:
        request = self._editor.request(method, path=self._editor.name_of(file), **params)
        reply = asyncio.run_coroutine_threadsafe(request, self._loop)
        try:
            return reply.result(_FILE_SECONDS)
        except TimeoutError:
            reply.cancel()
            raise OSError(f"the editor did not answer in {_FILE_SECONDS} seconds") from None
        except RequestError as error:
            code = errno.ENOENT if error.code == NOT_FOUND else errno.EIO
            raise OSError(code, f"the editor said: {error}") from None
