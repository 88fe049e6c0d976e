"""One connection to a server, from its handshake to its end.

The SDK's context must be left by the task that entered it, and cancels that task when the
transport fails. So a task of its own holds it, and callers see only results and `ToolError`.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from yoagent import ToolError
from yoagent._support.awaitables import start_task
from yoagent.toolkits._mcp._clock import Clock
from yoagent.toolkits._mcp._elicitation import Elicitor
from yoagent.toolkits._mcp._endpoints import Command
from yoagent.toolkits._mcp._http import Remote
from yoagent.toolkits._mcp._leniency import lenient
from yoagent.toolkits._mcp._setup import Setup
from yoagent.toolkits._mcp._stdio import ServerProcess

_CLOSE_SECONDS = 3.0
_RELISTEN_SECONDS = 5.0
_MAX_QUESTION_ROUNDS = 100  # in one call. An agent behind the tool may ask for many approvals.
_CHANGES = (types.ToolListChangedNotification, types.ResourceListChangedNotification)

logger = logging.getLogger("yoagent")


class Connection:
    client: Client
    _peer: ServerProcess | Remote

    def __init__(self, setup: Setup, clock: Clock) -> None:
        self._setup, self._clock = setup, clock
        self.usable = True
        self.changed = True
        """Whether its tools may differ from the last listing."""
        self.has_resources = False
        self._process: ServerProcess | None = None
        self._calls = 0
        self._is_open = False
        self._failure = f"{setup.label} was closed."
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = start_task(self._own)
        self.task.set_name(setup.label)

    async def opened(self) -> None:
        await self._settled.wait()
        if not self._is_open:
            raise ToolError(self._failure)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not self.usable:
                self.retire()

    def retire(self) -> None:
        """Take no more calls, and close when those under way have ended."""
        self.usable = False
        if not self._calls:
            self.close()

    def close(self) -> None:
        if not self._unwanted.is_set():
            self.usable = False
            self._unwanted.set()
            self._clock.stop(self._scope)
            self._scope.deadline = anyio.current_time() + (_CLOSE_SECONDS if self._is_open else 0)

    def kill(self) -> None:
        """End the server's process, if it has one, without the event loop."""
        if self._process:
            self._process.kill()

    def explain(self, what: str, error: BaseException | None = None) -> str:
        """A sentence about the server, with the cause and no secret."""
        setup = self._setup
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if setup.login and isinstance(error, OAuthError):
            told = setup.login.explain(error)
        else:
            sentence = f"{what}: {_reason(error)}" if error else what
            told = f"{sentence.rstrip('.')}.{self._peer.evidence()}"
        told = setup.login.redact(told) if setup.login else told
        return f"{setup.label} {setup.endpoint.redact(told)}"

    async def _own(self) -> None:
        timeout = self._setup.connect_timeout
        try:
            with self._scope:
                if self.usable:
                    self._clock.start(self._scope, timeout)
                try:
                    await self._serve("auto")
                except Exception:
                    if self._is_open or not self._peer.died:
                        raise
                    # Some older servers exit when their first message is not `initialize`.
                    await self._serve("legacy")
            if self.usable and not self._is_open:
                self._failure = self.explain(
                    f"did not answer the handshake in {timeout:g} s (`connect_timeout`)"
                )
        except Exception as error:
            self._failure = self.explain("could not be reached", error)
        finally:
            self._clock.stop(self._scope)
            self.usable = False
            self._settled.set()

    async def _serve(self, mode: str) -> None:
        endpoint, name, _, on_elicit, login = self._setup
        if isinstance(endpoint, Command):
            self._peer = self._process = ServerProcess(endpoint, self._on_death)
        else:
            self._peer = Remote(endpoint, login, self._clock.paused)
        self.client = Client(
            lenient(self._peer.streams(), login.redact if login else None),
            mode=mode,
            message_handler=self._on_message,
            elicitation_callback=Elicitor(on_elicit, name, self._clock) if on_elicit else None,
            input_required_max_rounds=_MAX_QUESTION_ROUNDS,
            cache=None,
            validate_tool_results=False,  # the call has had its effect, so the model must hear
        )
        async with self.client, anyio.create_task_group() as tasks:
            if self.usable:
                self._clock.stop(self._scope)
                self._is_open = True
                self._settled.set()
                tasks.start_soon(self._listen)
            await self._unwanted.wait()
            tasks.cancel_scope.cancel()

    def _on_death(self) -> None:
        if self._is_open:
            if not self._calls:  # or the error result says it
                logger.warning("%s", self.explain("stopped"))
            self.retire()

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, _CHANGES):
            self._on_change(isinstance(message, types.ToolListChangedNotification))

    def _on_change(self, of_tools: bool) -> None:
        # Resources matter to the list of tools only when the first one appears.
        self.changed |= of_tools or not self.has_resources

    async def _listen(self) -> None:
        """From protocol 2026-07-28, a server tells of changes only while it is asked to."""
        offers = self.client.server_capabilities
        tools = bool(offers.tools and offers.tools.list_changed)
        resources = bool(offers.resources and offers.resources.list_changed)
        try:
            while tools or resources:
                with suppress(SubscriptionLost):
                    async with self.client.listen(
                        tools_list_changed=tools, resources_list_changed=resources
                    ) as events:
                        self.changed = True  # what came before was missed
                        async for _ in events:
                            pass  # `_on_message` gets them too
                await asyncio.sleep(_RELISTEN_SECONDS)
        except ConnectionClosedError:
            self.retire()
        except (ListenNotSupportedError, MCPError, OAuthError):
            pass


def _reason(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    return str(error).partition("\nFor more information")[0] or type(error).__name__
