"""What can be done to a chat: start a run, join one, stop one, read it and delete it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from yoagent import Agent, AgentSpec
from yoagent.stores import Store
from yoagent.web._exchanges import ChatSession, exchanges_in
from yoagent.web._feed import Feed, FeedResponse
from yoagent.web._follower import Followers
from yoagent.web._local_run import LocalRun
from yoagent.web._options import Caller, ChatLimits
from yoagent.web._plan import Plan, make_plan
from yoagent.web._presenter import stored_answer
from yoagent.web._requests import Submission
from yoagent.web._sse import Writer
from yoagent.web._updates import Begin, End, Update
from yoagent.web._worker import TICK, Worker

_STOP_PATIENCE = 15.0  # seconds. A stopped run gives its tools and its store a few to end.


class Chats:
    def __init__(self, spec: AgentSpec, store: Store, limits: ChatLimits, *, debug: bool) -> None:
        self._spec, self._store, self._limits, self._debug = spec, store, limits, debug
        self._by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, tuple[Worker, Followers]]
        self._by_loop = WeakKeyDictionary()

    @property
    def _worker(self) -> Worker:
        return self._of_this_loop()[0]

    @property
    def _followers(self) -> Followers:
        return self._of_this_loop()[1]

    def _of_this_loop(self) -> tuple[Worker, Followers]:
        """Event loops meet only in the store, as processes do: none can await another's tasks."""
        loop, leases = asyncio.get_running_loop(), self._store.leases
        if loop not in self._by_loop:
            self._by_loop[loop] = Worker(leases, self._limits), Followers(leases)
        return self._by_loop[loop]

    async def stop_all(self) -> None:
        """End this worker's runs in order, as it shuts down."""
        await self._followers.stop_all()
        await self._worker.stop_all()

    async def load(self, caller: Caller, chat_id: str) -> Agent[Any]:
        """An agent that has read the chat, for looking at it."""
        session = self._store.session(chat_id, owner=caller.id)
        return await Agent.from_spec(self._spec, session=session).load()

    async def submit(
        self,
        caller: Caller,
        submission: Submission,
        new_writer: Callable[[Agent[Any], Plan], Writer],
    ) -> FeedResponse:
        """Do what a client asks. The history is read under the lease, so it is the latest."""
        run_id = await self._worker.acquire(submission.chat_id, caller.id)
        try:
            session = ChatSession(self._store.session(submission.chat_id, owner=caller.id))
            agent, plan = await self._prepare(caller, submission, session)
            writer = new_writer(agent, plan)
            if not plan.must_run:
                return FeedResponse(Feed(self.last_answer(agent)), writer)
            run = LocalRun(run_id, agent, session, plan, debug=self._debug)
            self._worker.start(run)
            if not plan.client_has_answer:
                return FeedResponse(run.feed, writer)
            begin = Begin(submission.answer_id or plan.exchanges[-1].answer_id)
            return FeedResponse(run.feed, writer, known=[begin, *run.stored[1:]])
        finally:
            if run_id not in self._worker.runs:
                await asyncio.shield(self._store.leases.release(run_id))

    async def running(self, caller: Caller, chat_id: str) -> str | None:
        """The id of the chat's run, on whichever worker."""
        return await self._store.leases.holder(chat_id, owner=caller.id)

    def join(self, caller: Caller, chat_id: str, run_id: str, writer: Writer) -> FeedResponse:
        """The running answer from its start, and then as it comes."""
        if run := self._worker.runs.get(run_id):
            return FeedResponse(run.feed, writer)

        async def stored() -> list[Update]:
            return self.last_answer(await self.load(caller, chat_id))

        return FeedResponse(self._followers.feed_of(run_id, stored), writer)

    def last_answer(self, agent: Agent[Any]) -> list[Update]:
        if not (exchanges := exchanges_in(agent.messages)):
            return [Begin("none"), End("done")]
        return stored_answer(agent, exchanges[-1], debug=self._debug, is_last=True)

    async def stop(self, caller: Caller, chat_id: str) -> bool:
        """Stop the chat's run, and wait for it to end. False if there was none."""
        if not (run_id := await self.running(caller, chat_id)):
            return False
        if run := self._worker.runs.get(run_id):
            run.stop()
            await asyncio.wait([run.task], timeout=_STOP_PATIENCE)
            return True
        await self._store.leases.ask_to_stop(run_id)
        deadline = time.monotonic() + _STOP_PATIENCE
        while time.monotonic() < deadline:
            if await self.running(caller, chat_id) != run_id:
                break
            await asyncio.sleep(TICK / 2)
        return True

    async def delete(self, caller: Caller, chat_id: str) -> bool:
        await self.stop(caller, chat_id)
        run_id = await self._worker.acquire(chat_id, caller.id, is_counted=False)
        try:
            return await self._store.delete(chat_id, owner=caller.id)
        finally:
            await asyncio.shield(self._store.leases.release(run_id))

    async def _prepare(
        self, caller: Caller, submission: Submission, session: ChatSession
    ) -> tuple[Agent[Any], Plan]:
        agent = await Agent.from_spec(self._spec, deps=caller.deps, session=session).load()
        plan = make_plan(submission, agent)
        if plan.prompt is not None:
            run = {"run": submission.run_id} if submission.run_id else {}
            session.prompt_notes = {"id": plan.exchanges[-1].id} | run
            session.sent_prompt = plan.prompt
        if plan.keep is not None:
            session.rewind(agent.messages, plan.keep)
            await session.append([])
            agent = await Agent.from_spec(self._spec, deps=caller.deps, session=session).load()
        return agent, plan
