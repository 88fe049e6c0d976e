"""The agents of one run: which is active, and its hooks, instructions and tools."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from logging import getLogger
from typing import TYPE_CHECKING, Any

import msgspec

from yoagent._records import Json
from yoagent._saved import storable
from yoagent._support.awaitables import resolved
from yoagent.context._estimate import tool_tokens
from yoagent.errors import ConfigError
from yoagent.loop._context import RunContext
from yoagent.loop._extension import Extension
from yoagent.loop._hooks import Hook, Hooks
from yoagent.loop._spec import AgentSpec
from yoagent.loop._toolbox import Toolset
from yoagent.tools import ServerTool, Tool

if TYPE_CHECKING:
    from yoagent.loop._run import Run

logger = getLogger("yoagent")


class ResolvedPrompt(msgspec.Struct, frozen=True):
    """A system prompt whose functions have been called."""

    text: str
    static_prefix: str
    """Its leading strings, if something that varies follows them."""


class ActiveAgent:
    """An agent, from when it takes over a run until it hands off."""

    __slots__ = ("fixed_tools", "hooks", "known_instructions", "name", "server_tools", "toolsets")

    def __init__(self, spec: AgentSpec, hooks: Hooks) -> None:
        self.name = spec.name
        self.hooks = hooks
        tools = [source for source in spec.tools if isinstance(source, Tool)]
        tools += [target._transfer_tool for target in spec.handoffs]
        self.fixed_tools: Mapping[str, Tool] = {tool.name: tool for tool in tools}
        self.toolsets = [source for source in spec.tools if isinstance(source, Toolset)]
        self.server_tools = [source for source in spec.tools if isinstance(source, ServerTool)]
        self.known_instructions: ResolvedPrompt | None = None
        """Its system prompt. None until `instructions` has been awaited."""

    async def instructions(self, spec: AgentSpec, context: RunContext[Any]) -> ResolvedPrompt:
        if self.known_instructions is None:
            self.known_instructions = await _call_instructions(spec, context)
        return self.known_instructions

    def written_instructions(self, spec: AgentSpec) -> tuple[str, str] | None:
        """The system prompt to save: its text and static prefix, if functions have written it."""
        if self.known_instructions is None or isinstance(spec.system_prompt, str):
            return None
        return self.known_instructions.text, self.known_instructions.static_prefix

    def restore_instructions(self, written: tuple[str, str] | None) -> None:
        self.known_instructions = ResolvedPrompt(*written) if written else None

    def forget_instructions(self) -> None:
        self.known_instructions = None


class Team:
    """Follows a run's hand-offs. Extensions keep their contexts, and toolsets stay open."""

    def __init__(self, run: "Run") -> None:
        self._run, self._config = run, run.config
        parent = run.parent
        self.context: RunContext[Any] = RunContext(run, parent.context if parent else None)
        """The one context that toolsets, instructions, approval rules and validators share."""
        self.offered_tools: Mapping[str, Tool] = {}
        """The tools of the current turn, by name."""
        self._contexts: dict[int, RunContext[Any]] = {}  # by the id of each extension
        self._inherited = list(self._parents_hooks())
        self._sized_tools: tuple[Sequence[Tool] | None, int] = None, 0
        self._open_toolsets: set[int] = set()
        self._exit_stack: AsyncExitStack | None = None
        self._start(run.config.spec)

    @property
    def spec(self) -> AgentSpec:
        """The active agent's spec, as it is now: its model may be changed at any moment."""
        return self._config.spec_named(self.active.name)

    def activate(self, name: str | None) -> None:
        """Switch to the agent that a hand-off named. None stands for the first."""
        spec = self._config.spec_named(name)
        if spec.name != self.active.name:
            self._start(spec)

    def warn_if_unknown(self, name: str | None) -> None:
        if name is not None and self._config.spec_named(name).name != name:
            logger.warning("No hand-off leads to %r any more, so the first agent answers.", name)

    def offer(self, tools: Mapping[str, Tool]) -> None:
        self.offered_tools = tools

    def tool_tokens(self, tools: Sequence[Tool]) -> int:
        """The tools' estimated size, which is worked out again only when they change."""
        if self._sized_tools[0] != tools:
            self._sized_tools = tools, tool_tokens(tools)
        return self._sized_tools[1]

    async def open_toolsets(self) -> None:
        for toolset in self.active.toolsets:
            if id(toolset) not in self._open_toolsets:
                self._exit_stack = self._exit_stack or AsyncExitStack()
                opening = self._run.agent_runtime.open_toolset(toolset)
                await self._exit_stack.enter_async_context(opening)
                self._open_toolsets.add(id(toolset))

    async def close_toolsets(self) -> None:
        if self._exit_stack:
            await self._exit_stack.aclose()

    def close(self) -> None:
        """Let go of the run and its contexts. The active agent and its tools can still be read."""
        del self._run, self.context, self._contexts, self._inherited, self.active.hooks

    def extension_states(self) -> dict[str, Json]:
        """Each `ctx.state`, without the values that JSON would change.

        They are never pickled: whoever could supply a state could then run code.
        """
        states = {key: dict(_json_items(context.state)) for key, context in self._keyed_contexts()}
        return {key: state for key, state in states.items() if state}

    def restore_extension_states(self, states: Mapping[str, Json]) -> None:
        if not states:
            return
        for key, context in self._keyed_contexts():
            context.state.update(states.get(key, {}))

    def _start(self, spec: AgentSpec) -> None:
        first = self._config.spec
        # The active agent's hooks run first, then the first agent's, and a parent's last. So the
        # higher authority judges a call as the lower ones have left it.
        shared = {id(extension) for extension in first.extensions}
        extensions = [*(e for e in spec.extensions if id(e) not in shared), *first.extensions]
        hooks = [
            Hook(extension, name, self._context_of(extension))
            for extension in extensions
            for name in Extension.hooks_of(extension)
        ]
        self.active = ActiveAgent(spec, Hooks([*hooks, *self._inherited]))
        self._run.events.listen(self.active.hooks.on_event)

    def _context_of(self, extension: object) -> RunContext[Any]:
        if id(extension) not in self._contexts:
            self._contexts[id(extension)] = RunContext(self._run)
        return self._contexts[id(extension)]

    def _parents_hooks(self) -> Iterator[Hook]:
        if self._run.parent is None:
            return
        contexts: dict[int, RunContext[Any]] = {}
        for outer in self._run.parent.hooks:
            if outer.reaches_sub_agents:
                new = RunContext(self._run, outer.context)
                yield Hook(outer.extension, outer.name, contexts.setdefault(id(outer.context), new))

    def _keyed_contexts(self) -> Iterator[tuple[str, RunContext[Any]]]:
        """Each extension's context, with the key under which its state is saved."""
        first = self._config.spec
        specs = {"": first} | {f"{name}/": spec for name, spec in first.team.items()}
        for prefix, spec in specs.items():
            for number, extension in enumerate(spec.extensions):
                yield f"{prefix}{number}", self._context_of(extension)


async def _call_instructions(spec: AgentSpec, context: RunContext[Any]) -> ResolvedPrompt:
    given = spec.system_prompt
    if isinstance(given, str):
        return ResolvedPrompt(given, "")
    texts: list[str] = []
    static_prefix: str | None = None
    for part in [given] if callable(given) else given:
        if callable(part) and static_prefix is None:
            static_prefix = join_paragraphs(texts)
        text = await resolved(part(context)) if callable(part) else part
        if not isinstance(text, str | None):
            raise ConfigError(f"A system_prompt function must return text, not {text!r:.80}.")
        texts.append(text or "")
    return ResolvedPrompt(join_paragraphs(texts), static_prefix or "")


def join_paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _json_items(state: Json) -> Iterator[tuple[str, Any]]:
    for key, value in state.items():
        with suppress(ConfigError):
            if isinstance(key, str) and (saved := storable(value, key)) == value:
                yield key, saved
