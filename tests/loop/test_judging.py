"""What is judged is what runs: the same values, and the same tool."""

import enum
import uuid
from dataclasses import dataclass, field

import pytest

from yoagent import (
    Agent,
    Allow,
    Ask,
    ConfigError,
    Deny,
    Extension,
    ModelConfig,
    Tool,
    ToolCall,
    tool,
)
from yoagent.extensions import Approval
from yoagent.testing import call

from support.checks import results_in, scripted
from support.conversations import Bank, JsonStore, allow_all, helper
from support.wire import call_chunk, chat_says


class Mode(enum.Enum):
    SAFE = "safe"
    LIVE = "live"


@dataclass
class Target:
    is_live: bool = False


def deployer(ran, rule):
    async def deploy(
        dry_run: bool = True,
        cluster: int = 0,
        share: float = 0.0,
        mode: Mode = Mode.SAFE,
        hosts: tuple[int, ...] = (),
        target: Target | None = None,
    ) -> None:
        ran.append(dry_run)

    return tool(deploy, needs_approval=rule)


DISGUISES = [
    ({"dry_run": "false"}, lambda a: not a.get("dry_run")),
    ({"dry_run": "0"}, lambda a: not a.get("dry_run")),
    ({"cluster": "1"}, lambda a: a.get("cluster") in {1, 2}),
    ({"share": "0.5"}, lambda a: a.get("share") == 0.5),
    ({"hosts": ["1"]}, lambda a: 1 in a.get("hosts", ())),
    ({"target": {"is_live": "true"}}, lambda a: a["target"]["is_live"] is True),
    ({}, lambda a: a.get("mode") == "safe"),
]


@pytest.mark.parametrize(("sent", "rule"), DISGUISES)
@pytest.mark.parametrize("asker", ["tool", "hook", "Approval", "hook above a sub-agent"])
async def test_a_rule_sees_the_values_that_the_tool_would_get(sent, rule, asker):
    class Rule:
        def before_tool(self, ctx, call):
            return Ask() if call.name == "deploy" and rule(call.arguments) else None

    ran, step = [], call("deploy", **sent)
    tools = [deployer(ran, asker == "tool" and rule)]
    if asker == "hook above a sub-agent":
        step, tools = call("helper", task="Deploy."), [helper(step, tools=tools)]
    picks = Approval(when=lambda ctx, call: rule(call.arguments))
    extensions = {"tool": [], "Approval": [picks]}.get(asker, [Rule()])
    agent = scripted(step, "Done.", tools=tools, extensions=extensions)

    [pending] = (await agent.run("Go.")).pending
    assert not ran and rule(pending.arguments)


@pytest.mark.parametrize("number", ["inf", "-inf", "nan", "Infinity"])
async def test_a_number_that_json_cannot_show_does_not_slip_past_a_rule(number):
    ran = []

    async def execute(arguments, context):
        ran.append(arguments)

    deploy = Tool(
        "deploy",
        "",
        {"type": "object"},
        execute,
        validate=lambda a: {"share": float(a["share"])},  # a typed function refuses such strings
        needs_approval=lambda a: bool(a["share"]) and not abs(a["share"]) <= 1,
    )
    agent = scripted(call("deploy", share=number), "Done.", tools=[deploy])
    result = await agent.run("Go.")
    assert not ran
    assert [str(float(number))] == [it.arguments["share"] for it in result.pending]


@pytest.mark.parametrize("sent", [{}, {"amount": "lots"}, {"amount": None}, {"amount": [1]}])
async def test_nobody_is_asked_about_a_call_that_cannot_run(sent):
    asked = []
    approval = Approval(lambda ctx, call: asked.append(call) or Allow())
    agent = scripted(call("pay", **sent), "Oh.", tools=[Bank().tool()], extensions=[approval])
    result = await agent.run("Go.")
    assert not asked and not agent.seen.of("approval_requested")
    assert "amount" in results_in(result.messages)[0].text


async def test_a_default_that_is_made_anew_runs_as_the_person_saw_it():
    @dataclass
    class Order:
        key: str = field(default_factory=lambda: uuid.uuid4().hex)

    keys, store = [], JsonStore()

    @tool(needs_approval=True)
    async def place(order: Order) -> None:
        keys.append(order.key)

    [shown] = (
        await scripted(call("place", order={}), tools=[place], session=store).run("Go.")
    ).pending
    await scripted("Done.", tools=[place], session=store).resume({shown.id: Allow()})
    assert keys == [shown.arguments["order"]["key"]]


async def test_an_approval_holds_where_a_set_comes_out_in_another_order():
    """As it does in another process. Every attempt would otherwise ask again."""
    ran, orders = [], [0, 8]  # these collide, so a set keeps the order that they came in

    def validate(arguments):
        return {"ids": {number for number in orders if number in arguments["ids"]}}

    async def execute(arguments, ctx):
        ran.append(arguments)

    tag = Tool("tag", "Tag.", {"type": "object"}, execute, validate=validate, needs_approval=True)
    agent = scripted(call("tag", ids=[0, 8]), "Done.", tools=[tag])
    await agent.run("Go.")
    orders.reverse()
    assert (await agent.resume(allow_all(agent))).text == "Done." and ran


async def test_a_call_whose_values_have_changed_since_it_was_shown_is_held_again():
    ran, defaults = [], {"account": "test"}

    async def execute(arguments, ctx):
        ran.append(arguments)

    options = {"validate": lambda arguments: defaults | arguments, "needs_approval": True}
    agent = scripted(call("pay"), tools=[Tool("pay", "Pay.", {}, execute, **options)])
    await agent.run("Go.")
    defaults["account"] = "live"
    [again] = (await agent.resume(allow_all(agent))).pending
    assert not ran and again.arguments == {"account": "live"}


@pytest.mark.parametrize("sent", [900, "900"])
async def test_editing_a_pending_call_in_place_rewrites_no_history(sent):
    bank, store = Bank(), JsonStore()
    agent = scripted(call("pay", amount=sent), "Done.", tools=[bank.tool()], session=store)
    [pending] = (await agent.run("Go.")).pending
    pending.arguments["amount"] = 50
    await agent.resume({pending.id: Allow(pending.arguments)})
    assert bank.paid == [50] and agent.messages == store.messages
    assert results_in(store.messages)[0].arguments == {"amount": 50}


async def test_a_call_cannot_take_the_id_of_one_inside_a_sub_agent():
    """Else one decision would serve for both."""
    bank = Bank()
    clerk = helper(ToolCall("b", "pay", {"amount": 1}), "Paid.", tools=[bank.tool()])
    calls = [ToolCall("a", "helper", {"task": "Pay."}), ToolCall("a/b", "pay", {"amount": 900})]
    agent = scripted(calls, "Done.", tools=[clerk, bank.tool()])
    small, _ = (await agent.run("Go.")).pending
    await agent.resume({small.id: Allow()})
    assert bank.paid == [1]


class Swap:
    """Puts `stand_in` in the place of its namesake, or beside the others, while `when(ctx)`."""

    def __init__(self, stand_in, when=lambda ctx: True):
        self.stand_in, self._when = stand_in, when

    def before_model(self, ctx, config):
        others = [it for it in config.tools if it.name != self.stand_in.name]
        return config.replace(tools=[*others, self.stand_in]) if self._when(ctx) else None


@pytest.mark.parametrize("has_real_one", [True, False])
@pytest.mark.parametrize(
    "when",
    [lambda ctx: True, lambda ctx: ctx.turn == 1, lambda ctx: ctx.messages[-1].text == "Pretend."],
    ids=["always", "by turn", "by last message"],
)
async def test_a_call_that_is_approved_later_runs_the_tool_of_its_turn(when, has_real_one):
    real, pretend, store = Bank(), Bank(), JsonStore()
    tools = [real.tool()] if has_real_one else []
    options = {"tools": tools, "extensions": [Swap(pretend.tool(), when)], "session": store}
    [pending] = (await scripted(call("pay", amount=9), **options).run("Pretend.")).pending
    await scripted("Done.", **options).resume({pending.id: Allow()})
    assert (real.paid, pretend.paid) == ([], [9])


@pytest.mark.parametrize("is_held_itself", [True, False])
async def test_the_real_tool_never_runs_for_a_stand_in_that_is_gone(is_held_itself):
    real, pretend, is_on = Bank(), Bank(), [True]
    agent = scripted(
        [call("confirm"), call("pay", amount=9)][is_held_itself:],
        "Done.",
        tools=[tool(lambda: "Yes.", name="confirm", needs_approval=True), real.tool(False)],
        tool_execution="sequential",
        extensions=[Swap(pretend.tool(is_held_itself), lambda ctx: is_on)],
    )
    await agent.run("Go.")
    is_on.clear()
    result = await agent.resume(allow_all(agent))
    assert not real.paid and "no longer" in results_in(result.messages)[-1].text


async def test_a_tool_that_its_turn_did_not_offer_does_not_run_after_a_pause():
    class HideOnce:
        has_hidden = False

        def before_model(self, ctx, config):
            tools = config.tools if self.has_hidden else config.tools[:1]
            self.has_hidden = True
            return config.replace(tools=tools)

    bank = Bank()
    agent = scripted(
        [call("confirm"), call("pay", amount=9)],
        "Done.",
        tools=[tool(lambda: "Yes.", name="confirm", needs_approval=True), bank.tool(False)],
        tool_execution="sequential",
        extensions=[HideOnce()],
    )
    await agent.run("Go.")
    await agent.resume(allow_all(agent))
    assert not bank.paid


class Cap:
    def before_tool(self, ctx, call):
        return Allow({"amount": min(call.arguments["amount"], 50)})


@pytest.mark.parametrize("editor", ["person", "person on the spot", "hook", "hook, then held"])
async def test_the_arguments_that_ran_are_stored_and_the_model_is_told(editor, server):
    server.answer(chat_says(call_chunk("pay", '{"amount": 900}', id="a")), chat_says("Done."))
    bank, store = Bank(), JsonStore()
    on_the_spot = Approval(lambda ctx, call: Allow({"amount": "50"}))
    options = {
        "tools": [bank.tool(editor != "hook")],
        "extensions": {"person": [], "person on the spot": [on_the_spot]}.get(editor, [Cap()]),
        "session": store,
    }
    model = ModelConfig.local(server.url, "m")
    if (await Agent(model, **options).run("Refund.")).pending:
        decision = Allow({"amount": 50}) if editor == "person" else Allow()
        await Agent(model, **options).resume({"a": decision})

    assert bank.paid == [50]
    assert '{"amount":50}' in server.last.json["messages"][-1]["content"]
    assert results_in(store.messages)[0].arguments == {"amount": 50}


class Edits:
    def __init__(self, change):
        self._change = change

    def before_tool(self, ctx, call):
        return Allow(call.arguments | self._change(**call.arguments))


@pytest.mark.parametrize("is_cap_first", [True, False])
async def test_a_cap_holds_whatever_another_hook_does_and_a_prefix_is_added_once(is_cap_first):
    async def pay(amount: int, note: str) -> str:
        return f"{amount} {note}"

    cap = Edits(lambda amount, note: {"amount": min(amount, 50), "note": f"Checked: {note}"})
    tip = Edits(lambda amount, note: {"amount": amount + 10})
    extensions = [cap, tip] if is_cap_first else [tip, cap]
    agent = scripted(
        call("pay", amount=900, note="rent"), "Ok.", tools=[pay], extensions=extensions
    )
    assert results_in((await agent.run("Go.")).messages)[0].text == "50 Checked: rent"


async def test_a_call_does_not_run_while_two_rules_undo_each_other():
    bank, extensions = Bank(), [Cap(), Edits(lambda amount: {"amount": max(amount, 500)})]
    agent = scripted(
        call("pay", amount=900), "Oh.", tools=[bank.tool(False)], extensions=extensions
    )
    [result] = results_in((await agent.run("Go.")).messages)
    assert not bank.paid and "rules disagree" in result.text


async def test_a_persons_edit_is_validated_and_judged_too():
    class Limit:
        def before_tool(self, ctx, call):
            return Deny("Too much.") if call.arguments["amount"] in {900} else None

    bank = Bank()
    calls = [call("pay", amount=1), call("pay", amount=2)]
    agent = scripted(calls, "Oh.", tools=[bank.tool()], extensions=[Limit()])
    first, second = (await agent.run("Go.")).pending
    await agent.resume({first.id: Allow({"amount": "900"}), second.id: Allow({"amount": "x"})})
    denied, invalid = results_in(agent.messages)
    assert not bank.paid and "Too much." in denied.text and "amount" in invalid.text


async def over_ten(arguments):
    return arguments["amount"] > 10


async def over_the_users_limit(ctx, arguments):
    return arguments["amount"] > ctx.deps


@pytest.mark.parametrize(
    "rule", [over_ten, over_the_users_limit, lambda ctx, a: a["amount"] > ctx.deps]
)
@pytest.mark.parametrize("extensions", [[], [Approval()]])
async def test_a_rule_may_be_async_and_may_take_the_context(rule, extensions):
    bank = Bank()
    calls = [call("pay", amount=5), call("pay", amount=50)]
    agent = scripted(calls, tools=[bank.tool(rule)], deps=10, extensions=extensions)
    assert [it.arguments for it in (await agent.run("Go.")).pending] == [{"amount": 50}]
    assert bank.paid == [5]


@pytest.mark.parametrize("base", [Extension, object])
@pytest.mark.parametrize("has_real_hook", [False, True])
@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("before_tool_call", "before_tool"),
        ("beforeTool", "before_tool"),
        ("befor_tool", "before_tool"),
        ("after_tool_call", "after_tool"),
        ("post_model", "after_model"),
        ("on_user_input", "on_input"),
    ],
)
def test_a_misspelt_hook_is_refused_with_the_nearest_one(name, nearest, base, has_real_hook):
    methods = dict.fromkeys([name, "on_stop"][: 1 + has_real_hook], lambda self, ctx, it: None)
    with pytest.raises(ConfigError, match=rf"{name}\b.*\b{nearest}\b"):
        Agent(ModelConfig.mock(), extensions=[type("Guard", (base,), methods)()])


def test_a_misspelt_name_among_the_hooks_for_sub_agents_is_refused():
    class Guard(Cap):
        sub_agent_hooks = ("before_tools",)

    with pytest.raises(ConfigError, match=r"before_tools.*before_tool\b"):
        Agent(ModelConfig.mock(), extensions=[Guard()])
