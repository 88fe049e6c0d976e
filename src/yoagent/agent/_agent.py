"""`Agent`: one conversation with an agent."""

import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, Self, Unpack

from yoagent._support.typevars import NO_DEPS, Deps, OutputT
from yoagent.agent._blocking import block_on, finish_soon
from yoagent.errors import ConfigError
from yoagent.events import Compaction
from yoagent.loop import (
    AgentOptions,
    AgentSpec,
    ApiKey,
    ApiKeys,
    Decisions,
    EventQueue,
    History,
    LoopConfig,
    Output,
    Prompt,
    Run,
    RunStream,
    Runtime,
    Steps,
    ToolChoice,
    as_messages,
    context_usage,
    drive,
    prepare_compaction,
    prepare_turns,
)
from yoagent.messages import Message, ToolCall
from yoagent.models import ModelConfig, ModelSettings, ThinkingLevel
from yoagent.models._enums import ThinkingOption
from yoagent.result import RunResult
from yoagent.session import SessionStore


class Agent(Generic[Deps]):
    """One conversation with a model that can call tools. Cheap to make: make one per conversation.

    This is the short form of `Agent.from_spec(AgentSpec(model, **options))`.

    Args:
        model: A `ModelConfig`, or a string such as `"anthropic:claude-sonnet-5"`.
        deps: Your own object, for tools and hooks. It is never stored or sent.
        session: Where messages are loaded from, and stored as they come.
        messages: A history to go on from.
        **options: Those of `AgentSpec`, such as `system_prompt` and `tools`.
    """

    def __init__(
        self,
        model: ModelConfig | str,
        *,
        deps: Deps = NO_DEPS,
        session: SessionStore | None = None,
        messages: Iterable[Message] | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        self._start(AgentSpec(model, **options), deps, session, messages)

    @classmethod
    def from_spec(
        cls,
        spec: AgentSpec,
        *,
        deps: Deps = NO_DEPS,
        session: SessionStore | None = None,
        messages: Iterable[Message] | None = None,
    ) -> Self:
        """Start a conversation with the agent that `spec` describes."""
        agent = cls.__new__(cls)
        agent._start(spec, deps, session, messages)
        return agent

    @classmethod
    def from_config(cls, config: ModelConfig | str) -> Self:
        """An agent with every option at its default."""
        return cls(config)

    def with_api_key(self, key: ApiKeys) -> Self:
        """Add `api_key` for the current model, and return this agent."""
        self._config.update(self._known_spec.replace(api_key=key))
        return self

    @property
    def spec(self) -> AgentSpec:
        """The agent that the conversation started with, as `set_model` and the like left it."""
        return self._config.spec

    @property
    def model(self) -> ModelConfig:
        """The active agent's model. `set_model` changes it."""
        return self._active_spec.model

    @property
    def thinking_level(self) -> ThinkingLevel:
        """The active agent's thinking level. Set it to change the next request."""
        return self._active_spec.thinking_level

    @thinking_level.setter
    def thinking_level(self, level: ThinkingOption) -> None:
        self._config.update(self._active_spec.replace(thinking_level=level))

    @property
    def deps(self) -> Deps:
        """The object given as `deps`."""
        deps: Deps = self._config.deps
        return deps

    @property
    def session(self) -> SessionStore | None:
        """The store given as `session`."""
        return self._session

    @property
    def messages(self) -> list[Message]:
        """A copy of the history, which only grows. It is the whole state of the conversation."""
        return list(self._loaded_history("messages").messages)

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that await approval, or an answer from outside."""
        return self._loaded_history("pending").calls.pending()

    @property
    def pending_outside(self) -> list[ToolCall]:
        """Those of `pending` that take an `Answer`. The others take `Allow`."""
        awaited = self._loaded_history("pending_outside").calls.awaited()
        return [call for call, is_outside in awaited if is_outside]

    @property
    def queued(self) -> list[Message]:
        """The steering and follow-up messages that no run has taken yet, in that order."""
        inbox = self._config.inbox
        return [*inbox.steering.copy(), *inbox.follow_ups.copy()]

    @property
    def is_running(self) -> bool:
        """Whether a run is going."""
        return self._busy.locked()

    async def run(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        settings: ModelSettings | None = None,
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """Send a prompt, and go on until the model has no more tools to call.

        Returns on a normal stop, the output limit, a refusal, `abort()` or a call that awaits
        a decision. Otherwise it raises, and the exception's `result` holds the run so far.

        Args:
            prompt: Text, or a list of text and blocks, or of messages. None goes on from the
                history as it stands.
            output: A type for the answer, which `result.output` then has, or an `Output`.
            tool_choice: "auto", "none", "required" or one of the tools. Only the first turn is
                forced.
            settings: For this run. Each one that is set replaces the agent's.
            decisions: `Allow`, `Deny` or `Answer` for pending calls, by id.
        """
        return await self._run_to_end(
            lambda run: prepare_turns(run, prompt, decisions, tool_choice), output, settings
        )

    def run_sync(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        settings: ModelSettings | None = None,
        decisions: Decisions | None = None,
    ) -> RunResult[OutputT]:
        """`run`, for code that is not async. It works inside a running loop too, and blocks it."""
        return block_on(
            lambda: self.run(
                prompt,
                output=output,
                tool_choice=tool_choice,
                settings=settings,
                decisions=decisions,
            ),
            self.abort,
        )

    def stream(
        self,
        prompt: Prompt | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        tool_choice: ToolChoice = "auto",
        settings: ModelSettings | None = None,
        decisions: Decisions | None = None,
    ) -> RunStream[OutputT]:
        """`run`, with its events. A run that fails yields `agent_end` and then raises."""

        def prepare(run: Run) -> Awaitable[Steps]:
            return prepare_turns(run, prompt, decisions, tool_choice)

        return RunStream(lambda queue: self._begin(prepare, output, settings, queue), self._release)

    async def resume(
        self,
        decisions: Decisions | None = None,
        *,
        output: type[OutputT] | Output[OutputT] | None = None,
        settings: ModelSettings | None = None,
    ) -> RunResult[OutputT]:
        """`run` with no prompt. A conversation that already ends in an answer returns that."""
        return await self.run(output=output, settings=settings, decisions=decisions)

    def steer(self, text: Prompt) -> None:
        """Queue a message for the next turn boundary. Safe from any thread."""
        self._config.inbox.steer(*as_messages(text, self._known_spec.model))

    def follow_up(self, text: Prompt) -> None:
        """Queue a message for when the run would end. Safe from any thread."""
        self._config.inbox.follow_up(*as_messages(text, self._known_spec.model))

    def clear_queue(self) -> list[Message]:
        """Take back the `queued` messages, and return them. Safe from any thread."""
        return self._config.inbox.clear()

    def abort(self) -> None:
        """Stop the current run, if any. Queued messages wait for the next. Safe from any thread."""
        if run := self._run:
            run.stop.token.cancel()

    def set_model(self, model: ModelConfig | str, *, api_key: ApiKey | None = None) -> None:
        """Give the active agent another model from the next request on, during a run too."""
        self._config.update(self._active_spec.replace(model=model, api_key=api_key))

    def reset(self) -> Awaitable[None]:
        """Forget the conversation and the queued messages. A session keeps its earlier ones.

        A `Session` has stored that when this returns. Your own store is told in the background:
        await the result to know that it has been, or to get its error.
        """
        if self.is_running:
            raise ConfigError("Cannot reset during a run. Call abort() and await the run first.")
        self._history.reset()
        self.clear_queue()
        return finish_soon(self._history.save if self._history.unsaved else None)

    def context_usage(self) -> tuple[int, int]:
        """About how many tokens the next request will have, and how many the window holds."""
        return context_usage(self._loaded_history("context_usage()").messages, self._active_spec)

    async def compact(self) -> Compaction | None:
        """Shorten the requests from now on. None if there is too little to gain."""
        done: list[Compaction] = []
        await self._run_to_end(lambda run: prepare_compaction(run, done.append))
        return done[0] if done else None

    async def load(self) -> Self:
        """Read your own kind of session now, to see `messages` and `pending` before a run."""
        await self._history.load()
        return self

    def _start(
        self,
        spec: AgentSpec,
        deps: Deps,
        session: SessionStore | None,
        messages: Iterable[Message] | None,
    ) -> None:
        given = list(messages or ())
        if not all(isinstance(message, Message) for message in given):
            raise ConfigError("`messages` takes messages. Load saved ones with messages_from_json.")
        self._config = LoopConfig(spec, deps=deps)
        self._session = session
        if session is None:
            self._history = History(given, None, [])
        else:
            self._history = History.stored_in(session, given)
        self._busy = threading.Lock()
        self._run: Run | None = None

    @property
    def _active_spec(self) -> AgentSpec:
        if self.spec.handoffs:  # only the history tells who is active
            self._loaded_history("model, thinking_level or set_model()")
        return self._known_spec

    @property
    def _known_spec(self) -> AgentSpec:
        """The active agent's, or the first one's until the store has been read."""
        return self._config.spec_named(self._history.agent_name)

    def _loaded_history(self, wanted: str) -> History:
        if not self._history.is_loaded:
            raise ConfigError(
                f"The session has not been read yet. Call `await agent.load()` before `{wanted}`."
            )
        return self._history

    async def _run_to_end(
        self,
        prepare: Callable[[Run], Awaitable[Steps]],
        output: object = None,
        settings: ModelSettings | None = None,
    ) -> RunResult[Any]:
        run, steps = await self._begin(prepare, output, settings, None)
        try:
            return await drive(run, steps)
        finally:
            self._release(run)

    async def _begin(
        self,
        prepare: Callable[[Run], Awaitable[Steps]],
        output: object,
        settings: ModelSettings | None,
        queue: EventQueue | None,
    ) -> tuple[Run, Steps]:
        """Claims the agent for a new run. Whoever drives that run releases it."""
        if not self._busy.acquire(blocking=False):
            raise ConfigError(
                "This agent is already running. Use steer() or follow_up() to add to the run, "
                "or make another Agent for another conversation."
            )
        try:
            run = Run(
                self._config,
                self._history,
                Runtime(),
                output=output,
                settings=settings,
                consumer=queue,
            )
            self._run = run
            return run, await prepare(run)
        except BaseException:
            self._release(self._run)
            raise

    def _release(self, run: Run | None) -> None:
        if self._run is run:
            self._run = None
            self._busy.release()
