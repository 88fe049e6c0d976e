"""Arguments as models write them, and tools and types as people write them."""

import asyncio
import collections
import dataclasses
import json
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema
import msgspec
import numpy
import pydantic
import pytest

from yoagent import (
    AbortedError,
    Agent,
    CancellationToken,
    ConfigError,
    Image,
    Output,
    Session,
    Text,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    tool,
)
from yoagent.testing import MockProvider
from yoagent.toolkits import openapi_tools

from support.wire import PNG, claude, claude_says


@dataclasses.dataclass
class Cat:
    name: str
    lives: int = 9


@dataclasses.dataclass
class Dog:
    name: str
    tricks: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Home:
    pets: list[Cat | Dog]
    guard: Cat | Dog | None = None


@dataclasses.dataclass
class Add:
    left: "Add | Times | int"
    right: "Add | Times | int"


@dataclasses.dataclass
class Times:
    left: "Add | Times | int"
    right: "Add | Times | int"


class Yes(TypedDict):
    kind: Literal["yes"]
    pet: NotRequired[Cat | Dog]


class No(msgspec.Struct, rename="camel"):
    kind: Literal["no"]
    the_reason: str


def search(tags: list[str], zip: str, limit: int = 10, cats: list[Cat] | None = None) -> None: ...


def imported(schema, seen=None, **options):
    async def execute(arguments, context):
        seen.append(arguments)

    return Tool("search", "", schema, execute, **options)


@pytest.mark.parametrize("is_typed", [True, False])
async def test_rules_and_the_tool_get_the_same_mended_values(is_typed):
    ruled, ran = [], []

    def search(tags: list[str], zip: str, limit: int = 10) -> None:
        ran.append({"tags": tags, "zip": zip, "limit": limit})

    made = tool(search, needs_approval=ruled.append)
    if not is_typed:
        made = imported(made.parameters, ran, needs_approval=ruled.append)
    sent = {"tags": '["a", 7]', "zip": 90210, "limit": None}
    mock = MockProvider([ToolCall("c", "search", sent), "Done"])
    result = await Agent(claude(), provider=mock, tools=[made]).run("Go")
    assert (
        ruled == ran == [{"tags": ["a", "7"], "zip": "90210"} | ({"limit": 10} if is_typed else {})]
    )
    assert result.messages[1].tool_calls[0].arguments == sent


@pytest.mark.parametrize(
    "slip",
    [
        {"tags": "a"},
        {"tags": "['a']"},
        {"tags": '["a"'},
        {"tags": None},
        {"zip": 3.10},
        {"zip": True},
        {"limit": 2.5},
        {"limt": None},
        {"cats": '[{"name": "Tom", "life": 1}]'},
    ],
    ids=str,
)
def test_nothing_is_guessed(slip):
    with pytest.raises(ToolError):
        tool(search).validate({"tags": [], "zip": "1"} | slip)


INTEGER, STRING = {"type": "integer"}, {"type": "string"}
COUNT = {"type": "object", "properties": {"n": INTEGER}}
SAME = object()


@pytest.mark.parametrize(
    ("schema", "sent", "mended"),
    [
        (INTEGER, "3", 3),
        (INTEGER, 3.0, 3),
        (INTEGER, "007", SAME),
        ({"type": "number"}, "0.12345678901234567890123", SAME),
        ({"type": "number"}, "NaN", SAME),
        ({"type": "number"}, "1e-99999999999999999999", SAME),
        ({"type": "array"}, "[9007199254740993.0]", SAME),
        ({"type": "array"}, "[0.1, 1e300]", [0.1, 1e300]),
        ({"type": "object"}, '{"a": {"b": 1, "b": 2}}', SAME),
        ({"type": "boolean"}, "false", False),
        ({"type": "boolean"}, 0, SAME),
        ({"enum": ["1", "2"]}, 1, "1"),
        (STRING | {"format": "date-time"}, 20260102, SAME),
        ({"type": ["string", "array"]}, "[1]", SAME),
        ({"type": ["integer", "null"]}, None, SAME),
        (INTEGER | {"nullable": True}, None, SAME),
        ({}, "[1]", SAME),
        ({"$ref": "#/$defs/count"}, '{"n": "1"}', {"n": 1}),
        ({"$ref": "#/$defs/circle"}, "1", SAME),
        ({"$ref": "#/nowhere"}, None, SAME),
        ({"allOf": [{"$ref": "#/$defs/count"}, {"required": ["n"]}]}, {"n": None}, SAME),
        ({"anyOf": [COUNT, {"type": "null"}]}, {"n": None}, {}),
        ({"anyOf": [COUNT, {"properties": {"n": STRING}}]}, {"n": "1"}, SAME),
        ({"oneOf": [COUNT, {"type": "object", "required": ["m"]}]}, {"n": "1"}, {"n": 1}),
        ({"type": "object", "additionalProperties": STRING}, {"a": 1}, {"a": "1"}),
        ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, [1, "2"], ["1", 2]),
        ({"type": "array"}, '["a\nb"]', ["a\nb"]),
        ({"type": "array"}, "[" * 300 + "]" * 300, SAME),
        ({"type": 5, "properties": [], "required": True, "anyOf": 1}, {"a": None}, SAME),
    ],
)
def test_a_schema_mends_only_what_has_one_reading(schema, sent, mended):
    definitions = {"count": COUNT, "circle": {"$ref": "#/$defs/circle"}}
    made = imported({"type": "object", "properties": {"x": schema}, "$defs": definitions})
    once = made.validate({"x": sent})
    assert json.dumps(once) == json.dumps({"x": sent if mended is SAME else mended})
    assert made.validate(once) == once


def taking(kind):
    def take(x): ...

    take.__annotations__["x"] = kind
    return tool(take)


@pytest.mark.parametrize("kind", [int, float, int | None, Add | Times | int], ids=str)
@pytest.mark.parametrize(
    "number",
    [
        *("9007199254740993.0", "3.0000000000000000001", "1e-400", "1e999999999"),
        *("1e-99999999999999999999", "NaN", "-inf", "Infinity"),
    ],
)
def test_a_quoted_number_never_becomes_another(kind, number):
    for whole, sent in (kind, number), (list[kind], [number]), (list[kind], f"[{number}]"):
        with pytest.raises(ToolError):
            taking(whole).validate({"x": sent})
    with pytest.raises(ValueError, match="Expected"):
        Output(kind).parse(json.dumps({"value": number}))


def test_a_float_that_may_have_been_rounded_is_no_integer():
    with pytest.raises(ToolError):
        taking(int).validate(json.loads('{"x": 9007199254740993.0}'))


def test_what_is_exact_passes_beside_text_that_only_looks_like_a_number():
    sent = ["Nan", "1e-400", "9007199254740993", "1e3", 1e300]
    taken = taking(tuple[str, str, int, int, float]).validate({"x": sent})
    assert taken == {"x": ("Nan", "1e-400", 9007199254740993, 1000, 1e300)}


def test_a_validator_that_takes_the_slip_itself_still_gets_it():
    def f(ids: Annotated[list[int], pydantic.BeforeValidator(json.loads)]) -> None: ...

    assert tool(f).validate({"ids": "[1]"}) == {"ids": [1]}


@pytest.mark.parametrize(
    "text",
    [
        'Here is the cat: {"name": "Tom"}',
        'As [1] and {this} say, it is\n{"name": "Tom"}\nAnything else?',
        '```json\n{"name": "Tom"}' + "\n" * 200_000,
        '{"name": "Tom", "note": "``` } \\" \n"} Done.',
        '{"name": "Tom", "lives": null}',
    ],
    ids=range(5),
)
def test_the_one_json_value_of_an_answer_is_found(text):
    assert Output(Cat).parse(text) == Cat("Tom")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Cat, 'Either {"name": "Tom"} or {"name": "Kit"}'),
        (Cat, 'Not {"name": "Tom"} but {"name": "Ki'),
        (Cat, 'So: {"friend": {"name": "Tom"}, "name": '),
        (Cat, 'So: {friend: {"name": "Tom"}}'),
        (list[int], "I cannot say, see [1]."),
        (Cat, "```json" + "\n" * 200_000),
        (Cat, "x" + "{" * 100_000),
        (Cat, "x" + '["\\' * 100_000),
    ],
    ids=range(8),
)
def test_no_value_is_picked_from_several_or_from_a_broken_one(kind, text):
    with pytest.raises(ValueError):
        Output(kind).parse(text)


@pytest.mark.parametrize(
    ("kind", "data", "value"),
    [
        (Cat | Dog, {"name": "Rex", "tricks": ["sit"]}, Dog("Rex", ["sit"])),
        (Cat | Dog | None, None, None),
        (list[Home], [{"pets": [{"name": "T", "lives": 1}]}], [Home([Cat("T", 1)])]),
        (
            Add | Times,
            {"type": "Times", "left": 2, "right": {"type": "Add", "left": 3, "right": 4}},
            Times(2, Add(3, 4)),
        ),
        (Yes | No, {"kind": "no", "theReason": "x"}, No("no", "x")),
        (
            Yes | No,
            {"kind": "yes", "pet": {"name": "T", "lives": 2}},
            {"kind": "yes", "pet": Cat("T", 2)},
        ),
        (list[int] | list[str], ["1"], ["1"]),
    ],
)
def test_unions_of_records_are_built_at_any_depth(kind, data, value):
    def f(value: kind) -> None: ...

    for schema in (Output(kind).schema, tool(f).parameters):
        jsonschema.validate({"value": data}, schema)
        assert not jsonschema.Draft202012Validator(schema).is_valid({"value": [[]]})
    assert Output(kind).parse(json.dumps({"value": data})) == value
    assert tool(f).validate({"value": data}) == {"value": value}


def test_a_list_may_end_a_sentence():
    assert Output(list[int]).parse("The primes are [2, 3, 5].") == [2, 3, 5]


async def test_an_openapi_tool_is_mended_and_keeps_a_null_that_means_something(server):
    fields = {"tags": {"type": "array"}, "limit": INTEGER, "note": STRING | {"nullable": True}}
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}}
    paths = {"/a": {"patch": {"operationId": "edit", "requestBody": body}}}
    (edit,) = openapi_tools({"openapi": "3.0.3", "paths": paths}, base_url=server.url)
    server.answer(b"{}")
    await edit.run({"body": {"tags": '["a"]', "limit": None, "note": None}})
    assert server.last.json == {"tags": ["a"], "note": None}


def test_a_member_of_a_union_is_never_guessed():
    with pytest.raises(ValueError, match="could be Cat or Dog"):
        Output(Cat | Dog).parse('{"name": "Tom"}')
    with pytest.raises(ValueError, match="as Cat, `wings` is unknown"):
        Output(Cat | Dog).parse('{"name": "Tom", "wings": 2}')


class Shop:
    def __init__(self, stock):
        self.stock = stock

    @tool(needs_approval=True)
    async def count(self: "Shop", extra: int) -> int:
        """Count the stock."""
        return self.stock + extra

    @tool
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @tool
    @staticmethod
    def double(n: int) -> int:
        return 2 * n

    def __call__(self, item: str) -> None:
        """Sell something.

        Args:
            item: What to sell.
        """


async def test_a_decorated_method_is_bound_to_each_instance_and_can_be_called():
    one, two = Shop(1), Shop(2)
    assert one.count.parameters["required"] == ["extra"] and one.count.needs_approval
    assert [(await s.count.run({"extra": 10})).content[0].text for s in (one, two)] == ["11", "12"]
    assert await one.count(5) == await Shop.count(one, 5) == 6
    assert (await Shop.kind.run({})).content == (Text("Shop"),)
    assert one.double(2) == 4 and (await one.double.run({"n": 2})).content == (Text("4"),)
    held = one.count
    assert one.count is held
    renamed = tool(held, name="tally")
    assert renamed.needs_approval and await renamed(1) == 2
    with pytest.raises(ConfigError, match="from an instance"):
        Agent(claude(), tools=[Shop.count])


def test_an_objects_description_is_that_of_its_call_method():
    made = tool(Shop(1))
    assert made.description == "Sell something."
    assert made.parameters["properties"]["item"]["description"] == "What to sell."


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_generator_yields_progress_and_then_its_result(is_async):
    updates = []

    def steps():
        yield "Starting"
        assert updates == ["Starting"]
        yield {"done": 1}
        yield {"done": 2}

    async def async_steps():
        for step in steps():
            yield step

    made = tool(async_steps if is_async else steps)
    result = await made.run({}, ToolContext(on_progress=updates.append))
    assert updates == ["Starting", '{"done":1}'] and result.content == (Text('{"done":2}'),)


async def test_a_sync_generator_is_closed_when_the_run_stops():
    cancel, ended, loop = CancellationToken(), [], asyncio.get_running_loop()

    def forever():
        loop.call_soon_threadsafe(cancel.cancel)
        try:
            while True:
                yield "Working"
        finally:
            ended.append(True)

    with pytest.raises(AbortedError):
        await tool(forever).run({}, ToolContext(cancel=cancel))
    assert ended


class User(pydantic.BaseModel):
    user_id: int = pydantic.Field(alias="userId")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({numpy.int64(1): numpy.float32(0.1), "b": numpy.bool_(True)}, '{"1":0.1,"b":true}'),
        ([numpy.float64(1.5), numpy.str_("a"), numpy.eye(1, dtype=int)], '[1.5,"a",[[1]]]'),
        (numpy.array(["2026-01-02"], "datetime64[ns]"), '["2026-01-02T00:00:00.000000000"]'),
        (collections.deque([{"a": 1}.keys(), range(2)]), '[["a"],[0,1]]'),
        (User(userId=1), '{"userId":1}'),
        ({"\udc80": ["\ud83d"]}, '{"\ufffd":["\ufffd"]}'),
    ],
    ids=range(6),
)
async def test_everyday_values_can_be_returned(value, text):
    assert (await tool(lambda: value, name="f").run({})).content == (Text(text),)


async def test_a_subclass_of_str_is_text(server, tmp_path):
    word = numpy.array(["cat"])[0]
    server.answer(claude_says(("call", "c", "f", "{}")), claude_says("Done"))
    tools = [tool(lambda: word, name="f", description=word)]
    with Session.open(tmp_path / "chat.jsonl") as session:
        agent = Agent(claude(server.url), api_key="k", tools=tools, session=session)
        assert (await agent.run(word)).text == "Done"
    with Session.open(tmp_path / "chat.jsonl") as session:
        stored = Agent(claude(), session=session).messages
    assert [message.text for message in stored] == ["cat", "", "cat", "Done"]


async def test_an_image_inside_data_is_attached():
    image = Image(PNG, "image/png")
    result = await tool(lambda: {"n": 1, "pets": [Cat(image)]}, name="f").run({})
    text = '{"n":1,"pets":[{"name":"[Attachment 1, which follows]","lives":9}]}'
    assert result.content == (Text(text), image)


async def test_an_image_inside_a_pydantic_model_is_attached():
    class Page(pydantic.BaseModel, arbitrary_types_allowed=True):
        shots: list[str | Image] = pydantic.Field(alias="Shots")
        score: object

    image = Image(PNG, "image/png")
    page = Page(Shots=["none", image], score=numpy.float32(0.1))
    result = await tool(lambda: {"page": page}, name="f").run({})
    text = '{"page":{"Shots":["none","[Attachment 1, which follows]"],"score":0.1}}'
    assert result.content == (Text(text), image)
