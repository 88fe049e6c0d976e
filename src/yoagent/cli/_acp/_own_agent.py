"""A conversation with the user's own agent, from `yoagent acp module:spec`."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    Content,
    Deny,
    Event,
    Message,
    RunContext,
    RunResult,
    Session,
    SessionError,
    StopReason,
    ToolCall,
    UserMessage,
)
from yoagent.cli._acp._servers import conversation_servers
from yoagent.cli._acp._session import EditorSession
from yoagent.cli._acp._transcript import Transcript, as_code
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._mcp._servers import connect
from yoagent.cli._messages import prompts_in
from yoagent.cli._sessions import create_session
from yoagent.extensions import Budget
from yoagent.toolkits import McpServer


class OwnAgentSession(EditorSession):
    """A conversation with the user's own agent, whose spec and deps `template` gives.

    The first prompt makes the file `save_as`.
    """

    def __init__(
        self,
        user: EditorUser,
        resources: AsyncExitStack,
        template: Agent[Any],
        servers: Sequence[McpServer],
        saved: Session | None,
        save_as: Path,
    ) -> None:
        super().__init__(user, resources, servers)
        spec = _with_servers(template.spec, servers)
        spec = spec.replace(extensions=[*spec.extensions, _Reporter(self.transcript)])
        self._store = _LazySessionStore(saved, save_as, self.editor.folder)
        resources.callback(self._store.close)
        self._agent = Agent.from_spec(spec, deps=template.deps, session=self._store)

    @classmethod
    async def open(
        cls,
        user: EditorUser,
        resources: AsyncExitStack,
        template: Agent[Any],
        *,
        editors_servers: Iterable[object],
        saved: Session | None,
        save_as: Path,
    ) -> Self:
        servers = conversation_servers([], editors_servers, user)
        await connect(servers, resources, with_prompts=False)
        session = cls(user, resources, template, servers, saved, save_as)
        await session.agent.load()
        return session

    @property
    def agent(self) -> Agent[Any]:
        return self._agent

    async def answer(self, content: list[Content]) -> RunResult[Any]:
        result = await self.agent.run(UserMessage(content))
        while result.stop_reason is StopReason.PENDING:
            decisions = {call.id: await self._decide(call) for call in self.agent.pending}
            result = await self.agent.resume(decisions)
        return result

    async def take_back_prompt(self) -> None:
        messages = self.agent.messages
        position, _ = prompts_in(messages)[-1]
        tally = Budget.tally(messages)
        spent = [tally] if tally.data else []
        spec, deps = self.agent.spec, self.agent.deps
        if session := self._store.session:  # what is taken back stays in the file, as a branch
            session.seek(session.path_entries()[position].parent_id)
            await session.append(spent)
            self._agent = Agent.from_spec(spec, deps=deps, session=session)
        else:
            self._agent = Agent.from_spec(spec, deps=deps, messages=[*messages[:position], *spent])

    async def _decide(self, call: ToolCall) -> Allow | Deny:
        if call in self.agent.pending_outside:
            return Deny("the editor cannot run this tool.")
        is_allowed = await self.ask(call, {"y": "Allow", "n": "Reject"}, None, "") == "y"
        await asyncio.sleep(0)  # if the question was cancelled, the turn ends here and runs nothing
        replies = (it for it in self.agent.messages if it.role == "assistant")
        is_own_call = any(it.id == call.id for reply in replies for it in reply.tool_calls)
        if not is_own_call:  # it is a sub-agent's, and no event of this run reports its end
            passed_on = [as_code("Passed on to the sub-agent.")] if is_allowed else []
            self.transcript.end_call(call.id, is_error=not is_allowed, output=passed_on)
        return Allow() if is_allowed else Deny("the user said no.")


def _with_servers(first: AgentSpec, servers: Sequence[McpServer]) -> AgentSpec:
    """A copy in which `first`, and each agent that hand-offs lead to, also has `servers`."""

    def copy_of(spec: AgentSpec) -> AgentSpec:
        return spec.replace(
            tools=[*spec.tools, *servers],
            handoffs=lambda: [copies[it.name] for it in spec.handoffs],  # they may form a cycle
        )

    copies: dict[str | None, AgentSpec] = {
        it.name: copy_of(it) for it in (first, *first.team.values())
    }
    return copies[first.name]


class _Reporter:
    """The extension that passes a run's events to the editor."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript

    def on_event(self, ctx: RunContext[Any], event: Event) -> None:
        self._transcript.show(event, ctx.tools, None)


class _LazySessionStore:
    """A session whose file is made with the first stored prompt, which gives it its title.

    Any sooner, the title could hold what the agent's hooks reject or redact.
    """

    def __init__(self, session: Session | None, path: Path, folder: Path) -> None:
        self.session, self._path, self._folder = session, path, folder
        self._is_new = session is None

    async def load(self) -> Sequence[Message]:
        return await self.session.load() if self.session else []

    async def append(self, messages: Sequence[Message], /) -> None:
        if self._is_new:
            self._is_new = False
            title = next((it.text for it in messages if it.role == "user"), "")
            try:
                self.session = create_session(title, self._folder, self._path)
            except SessionError as error:
                logging.warning("This conversation is not saved. %s", error)
        if self.session:
            await self.session.append(messages)

    def close(self) -> None:
        if self.session:
            self.session.close()
