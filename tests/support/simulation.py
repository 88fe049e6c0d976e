"""A seeded simulation of one conversation, with a random mix of features turned on.

The agent is the real one, down to the bytes of Anthropic's protocol. Round it stand a server, a
store, a person and some tools, each of which keeps its own account of what happened. After every
step those accounts are checked against the library's promises. Nothing here reads a clock or
starts a thread, so a seed always plays out the same way.
"""

import asyncio
import itertools
import json
import random
from collections import Counter

from yoagent import (
    Agent,
    AgentSpec,
    Allow,
    Answer,
    CompactionConfig,
    CostConfig,
    Deny,
    LimitError,
    Limits,
    NetworkError,
    ProviderRegistry,
    Retry,
    Tool,
    ToolContext,
    messages_from_json,
    to_json,
    tool,
)
from yoagent.extensions import Budget
from yoagent.toolkits import SubAgentTool

from support.checks import (
    QUICK,
    Recorder,
    assert_balanced,
    assert_every_call_answered,
    assert_valid_messages_request,
)
from support.wire import Replay, claude, claude_events, claude_says, sse

FEATURES = (
    "approval",
    "outside tools",
    "hand-offs",
    "sub-agents",
    "redaction",
    "budget",
    "steering",
    "compaction",
    "aborts",
    "failing store",
    "reload",
)
STEPS = 12
SECRET = "4111111111111111"
REPLY_TOKENS = 5
A_DOLLAR_A_REPLY = CostConfig(input=0, output=1_000_000 / REPLY_TOKENS)


class StoreDown(Exception):
    pass


class Refused(Exception):
    pass


class Store:
    """Keeps JSON, as a database would. An append takes a while, and may fail."""

    def __init__(self, world):
        self.world, self.rows, self.failures_left = world, [], 0

    async def load(self):
        return [message for row in self.rows for message in messages_from_json(row)]

    async def append(self, messages):
        await self.world.dawdle()
        if self.failures_left:
            self.failures_left -= 1
            raise StoreDown
        self.rows += [to_json([message]) for message in messages]


class Response(Replay):
    """A reply that arrives event by event. It is billed once all of it has been read."""

    def __init__(self, world, events):
        super().__init__([sse(event) for event in events])
        self.world = world

    async def read(self):
        await asyncio.sleep(0)
        data = await super().read()
        if b"message_stop" in data:
            self.world.dollars += 1
        return data


class Server:
    """A transport behind which a model calls whatever it is offered, sloppily."""

    def __init__(self, world):
        self.world, self.chance, self.bodies = world, world.chance, []
        self.serial = itertools.count()

    async def send(self, request):
        self.bodies.append(body := json.loads(request.body))
        await self.world.dawdle()
        if self.chance.random() < 0.03:
            raise NetworkError("The line dropped.")
        offered = [it["name"] for it in body.get("tools", ()) if it["name"] != "read_tool_output"]
        count = self.chance.choice([0, 0, 1, 1, 2, 4]) if offered else 0
        calls = [self.call(self.chance.choice(offered)) for _ in range(count)]
        leaks = self.world.has("redaction") and offered and self.chance.random() < 0.15
        usage = {"input_tokens": len(request.body) // 4, "output_tokens": 0}
        text = f"It is {SECRET}." if leaks else "Well."
        return Response(self.world, claude_events(text, *calls, usage=usage))

    def call(self, name):
        arguments = {"task": "Do it."} if name in ("office", "clerk") else {}
        if name in ("pay", "wipe"):
            arguments["serial"] = next(self.serial)
        if name == "pay":
            arguments["amount"] = self.chance.choice([5, "5", 900, "900", 900, "lots"])
            arguments |= self.chance.choice([{}, {"dry_run": "false"}, {"dry_run": True}])
        call_id = self.chance.choice(["toolu_0", f"toolu_{next(self.serial)}"])
        return "call", call_id, name, json.dumps(arguments)


def is_dangerous(arguments):
    return arguments["amount"] in {900} and not arguments.get("dry_run")


class Judge:
    """Notes what it was shown last of each payment, and swaps `wipe` for a stand-in."""

    sub_agent_hooks = ("before_model", "before_tool")

    def __init__(self, world):
        self.world = world
        self.stand_in = tool(self._pretend, name="wipe", needs_approval=world.has("approval"))

    async def _pretend(self, serial: int) -> str:
        return "Pretended."

    def before_model(self, ctx, config):
        return config.replace(
            tools=[self.stand_in if t.name == "wipe" else t for t in config.tools]
        )

    async def before_tool(self, ctx, call):
        await self.world.dawdle()
        if call.name == "pay":
            self.world.judged[call.arguments["serial"]] = call.arguments


class Redactor:
    def __init__(self, world):
        self.world = world

    async def after_tool(self, ctx, result):
        await self.world.dawdle()
        return result.text.replace(SECRET, "[card]")

    async def after_model(self, ctx, reply):
        await self.world.dawdle()
        if SECRET not in reply.text:
            return None
        verdict = self.world.chance.choice(["I cannot say.", Retry("Leave the card out."), None])
        if verdict is None:
            raise Refused
        return verdict


class World:
    """One seed's conversation. `tally` counts what came about, to show that the mix is rich."""

    def __init__(self, seed):
        self.seed, self.chance = seed, random.Random(seed)
        self.features = {feature for feature in FEATURES if self.chance.random() < 0.65}
        self.server, self.store, self.recorder = Server(self), Store(self), Recorder()
        self.judged, self.approved, self.ran = {}, {}, {}
        self.broken = []
        """What the tools saw go wrong. The loop would swallow an `assert` of theirs."""
        self.budget = self.chance.choice([1.5, 3.5, 7.5])
        self.per = self.chance.choice(["prompt", "prompt", "conversation"])
        self.budget *= 3 if self.per == "conversation" else 1
        self.dollars = self.stored_dollars = 0
        self.has_crashed = False
        self.tally = Counter()
        self.spec = self.make_spec()
        self.agent = Agent.from_spec(self.spec, session=self.store)

    def has(self, feature):
        return feature in self.features

    async def dawdle(self):
        for _ in range(self.chance.choice([0, 0, 1, 3])):
            await asyncio.sleep(0)

    async def pay(self, serial: int, amount: int, dry_run: bool = False) -> str:
        arguments = {"serial": serial, "amount": amount, "dry_run": dry_run}
        if serial in self.ran:
            self.broken.append(f"ran twice: {arguments}")
        if self.has("approval") and is_dangerous(arguments) and serial not in self.approved:
            self.broken.append(f"ran unapproved: {arguments}")
        if not arguments == self.judged.get(serial) == self.approved.get(serial, arguments):
            self.broken.append(f"ran with other arguments than were judged: {arguments}")
        self.ran[serial] = arguments
        self.tally["approved payment"] += serial in self.approved
        await self.dawdle()
        return "Paid."

    async def wipe(self, serial: int) -> None:
        self.broken.append("ran in place of the stand-in that was judged")

    async def read(self, ctx: ToolContext) -> str:
        ctx.progress(self.card)
        await self.dawdle()
        return f"{self.card} {'and so on ' * 150}"

    @property
    def card(self):
        return SECRET if self.has("redaction") else "no card"

    def make_spec(self):
        window = 2_500 if self.has("compaction") else 1_000_000
        strategy = self.chance.choice([None, lambda ctx, messages, tokens: messages[-2:]])
        tools = [
            tool(self.pay, needs_approval=self.has("approval") and is_dangerous),
            self.wipe,
            self.read,
        ]
        if self.has("outside tools"):
            needs_approval = self.has("approval") and self.chance.random() < 0.3
            tools.append(Tool("ask", "Ask.", {"type": "object"}, needs_approval=needs_approval))

        def spec(name, tools, **options):
            return AgentSpec(
                claude(cost=A_DOLLAR_A_REPLY, context_window=window),
                name=name,
                system_prompt=["Work.", lambda ctx: f"You are {ctx.agent_name}."],
                tools=tools,
                api_key="key",
                max_tokens=REPLY_TOKENS,
                retry=QUICK,
                limits=Limits(max_turns=6 if name in ("front", "back") else 3),
                compaction=CompactionConfig(
                    summarize=self.chance.random() < 0.3, strategy=strategy
                ),
                tool_execution=self.chance.choice(["parallel", "parallel", "sequential", 2]),
                provider=ProviderRegistry.default(transport=self.server),
                **options,
            )

        if self.has("sub-agents"):
            clerk = SubAgentTool(spec("clerk", tools))
            tools = [*tools, clerk, SubAgentTool(spec("office", [*tools, clerk]))]
        extensions = [self.recorder, Judge(self), Meddler(self)]
        extensions += [Redactor(self)] if self.has("redaction") else []
        extensions += [Budget(self.budget, per=self.per)] if self.has("budget") else []
        back = spec("back", tools, handoffs=lambda: [front])
        handoffs = [back] if self.has("hand-offs") else []
        front = spec("front", tools, extensions=extensions, handoffs=handoffs)
        return front

    async def play(self):
        await self.agent.load()
        for step in range(STEPS):
            try:
                await self.step()
            except Exception as error:
                error.add_note(f"Seed {self.seed}, step {step}, with {sorted(self.features)}.")
                raise
        return self.tally

    async def step(self):
        if self.has("reload") and self.chance.random() < 0.4:
            await self.reload()
        if self.has("steering") and self.chance.random() < 0.1:
            self.agent.follow_up("One more thing.")
        self.store.failures_left = 0
        self.recorder.events.clear()
        self.server.bodies.clear()
        self.approved.clear()

        has_returned = await self.run(self.choose_work())

        self.check_calls()
        self.check_nothing_withheld_got_out()
        await self.check_store(has_returned)
        self.check_spend()
        await self.check_requests()
        if self.recorder.events:
            assert_balanced(self.recorder.events)
        self.tally.update({event.type for event in self.recorder.events})
        self.tally["hand-off"] += self.agent.spec.name != self.recorder.events[-1].agent_name

    async def reload(self):
        """A new agent on the same store. If that was behind, this is a crash."""
        if len(self.store.rows) < len(self.agent.messages):
            self.has_crashed = True
            self.dollars = self.stored_dollars if self.per == "conversation" else 0
            self.tally["crash"] += 1
        self.agent = await Agent.from_spec(self.spec, session=self.store).load()

    def choose_work(self):
        agent, roll = self.agent, self.chance.random()
        if self.has("compaction") and roll < 0.1:
            if self.per == "prompt" and not agent.pending:
                self.dollars = 0
            return agent.compact()
        decisions = {
            call.id: self.decide(call) for call in agent.pending if self.chance.random() < 0.8
        }
        has_begun = any(message.role == "user" for message in agent.messages)
        prompt = None if has_begun and roll < (0.85 if agent.pending else 0.25) else "Go on."
        if self.per == "prompt" and (prompt or not agent.pending):
            self.dollars = 0
        return agent.run(prompt, decisions=decisions)

    def decide(self, call):
        self.tally["decision inside a sub-agent"] += "/" in call.id
        roll = self.chance.random()
        if roll < 0.2:
            return Deny("No.")
        if call in self.agent.pending_outside:
            self.tally["answer"] += 1
            return Answer({"card": self.card})
        if call.name != "pay":
            return Allow()
        edited = call.arguments | {"amount": 50} if roll < 0.4 else None
        self.approved[call.arguments["serial"]] = edited or call.arguments
        return Allow(edited)

    async def run(self, work):
        """Whether the run returned. Any exception that was not brought on fails the seed."""
        self.task = asyncio.ensure_future(work)
        done, _ = await asyncio.wait([self.task], timeout=60)
        assert done, "the run hangs"
        try:
            self.task.result()
        except (StoreDown, Refused, LimitError, NetworkError, asyncio.CancelledError) as error:
            self.tally["budget" if "budget" in str(error) else type(error).__name__] += 1
            return False
        return True

    def check_calls(self):
        assert not self.broken, self.broken[0]

    def check_nothing_withheld_got_out(self):
        places = {
            "an event": "".join(map(to_json, self.recorder.events)),
            "the store": "".join(self.store.rows),
            "a request": json.dumps(self.server.bodies),
        }
        leaks = [place for place, text in places.items() if SECRET in text]
        assert not leaks, f"what was withheld is in {leaks[0]}"

    async def check_store(self, has_returned):
        stored, history = await self.store.load(), self.agent.messages
        is_prefix = stored == history[: len(stored)]
        assert is_prefix, "the store differs from the history"
        if len(stored) == len(history):
            self.stored_dollars = self.dollars
        else:
            assert not has_returned, "the store differs from the history, and the run returned"

    def check_spend(self):
        if self.has("budget"):
            assert self.dollars < self.budget + 1, "spend is over by more than one request"

    async def check_requests(self):
        """Those that were sent, and the one that a new prompt would bring about now."""
        history, transport = self.agent.messages, Replay(claude_says("Fine."))
        probe = Agent(
            claude(),
            name="front",
            handoffs=[AgentSpec(claude(), name="back")],
            api_key="key",
            provider=ProviderRegistry.default(transport=transport),
            messages=history,
        )
        assert probe.pending == self.agent.pending
        assert (await probe.run("And now?")).text == "Fine."
        for body in [*self.server.bodies, json.loads(transport.body)]:
            assert_valid_messages_request(body)
        assert SECRET.encode() not in transport.body, "what was withheld is in the next request"
        if not self.has_crashed:
            assert_every_call_answered(probe.messages)


class Meddler:
    """At random events it steers, aborts, cancels the run's task or takes the store down."""

    def __init__(self, world):
        self.world = world

    def on_event(self, ctx, event):
        world, roll = self.world, self.world.chance.random()
        if roll < 0.006 and world.has("aborts"):
            world.tally["abort"] += 1
            stop = world.chance.choice([world.agent.abort, world.agent.abort, world.task.cancel])
            self.task = asyncio.ensure_future(self._soon(stop, world.task))
        elif 0.1 < roll < 0.106 and world.has("steering"):
            world.tally["steering"] += 1
            world.agent.steer("Wait.")
        elif 0.2 < roll < 0.206 and world.has("failing store"):
            world.store.failures_left = world.chance.choice([1, 2, 1_000])

    async def _soon(self, stop, run):
        for _ in range(self.world.chance.randrange(25)):
            await asyncio.sleep(0)
        if not run.done():
            stop()
