"""The state of one run, and the single way in which it stops.

An abort, a cancelled task, a limit and an exception all do the same thing: they fire `cancel`.
Each step then closes what it has opened, by its ordinary path, and the first failure is raised
only after `agent_end`. That is why every start has its end and the history stays valid.
"""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from yoagent._records import pending_calls
from yoagent.cancel import CancellationToken
from yoagent.context._view import View
from yoagent.errors import AbortedError
from yoagent.events import Event, MessageEnd, MessageStart
from yoagent.loop._config import LoopConfig
from yoagent.loop._extension import RunContext, hooks_of
from yoagent.loop._output import OutputCheck
from yoagent.loop._runtime import Runtime
from yoagent.loop._toolbox import ToolChoice, Toolset, gather_tools
from yoagent.messages import AssistantMessage, Message, StopReason, Usage
from yoagent.models import ModelConfig
from yoagent.providers import EncoderCache, StreamConfig
from yoagent.result import RunResult
from yoagent.tools import Tool

if TYPE_CHECKING:
    from yoagent.loop._execution import CallContext

_GRACE = 5.0  # seconds that a tool, hook or store gets to wind up once the run has stopped


class _NoWait:
    __await__: Any = ().__iter__  # cheaper than a coroutine, and this is awaited at every read


_NO_WAIT: Awaitable[None] = _NoWait()


class Run:
    between_turns: Callable[[], Awaitable[object]] | None = None
    """Awaited when nothing is under way, so that the run can be moved to another process."""

    def __init__(
        self,
        history: list[Message],
        config: LoopConfig,
        runtime: Runtime,
        *,
        output: object = None,
        tool_choice: ToolChoice = "auto",
        parent: "CallContext | None" = None,
    ) -> None:
        self.parent = parent
        self.history, self.config, self.runtime = history, config, runtime
        self.tool_choice = tool_choice
        self.output = None if output is None else OutputCheck(output)
        self.hooks = hooks_of([*config.extensions, *filter(None, [self.output])], self)
        sources = gather_tools(config.tools)
        self.toolsets = [source for source in sources if isinstance(source, Toolset)]
        self.fixed_tools = {source.name: source for source in sources if isinstance(source, Tool)}
        self.tools: Mapping[str, Tool] = {}
        self.sink: Callable[[Event], object] | None = None
        self.consumer_behind: asyncio.Event | None = None
        """Present while the consumer is too far behind, and set when it has caught up."""
        self.cancel = CancellationToken()
        self.failure: BaseException | None = None
        self.turn = 0
        self.usage = Usage()
        self.cost_usd: float | None = 0.0
        self.reply: AssistantMessage | None = None
        self.result: RunResult[Any] | None = None
        self.fallbacks_used = 0
        self.call_ids: set[str] | None = None
        self.view: View | None = None
        self.memo: dict[str, Any] = {}
        self.encoder_cache = EncoderCache()
        self._chosen = config.model
        self._deadlines: dict[str, float] = {}
        self.first_new = 0
        self._listeners = self.hooks["on_event"]
        self._backlog: deque[Awaitable[object]] | None = None
        self._pump: asyncio.Task[None] | None = None

    @property
    def model(self) -> ModelConfig:
        """The configured model, or the fallback that has taken over since it was chosen."""
        if self._chosen is not self.config.model:
            self._chosen, self.fallbacks_used = self.config.model, 0
        used = self.fallbacks_used
        return self.config.fallback[used - 1] if used else self._chosen

    @property
    def depth(self) -> int:
        return self.parent.run.depth + 1 if self.parent else 0

    def toolset_context(self) -> RunContext[Any]:
        context: RunContext[Any] = RunContext(self)
        context.state = self.memo.setdefault("toolsets", {})
        return context

    def timestamp(self) -> int:
        return int(self.runtime.now() * 1000)

    def spend(self, usage: Usage, cost_usd: float | None) -> None:
        self.usage += usage
        if self.cost_usd is not None:
            self.cost_usd = None if cost_usd is None else self.cost_usd + cost_usd
        if self.parent:
            self.parent.run.spend(usage, cost_usd)

    async def apply_model_hooks(self, request: StreamConfig) -> StreamConfig:
        with self.cancel.scope():
            for hook in self.hooks["before_model"]:
                request = await hook(request) or request
        return request

    def fail(self, error: BaseException) -> None:
        """Stop the run. It will raise its first error, unless its task is cancelled."""
        if isinstance(error, asyncio.CancelledError) or not (
            self.failure or isinstance(error, AbortedError)
        ):
            self.failure = error
        self.cancel.cancel()

    def guard(self) -> "_Guard":
        """A block whose exception stops the run, while the code after it goes on."""
        return _Guard(self)

    def emit(self, event: Event) -> None:
        try:
            if self.sink:
                self.sink(event)
        except Exception as error:
            self.fail(error)
        for hook in self._listeners:
            try:
                if inspect.isawaitable(outcome := hook.method(hook.context, event)):
                    self._await_in_order(outcome)
            except Exception as error:
                self.fail(error)

    async def add(self, message: Message) -> None:
        """Add a message that is already whole."""
        self.emit(MessageStart(message=message))
        await self.store(message)
        self.emit(MessageEnd(message=message))

    async def store(self, message: Message) -> None:
        self.history.append(message)
        if (session := self.config.session) is not None:
            await self.see_through(self._spawn(session.append([message])), "session")

    def drain(self) -> Awaitable[object]:
        """Waits while async listeners or the consumer are behind. Mostly they are not."""
        return self._catch_up() if self._pump or self.consumer_behind or self.parent else _NO_WAIT

    async def _catch_up(self) -> None:
        if self._pump:
            await asyncio.shield(self._pump)
        if self.consumer_behind:
            await self.consumer_behind.wait()
        if self.parent:
            await self.parent.run.drain()

    async def let_others_react(self) -> None:
        """Called before a decision, so that whoever watches the events can steer or abort."""
        if self._pump or self.consumer_behind or self.parent:
            with self.guard(), self.cancel.scope():
                await self._catch_up()
        await self.next_round()

    async def next_round(self) -> None:
        """Lets each task that is ready take a step."""
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError as error:
            self.fail(error)

    async def see_through(
        self, task: asyncio.Task[None], kind: str, ended: asyncio.Future[None] | None = None
    ) -> None:
        """Wait for a task that catches its own errors. After a stop, each kind has a last while.

        Further cancellations do not shorten that: anyio repeats them at every await.
        A task that sets `ended` as its last act wakes us a loop iteration sooner.
        """
        with self.guard(), self.cancel.scope():
            await (ended or asyncio.shield(task))
        while not task.done():
            now = self.runtime.now()
            left = self._deadlines.setdefault(kind, now + _GRACE) - now
            if left <= 0:
                task.cancel()
                await self.next_round()  # lets the cancellation land
                return
            with self.guard(), suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(task), left)

    async def finish_listeners(self) -> None:
        if self._pump:
            await self.see_through(self._pump, "listeners")

    def _spawn(self, work: Awaitable[object]) -> asyncio.Task[None]:
        return asyncio.ensure_future(self._failing_the_run(work))

    async def _failing_the_run(self, work: Awaitable[object]) -> None:
        try:
            await work
        except Exception as error:
            self.fail(error)

    def _await_in_order(self, work: Awaitable[object]) -> None:
        """Events are emitted by plain calls, so one task awaits async listeners behind them."""
        if self._backlog is None:
            self._backlog = deque()
            self._pump = asyncio.ensure_future(self._work_off(self._backlog))
        self._backlog.append(work)

    async def _work_off(self, backlog: deque[Awaitable[object]]) -> None:
        try:
            while backlog:
                await self._failing_the_run(backlog.popleft())
        finally:
            self._backlog = self._pump = None
            for work in backlog:
                if inspect.iscoroutine(work):
                    work.close()

    def conclude(self) -> RunResult[Any]:
        pending = pending_calls(self.history)
        if self.failure and not isinstance(self.failure, asyncio.CancelledError):
            stop = StopReason.ERROR
        elif self.cancel.cancelled:
            stop = StopReason.ABORTED
        elif pending:
            stop = StopReason.PENDING
        elif self.reply and self.reply.stop_reason is not StopReason.TOOL_USE:
            stop = self.reply.stop_reason
        else:
            stop = StopReason.STOP
        text = self.reply.text if self.reply else ""
        output = self.output.found if self.output else (text,)
        self.result = RunResult(
            text=text,
            messages=self.history[self.first_new :],
            usage=self.usage,
            cost_usd=self.cost_usd,
            stop_reason=stop,
            pending=pending,
            _output=output if stop is StopReason.STOP or not self.output else (),
        )
        return self.result


class _Guard:
    __slots__ = ("_run",)

    def __init__(self, run: Run) -> None:
        self._run = run

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            return False
        if isinstance(error, Exception | asyncio.CancelledError):
            self._run.fail(error)
            return True
        self._run.cancel.cancel()  # the process is exiting
        return False
