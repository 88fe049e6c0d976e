"""Reading specs: their forms, their mistakes, and the schemas that come of them."""

import json
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

from yoagent import ConfigError
from yoagent.toolkits import openapi_tools, openapi_tools_from_url
from yoagent.toolkits._openapi import _parsing

from support.server import failure

URL = "http://127.0.0.1:1"
TEXT = {"type": "string"}
YAML = """\
openapi: 3.0
x-common: &common {in: query, required: yes}
paths:
  /lights:
    get:
      operationId: lights
      parameters:
        - <<: *common
          name: on
          schema: {type: string, enum: [on, no, 2024-01-31, 12:30, 007, 1, é], default: no}
      responses:
        200: {description: OK}
"""


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def taking(schema):
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def spec(paths, **schemas):
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def load(source, **options):
    return openapi_tools(source, base_url=URL, **options)


def names(source, **options):
    return [tool.name for tool in load(source, **options)]


def parameters(schema, **schemas):
    (tool,) = load(spec({"/a": {"post": taking(schema)}}, **schemas))
    Draft202012Validator.check_schema(tool.parameters)
    return tool.parameters


def body(schema, **schemas):
    return parameters(schema, **schemas)["properties"]["body"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_reads_as_its_author_meant(tmp_path, encoding):
    path = tmp_path / "API.YML"
    path.write_text(YAML, encoding, newline="\r\n")
    values = ["on", "no", "2024-01-31", "12:30", "007", "1", "é"]
    for source in (path, str(path), YAML, "\ufeff" + YAML):
        (tool,) = load(source)
        assert tool.parameters["required"] == ["on"]
        assert tool.parameters["properties"]["on"] == TEXT | {"enum": values, "default": "no"}


def test_a_dict_from_another_loader_is_read_and_left_unchanged():
    text = YAML.replace("name: on", "name: day").replace("default: no", "default: 2024-01-31")
    document = yaml.safe_load(text)
    assert load(document)[0].parameters["properties"]["day"]["default"] == "2024-01-31"
    assert document == yaml.safe_load(text)


def test_json_needs_no_yaml_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert names("\ufeff" + json.dumps(spec({"/a": {"get": {}}}))) == ["get_a"]
    with pytest.raises(ConfigError, match="`openapi` extra"):
        load(YAML)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"swaggerVersion": "1.2"}', "Only 3.x and Swagger 2"),
        ("<html>\n</html>", "no `openapi` key"),
        ("[1]\n", "no `openapi` key"),
        ("", "no `openapi` key"),
        ("openapi: 4.0.0", "Only 3.x"),
        ("openapi: 3.0.0\npaths: [a]", "`paths` must"),
        ("openapi: 3.0.0\npaths:\n  /a: [}", "not valid YAML.*line 3"),
        ('{"openapi": "3.0.0",\n "paths": {', "not valid JSON.*line 2"),
        ("a: 1\n---\nb: 2", "2 YAML documents"),
        (b"openapi: \xe9\n", "line 1 has the byte 0xE9.*UTF-8"),
        ('{"openapi":"3.0.0","paths":{"/caf\udce9":{"get":{}}}}', "not UTF-8 text"),
        ("a\0b", "NUL bytes"),
        ("missing.yaml", "Cannot read missing.yaml"),
        (f"{URL}/openapi.json", "openapi_tools_from_url"),
        pytest.param(BOMB, "aliases are expanded, at line", id="aliases"),
        ("a: &a [*a]", "alias \\*a"),
        pytest.param("a: " + "[" * 300, "200 levels", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "200 levels", id="deep JSON"),
    ],
)
def test_a_bad_spec_names_its_cause(source, message):
    with pytest.raises(ConfigError, match=message):
        load(source)


def test_size_and_self_containing_dicts_are_refused(monkeypatch):
    document = spec({})
    document["paths"]["/a"] = document
    with pytest.raises(ConfigError, match="contains itself"):
        load(document)
    monkeypatch.setattr(_parsing, "MAX_BYTES", 10)
    with pytest.raises(ConfigError, match="over the limit"):
        load(YAML)


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (taking(ref("Gone")), "Gone points at nothing"),
        (taking(ref("Ring")), "only to itself"),
        (taking({"$ref": "other.yaml#/Pet"}), "external_refs=True"),
        (taking(json.loads('{"items":' * 60 + "{}" + "}" * 60)), "50 levels"),
        ({"parameters": [{"in": "query"}]}, "no name"),
        ({"parameters": [{"name": "a", "in": "air"}]}, "in: air"),
        ("text", "not a mapping"),
    ],
)
def test_an_unusable_operation_is_skipped_with_a_warning(operation, reason, caplog):
    document = spec({"/bad": {"post": operation}, "/good": {"get": {}}}, Ring=ref("Ring"))
    assert names(document) == ["get_good"]
    assert "POST /bad" in caplog.text and reason in caplog.text


def test_a_wrong_value_anywhere_never_crashes_or_spoils_a_schema():
    schema = {
        "type": "array",
        "enum": ["a"],
        "items": {"oneOf": [ref("A")], "discriminator": {"propertyName": "a", "mapping": {}}},
    }
    operation = {
        "operationId": "a",
        "tags": ["t"],
        "security": [{"key": []}],
        "servers": [{"url": URL + "/{v}", "variables": {"v": {"default": "1"}}}],
        "parameters": [{"name": "id", "in": "path", "style": "label", "schema": schema}],
        "requestBody": {"content": {"multipart/form-data": {"schema": ref("A"), "encoding": {}}}},
    }
    fields = {"a": {"type": "string", "pattern": "a", "maxLength": 1, "allOf": [{"not": {}}]}}
    document = spec({"/{id}": {"put": operation}}, A={"properties": fields, "required": ["a"]})
    document["servers"] = [{"url": URL}]

    def spoil(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            kept = node[key]
            for node[key] in (None, True, -1, "[", [], [[]], {}, {"$ref": 1}):
                yield
            node[key] = kept
            if isinstance(kept, dict | list):
                yield from spoil(kept)

    made = set()
    for _ in spoil(document):
        try:
            made |= {json.dumps(tool.parameters) for tool in openapi_tools(document)}
        except ConfigError:
            continue
    assert len(made) > 30
    for text in made:
        Draft202012Validator.check_schema(json.loads(text))


def test_other_files_are_followed_only_when_allowed(tmp_path):
    (tmp_path / "my parts").mkdir()
    (tmp_path / "my parts/pet.yaml").write_text("Pet: {items: {$ref: '../api.json#/x-name'}}")
    document = spec({"/a": {"post": taking({"$ref": "my parts/pet.yaml#/Pet"})}}) | {"x-name": TEXT}
    (tmp_path / "api.json").write_text(json.dumps(document))
    assert load(tmp_path / "api.json") == []
    (tool,) = load(tmp_path / "api.json", external_refs=True)
    assert tool.parameters["properties"]["body"] == {"items": TEXT}


async def test_a_spec_from_a_url_has_relative_servers_and_reads_no_file(server, tmp_path):
    (tmp_path / "pet.json").write_text("{}")
    paths = {
        "/a": {"post": taking({"$ref": "pet.json"})},
        "/b": {"post": taking({"$ref": (tmp_path / "pet.json").as_uri()})},
    }
    document = failure(200, spec(paths) | {"servers": [{"url": "/v2"}]})
    server.answer(document, document, failure(200, TEXT), failure(200, {}))
    url, options = f"{server.url}/docs/api.json", {"auth": "api-key", "spec_headers": {"x-a": "b"}}
    assert await openapi_tools_from_url(url, **options) == []
    (tool,) = await openapi_tools_from_url(url, external_refs=True, **options)
    await tool.run({"body": "Rex"})
    seen = [(r.path, "x-a" in r.headers, "authorization" in r.headers) for r in server.requests]
    assert seen[2:] == [("/docs/pet.json", True, False), ("/v2/a", False, True)]
    with pytest.raises(ConfigError, match="api.json: the status was 400"):
        await openapi_tools_from_url(f"{url}?key=secret")


def test_l7_names_are_legal_distinct_and_do_not_follow_order_or_filters():
    ids = ["crm.find", "crm/find", "x" * 90, "twice", "twice", None]
    paths = {f"/p{n}/{{id}}": {"get": {"operationId": id}} for n, id in enumerate(ids)}
    found = names(spec(paths), name_prefix="api")
    assert len(set(found)) == 6 and found[-1] == "api__get_p5_by_id"
    assert names(spec(dict(reversed(paths.items()))), name_prefix="api") == found[::-1]
    assert names(spec(paths), name_prefix="api", operation_ids=["crm/find"]) == [found[1]]


def test_filters_combine_and_only_safe_methods_are_read_only():
    item = {"get": {"tags": ["read"]}, "head": {}, "options": {}, "delete": {"tags": ["write"]}}
    document = spec({"/pets": item, "/shops": item})
    assert names(document, tags="read") == ["get_pets", "get_shops"]
    assert names(document, path_prefix="/sh", methods=["delete", "PUT"]) == ["delete_shops"]
    assert names(document, operation_ids=[]) == []
    assert [tool.read_only for tool in load(document)] == [True, True, True, False] * 2
    with pytest.raises(ConfigError, match="'raed', given in tags"):
        load(document, tags=["raed"])


def test_o1_only_true_cycles_stay_references():
    fields = {"owner": ref("User"), "editor": ref("User"), "children": {"items": ref("Folder")}}
    schema = parameters(ref("Folder"), Folder={"properties": fields}, User=TEXT)
    folder = schema["properties"]["body"]["properties"]
    assert folder["owner"] == folder["editor"] == TEXT and list(schema["$defs"]) == ["Folder"]
    validator = Draft202012Validator(schema)
    assert validator.is_valid({"body": {"children": [{"children": [{"owner": "a"}]}]}})
    assert not validator.is_valid({"body": {"children": [{"children": [{"owner": 1}]}]}})


def test_o1_a_long_chain_with_many_routes_stays_small():
    pair = {f"S{n}": {"properties": dict.fromkeys("ab", ref(f"S{n + 1}"))} for n in range(600)}
    assert len(json.dumps(parameters(ref("S0"), **pair, S600=TEXT))) < 600 * 600


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            {"type": "string", "enum": ["a"], "nullable": True},
            {"type": ["string", "null"], "enum": ["a", None]},
        ),
        ({"allOf": [ref("Name")], "nullable": True}, {"type": ["string", "null"]}),
        ({"oneOf": [TEXT], "nullable": True}, {"anyOf": [{"oneOf": [TEXT]}, {"type": "null"}]}),
        (
            {"minimum": 1, "exclusiveMinimum": True, "maximum": "9", "exclusiveMaximum": False},
            {"exclusiveMinimum": 1, "maximum": 9},
        ),
        (ref("Name") | {"description": "Who"}, TEXT | {"description": "Who"}),
        ({"$ref": "#/definitions/Name"}, TEXT),
        ({"type": "Array", "title": "A", "example": [], "x-a": 1}, {"type": "array", "items": {}}),
        ({"type": "string", "pattern": r"\p{L}"}, TEXT),
        ({"const": 3, "title": "VOICE"}, {"const": 3, "description": "VOICE"}),
        (
            {"properties": {"nullable": {"type": "int", "required": True}}},
            {"properties": {"nullable": {"type": "integer"}}, "required": ["nullable"]},
        ),
    ],
)
def test_schemas_become_json_schema_2020_12(written, expected):
    assert body(written, Name=TEXT) == expected


def test_read_only_fields_are_left_out_wherever_they_are_required():
    base = {"properties": {"id": ref("Id"), "name": TEXT}, "required": ["id"]}
    schema = {"allOf": [ref("Base"), {"required": ["id", "name"]}]}
    assert body(schema, Base=base, Id=TEXT | {"readOnly": True}) == {
        "allOf": [{"properties": {"name": TEXT}}, {"required": ["name"]}]
    }


def test_a_discriminator_tells_the_model_its_values():
    tag = {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat"}}
    pet = {"properties": {"kind": TEXT}}
    schema = body({"oneOf": [ref("Cat"), ref("Dog")], "discriminator": tag}, Cat=pet, Dog=pet)
    accepts = Draft202012Validator(schema).is_valid
    assert [accepts({"kind": kind}) for kind in ("cat", "Dog", "Cat")] == [True, True, False]


def test_editing_one_tools_schema_changes_no_other():
    colour = {"name": "colour", "in": "query", "schema": {"$ref": "#/components/schemas/Colour"}}
    spec = {
        "openapi": "3.1.0",
        "paths": {path: {"get": {"parameters": [colour]}} for path in ("/a", "/b")},
        "components": {"schemas": {"Colour": {"type": "string", "enum": ["red"]}}},
    }
    first, second = openapi_tools(spec, base_url="http://127.0.0.1:1")
    first.parameters["properties"]["colour"]["enum"].append("blue")
    assert second.parameters["properties"]["colour"]["enum"] == ["red"]


@pytest.mark.parametrize(
    ("name", "reference"),
    [({"$anchor": "pet"}, "#pet"), ({"$id": "https://pets.test/pet"}, "https://pets.test/pet")],
)
def test_a_schema_is_found_by_its_anchor_or_id(name, reference):
    assert body({"$ref": reference}, Pet=name | {"type": "integer"}) == {"type": "integer"}
