"""A conversation with the user's own agent, from `yoagent acp module:spec`."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from yoagent import (
    Agent,
    Allow,
    Content,
    Deny,
    RunResult,
    RunStream,
    Session,
    SessionError,
    StopReason,
    ToolCall,
    UserMessage,
)
from yoagent.cli._acp._servers import conversation_servers
from yoagent.cli._acp._session import EditorSession
from yoagent.cli._acp._user import EditorUser
from yoagent.cli._mcp._servers import connect
from yoagent.cli._sessions import create_session
from yoagent.toolkits import McpServer


class OwnAgentSession(EditorSession):
    """`template` gives the spec and deps. The first prompt makes the file `save_as`."""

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
        spec = template.spec.replace(tools=[*template.spec.tools, *servers])
        self._agent = Agent.from_spec(spec, deps=template.deps, session=saved)
        self._save_as = None if saved else save_as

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
        return cls(user, resources, template, servers, saved, save_as)

    @property
    def agent(self) -> Agent[Any]:
        return self._agent

    async def answer(self, content: list[Content]) -> RunResult[Any]:
        prompt = UserMessage(content)
        self._start_saving(prompt.text)
        result = await self._show(self.agent.stream(prompt))
        while result.stop_reason is StopReason.PENDING:
            decisions = {call.id: await self._decide(call) for call in self.agent.pending}
            result = await self._show(self.agent.stream(decisions=decisions))
        return result

    def _start_saving(self, title: str) -> None:
        path, self._save_as = self._save_as, None
        if path is None:
            return
        try:
            session = self._resources.enter_context(create_session(title, self.editor.folder, path))
        except SessionError as error:
            logging.warning("This conversation is not saved. %s", error)
        else:
            self._agent = Agent.from_spec(self.agent.spec, deps=self.agent.deps, session=session)

    async def _show(self, run: RunStream[Any]) -> RunResult[Any]:
        async with run:
            async for event in run:
                self.transcript.show(event, {}, None)
        return run.result

    async def _decide(self, call: ToolCall) -> Allow | Deny:
        if call in self.agent.pending_outside:
            return Deny("the editor cannot run this tool.")
        is_allowed = await self.ask(call, {"y": "Allow", "n": "Reject"}, None, "") == "y"
        own_calls = (it.tool_calls for it in self.agent.messages if it.role == "assistant")
        if not any(it.id == call.id for calls in own_calls for it in calls):
            # It is a sub-agent's, whose end is no event of this run.
            self.transcript.end_call(call.id, is_error=not is_allowed)
        return Allow() if is_allowed else Deny("the user said no.")
