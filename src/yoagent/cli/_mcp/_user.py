"""What MCP servers need from the person at the terminal: logins, and answers to questions."""

import asyncio
import os
import sys
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qs, urlsplit

from yoagent import ConfigError
from yoagent._support.secrets import public_url
from yoagent.cli._mcp._forms import describe, parse_answer
from yoagent.cli._terminal import note, one_line
from yoagent.cli._tty import is_yes

if TYPE_CHECKING:
    from yoagent.toolkits import Elicitation

Ask = Callable[[str, str], Awaitable[str | None]]
"""Shows a text and asks a question about it. Returns the line typed, or None if nobody is there."""
Reply = dict[str, object] | Literal["decline", "cancel"]


class User:
    """The person at the terminal. A front end may replace `ask` and `tell` with its own."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        self.tell: Callable[[str], None] = note
        self._question_lock = asyncio.Lock()  # several servers may ask at once

    async def offer_login(self, address: str) -> None:
        async with self._question_lock:
            if not is_yes(await self.ask(login_notice(address), "Log in now? [y/N]")):
                raise ConfigError("You put that off.")
        self.show_login(address)

    def show_login(self, address: str) -> None:
        self.tell(f"To log in, open {address}")
        open_browser(address)

    async def answer(self, question: "Elicitation") -> Reply:
        quoted = "".join(f"\n  | {line}" for line in question.message.splitlines())
        context = f"The MCP server {question.server} asks:{quoted}"
        async with self._question_lock:
            if question.url:
                return await self._visit(context, question.url)
            offer = "Answer it? [y/N]" if question.fields else "Yes? [y/N]"
            answer = await self.ask(context, offer)
            return await self._fill_in(question) if is_yes(answer) else _refusal(answer)

    async def _visit(self, context: str, url: str) -> Reply:
        if not url.lower().startswith(("https://", "http://")):
            return "decline"  # another scheme could start a program
        question = f"Open this page of {urlsplit(url).hostname!a}? [y/N]"
        answer = await self.ask(f"{context}\n  {one_line(url)}", question)
        if not is_yes(answer):
            return _refusal(answer)
        open_browser(url)
        return {}

    async def _fill_in(self, question: "Elicitation") -> Reply:
        values: dict[str, object] = {}
        for name, field in question.fields.items():
            is_required, problem = name in question.required, ""
            while name not in values:
                line = await self.ask(problem + describe(name, field, is_required), "Answer:")
                if line is None:
                    return "cancel"
                try:
                    values[name] = parse_answer(line, field, is_required)
                except ValueError as error:
                    problem = f"{error}\n"
        if not values:
            return {}
        summary = "".join(f"\n  {name}: {value!r}" for name, value in values.items())
        answer = await self.ask(f"Your answers:{summary}", "Send them? [y/N]")
        return values if is_yes(answer) else _refusal(answer)


def login_notice(address: str) -> str:
    """Who wants the login at `address`, and where it is."""
    resource = parse_qs(urlsplit(address).query).get("resource", ["An MCP server"])[0]
    return one_line(f"{public_url(resource)} needs you to log in at {urlsplit(address).hostname}.")


def _refusal(line: str | None) -> Reply:
    return "cancel" if line is None else "decline"


def open_browser(url: str) -> None:
    """Open a page in the browser, if there is a desktop.

    On Linux with none, a text browser would take over the terminal.
    """
    has_desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if has_desktop or sys.platform != "linux":
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
