"""Records in the workflow's history what could differ when that history is replayed.

Two things change between releases while the agent stays the same: what the catalog says of a model,
and where the loop chooses to compact. Executions that version 0.1 began have neither recorded. The
loop acts as that version did up to the place where a later one took over, which a marker shows.
"""

from collections import Counter
from datetime import timedelta

from msgspec import Struct, convert, structs, to_builtins
from temporalio import workflow

from yoagent import CostConfig, ModelConfig
from yoagent.durable import _wire
from yoagent.durable._blueprint import Blueprint
from yoagent.durable._calls import Calls
from yoagent.durable._wire import Json, decode, encode

_PATCH = "yoagent.recording"


class _ModelFacts(Struct, kw_only=True):
    """The fields of a `ModelConfig` that the loop and hooks go by. None of them is secret."""

    context_window: int
    max_tokens: int | None
    cost: CostConfig | None
    reasoning: bool
    image_input: bool
    image_types: tuple[str, ...]
    pdf_input: bool
    accepts_sampling_params: bool

    @classmethod
    def of(cls, model: ModelConfig) -> "_ModelFacts":
        return cls(**{name: getattr(model, name) for name in cls.__struct_fields__})


class Recording:
    """What one execution has recorded."""

    def __init__(self, calls: Calls) -> None:
        self._is_on = False
        """Whether it records. In an execution that 0.1 began, not until a later version goes on."""
        self._calls = calls
        self._has_started = False
        self._facts: dict[str, Json] = {}
        self._models: dict[Blueprint, list[ModelConfig]] = {}
        self._choices: Counter[str] = Counter()

    async def start(self) -> None:
        """Records the models, before the execution's first run.

        Not sooner, so that a conversation that has waited goes on with the latest catalog.
        """
        if self._has_started:
            return
        self._has_started = True
        self._is_on = workflow.patched(_PATCH)
        if not self._is_on:
            return
        facts = {
            _key(agent, number): _ModelFacts.of(model)
            for agent in self._calls.registration.agents
            for number, model in enumerate(agent.models)
        }
        recorded = await workflow.execute_local_activity(
            _wire.RECORD, encode(facts), start_to_close_timeout=timedelta(minutes=1)
        )
        self._facts = decode(recorded, dict[str, Json])

    def replays_0_1(self) -> bool:
        """Whether version 0.1 carried out the workflow task that is under way."""
        if not self._is_on:
            # `patched` keeps to its first answer, so each task asks under a name of its own.
            task = workflow.info().get_current_history_length()
            self._is_on = workflow.patched(f"{_PATCH}-from-{task}")
        return not self._is_on

    def models_of(self, agent: Blueprint) -> list[ModelConfig]:
        """`agent.models`, with the recorded facts."""
        if agent not in self._models:
            self._models[agent] = [
                _with_facts(model, self._facts.get(_key(agent, number), {}))
                for number, model in enumerate(agent.models)
            ]
        return self._models[agent]

    async def choice(self, kind: str, choice: Json | None) -> Json | None:
        """`choice`, or in a replay the one that was made here the first time.

        Most choices are None, and cost no event. A patch marker says where one was not: in a
        replay, `patched` tells whether the history has that marker.
        """
        if self.replays_0_1():
            return choice
        marker = self._next_marker(kind)
        if choice is None and not workflow.unsafe.is_replaying():
            return None
        if not workflow.patched(marker):
            return None
        return decode(await self._calls.record(encode(choice)), Json)

    def _next_marker(self, kind: str) -> str:
        """Names a place by the activities before it, so that it survives new kinds of choices."""
        place = f"{kind}-{self._calls.started}"
        self._choices[place] += 1
        return f"{place}-{self._choices[place]}"


def _with_facts(model: ModelConfig, recorded: Json) -> ModelConfig:
    """`model` with the recorded facts. Any that were not recorded stay as they are."""
    if not recorded:
        return model
    facts = convert(to_builtins(_ModelFacts.of(model)) | recorded, _ModelFacts)
    return structs.replace(model, **structs.asdict(facts))


def _key(agent: Blueprint, number: int) -> str:
    model = agent.models[number]
    return f"{'/'.join(agent.path)} {number} {model.provider}:{model.id}"
