"""The two streams, for an application with routes of its own."""

import uuid
from typing import Any, Literal

from yoagent import Agent, ConfigError, Event, MessageEnd, UserMessage
from yoagent.runtime import Decisions
from yoagent.web._ag_ui import AgUiWriter
from yoagent.web._ag_ui_messages import messages_before_answer
from yoagent.web._ai_sdk import AiSdkWriter
from yoagent.web._exchanges import exchanges_in, next_exchange
from yoagent.web._presenter import Presenter
from yoagent.web._sse import Json, Writer
from yoagent.web._updates import Begin


def can_erase(ai_sdk_version: int) -> bool:
    if ai_sdk_version not in (6, 7):
        raise ConfigError(f"The AI SDK's major version is 6 or 7, not {ai_sdk_version!r}.")
    return ai_sdk_version == 7


class _Encoder:
    def __init__(
        self,
        agent: Agent[Any],
        writer: Writer,
        *,
        message_id: str | None,
        decisions: Decisions | None,
        output: object,
        debug: bool,
    ) -> None:
        self.headers = dict(writer.headers)
        """For the response."""
        self._writer = writer
        self._exchanges = exchanges_in(agent.messages)
        if not (decisions and self._exchanges):
            self._exchanges.append(next_exchange(agent.messages, UserMessage(())))
        self._presenter = Presenter(agent, self._exchanges[-1], debug=debug, output=output)
        known = self._presenter.replay()
        if message_id:
            known[0] = Begin(message_id)
        known += self._presenter.pending(decisions) if decisions else []
        self._opening = writer.begin(known) + writer.write(self._presenter.decided(decisions or {}))

    def encode(self, event: Event) -> bytes:
        """What to send for the run's next event. It is often empty."""
        exchange = self._exchanges[-1]
        message = event.message if isinstance(event, MessageEnd) else None
        if isinstance(message, UserMessage) and not exchange.prompt.content:
            exchange.prompt = message  # for a snapshot
        opening, self._opening = self._opening, b""
        return opening + self._writer.write(self._presenter.live(event))


class AiSdkEncoder(_Encoder):
    """One run's events as the Vercel AI SDK's UI message stream. Make it just before the run.

    Args:
        agent: The agent that will run. If it has a store, `await agent.load()` first.
        message_id: The id of the assistant message. With `decisions`, give the client's own.
        decisions: The same as the run's, if it goes on from a pause.
        output: The same as the run's, if it has one.
        version: The client's major version. 6 cannot erase, so it gets each reply when whole.
        debug: Also send each reply's tokens, cost and time, and the words of errors.
    """

    def __init__(
        self,
        agent: Agent[Any],
        *,
        message_id: str | None = None,
        decisions: Decisions | None = None,
        output: object = None,
        version: Literal[6, 7] = 7,
        debug: bool = False,
    ) -> None:
        writer = AiSdkWriter(can_erase=can_erase(version), decided=decisions or {})
        message_id = message_id or (None if decisions else uuid.uuid4().hex)
        super().__init__(
            agent, writer, message_id=message_id, decisions=decisions, output=output, debug=debug
        )


class AgUiEncoder(_Encoder):
    """One run's events as AG-UI events. Make it just before the run.

    Args:
        agent: The agent that will run. If it has a store, `await agent.load()` first.
        thread_id: The request's `threadId`.
        run_id: The request's `runId`.
        decisions: The same as the run's, if it goes on from a pause.
        output: The same as the run's, if it has one.
        debug: Also send each reply's tokens, cost and time, and the words of errors.
    """

    def __init__(
        self,
        agent: Agent[Any],
        *,
        thread_id: str,
        run_id: str,
        decisions: Decisions | None = None,
        output: object = None,
        debug: bool = False,
    ) -> None:
        def earlier() -> list[Json]:
            return messages_before_answer(agent, self._exchanges, debug=debug)

        writer = AgUiWriter(thread_id, run_id, earlier, decided=decisions or {})
        super().__init__(
            agent, writer, message_id=None, decisions=decisions, output=output, debug=debug
        )
