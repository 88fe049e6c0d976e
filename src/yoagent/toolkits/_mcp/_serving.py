"""An agent as an MCP server, with one tool that takes a prompt and gives the answer.

A run that pauses for approval asks the client through elicitation. Up to protocol 2025-11-25 the
question is a request inside the call. From 2026-07-28 the call returns the question and is made
again with the answer, so the paused conversation waits here in between.
"""

import asyncio
import itertools
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Annotated, Any

import anyio
from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    Deny,
    Event,
    RunResult,
    StopReason,
    ToolCall,
    YoagentError,
    to_data,
)
from yoagent._support import jsonio
from yoagent.toolkits._imported import legal_names

Decisions = dict[str, Allow | Deny]
Outcome = types.CallToolResult | types.InputRequiredResult

MAX_PAUSED = 1000
_ASKS_BY_RETURNING = "2026-07-28"
_NO_FIELDS = {"type": "object", "properties": {}}  # to accept the question is to approve
_LONGEST_PROGRESS = 500
_DESCRIPTION = "Give a task to an agent, and get its answer. Each call starts a new conversation."

logger = logging.getLogger("yoagent")


def build_server(spec: AgentSpec, deps: object) -> MCPServer:
    (name,) = legal_names([spec.name or "agent"])
    calls = _Calls(lambda: Agent.from_spec(spec, deps=deps))

    async def ask(
        prompt: Annotated[str, Field(description="The task, with all that the agent must know.")],
        context: Context,
    ) -> Outcome:
        return await calls.answer(prompt, context)

    server = MCPServer(name, version=version("yoagent"), log_level=None)
    server.add_tool(
        ask, name, description=spec.description or _DESCRIPTION, structured_output=False
    )
    return server


class _Calls:
    def __init__(self, new_agent: Callable[[], Agent[Any]]) -> None:
        self._new_agent = new_agent
        self._paused: dict[str, Agent[Any]] = {}

    async def answer(self, prompt: str, context: Context) -> Outcome:
        try:
            return await self._converse(prompt, context)
        except YoagentError as error:
            return _failure(str(error))
        except Exception as error:  # as with a tool's exception, its message may hold a key
            logger.exception("The agent failed.")
            return _failure(f"The agent failed with {type(error).__name__}.")

    async def _converse(self, prompt: str, context: Context) -> Outcome:
        report = _reporter(context)
        if context.request_state is None:
            agent = self._new_agent()
            result = await _run(agent, prompt, None, report)
        elif paused := self._paused.pop(context.request_state, None):  # an answer counts once
            agent = paused
            result = await _run(agent, None, _decisions(agent, context.input_responses), report)
        else:
            return _failure("The run that asked this question is gone. Start again.")

        while result.stop_reason is StopReason.PENDING:
            questions = _questions(agent) if _can_ask(context) else {}
            if questions and (context.protocol_version or "") >= _ASKS_BY_RETURNING:
                return self._pause(agent, questions)
            answers = {key: await _ask(context, text) for key, text in questions.items()}
            result = await _run(agent, None, _decisions(agent, answers), report)
        return _answer(result, has_output=agent.spec.output is not None)

    def _pause(self, agent: Agent[Any], questions: dict[str, str]) -> types.InputRequiredResult:
        if len(self._paused) >= MAX_PAUSED:
            del self._paused[next(iter(self._paused))]
        state = secrets.token_urlsafe()
        self._paused[state] = agent
        requests: Any = {
            key: types.ElicitRequest(
                params=types.ElicitRequestFormParams(message=text, requested_schema=_NO_FIELDS)
            )
            for key, text in questions.items()
        }
        return types.InputRequiredResult(input_requests=requests, request_state=state)


async def _run(
    agent: Agent[Any],
    prompt: str | None,
    decisions: Decisions | None,
    report: Callable[[Event], Awaitable[None]],
) -> RunResult[Any]:
    async def stream() -> RunResult[Any]:
        async with agent.stream(prompt, decisions=decisions) as run:
            async for event in run:
                await report(event)
        return run.result

    # The SDK cancels a handler again at every await. In its own task, the run can end in order.
    task = asyncio.create_task(stream())
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(task, return_exceptions=True)


def _reporter(context: Context) -> Callable[[Event], Awaitable[None]]:
    steps = itertools.count(1)

    async def report(event: Event) -> None:
        if event.type == "turn_start":
            text = "Thinking"
        elif event.type == "tool_start":
            text = f"Calling {event.tool_name}"
        elif event.type == "tool_update":
            text = f"{event.tool_name}: {event.text[-_LONGEST_PROGRESS:]}"
        else:
            return
        await context.report_progress(next(steps), message=text)

    return report


def _can_ask(context: Context) -> bool:
    offered = context.client_capabilities and context.client_capabilities.elicitation
    if not offered:
        return False
    return offered.form is not None or offered.url is None  # naming no mode means forms


def _questions(agent: Agent[Any]) -> dict[str, str]:
    """By the call's id. A call that wants a result from outside is no question of approval."""
    outside = {call.id for call in agent.pending_outside}
    return {call.id: _question(call) for call in agent.pending if call.id not in outside}


def _question(call: ToolCall) -> str:
    return f"Allow the agent to call {call.name} with {jsonio.encode(call.arguments).decode()}?"


async def _ask(context: Context, question: str) -> types.ElicitResult | None:
    request = context.request_context
    try:
        return await request.session.elicit_form(question, _NO_FIELDS, request.request_id)
    except MCPError:
        return None


def _decisions(agent: Agent[Any], answers: Mapping[str, object] | None) -> Decisions:
    return {call.id: _decision((answers or {}).get(call.id)) for call in agent.pending}


def _decision(answer: object) -> Allow | Deny:
    if not isinstance(answer, types.ElicitResult):
        return Deny("It needs a person, and this MCP client cannot ask one.")
    return Allow() if answer.action == "accept" else Deny("The user did not approve it.")


def _answer(result: RunResult[Any], *, has_output: bool) -> types.CallToolResult:
    if result.stop_reason is not StopReason.STOP and not (has_output and result.outputs):
        return _failure(f"{result.text}\n[The run ended as {result.stop_reason.name}.]".lstrip())
    if not has_output:
        return types.CallToolResult(content=[types.TextContent(text=result.text)])
    data = to_data(result.output)
    return types.CallToolResult(
        content=[types.TextContent(text=jsonio.encode(data).decode())],
        structured_content=data if isinstance(data, dict) else {"result": data},
    )


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
