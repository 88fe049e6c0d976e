"""Which failures a client waits out, and how it explains those that waiting cannot mend."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import (
    Client,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError, RPCStatusCode

from yoagent import ConfigError

T = TypeVar("T")

_TRANSIENT = (
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.FAILED_PRECONDITION,  # no worker has polled lately, or its tasks fail
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,  # a connection that broke
)
_NONDETERMINISM = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR


async def with_retries(client: Client, id: str, request: Callable[[], Awaitable[T]]) -> T:
    """Repeats a request through a server's restart, or a time with no workers."""
    while True:
        try:
            return await request()
        except RPCError as error:
            if error.status not in _TRANSIENT:
                raise
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():  # the SDK converts those
                raise asyncio.CancelledError from None
        with suppress(RPCError):
            await _check_replays(client, id)
        await asyncio.sleep(0.5)


def cannot_replay(id: str, why: object) -> ConfigError:
    return ConfigError(
        f"The workers cannot replay conversation {id!r}. Bring back the agent that began it, or "
        f"read it with raw_messages() and pass those to restore() on a new one. The cause: {why}"
    )


async def _check_replays(client: Client, id: str) -> None:
    """Raises if the latest workflow task failed because the agent has changed."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=client.namespace,
        execution=WorkflowExecution(workflow_id=id),
        maximum_page_size=20,
    )
    response = await client.workflow_service.get_workflow_execution_history_reverse(request)
    for event in response.history.events:
        if event.HasField("workflow_task_completed_event_attributes"):
            return
        failed = event.workflow_task_failed_event_attributes
        if failed.cause == _NONDETERMINISM:
            raise cannot_replay(id, await client.data_converter.decode_failure(failed.failure))


@contextmanager
def ignore_if_gone() -> Iterator[None]:
    """Passes over an execution that never was, has ended, or has been deleted."""
    try:
        yield
    except WorkflowUpdateFailedError:
        pass
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise


@contextmanager
def explain_missing_codec() -> Iterator[None]:
    """Explains the `KeyError` that Temporal raises for a payload in an unknown encoding."""
    try:
        yield
    except KeyError as error:
        raise ConfigError(
            "This conversation is encoded, and this client cannot read it. Connect as its workers "
            "do, as in Client.connect(address, data_converter=encryption(key))."
        ) from error
