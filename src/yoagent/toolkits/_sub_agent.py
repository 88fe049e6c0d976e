"""`SubAgentTool`: an agent that another agent calls as a tool."""

import logging
from typing import Any, Literal, Self, Unpack

from yoagent import (
    AgentSpec,
    AssistantMessage,
    ConfigError,
    Event,
    ExtensionEvent,
    LimitError,
    Limits,
    ModelConfig,
    ModelFallback,
    OutputError,
    ProviderError,
    ProviderRetry,
    RateLimitWait,
    ServerToolStart,
    StopReason,
    TextDelta,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    ToolStart,
    ToolUpdate,
    tool,
)
from yoagent._support import jsonio
from yoagent.runtime import (
    INTERRUPTED,
    ApiKeys,
    CallContext,
    NeedsApproval,
    RunOptions,
    SubAgentResult,
    run_sub_agent,
)

_DEFAULT_LIMITS = Limits(max_turns=10, max_total_tokens=1_000_000, max_duration=300)

logger = logging.getLogger("yoagent")


class SubAgentTool(Tool):
    """Runs a task with its own model, tools and a fresh history, and returns the answer.

    It gets its parent's `deps`, stops with it, spends on its account, and pauses it when a call
    needs a decision. Write `SubAgentTool(spec)`, or `SubAgentTool(name, model, **options)`.

    Args:
        name: What the parent's model calls it, or a spec that has a name.
        model: A model, or a spec to offer under `name`.
        description: Tells the parent's model when to use it. By default, the spec's.
        max_depth: How far below the application's own agent it may run. 1 is directly below.
        read_only: As for any `Tool`.
        needs_approval: As for any `Tool`: it holds the call to the sub-agent itself.
        **options: Those of `AgentSpec`. With `output`, the parent gets the value as JSON. With no
            spec, `limits` is 10 turns, a million tokens and 300 seconds, and `tool_errors` is the
            parent's.
    """

    __slots__ = ("_inherits_tool_errors", "_max_depth", "spec")

    def __init__(
        self,
        name: str | AgentSpec,
        model: ModelConfig | str | AgentSpec | None = None,
        *,
        description: str | None = None,
        max_depth: int = 3,
        read_only: bool = False,
        needs_approval: NeedsApproval = False,
        **options: Unpack[RunOptions],
    ) -> None:
        if not isinstance(max_depth, int) or max_depth < 1:
            raise ConfigError(f"max_depth is a whole number from 1 up, not {max_depth!r}.")
        self.spec: AgentSpec = _spec_of(name, model, options)
        """The agent that it runs."""
        tool_name = name if isinstance(name, str) else self.spec.name
        if tool_name is None:
            raise ConfigError("A sub-agent needs a name: AgentSpec(model, name=...).")
        has_spec = isinstance(name, AgentSpec) or isinstance(model, AgentSpec)
        self._inherits_tool_errors = not (has_spec or options.get("tool_errors"))
        self._max_depth = max_depth

        delegate = tool(self._delegate)
        usual = f"Give a task to the {tool_name} agent, and get its answer."
        super().__init__(
            tool_name,
            description or self.spec.description or usual,
            delegate.parameters,
            delegate.run,
            read_only=read_only,
            needs_approval=needs_approval,
            validate=lambda arguments: _with_a_task(delegate.validate(arguments)),
            does_io=False,
        )

    @classmethod
    def from_config(cls, name: str, config: ModelConfig | str) -> Self:
        """A sub-agent with every option at its default."""
        return cls(name, config)

    def with_api_key(self, key: ApiKeys) -> Self:
        """Add `api_key` for this sub-agent's model, and return this tool."""
        self.spec = self.spec.replace(api_key=key)
        return self

    def __repr__(self) -> str:
        return f"SubAgentTool({self.name!r})"

    async def _delegate(self, context: ToolContext[Any], task: str) -> ToolResult:
        """Run one call.

        Args:
            task: The whole task. The agent sees nothing else of this conversation.
        """
        _with_a_task({"task": task})
        spec = self.spec
        if isinstance(context, CallContext):
            if context.depth >= self._max_depth:
                raise ToolError(
                    f"Not run: sub-agents may nest only {self._max_depth} deep. "
                    "Do the task yourself."
                )
            if self._inherits_tool_errors and context.tool_errors != spec.tool_errors:
                spec = spec.replace(tool_errors=context.tool_errors)
        ended = await run_sub_agent(self, spec, task, context, lambda e: _report(e, context))

        if ended.failure:
            if not isinstance(ended.failure, ProviderError | LimitError | OutputError):
                raise ended.failure  # a fault in the program, so the parent's `tool_errors` applies
            logger.warning("Sub-agent %s stopped: %s", self.name, ended.failure)
        text, status = _outcome(ended)
        facts = {"status": status, "usage": dict(ended.usage), "cost_usd": ended.cost_usd}
        return ToolResult(text, metadata={"sub_agent": facts}, is_error=status == "failed")


def _spec_of(
    name: str | AgentSpec, model: ModelConfig | str | AgentSpec | None, options: RunOptions
) -> AgentSpec:
    given: Any = {key: value for key, value in options.items() if value is not None}
    if "compaction" in options:  # where None means off
        given["compaction"] = options["compaction"]
    if isinstance(name, AgentSpec) and not isinstance(model, AgentSpec):
        return name.replace(model=model, **given)
    if isinstance(name, str) and isinstance(model, AgentSpec):
        return model.replace(**given)
    if isinstance(name, str) and isinstance(model, ModelConfig | str):
        return AgentSpec(model, name=name, **{"limits": _DEFAULT_LIMITS} | given)
    raise ConfigError("Write SubAgentTool(spec), or SubAgentTool(name, model).")


def _with_a_task(arguments: dict[str, Any]) -> dict[str, Any]:
    if not arguments["task"].strip():
        raise ToolError("Invalid arguments: `task` is empty.")
    return arguments


def _report(event: Event, context: ToolContext[Any]) -> None:
    """Tell the parent's consumer what the sub-agent is doing."""
    match event:
        case TextDelta(delta=text) | ToolUpdate(text=text):
            context.progress(text)
        case ToolStart() | ServerToolStart():
            context.progress(f"\n[{event.tool_name}]\n")
        case ProviderRetry() | ModelFallback():
            context.progress("\n[trying again]\n")
        case ExtensionEvent() | RateLimitWait() if isinstance(context, CallContext):
            context.run.emit(event)


def _outcome(ended: SubAgentResult) -> tuple[str, Literal["finished", "unfinished", "failed"]]:
    """The text for the parent's model, and the status for the application."""
    if ended.outputs:
        return jsonio.encode(jsonio.to_plain(ended.outputs[0])).decode(), "finished"
    replies = [m.text for m in ended.messages if isinstance(m, AssistantMessage)]
    last = replies[-1] if replies else ""
    if limit := _limit_reached(ended):
        if partial := next((text for text in reversed(replies) if text.strip()), None):
            note = f"[Unfinished: the sub-agent reached {limit}. Its last words follow.]"
            return f"{note}\n{partial}", "unfinished"
        return f"The sub-agent reached {limit} before it gave any answer.", "failed"
    match ended.stop_reason:
        case StopReason.STOP if last.strip():
            return last + _sources(ended), "finished"
        case StopReason.STOP:
            problem = "The sub-agent ended with no answer."
        case StopReason.REFUSAL:
            problem = f"The sub-agent refused the task. {last}".strip()
        case StopReason.ABORTED:
            problem = INTERRUPTED
        case StopReason.PENDING:
            problem = "The sub-agent stopped at a call that needs approval, with nobody to ask."
        case _:
            problem = f"The sub-agent failed: {type(ended.failure).__name__}: {ended.failure}"
    return problem, "failed"


def _sources(ended: SubAgentResult) -> str:
    """What its replies cite, which is not in their text."""
    replies = [m for m in ended.messages if isinstance(m, AssistantMessage)]
    cited = [it for reply in replies for it in reply.citations if it.url or it.title]
    lines = dict.fromkeys(" ".join(filter(None, ("-", it.title, it.url))) for it in cited)
    return "\n".join(["\n\nSources:", *lines]) if lines else ""


def _limit_reached(ended: SubAgentResult) -> str | None:
    """The limit that ended it, if any. What a guard stops is not to be trusted, and has none."""
    if isinstance(ended.failure, LimitError):
        return ended.failure.limit
    return "max_tokens" if ended.stop_reason is StopReason.LENGTH else None
