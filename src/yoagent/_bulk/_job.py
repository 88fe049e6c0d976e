"""`run_many`: one conversation for each of any number of prompts, a few at a time."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping, Sized
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from typing import Any

from yoagent._bulk._budget import BudgetReached, JobBudget
from yoagent._bulk._checkpoint import JobCheckpoint
from yoagent._bulk._outcomes import Outcome, cost_of, result_of
from yoagent._bulk._progress import ProgressBar
from yoagent._support.typevars import OutputT
from yoagent.agent import Agent
from yoagent.errors import ConfigError, FailureCause, LimitError, ProviderError, RateLimitedError
from yoagent.loop import AgentSpec, Output, Prompt
from yoagent.loop._output import as_output
from yoagent.loop._stop import stand_in_for
from yoagent.result import RunResult

Prompts = Iterable[Prompt] | AsyncIterable[Prompt]

_ENDS_THE_PROCESS = (KeyboardInterrupt, SystemExit, GeneratorExit)
_ACCOUNT_FAULTS = (FailureCause.AUTH, FailureCause.QUOTA, FailureCause.UNKNOWN_MODEL)


async def run_many(
    spec: AgentSpec,
    prompts: Prompts,
    *,
    output: type[OutputT] | Output[OutputT] | None = None,
    concurrency: int = 16,
    checkpoint: str | os.PathLike[str] | None = None,
    retry_failed: bool = False,
    max_usd: float | None = None,
    deps: Any = None,
    progress: bool = True,
) -> AsyncGenerator[tuple[int, RunResult[OutputT] | Exception], None]:
    """Run each prompt in a conversation of its own, and yield `(index, outcome)` as each ends.

    An outcome is the result, or the error that the run raised. One failure does not stop the rest.

    Args:
        prompts: Any iterable, sync or async. It is read only as far as is needed.
        concurrency: How many conversations are under way at once.
        checkpoint: A file that keeps each outcome. The same job, started again, first yields
            those, and then runs the rest.
        retry_failed: Run again the prompts for which the checkpoint holds an error.
        max_usd: A budget for the whole job, with what the checkpoint shows to be spent. If it
            leaves a prompt undone, the job raises `LimitError` once the others have ended.
        deps: Your own object, for the tools and hooks of every conversation.
        progress: False hides the bar that is drawn when standard error is a terminal.
    """
    _check(spec, prompts, concurrency)
    wanted = as_output(output)
    budget = None
    if max_usd is not None:
        budget = JobBudget(max_usd, spec)
        spec = spec.replace(extensions=[*spec.extensions, budget])

    with ExitStack() as stack:
        saved = None
        if checkpoint is not None:
            saved = stack.enter_context(closing(JobCheckpoint(Path(checkpoint), spec, wanted)))
        spent_before = saved.spent_usd if saved else 0.0
        if budget:
            budget.add(spent_before)
        terminal = sys.stderr if progress and sys.stderr and sys.stderr.isatty() else None
        total = len(prompts) if isinstance(prompts, Sized) else None
        bar = stack.enter_context(closing(ProgressBar(terminal, total, spent_before)))
        job = _Job(spec, wanted, deps, concurrency, saved, budget, bar)
        job.start(prompts, retry_failed=retry_failed)
        async with aclosing(job):
            while item := await job.next_outcome():
                bar.hide()
                yield item
                bar.show_soon()


def _check(spec: object, prompts: object, concurrency: object) -> None:
    if not isinstance(spec, AgentSpec):
        raise ConfigError(f"run_many takes an AgentSpec, such as `agent.spec`, not {spec!r:.80}.")
    is_iterable = isinstance(prompts, Iterable | AsyncIterable)
    if not is_iterable or isinstance(prompts, str | bytes | Mapping):
        raise ConfigError(f"`prompts` is a list or an iterator of prompts, not {prompts!r:.80}.")
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ConfigError(f"concurrency is a whole number, 1 or more, not {concurrency!r}.")


class _Job:
    """A feeder starts runs, and a queue takes their outcomes to the consumer.

    A prompt holds a slot until its outcome has been taken, which is what bounds the memory.
    This is not a second async generator: an event loop that ends would close it and `run_many`
    at the same time, which is an error.
    """

    def __init__(
        self,
        spec: AgentSpec,
        output: Output[Any] | None,
        deps: object,
        concurrency: int,
        checkpoint: JobCheckpoint | None,
        budget: JobBudget | None,
        bar: ProgressBar,
    ) -> None:
        self._spec, self._output, self._deps = spec, output, deps
        self._checkpoint, self._budget, self._bar = checkpoint, budget, bar
        self._slots = asyncio.Semaphore(concurrency)
        self._ended: asyncio.Queue[tuple[int, Outcome] | None] = asyncio.Queue()
        self._runs: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        """What has stopped the job as a whole. The runs that are under way still end."""

    def start(self, prompts: Prompts, *, retry_failed: bool) -> None:
        self._feeder = asyncio.create_task(self._feed(prompts, retry_failed))
        self._feeder.add_done_callback(lambda _: self._ended.put_nowait(None))

    async def next_outcome(self) -> tuple[int, Outcome] | None:
        """None after the last. Raises instead if something stopped the job."""
        if item := await self._ended.get():
            self._slots.release()
            return item
        await self._feeder
        if self._failure:
            raise self._failure
        return None

    async def aclose(self) -> None:
        tasks = [self._feeder, *self._runs]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _feed(self, prompts: Prompts, retry_failed: bool) -> None:
        try:
            async with aclosing(self._prompts_to_run(prompts, retry_failed)) as to_run:
                async for index, prompt in to_run:
                    await self._slots.acquire()
                    await self._wait_for_budget()
                    if self._failure:
                        break
                    task = asyncio.create_task(self._run(index, prompt))
                    self._runs.add(task)
                    task.add_done_callback(self._runs.discard)
        except Exception as error:
            self._stop(error)
        if self._runs:
            await asyncio.wait(self._runs)

    async def _wait_for_budget(self) -> None:
        """A run that the budget cuts short is money lost, so fewer start as that runs out."""
        while self._budget and not self._budget.can_afford(len(self._runs) + 1) and self._runs:
            await asyncio.wait(self._runs, return_when=asyncio.FIRST_COMPLETED)

    async def _prompts_to_run(
        self, prompts: Prompts, retry_failed: bool
    ) -> AsyncGenerator[tuple[int, Prompt], None]:
        """The prompts that the checkpoint has no outcome for. Stored ones go to the consumer.

        They are held back until every stored prompt has been compared, so that the file of
        another job is refused before any request.
        """
        checkpoint, count = self._checkpoint, 0
        held_back: list[tuple[int, Prompt]] = []
        async for prompt in _each(prompts):
            index, count = count, count + 1
            outcome = checkpoint.outcome_of(index, prompt) if checkpoint else None
            if outcome is None or (retry_failed and isinstance(outcome, Exception)):
                # The iterable may fill the same list again before this run starts.
                held_back.append((index, prompt.copy() if isinstance(prompt, list) else prompt))
            else:
                if self._budget:
                    self._budget.note_run(cost_of(outcome))
                await self._slots.acquire()
                self._bar.count_restored(has_failed=isinstance(outcome, Exception))
                self._ended.put_nowait((index, outcome))
            if checkpoint is None or count >= checkpoint.prompt_count:
                for numbered in held_back:
                    yield numbered
                held_back.clear()
        if checkpoint and count < checkpoint.prompt_count:
            raise checkpoint.from_another_job(f"that one had more than {count} prompts")

    async def _run(self, index: int, prompt: Prompt) -> None:
        outcome: Outcome
        try:
            agent = Agent.from_spec(self._spec, deps=self._deps)
            outcome = await agent.run(prompt, output=self._output)
        except Exception as error:
            outcome = error
        except BaseException as error:
            task = asyncio.current_task()
            if not task or task.cancelling() or isinstance(error, _ENDS_THE_PROCESS):
                raise
            outcome = stand_in_for(error)  # a hook may have awaited a cancelled task
        try:
            if self._checkpoint:
                is_final = _is_final(outcome, self._spec)
                self._checkpoint.add(index, prompt, outcome, is_final=is_final)
        except Exception as error:
            self._stop(error)
        if isinstance(outcome, BudgetReached):
            self._stop(outcome)
        if self._budget:
            self._budget.note_run(cost_of(outcome))
        self._bar.count(cost_of(outcome), has_failed=isinstance(outcome, Exception))
        self._ended.put_nowait((index, outcome))

    def _stop(self, error: Exception) -> None:
        if self._failure is None:
            self._failure = LimitError(str(error)) if isinstance(error, BudgetReached) else error


def _is_final(outcome: Outcome, spec: AgentSpec) -> bool:
    """Whether the prompt is done. One that failed for a fault of the whole job is not."""
    if isinstance(outcome, BudgetReached):
        return False
    if isinstance(outcome, RateLimitedError):
        # A longer pause fails all the prompts that are left, at once and without a request.
        return (outcome.retry_after or 0.0) <= spec.retry.max_delay
    if isinstance(outcome, ProviderError):
        return outcome.cause not in _ACCOUNT_FAULTS
    if isinstance(outcome, ConfigError):  # before any reply, it is the likes of a missing key
        result = result_of(outcome)
        return result is not None and result.usage.total_tokens > 0
    return True


async def _each(prompts: Prompts) -> AsyncGenerator[Prompt, None]:
    if isinstance(prompts, AsyncIterable):
        async for prompt in prompts:
            yield prompt
    else:
        for prompt in prompts:
            yield prompt
