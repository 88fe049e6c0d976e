"""One run of this worker: an agent's events, going into a feed."""

import asyncio
import logging
import time
from typing import Any

from yoagent import (
    Agent,
    AgentEnd,
    CancellationToken,
    Event,
    LoopConfig,
    SessionError,
    StopReason,
    YoagentError,
    agent_loop,
)
from yoagent._support import jsonio
from yoagent.web._exchanges import ChatSession, Ending
from yoagent.web._feed import Feed
from yoagent.web._plan import Plan
from yoagent.web._presenter import Presenter
from yoagent.web._updates import Update

logger = logging.getLogger("yoagent")


class LocalRun:
    """Its feed starts with what is stored of the answer, so that a new reader gets all of it."""

    def __init__(
        self, id: str, agent: Agent[Any], session: ChatSession, plan: Plan, *, debug: bool
    ) -> None:
        self.id = id
        self.started_at = time.monotonic()
        self.published = 0
        """How many of the feed's updates are in the store."""
        self.is_followed = False
        """Whether another worker has ever followed it."""
        self.task: asyncio.Task[None]
        self._agent, self._session, self._plan, self._debug = agent, session, plan, debug
        self._cancel = CancellationToken()
        self._end: AgentEnd | None = None

        self._presenter = Presenter(agent, plan.exchanges[-1], debug=debug)
        self.stored = self._presenter.replay()
        """The updates from before this run."""
        if plan.client_has_answer:
            self.stored += self._presenter.pending(plan.decisions)
        self.feed = Feed([*self.stored, *self._presenter.decided(plan.decisions)])

    def stop(self) -> None:
        self._cancel.cancel()

    def unpublished(self, ending: list[Update]) -> tuple[int, str]:
        """The feed's length with `ending`, and a batch of all that is not in the store."""
        batch = [*self.feed.updates[self.published :], *ending]
        return self.published + len(batch), jsonio.encode(batch).decode()

    async def feed_all_but_ending(self) -> list[Update]:
        """Run the agent. Returns the last updates, which wait until the chat is free again."""
        spec, messages, plan = self._agent.spec, self._agent.messages, self._plan
        config = LoopConfig(spec, deps=self._agent.deps, session=self._session)
        try:
            # Not `agent.stream`, whose queue would add a change of task to every delta.
            await agent_loop(
                plan.prompt,
                messages,
                config,
                emit=self._on_event,
                cancel=self._cancel,
                decisions=plan.decisions,
            )
        except Exception as error:
            is_ours = isinstance(error, YoagentError)  # whose message says enough
            logger.error("A chat's run failed: %s", error, exc_info=not is_ours)
            if self._end is None or self._end.stop_reason is not StopReason.ERROR:
                ending = Ending(StopReason.ERROR, type(error).__name__, str(error))
                return [self._presenter.end(ending)]
        assert self._end
        try:
            await self._session.note_ending(self._end, debug=self._debug)
        except SessionError as error:
            logger.error("Cannot store how a chat's run ended. %s", error)
        return self._presenter.finish(self._end, Agent.from_spec(spec, messages=messages))

    def _on_event(self, event: Event) -> None:
        if type(event) is AgentEnd:
            self._end = event
        elif updates := self._presenter.live(event):
            self.feed.add(updates)
