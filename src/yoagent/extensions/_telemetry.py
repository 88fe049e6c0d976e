"""OpenTelemetry spans for a run, its model calls and its tools.

Other code's spans nest under ours because ours is made the current one in the run's own task. A
tool's task is created just after `tool_start`, and so inherits that tool's span.
"""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

from yoagent import (
    AgentEnd,
    AgentStart,
    AssistantMessage,
    Compaction,
    Event,
    Extension,
    MessageEnd,
    MessageStart,
    ModelFallback,
    ProviderRetry,
    RunContext,
    StopReason,
    StreamConfig,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolEnd,
    ToolStart,
    TurnEnd,
    Usage,
    UserMessage,
)
from yoagent._support.extras import require
from yoagent._support.jsonio import well_formed
from yoagent.extensions import _gen_ai as gen_ai
from yoagent.extensions._gen_ai import Attributes

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

# Keys in OpenTelemetry's context, which a sub-agent inherits from its call.
_TRACED_RUN, _TOOL_NAME = "yoagent.traced_run", "yoagent.tool_name"
_UNKNOWN_ERROR = "_OTHER"


class _Setup(NamedTuple):
    """OpenTelemetry's modules, and the options of one `Telemetry`."""

    trace: Any
    context: Any
    tracer: Any
    name: str | None
    record_content: bool


class Telemetry(Extension[Any]):
    """Traces runs, sub-agents included, under the `gen_ai.*` conventions. Needs the `otel` extra.

    Args:
        name: The agent's name in its span, by default its own. A sub-agent takes its tool's.
        record_content: Also record prompts, replies, arguments, results and the words of errors.
        tracer_provider: Used instead of the global one.
    """

    sub_agent_hooks = ("around_model", "on_event")

    def __init__(
        self,
        *,
        name: str | None = None,
        record_content: bool = False,
        tracer_provider: "TracerProvider | None" = None,
    ) -> None:
        trace = require("opentelemetry.trace", "otel")
        self._setup = _Setup(
            trace=trace,
            context=require("opentelemetry.context", "otel"),
            tracer=trace.get_tracer("yoagent", tracer_provider=tracer_provider),
            name=name,
            record_content=record_content,
        )
        self._provider = tracer_provider

    def around_model(self, ctx: RunContext[Any], config: StreamConfig, /) -> None:
        if spans := ctx.state.get("spans"):
            spans.on_request(ctx, config)

    def on_event(self, ctx: RunContext[Any], event: Event, /) -> None:
        if spans := ctx.state.get("spans"):
            spans.on_event(ctx, event)
        elif type(event) is AgentStart:
            run = (ctx.cancel, self._provider)
            # A sub-agent may have a `Telemetry` of its own as well as its parent's.
            if self._setup.context.get_value(_TRACED_RUN) != run:
                ctx.state["spans"] = _Spans(self._setup, ctx, run)


class _Spans:
    """The open spans of one run."""

    def __init__(self, setup: _Setup, ctx: RunContext[Any], run: object) -> None:
        self._trace, self._context = setup.trace, setup.context
        self._tracer, self._record_content = setup.tracer, setup.record_content
        self._request: StreamConfig | None = None
        self._chat: Span | None = None
        self._waiting_since: float | None = None
        self._spent_before = Usage()
        self._tools: dict[str, Span] = {}
        self._token: object = None

        name = (ctx.parent_call_id and self._context.get_value(_TOOL_NAME)) or setup.name
        name = name or ctx.agent_name
        attributes = gen_ai.of_model(ctx.model.provider, ctx.model.id) | {"gen_ai.agent.name": name}
        self._parent = self._context.set_value(_TRACED_RUN, run)
        self._run = self._start("invoke_agent", name, attributes)
        self._parent = self._trace.set_span_in_context(self._run, self._parent)

    def on_request(self, ctx: RunContext[Any], request: StreamConfig) -> None:
        self._request = request
        if request.purpose == "summary":  # the attempts of a turn are told by events instead
            self._spent_before = ctx.usage
            self._start_chat(request, request.model.provider, request.model.id)

    def on_event(self, ctx: RunContext[Any], event: Event) -> None:
        match event:
            case TextDelta() | ThinkingDelta() | ToolCallDelta():
                if self._waiting_since is not None and self._chat:
                    waited, self._waiting_since = time.monotonic() - self._waiting_since, None
                    self._chat.set_attribute("gen_ai.response.time_to_first_chunk", waited)
            case MessageStart(message=AssistantMessage() as blank) if self._request:
                self._start_chat(self._request, blank.provider, blank.model)
            case MessageStart():
                self._make_current(self._run)
            case MessageEnd(message=AssistantMessage() as reply) if self._chat:
                self._end_attempt(self._chat, reply)
            case ToolStart():
                self._start_tool(ctx, event)
            case ToolEnd():
                self._end_tool(event)
            case ProviderRetry(attempt=attempt, delay=delay):
                self._run.add_event("yoagent.retry", {"attempt": attempt, "delay": delay})
            case ModelFallback(from_model=old, to_model=new):
                self._run.add_event("yoagent.fallback", {"from_model": old, "to_model": new})
            case Compaction(method=method, tokens_before=before, tokens_after=after):
                self._end_summary(ctx, failed=method != "summarized")
                facts: Attributes = {
                    "method": method,
                    "tokens_before": before,
                    "tokens_after": after,
                }
                self._run.add_event("yoagent.compaction", facts)
            case TurnEnd():
                self._end_summary(ctx, failed=False)  # one that is still open was cut short
                self._request = None  # so that a reply given in a prompt is not taken for a call
            case AgentEnd():
                self._end_run(event)

    def _start_chat(self, request: StreamConfig, provider: str, model_id: str) -> None:
        attributes = gen_ai.of_model(provider, model_id) | gen_ai.of_request(request)
        self._chat = span = self._start("chat", model_id, attributes, kind="CLIENT")
        self._waiting_since = time.monotonic()
        if self._wants_content(span):
            span.set_attributes(_without_none(gen_ai.request_content(request)))

    def _end_attempt(self, span: "Span", reply: AssistantMessage) -> None:
        if self._wants_content(span):
            span.set_attributes(gen_ai.reply_content(reply))
        if reply.stop_reason is StopReason.ERROR:
            self._fail(span, reply.error_type or _UNKNOWN_ERROR, reply.error_message or "")
        self._end_chat(span, gen_ai.of_reply(reply))

    def _end_summary(self, ctx: RunContext[Any], *, failed: bool) -> None:
        """End a summary's span. It has no events, so its usage is read from the run's total."""
        if not (self._chat and self._request):
            return
        if failed:
            self._fail(self._chat, "no_summary", "")
        now, before, cost = ctx.usage, self._spent_before, self._request.model.cost
        used = Usage(*(getattr(now, n) - getattr(before, n) for n in Usage.__struct_fields__))
        self._end_chat(self._chat, gen_ai.of_spend(used, cost.cost_usd(used) if cost else None))

    def _end_chat(self, span: "Span", attributes: Attributes) -> None:
        span.set_attributes(_without_none(attributes))
        span.end()
        self._chat = None
        self._make_current(self._run)

    def _start_tool(self, ctx: RunContext[Any], event: ToolStart) -> None:
        name = event.tool_name
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": event.tool_call_id,
            "gen_ai.tool.type": "function",
        }
        self._parent = self._context.set_value(_TOOL_NAME, name, self._parent)
        # A name that the model made up would make span names unbounded.
        span = self._start("execute_tool", name if name in ctx.tools else None, attributes)
        self._tools[event.tool_call_id] = span
        if self._wants_content(span):
            span.set_attribute("gen_ai.tool.call.arguments", gen_ai.as_json(event.arguments))

    def _end_tool(self, event: ToolEnd) -> None:
        span = self._tools.pop(event.tool_call_id)
        if event.is_error:
            self._fail(span, "tool_error", event.result.text)
        elif self._wants_content(span):
            span.set_attribute("gen_ai.tool.call.result", well_formed(event.result.text))
        span.end()

    def _end_run(self, event: AgentEnd) -> None:
        span = self._run
        span.set_attributes(_without_none(gen_ai.of_spend(event.usage, event.cost_usd)))
        span.set_attribute("yoagent.stop_reason", event.stop_reason.value)
        if self._wants_content(span):
            prompts = [m for m in event.messages if isinstance(m, UserMessage)]
            span.set_attribute("gen_ai.input.messages", gen_ai.messages_json(prompts))
            if replies := [m for m in event.messages if isinstance(m, AssistantMessage)]:
                span.set_attributes(gen_ai.reply_content(replies[-1]))
        if event.error_type:
            self._fail(span, event.error_type, event.error or "")
        self._context.detach(self._token)
        span.end()

    def _start(
        self, operation: str, subject: str | None, attributes: Attributes, kind: str = "INTERNAL"
    ) -> "Span":
        span: Span = self._tracer.start_span(
            f"{operation} {subject}" if subject else operation,
            context=self._parent,
            kind=self._trace.SpanKind[kind],
            attributes=_without_none({"gen_ai.operation.name": operation} | attributes),
        )
        self._make_current(span)
        return span

    def _make_current(self, span: "Span") -> None:
        """Make `span` current. Call it only in the run's own task, which `tool_end` is not in."""
        if self._token is not None:
            self._context.detach(self._token)
        self._token = self._context.attach(self._trace.set_span_in_context(span, self._parent))

    def _fail(self, span: "Span", kind: str, message: str) -> None:
        span.set_attribute("error.type", kind)
        # An error can quote a prompt or a tool's data, so its words are content.
        description = well_formed(message) if self._record_content else None
        span.set_status(self._trace.StatusCode.ERROR, description)

    def _wants_content(self, span: "Span") -> bool:
        return self._record_content and span.is_recording()


def _without_none(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}
