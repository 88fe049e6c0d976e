"""The person at the editor, and the questions for them that are not about a call."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

from acp import schema

from yoagent import ConfigError, ToolCall
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._transcript import Transcript
from yoagent.cli._acp._wire import Json
from yoagent.cli._mcp._user import Reply, login_notice, open_browser
from yoagent.toolkits import Elicitation

_YES_OR_NO = [
    {"optionId": "y", "name": "Yes", "kind": "allow_once"},
    {"optionId": "n", "name": "No", "kind": "reject_once"},
]
_URL_PUNCTUATION = "%/:=&?#+!$,;'@()*[]"


class EditorUser:
    """Can be asked only during a turn, outside which an editor may drop a question."""

    def __init__(self, editor: Editor, dialogs: schema.ElicitationCapabilities | None) -> None:
        self.editor, self.transcript = editor, Transcript(editor)
        self._dialogs = dialogs or schema.ElicitationCapabilities()
        self._is_present = False
        self._waiting: set[asyncio.Task[Json]] = set()

    @property
    def has_dialogs(self) -> bool:
        """Whether the editor can put an MCP server's questions."""
        return bool(self._dialogs.form or self._dialogs.url)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Questions that are still open when it ends are withdrawn."""
        self._is_present = True
        try:
            yield
        finally:
            self._is_present = False
            for request in self._waiting:
                request.cancel()

    async def confirm(self, context: str, question: str) -> bool:
        """It is put as a permission request, which every editor can show."""
        call = ToolCall(os.urandom(8).hex(), question, {})
        shown = self.transcript.own_question(call, context)
        reply = await self._ask("session/request_permission", toolCall=shown, options=_YES_OR_NO)
        is_agreed: bool = reply.get("outcome", {}).get("optionId") == "y"
        self.transcript.end_call(call.id, is_error=not is_agreed)
        return is_agreed

    async def offer_login(self, address: str) -> None:
        if not self._is_present:
            raise ConfigError("You have not been asked yet.")
        if not await self.confirm(login_notice(address), "Log in now?"):
            raise ConfigError("You put that off.")
        self.transcript.say(f"To log in, open <{quote(address, safe=_URL_PUNCTUATION)}>")
        open_browser(address)

    async def answer(self, question: Elicitation) -> Reply:
        params = self._dialog_for(question)
        if params is None:
            self.editor.notes.append(
                f"The MCP server {question.server} asked something that this editor cannot show."
            )
            return "decline"
        message = f"The MCP server {question.server} asks: {question.message}"
        reply = await self._ask("elicitation/create", message=message, **params)
        if reply.get("action") == "accept":
            return reply.get("content") or {}
        return "decline" if reply.get("action") == "decline" else "cancel"

    def _dialog_for(self, question: Elicitation) -> Json | None:
        if question.url is None:
            form = {"type": "object", "properties": question.fields, "required": question.required}
            return {"mode": "form", "requestedSchema": form} if self._dialogs.form else None
        is_page = urlsplit(question.url).scheme in ("http", "https")  # another may start a program
        if is_page and self._dialogs.url:
            return {"mode": "url", "url": question.url, "elicitationId": os.urandom(8).hex()}
        return None

    async def _ask(self, method: str, **params: object) -> Json:
        """The editor's reply, which is empty if the turn is over first."""
        if not self._is_present:
            return {}
        # A server may ask from a task of its own, which stopping the run does not reach.
        request = asyncio.create_task(self.editor.request(method, **params))
        self._waiting.add(request)
        try:
            await asyncio.wait([request])
        finally:
            self._waiting.remove(request)
            request.cancel()
        return {} if request.cancelled() else request.result() or {}
