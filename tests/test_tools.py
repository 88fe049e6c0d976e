import dataclasses
import datetime
import enum
import functools
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema
import msgspec
import pydantic
import pytest

from yoagent import ConfigError, Image, Text, ToolContext, ToolError, ToolResult, tool

from support.wire import PNG


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int
    colour: Colour = Colour.RED


class Options(TypedDict):
    title: str
    deep: NotRequired[bool]


class Tree(msgspec.Struct):
    children: list["Tree"] = []


class Street(pydantic.BaseModel):
    number: int = pydantic.Field(gt=0)


class Person(pydantic.BaseModel):
    street: Street
    friend: "Person | None" = None


@pytest.mark.parametrize(
    ("kind", "sent", "received", "wrong"),
    [
        (Colour, "red", Colour.RED, "blue"),
        (Literal["a", "b"], "a", "a", "c"),
        (Point, {"x": 1}, Point(1), {"x": "one"}),
        (Options, {"title": "t"}, {"title": "t"}, {"deep": True}),
        (Tree, {"children": [{}]}, Tree([Tree()]), {"children": [1]}),
        (
            Person | None,
            {"street": {"number": 1}},
            Person(street=Street(number=1)),
            {"street": {"number": 0}},
        ),
        (list[Street], [{"number": 2}], [Street(number=2)], [{}]),
        (list[pydantic.PositiveInt] | None, [1], [1], [-5]),
        (Street | Person, {"number": 1}, Street(number=1), {}),
        (str | Path, "a", "a", 3.5),
        (Path, "a/b", Path("a/b"), 3.5),
        (datetime.date, "2026-01-02", datetime.date(2026, 1, 2), 3.5),
        (Annotated[int, msgspec.Meta(ge=1)], 1, 1, 0),
        (Annotated[int | None, pydantic.Field(le=5)], 5, 5, 6),
    ],
    ids=str,
)
async def test_the_schema_and_the_validation_agree(kind, sent, received, wrong):
    seen = []

    def f(value: kind) -> None:
        seen.append(value)

    made = tool(f)
    jsonschema.Draft202012Validator.check_schema(made.parameters)
    validator = jsonschema.Draft202012Validator(made.parameters)
    assert validator.is_valid({"value": sent}) and not validator.is_valid({"value": wrong})
    await made.run({"value": sent})
    with pytest.raises(ToolError, match="`value`"):
        await made.run({"value": wrong})
    assert seen == [received]


def test_only_recursive_types_use_references():
    def f(point: Point, street: Street, options: Options) -> None: ...

    assert "$ref" not in str(tool(f).parameters)
    assert "title" in tool(f).parameters["properties"]["options"]["properties"]


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nArgs:\n    city (str): Where to\n"
        "        look: anywhere.\n    days: How long.\n\nReturns:\n    Text.",
        "Find it.\n\nParameters\n----------\ncity : str\n    Where to\n"
        "    look: anywhere.\ndays\n    How long.\n\nReturns\n-------\nText.",
        "Find it.\n\n:param str city: Where to\n"
        "    look: anywhere.\n:param days: How long.\n:type days: int\n:returns: Text.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_descriptions_come_from_the_docstring(docstring):
    def f(ctx: ToolContext[int], city: str, days: int = 2) -> None: ...

    f.__doc__ = docstring
    made = tool(f)
    assert made.description.startswith("Find it.") and made.description.endswith("Text.")
    assert "city" not in made.description and "days" not in made.description
    assert made.parameters == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where to look: anywhere."},
            "days": {"type": "integer", "description": "How long.", "default": 2},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


async def test_descriptions_and_defaults_from_annotations():
    def f(a: "Annotated[int, 'The a.']", b: int = pydantic.Field(4, description="The b.")) -> int:
        return a + b

    assert [p["description"] for p in tool(f).parameters["properties"].values()] == [
        "The a.",
        "The b.",
    ]
    assert (await tool(f).run({"a": "1"})).content == (Text("5"),)


async def test_every_problem_is_listed_at_once():
    def f(a: int, b: int, path: str = ".") -> None: ...

    with pytest.raises(
        ToolError, match="`pth` is unknown.*a, b, path.*`a`: Expected.*`b`: it is required"
    ):
        await tool(f).run({"a": [], "pth": "/"})


async def test_methods_partials_callables_and_the_decorator():
    class Counter:
        def __init__(self, start):
            self.start = start

        def plus(self, n: int, /) -> int:
            return self.start + n

        async def __call__(self, n: int) -> int:
            return self.start * n

    def scale(n: int, factor: int) -> int:
        return n * factor

    @tool(name="renamed", read_only=True)
    @functools.cache
    def wrapped(n: int) -> int:
        return -n

    tools = [
        *map(
            tool, [Counter(1).plus, Counter(2).plus, Counter(3), functools.partial(scale, factor=4)]
        ),
        wrapped,
    ]
    assert [t.name for t in tools] == ["plus", "plus", "Counter", "scale", "renamed"]
    assert [(await t.run({"n": 5})).content[0].text for t in tools] == ["6", "7", "15", "20", "-5"]


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, []),
        ({"é": Point(1)}, [Text('{"é":{"x":1,"colour":"red"}}')]),
        ([Street(number=1)], [Text('[{"number":1}]')]),
        (["See", Image(PNG, "image/png")], [Text("See"), Image(PNG, "image/png")]),
        (ToolResult("x", metadata={"a": 1}), [Text("x")]),
    ],
)
async def test_what_a_tool_may_return(value, content):
    assert list((await tool(lambda: value, name="f").run({})).content) == content


def test_unusable_functions_are_refused_with_the_fix():
    def opaque(connection: pytest.Config) -> None: ...

    def unresolved(value: "Missing") -> None: ...  # noqa: F821

    for function, words in [
        (opaque, "ToolContext.deps"),
        (unresolved, "`value`"),
        (lambda: 1, "name="),
    ]:
        with pytest.raises(ConfigError, match=words):
            tool(function)


async def test_pydantics_validators_and_factories_run_for_every_call():
    def f(
        word: Annotated[str, pydantic.AfterValidator(str.upper)],
        seen: list[str] = pydantic.Field(default_factory=list),  # noqa: B008
    ) -> list[str]:
        seen.append(word)
        return seen

    for word in "ab":
        assert (await tool(f).run({"word": word})).content == (Text(f'["{word.upper()}"]'),)


async def test_a_misspelt_field_is_refused_at_any_depth():
    def f(points: list[Point] | None) -> None: ...

    with pytest.raises(ToolError, match=r"`points\[0\].color` is unknown.*x, colour"):
        await tool(f).run({"points": [{"x": 1, "color": "red"}]})


def test_an_edit_of_one_tools_schema_lasts_and_changes_no_other_tool():
    def f(city: str): ...

    edited, earlier = tool(f), tool(f)
    edited.parameters["properties"]["city"]["description"] = "A capital."
    assert edited._schema["properties"]["city"] == {"type": "string", "description": "A capital."}
    for other in earlier, tool(f):
        assert other.parameters["properties"]["city"] == {"type": "string"}
