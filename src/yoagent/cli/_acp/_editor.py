"""The editor, as one conversation sees it: it shows updates, answers questions and holds files."""

import asyncio
import errno
import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp import RequestError, schema
from acp.connection import Connection

from yoagent._support import platforms
from yoagent.cli._acp._wire import NOT_FOUND, Json, Wire

_FILE_SECONDS = 30


class Editor:
    """`roots` are the conversation's folder and then any others that the editor has open.

    They are as the editor spells them, which may be through a link.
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

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session_id, "update": {"sessionUpdate": kind, **fields}}
        self._wire.post({"method": "session/update", "params": params})

    async def request(self, method: str, **params: Any) -> Any:
        return await self._connection.send_request(method, {"sessionId": self.session_id, **params})

    async def choose(self, call: Json, options: Sequence[Json]) -> str | None:
        """The id of the option that the user picked. None if the turn is cancelled."""
        try:
            reply = await self.request("session/request_permission", toolCall=call, options=options)
        except ConnectionError:
            return None
        outcome = schema.RequestPermissionResponse.model_validate(reply).outcome
        return outcome.option_id if outcome.outcome == "selected" else None

    def name_of(self, path: str | Path) -> str:
        """The absolute path by which the editor knows a file."""
        file = Path(os.path.normpath(self.folder / os.path.expanduser(str(path).replace("\0", ""))))
        for folder in (self.folder, *self.other_folders):
            if file.is_relative_to(folder):
                return str(self._spellings[folder] / _in_true_case(file).relative_to(folder))
        return str(file)


def _in_true_case(file: Path) -> Path:
    """On Windows, as the disk spells it. An editor may take other capitals for another file."""
    real = Path(os.path.realpath(file)) if platforms.is_windows() else file
    return real if real == file else file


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
