"""`DurableAgent`: the worker's side."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from yoagent import Agent, AgentSpec, ConfigError, Output
from yoagent.durable._activities import Activities
from yoagent.durable._blueprint import Registration, blueprints_of
from yoagent.durable._heartbeats import PULSE
from yoagent.durable._toolsets import list_toolset
from yoagent.durable._wire import WORKFLOW, type_name
from yoagent.durable._workflow import ConversationWorkflow

_LEAST_HEARTBEAT_TIMEOUT = 2.0


class DurableAgent:
    """An agent that Temporal's workers run, for any number of conversations.

    Raises `ConfigError`, with the reason, for an agent that cannot work there.

    Args:
        agent: What every conversation runs. Of an `Agent`, its spec and `deps` are used.
        deps: Your own object, for tools and hooks. All conversations share it.
        outputs: The types, or `Output`s, that clients may ask for, besides the agent's own.
        idempotent: Names of tools that may run again if their worker is lost, as `read_only`
            ones may. Any other is reported to the model as interrupted.
        heartbeat_timeout: Seconds of silence after which a call's worker is taken to be lost.
    """

    def __init__(
        self,
        agent: AgentSpec | Agent[Any],
        *,
        deps: object = None,
        outputs: Iterable[object] = (),
        idempotent: Iterable[str] = (),
        heartbeat_timeout: float = 20.0,
    ) -> None:
        if not heartbeat_timeout >= _LEAST_HEARTBEAT_TIMEOUT:
            raise ConfigError(
                f"heartbeat_timeout is {_LEAST_HEARTBEAT_TIMEOUT:g} seconds or more, "
                f"not {heartbeat_timeout!r}."
            )
        spec, deps = _spec_and_deps(agent, deps)
        agents = blueprints_of(spec)
        self._registration = Registration(
            agents=agents,
            deps=deps,
            outputs=_outputs_by_name(spec, outputs),
            idempotent=frozenset([idempotent] if isinstance(idempotent, str) else idempotent),
            heartbeat_timeout=timedelta(seconds=heartbeat_timeout),
        )
        # Temporal makes the instances, so the class has to know its agent. It takes an inherited
        # `run` only from a class of the same name and module.
        base = ConversationWorkflow
        members = {"__module__": base.__module__, "registration": self._registration}
        self._workflow: type = workflow.defn(name=WORKFLOW, sandboxed=False)(
            type(base.__name__, (base,), members)
        )
        logging.getLogger("yoagent").addFilter(_is_not_a_replay)

    @asynccontextmanager
    async def worker(
        self, client: Client, *, task_queue: str, **options: Any
    ) -> AsyncIterator[Worker]:
        """Serve conversations for as long as the block lasts, with the toolsets held open.

        A task queue serves one agent. `options` go to `temporalio.worker.Worker`, where
        `activities` adds those that your hooks start. Raises `ConfigError` if an extension may
        hide things and `client` has no payload codec.
        """
        self._require_codec(client)
        activities = [*Activities(self._registration).all(), *options.pop("activities", ())]
        defaults: dict[str, Any] = {
            "graceful_shutdown_timeout": timedelta(seconds=30),
            "max_heartbeat_throttle_interval": timedelta(seconds=PULSE),
            # A model call asks its workflow for the request, and must not wait long for a dead one.
            "sticky_queue_schedule_to_start_timeout": timedelta(seconds=3),
        }
        async with AsyncExitStack() as stack:
            tool_names = await self._open_toolsets(stack)
            if unknown := self._registration.idempotent - tool_names:
                listed = ", ".join(sorted(map(repr, unknown)))
                raise ConfigError(f"`idempotent` takes names of the agent's tools, not {listed}.")
            worker = Worker(
                client,
                task_queue=task_queue,
                workflows=[self._workflow],
                activities=activities,
                **defaults | options,
            )
            async with worker:
                yield worker

    async def replay(self, history: WorkflowHistory, **options: Any) -> None:
        """Raise if this agent could not take over the conversation that made `history`.

        No model or tool is called. `options` go to `temporalio.worker.Replayer`.
        """
        options = {"workflow_runner": UnsandboxedWorkflowRunner()} | options
        await Replayer(workflows=[self._workflow], **options).replay_workflow(history)

    def _require_codec(self, client: Client) -> None:
        if client.data_converter.payload_codec is not None:
            return
        for agent in self._registration.agents:
            if hiding := agent.hiding_extensions("on_input", "after_model", "after_tool"):
                raise ConfigError(
                    f"{agent.title} has the extension {type(hiding[0]).__name__}, and Temporal's "
                    "history would hold whatever that hides. Connect every worker and client with "
                    "Client.connect(address, data_converter=yoagent.durable.encryption(key)). "
                    "If it hides nothing, give it `allows_streaming = True`."
                )

    async def _open_toolsets(self, stack: AsyncExitStack) -> set[str]:
        """Open every toolset on `stack`. Returns the names of all the tools."""
        names: set[str] = set()
        for agent in self._registration.agents:
            names.update(agent.tools)
            for number, toolset in enumerate(agent.toolsets):
                await stack.enter_async_context(toolset)
                listing = await list_toolset(agent, number, self._registration.deps)
                names.update(tool.name for tool in listing.tools)
        return names


def _spec_and_deps(agent: AgentSpec | Agent[Any], deps: object) -> tuple[AgentSpec, object]:
    if isinstance(agent, AgentSpec):
        return agent, deps
    if not isinstance(agent, Agent):
        raise ConfigError(f"DurableAgent takes an AgentSpec or an Agent, not {agent!r:.80}.")
    refusal = "This agent cannot run on Temporal:"
    if agent.session is not None:
        raise ConfigError(f"{refusal} Temporal stores its conversations. Leave `session` out.")
    if agent.messages:
        raise ConfigError(
            f"{refusal} it already holds a conversation. Give that to Conversation.restore()."
        )
    return agent.spec, agent.deps if deps is None else deps


def _outputs_by_name(spec: AgentSpec, listed: Iterable[Any]) -> dict[str, Output[Any]]:
    """The listed outputs, and the agents' own where no listed one has their name."""
    outputs: dict[str, Output[Any]] = {}
    for given in listed:
        output = given if isinstance(given, Output) else Output(given)
        name = type_name(output.type)
        known = outputs.setdefault(name, output)
        if (known.type, known.validate) != (output.type, output.validate):
            raise ConfigError(f"Two output types are named {name}. Rename one.")
    for agent in spec, *spec.team.values():
        if agent.output:
            outputs.setdefault(type_name(agent.output.type), agent.output)
    return outputs


def _is_not_a_replay(record: logging.LogRecord) -> bool:
    return not (workflow.in_workflow() and workflow.unsafe.is_replaying())
