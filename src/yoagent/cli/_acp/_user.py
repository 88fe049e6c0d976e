"""The person at the editor, and the questions for them that are not about a call."""

import os
from collections.abc import Awaitable, Callable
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
    """The person at the editor. Outside a turn they cannot be asked: it may drop a question."""

    def __init__(self, editor: Editor, dialogs: schema.ElicitationCapabilities | None) -> None:
        self.editor, self.transcript = editor, Transcript(editor)
        self._dialogs = dialogs or schema.ElicitationCapabilities()

    @property
    def on_elicit(self) -> Callable[[Elicitation], Awaitable[Reply]] | None:
        """The handler for MCP servers' questions, or None if the editor cannot show any."""
        return self.answer if self._dialogs.form or self._dialogs.url else None

    async def confirm(self, context: str, question: str) -> bool:
        """Ask for a yes or no. It is put as a permission request, which every editor can show."""
        call = ToolCall(os.urandom(8).hex(), question, {})
        shown = self.transcript.own_question(call, context)
        is_agreed = await self.editor.choose(shown, _YES_OR_NO) == "y"
        self.transcript.end_call(call.id, is_error=not is_agreed)
        return is_agreed

    async def offer_login(self, address: str) -> None:
        if not self.editor.is_in_turn:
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
        match await self.editor.ask("elicitation/create", message=message, **params):
            case {"action": "accept", "content": dict(values)}:
                return values
            case {"action": "accept"}:
                return {}
            case {"action": "decline"}:
                return "decline"
        return "cancel"

    def _dialog_for(self, question: Elicitation) -> Json | None:
        if question.url is None:
            form = {"type": "object", "properties": question.fields, "required": question.required}
            return {"mode": "form", "requestedSchema": form} if self._dialogs.form else None
        # A URL with any other scheme may start a program.
        is_page = urlsplit(question.url).scheme in ("http", "https")
        if is_page and self._dialogs.url:
            return {"mode": "url", "url": question.url, "elicitationId": os.urandom(8).hex()}
        return None
