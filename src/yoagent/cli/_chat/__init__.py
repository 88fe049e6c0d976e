"""The conversation in a terminal. Only this package needs the `cli` extra."""

import asyncio
import logging
import re
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.text import Text

from yoagent import ConfigError, Event, RunContext, UserMessage
from yoagent.cli._attachments import attachments
from yoagent.cli._chat import _cards
from yoagent.cli._chat._commands import is_command, run_command
from yoagent.cli._chat._editor import InputEditor
from yoagent.cli._chat._meter import Meter
from yoagent.cli._chat._own_command import run_own_command
from yoagent.cli._chat._screen import Frame, Screen
from yoagent.cli._chat._transcript import Transcript
from yoagent.cli._conversation import Conversation
from yoagent.cli._files import with_tilde
from yoagent.cli._mcp._prompts import PromptCommand
from yoagent.cli._messages import is_prompt
from yoagent.cli._one_shot import why_incomplete
from yoagent.cli._permissions import Question
from yoagent.cli._terminal import counted, explain, printable

_REACTION_SECONDS = 0.3  # a line begun sooner than this was not meant for the question


class Chat:
    """The terminal's front end. It is also an extension, which shows each event of a run."""

    def __init__(self, conversation: Conversation) -> None:
        config = conversation.settings.config
        self.conversation = conversation
        self.transcript, self.meter = Transcript(), Meter(conversation)
        self.editor = InputEditor(
            submit=self._submit,
            stop=self._stop,
            expand=self.transcript.show_whole_output,
            save=bool(config.save),
        )
        self.editor.completions.prompts = conversation.toolbox.mcp.prompts
        self.editor.completions.skills = conversation.toolbox.skills.descriptions
        self.screen = Screen(self.editor.buffer, self.editor.keys, self._draw)
        self._work: asyncio.Task[None] | None = None
        self._queued: list[UserMessage] = []  # sent, but not yet in the history
        self._steerable = False
        self._answer: asyncio.Future[str] | None = None
        self._choices: tuple[Question, int] | None = None  # and how many of its rows scrolled off
        conversation.extensions += [self.meter, self]
        conversation.permissions.ask = self._ask

    async def run(self) -> None:
        if user := self.conversation.toolbox.mcp.user:
            user.ask, user.tell = self._ask_for_server, self._tell_for_server
        self._greet()
        root = logging.getLogger()
        handlers, root.handlers = root.handlers, [_WarningHandler(self)]
        try:
            with suppress(EOFError):  # the terminal was closed
                await self.screen.app.run_async(set_exception_handler=False)
        finally:
            if (work := self._work) and self._stop():
                await work
            root.handlers = handlers
        await self.conversation.save_choices()
        if session := self.conversation.session:
            self.transcript.say(f"To go on: yoagent --resume {session.path.stem}")
        print(*self.transcript.finished, sep="\n")

    def start(self, activity: str, work: Callable[[], Awaitable[None]] | None = None) -> None:
        """Begin `work` in the background, shown as `activity`. Queued prompts run after it."""
        self.require_idle()
        self.transcript.begin(activity)
        self._work = asyncio.create_task(self._run_until_idle(work))

    def require_idle(self) -> None:
        if self._work:
            raise ConfigError("That has to wait for the run. Esc stops it.")

    def on_event(self, ctx: RunContext, event: Event) -> None:
        if event.type == "message_end" and is_prompt(event.message):
            del self._queued[:1]
        self.transcript.on_event(event, ctx.tools, self.conversation.permissions.change)
        self.screen.app.invalidate()

    def _greet(self) -> None:
        conversation, folder = self.conversation, with_tilde(Path.cwd())
        toolbox = conversation.toolbox
        facts = [counted(len(toolbox.offered + toolbox.deferred), "tool")]
        if skills := toolbox.skills.descriptions:
            facts.append(counted(len(skills), "skill"))
        facts += sorted({file.name for file in conversation.instructions})
        facts.append(f"{toolbox.workspace.sandbox or 'no'} sandbox")
        if not conversation.settings.config.save:
            facts.append("not saved")
        title = _cards.row(("yoagent", "bold"), (folder, ""), lead=Text("◆ ", "cyan"))
        self.transcript.show(["", *title, *_cards.row((" · ".join([*facts, "/help"]), "dim"))])
        self.transcript.replay(conversation.agent.messages)

    def _draw(self, room: int) -> Frame:
        live = self.transcript.live(room, self._queued, asking=bool(self._answer))
        hint = "Type to steer, Esc to stop" if self._work else "Ask anything, @ for files"
        if self._answer:
            live += _cards.choices_card(*self._choices) if self._choices else []
            hint = "Type your answer, then Enter"
        if self.editor.about_to_quit:
            hint = "Press Ctrl-C again to quit"
        finished, self.transcript.finished = self.transcript.finished, []
        return Frame(finished, live, self.meter.status(), hint)

    def _submit(self, text: str) -> None:
        """Act on a line that was entered: an answer, a command or a prompt."""
        prompt = self.conversation.toolbox.mcp.prompts.get(text.split()[0])
        is_slash = prompt or is_command(text)
        is_shell = text.startswith("!") and len(text) > 1
        is_answer = not (self.editor.typed_ahead or is_slash or is_shell)
        if self._answer and not self._answer.done() and is_answer:
            self._answer.set_result(text)
            return
        try:
            self.editor.remember(text)
            if prompt:
                self._send_prompt(prompt, text.removeprefix(prompt.name))
            elif named := re.match(r"\s*/skill\s+(\S+)", text):
                skill = self.conversation.toolbox.skills.attachment(named[1])
                self._send(self.conversation.message([text, skill, *attachments(text)]))
            elif is_slash:
                self.transcript.show(_cards.prompt_card(UserMessage(text)))
                run_command(self, text)
                self.meter.measure()
            elif is_shell:
                self.start(
                    "Running", lambda: run_own_command(self.conversation, self.transcript, text[1:])
                )
            else:
                self._send(self.conversation.message([text, *attachments(text)]))
        except Exception as error:
            self.transcript.warn(explain(error), "red")
            self.editor.put_back("" if is_slash else text)

    def _send(self, message: UserMessage) -> None:
        if self._steerable:
            self.conversation.agent.steer([message])
        self._queued.append(message)
        if not self._work:
            self.start("Working")

    def _send_prompt(self, command: PromptCommand, typed: str) -> None:
        arguments = command.arguments(typed)

        async def fetch() -> None:
            self._queued.insert(0, self.conversation.message(await command.content(arguments)))

        self.start("Working", fetch)

    async def _run_until_idle(self, work: Callable[[], Awaitable[None]] | None) -> None:
        """Do the work, then run the queued prompts. Any that are left go back to the input."""
        ticking = asyncio.create_task(self._tick())
        try:
            if work:
                await work()
            while self._queued:
                self._steerable = True
                result = await self.conversation.run(*self._queued)
                if problem := why_incomplete(result):
                    self.transcript.warn(problem)
        except asyncio.CancelledError:
            self.transcript.end()
            self.transcript.warn("Stopped.")
        except Exception as error:
            self.transcript.end()
            self.transcript.warn(explain(error), "red")
        ticking.cancel()
        self.transcript.end()
        if self._queued:
            self.editor.put_back(*(message.text for message in self._queued))
        self._work, self._queued, self._steerable = None, [], False
        self.screen.app.invalidate()

    async def _tick(self) -> None:
        """Redraw now and then, so that the spinner turns."""
        while True:
            await asyncio.sleep(1 / 6)
            if not self._answer:
                self.screen.app.invalidate()

    def _stop(self) -> bool:
        """Cancel the work, and return whether there was any."""
        if work := self._work:
            # Not at once: a task that is cancelled before it starts never cleans up.
            work.get_loop().call_soon(work.cancel)
        return bool(work)

    async def _ask(self, question: Question) -> str:
        rows = self.transcript.preview(question) + len(_cards.choices_card(question, 0)) + 4
        self.screen.ring()
        answer = await self._expect_answer()
        self._choices = question, rows - shutil.get_terminal_size().lines
        try:
            return await answer
        finally:
            self._answer = None

    async def _ask_for_server(self, context: str, question: str) -> str | None:
        """Put an MCP server's question. None between runs, when no call can have caused it."""
        if not (work := self._work):
            return None
        self.transcript.say(f"{context}\n{question}", "yellow")
        answer = await self._expect_answer()
        self._choices = None
        try:  # the question is not part of the run's task, so a stop does not cancel it
            either: list[asyncio.Future[Any]] = [answer, work]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._answer = None
        if not answer.done():
            return None
        self.transcript.show(_cards.row((answer.result(), "bold")))
        return answer.result()

    async def _expect_answer(self) -> asyncio.Future[str]:
        """Give the user time to see a question, then return the future that gets their answer."""
        self.screen.app.invalidate()
        await asyncio.sleep(_REACTION_SECONDS)
        self.editor.typed_ahead = bool(self.editor.buffer.text)
        self._answer = asyncio.get_running_loop().create_future()
        self.screen.app.invalidate()
        return self._answer

    def _tell_for_server(self, text: str) -> None:
        self.transcript.show(["", printable(text)])  # not wrapped, so that a link stays whole
        self.screen.app.invalidate()


class _WarningHandler(logging.Handler):
    """Shows log records in the transcript, since stderr would garble the screen."""

    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self._chat, self._loop = chat, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._chat.transcript.warn, record.getMessage())
        self._chat.screen.app.invalidate()
