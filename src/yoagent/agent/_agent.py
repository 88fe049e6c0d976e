"""`Agent`: one conversation, its settings and its queues."""

import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, Self

from yoagent._records import RESET, pending_calls
from yoagent._support.typevars import NO_DEPS, Deps, OutputT
from yoagent.agent._blocking import block_on
from yoagent.context import CompactionConfig
from yoagent.errors import ConfigError
from yoagent.events import Compaction
from yoagent.loop import Inbox, Limits, LoopConfig, RetryConfig, RunResult, RunStream, Runtime
from yoagent.loop._compaction import context_usage
from yoagent.loop._entry import Prompt, as_messages, drive, plan
from yoagent.loop._request import compact_now
from yoagent.loop._run import Run
from yoagent.loop._runtime import ApiKey
from yoagent.loop._toolbox import ToolChoice, Tools, gather_tools
from yoagent.loop._turns import Decisions
from yoagent.messages import ExtensionMessage, Message, ToolCall
from yoagent.models import ModelConfig, ThinkingLevel
from yoagent.models._config import as_model
from yoagent.models._enums import ThinkingOption, parse_enum
from yoagent.providers import CacheConfig, ProviderRegistry
from yoagent.providers._base import Streams
from yoagent.session import SessionStore
from yoagent.session._store import Backlog, since_reset


class Agent(Generic[Deps]):
    """One conversation with a model that can call tools. Cheap to make: make one per conversation.

    Args:
        model: A `ModelConfig`, or a string such as `"anthropic:claude-sonnet-5"`.
        tools: Typed functions, `Tool`s, `Toolset`s, or lists of them.
        deps: Your own object, for tools and hooks. It is never stored or sent.
        api_key: A key, or a function that returns one, for the provider of `model` alone. Or a
            mapping from provider names to those. Other providers read their own variable.
        cache: False turns prompt caching off.
        compaction: How requests are kept within the window. False sends the whole history.
        fallback: Models to go on with, in order, when retries run out or a reply is refused.
        tool_errors: What an exception in a tool does. "show" tells the model its class and
            message, "hide" only its class, and "raise" ends the run with it.
        tool_execution: "parallel", "sequential", or how many calls to run at a time.
        extensions: Objects with any of the hooks of `Extension`.
        session: Where messages are loaded from, and stored as they come.
        provider: Replaces the built-in providers.
        messages: A history to go on from.
    """

    def __init__(
        self,
        model: ModelConfig | str,
        *,
        system_prompt: str | None = None,
        tools: Tools = (),
        deps: Deps = NO_DEPS,
        api_key: ApiKey | Mapping[str, ApiKey] | None = None,
        thinking_level: ThinkingOption = ThinkingLevel.OFF,
        max_tokens: int | None = None,
        temperature: float | None = None,
        cache: CacheConfig | bool = True,
        retry: RetryConfig | None = None,
        limits: Limits | None = None,
        compaction: CompactionConfig | bool | None = True,
        fallback: Iterable[ModelConfig | str] = (),
        tool_errors: Literal["show", "hide", "raise"] = "show",
        tool_execution: Literal["parallel", "sequential"] | int = "parallel",
        extensions: Iterable[object] = (),
        session: SessionStore | None = None,
        provider: Streams | ProviderRegistry | None = None,
        messages: Iterable[Message] | None = None,
    ) -> None:
        self._session = None if session is None else Backlog(session)
        fallback = [fallback] if isinstance(fallback, str | ModelConfig) else fallback
        self._config = LoopConfig(
            model=as_model(model),
            system_prompt=system_prompt or "",
            tools=gather_tools(tools),
            deps=deps,
            thinking_level=parse_enum(ThinkingLevel, thinking_level),
            max_tokens=max_tokens,
            temperature=temperature,
            cache=cache if isinstance(cache, CacheConfig) else CacheConfig(enabled=cache),
            retry=retry or RetryConfig(),
            limits=limits or Limits(),
            compaction=CompactionConfig() if compaction is True else compaction or None,
            fallback=[as_model(other) for other in fallback],
            tool_errors=tool_errors,
            tool_execution=tool_execution,
            extensions=list(extensions),
            session=self._session,
        )
        self._keys: dict[str, ApiKey] = {}
        self._runtime = Runtime(provider=provider, api_keys=self._keys)
        self._history = list(messages or ())
        if not all(isinstance(message, Message) for message in self._history):
            raise ConfigError("`messages` takes messages. Load saved ones with messages_from_json.")
        self._is_loaded = session is None
        if path_messages := getattr(session, "path_messages", None):
            self._adopt(since_reset(path_messages()))
        self._busy = threading.Lock()
        self._run: Run | None = None
        if api_key is not None:
            self.with_api_key(api_key)

    @classmethod
    def from_config(cls, config: ModelConfig | str) -> Self:
        """An agent with every option at its default."""
        return cls(config)

    def with_api_key(self, key: ApiKey | Mapping[str, ApiKey]) -> Self:
        """Set `api_key` for the current model's provider, and return this agent."""
        self._keys.update(key if isinstance(key, Mapping) else {self.model.provider: key})
        return self

    @property
    def model(self) -> ModelConfig:
        """The model in use. `set_model` changes it."""
        return self._config.model

    @property
    def thinking_level(self) -> ThinkingLevel:
        """Set it to change the next request."""
        return ThinkingLevel(self._config.thinking_level)

    @thinking_level.setter
    def thinking_level(self, level: ThinkingOption) -> None:
        self._config.thinking_level = parse_enum(ThinkingLevel, level)

    @property
    def deps(self) -> Deps:
        """The object given as `deps`."""
        deps: Deps = self._config.deps
        return deps

    @property
    def messages(self) -> list[Message]:
        """A copy of the history, which only grows. It is the whole state of the conversation."""
        return list(self._history)

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that await approval."""
        return pending_calls(self._history)

    @property
    def is_running(self) -> bool:
        """Whether a run is going."""
        return self._busy.locked()

    async def run(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """Send a prompt, and go on until the model has no more tools to call.

        Returns on a normal stop, the output limit, a refusal, `abort()` or a call that awaits
        approval. Otherwise it raises, and the exception's `result` holds the run so far.

        Args:
            prompt: Text, or a list of text and blocks, or of messages. None goes on from the
                history as it stands.
            output: A type for the answer, which `result.output` then has.
            tool_choice: "auto", "none", "required" or one of the tools. Only the first turn is
                forced.
            decisions: `Allow` or `Deny` for pending calls, by id.
        """
        _, work = await self._begin(lambda run: plan(run, prompt, decisions), output, tool_choice)
        return await work()

    def run_sync(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """`run`, for code that is not async. It works inside a running loop too, and blocks it."""
        return block_on(
            lambda: self.run(prompt, output=output, tool_choice=tool_choice, decisions=decisions),
            self.abort,
        )

    def stream(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        decisions: Decisions | None = None,
    ) -> RunStream[OutputT]:
        """`run`, with its events. A run that fails yields `agent_end` and then raises."""
        return RunStream(
            lambda: self._begin(lambda run: plan(run, prompt, decisions), output, tool_choice),
            self._release,
        )

    async def resume(
        self, decisions: Decisions | None = None, *, output: type[OutputT] | None = None
    ) -> RunResult[OutputT]:
        """`run` with no prompt. A conversation that already ends in an answer returns that."""
        return await self.run(output=output, decisions=decisions)

    def steer(self, text: Prompt) -> None:
        """Queue a message for the next turn boundary. Safe from any thread."""
        self._config.inbox.steer(*self._as_messages(text))

    def follow_up(self, text: Prompt) -> None:
        """Queue a message for when the run would end. Safe from any thread."""
        self._config.inbox.follow_up(*self._as_messages(text))

    def abort(self) -> None:
        """Stop the current run, if any. Queued messages wait for the next. Safe from any thread."""
        if run := self._run:
            run.cancel.cancel()

    def set_model(self, model: ModelConfig | str, *, api_key: ApiKey | None = None) -> None:
        """Use another model from the next request on, in the middle of a run too."""
        model = as_model(model)
        if api_key is not None:
            self._keys[model.provider] = api_key
        self._config.model = model

    def reset(self) -> None:
        """Forget the conversation and the queued messages. A session keeps its earlier ones."""
        if self.is_running:
            raise ConfigError("Cannot reset during a run. Call abort() and await the run first.")
        self._history = []
        self._config.inbox = Inbox()
        if self._session:
            self._session.unsaved.append(ExtensionMessage(RESET, None))
            self._is_loaded = True

    def context_usage(self) -> tuple[int, int]:
        """About how many tokens the next request will have, and how many the window holds."""
        return context_usage(self._history, self._config)

    async def compact(self) -> Compaction | None:
        """Shorten the requests from now on. None if there is too little to gain."""
        done: list[Compaction | None] = []

        async def steps(run: Run) -> None:
            done.append(await compact_now(run))

        _, work = await self._begin(lambda run: lambda: steps(run))
        await work()
        return done[0] if done else None

    async def load(self) -> Self:
        """Read your own kind of session now, to see `messages` and `pending` before a run."""
        if self._session and not self._is_loaded:
            self._adopt(await self._session.load())
        return self

    def _adopt(self, stored: Sequence[Message]) -> None:
        if self._session and not self._is_loaded:
            if stored and self._history:
                raise ConfigError("The session already holds a conversation. Leave `messages` out.")
            self._session.unsaved += self._history
            self._history += stored
            self._is_loaded = True

    def _as_messages(self, prompt: Prompt) -> list[Message]:
        return as_messages(prompt, self.model, time.time_ns() // 1_000_000)

    async def _begin(
        self,
        prepare: Callable[[Run], Callable[[], Awaitable[object]]],
        output: object = None,
        tool_choice: ToolChoice = "auto",
    ) -> tuple[Run, Callable[[], Awaitable[RunResult[Any]]]]:
        """Claims the agent. The function that comes back does the run, and releases it."""
        if not self._busy.acquire(blocking=False):
            raise ConfigError(
                "This agent is already running. Use steer() or follow_up() to add to the run, "
                "or make another Agent for another conversation."
            )
        try:
            run = self._run = Run(
                self._history, self._config, self._runtime, output=output, tool_choice=tool_choice
            )
            await self.load()
            steps = prepare(run)
        except BaseException:
            self._release(self._run)
            raise

        async def work() -> RunResult[Any]:
            try:
                return await drive(run, steps)
            finally:
                self._release(run)

        return run, work

    def _release(self, run: Run | None) -> None:
        if self._run is run:
            self._run = None
            self._busy.release()
