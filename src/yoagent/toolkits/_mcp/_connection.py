"""One connection to a server, from its handshake to its end.

The SDK's context must be left by the task that entered it, and cancels that task when the
transport fails. So a task of its own holds it, and callers see only results and `ToolError`.
"""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from yoagent import ToolError
from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._http import Remote
from yoagent.toolkits._mcp._leniency import be_lenient
from yoagent.toolkits._mcp._stdio import ServerProcess

_CLOSE_SECONDS = 3.0
_RELISTEN_SECONDS = 5.0
_CHANGES = (types.ToolListChangedNotification, types.ResourceListChangedNotification)

logger = logging.getLogger("yoagent")


class Connection:
    client: Client
    _peer: ServerProcess | Remote

    def __init__(self, endpoint: Command | Address, label: str, timeout: float | None) -> None:
        self._endpoint, self._label, self._timeout = endpoint, label, timeout
        self.usable = True
        self.changed = True
        """Whether its tools may differ from the last listing."""
        self.has_resources = False
        self._calls = 0
        self._is_open = False
        self._failure = f"{label} was closed."
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._own(), name=label)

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
            self._scope.deadline = anyio.current_time() + (_CLOSE_SECONDS if self._is_open else 0)

    def explain(self, what: str, error: BaseException | None = None) -> str:
        """A sentence about the server, with the cause and no secret."""
        sentence = f"{what}: {_reason(error)}" if error else what
        told = self._endpoint.redact(f"{sentence.rstrip('.')}.{self._peer.evidence()}")
        return f"{self._label} {told}"

    async def _own(self) -> None:
        try:
            with self._scope:
                if self._timeout is not None and self.usable:
                    self._scope.deadline = anyio.current_time() + self._timeout
                try:
                    await self._serve("auto")
                except Exception:
                    if self._is_open or not self._peer.died:
                        raise
                    # Some older servers exit when their first message is not `initialize`.
                    await self._serve("legacy")
            if self.usable and not self._is_open:
                self._failure = self.explain(
                    f"did not answer the handshake in {self._timeout:g} s (`connect_timeout`)"
                )
        except Exception as error:
            self._failure = self.explain("could not be reached", error)
        finally:
            self.usable = False
            self._settled.set()

    async def _serve(self, mode: str) -> None:
        if isinstance(self._endpoint, Command):
            self._peer = ServerProcess(self._endpoint, self._on_death)
        else:
            self._peer = Remote(self._endpoint)
        self.client = Client(
            self._peer.streams(),
            mode=mode,
            message_handler=self._on_message,
            middleware=[be_lenient],
            cache=None,
            validate_tool_results=False,  # the call has had its effect, so the model must hear
        )
        async with self.client, anyio.create_task_group() as tasks:
            if self.usable:
                self._scope.deadline = math.inf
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
        except (ListenNotSupportedError, MCPError):
            pass


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    return str(error).partition("\nFor more information")[0] or type(error).__name__
