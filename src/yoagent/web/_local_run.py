"""One run of this worker: an agent's events, going into a feed."""

import asyncio
import logging
import time
from typing import Any

from yoagent import Agent, AgentEnd, SessionError, StopReason, YoagentError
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
        self._agent, self._session, self._plan = agent, session, plan
        self._must_stop = False

        self._presenter = Presenter(agent, plan.exchanges[-1], debug=debug)
        self.stored = self._presenter.replay()
        """The updates from before this run."""
        if plan.client_has_answer:
            self.stored += self._presenter.pending(plan.decisions)
        self.feed = Feed([*self.stored, *self._presenter.decided(plan.decisions)])

    def stop(self) -> None:
        self._must_stop = True
        self._agent.abort()

    def unpublished(self, ending: list[Update]) -> tuple[int, str]:
        """The feed's length with `ending`, and a batch of all that is not in the store."""
        batch = [*self.feed.updates[self.published :], *ending]
        return self.published + len(batch), jsonio.encode(batch).decode()

    async def feed_all_but_ending(self) -> list[Update]:
        """Run the agent. Returns the last updates, which wait until the chat is free again."""
        end: AgentEnd | None = None
        try:
            async with self._agent.stream(self._plan.prompt, decisions=self._plan.decisions) as run:
                if self._must_stop:  # since before there was anything to abort
                    self.stop()
                async for event in run:
                    if isinstance(event, AgentEnd):
                        end = event
                    elif updates := self._presenter.live(event):
                        self.feed.add(updates)
        except Exception as error:
            is_ours = isinstance(error, YoagentError)  # whose message says enough
            logger.error("A chat's run failed: %s", error, exc_info=not is_ours)
            if end is None or end.stop_reason is not StopReason.ERROR:
                ending = Ending(StopReason.ERROR, type(error).__name__, str(error))
                return [self._presenter.end(ending)]
        assert end
        try:
            await self._session.note_ending(end)
        except SessionError as error:
            logger.error("Cannot store how a chat's run ended. %s", error)
        return self._presenter.live(end)
