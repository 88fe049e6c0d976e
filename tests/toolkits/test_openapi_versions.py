"""Swagger 2 and OpenAPI 3.2: each call reaches the server as its specification says."""

import email
import json

import pytest
from jsonschema import Draft202012Validator

from yoagent import ToolError
from yoagent.toolkits import openapi_tools, openapi_tools_from_url

from support.server import failure

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PET = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"type": "string"}, "tag": {"type": "string", "x-nullable": True}},
}


@pytest.fixture(autouse=True)
def always_ok(server):
    server.otherwise = failure(200, {"access_token": "token-1234"})


def swagger(server, *parameters, path="/a", operation=(), auth=None, **root):
    document = {
        "swagger": "2.0",
        "host": server.url.removeprefix("http://"),
        "basePath": "/v2",
        "schemes": ["http"],
        "paths": {path: {"post": {"parameters": list(parameters), **dict(operation)}}},
        "definitions": {"Pet": PET},
    }
    (tool,) = openapi_tools(document | root, auth=auth)
    Draft202012Validator.check_schema(tool.parameters)
    return tool


def array(name, where, written_as=None, items=None):
    fields = {"name": name, "in": where, "type": "array", "items": items or {"type": "string"}}
    return fields | ({"collectionFormat": written_as} if written_as else {})


def parts_of(request):
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    return email.message_from_bytes(head + request.body).get_payload()


@pytest.mark.parametrize(
    ("written_as", "escaped", "plain"),
    [
        (None, "a,b", "a,b"),
        ("csv", "a,b", "a,b"),
        ("ssv", "a%20b", "a b"),
        ("tsv", "a%09b", "a\tb"),
        ("pipes", "a%7Cb", "a|b"),
    ],
)
async def test_a_collection_format_holds_in_every_location(server, written_as, escaped, plain):
    places = {"p": "path", "q": "query", "h": "header", "f": "formData"}
    parameters = [array(name, where, written_as) for name, where in places.items()]
    arguments = {name: ["a", "b"] for name in "pqh"} | {"body": {"f": ["a", "b"]}}
    await swagger(server, *parameters, path="/{p}").run(arguments)
    assert server.last.path == f"/v2/{escaped}?q={escaped}"
    assert (server.last.headers["h"], server.last.body) == (plain, f"f={escaped}".encode())
    await swagger(server, *parameters, path="/{p}", consumes=[MULTIPART]).run(arguments)
    assert [part.get_payload() for part in parts_of(server.last)] == [plain]


async def test_multi_repeats_a_field_and_inner_arrays_have_their_own_delimiter(server):
    inner = {"type": "array", "items": {"type": "integer"}, "collectionFormat": "ssv"}
    fields = array("q", "query", "multi"), array("n", "query", "pipes", inner)
    tool = swagger(server, *fields, array("f", "formData", "multi"))
    await tool.run({"q": ["a", "b"], "n": [[1, 2], [3]], "body": {"f": ["c", "d"]}})
    assert (server.last.path, server.last.body) == ("/v2/a?q=a&q=b&n=1%202%7C3", b"f=c&f=d")
    assert server.last.headers["content-type"] == FORM


async def test_a_body_parameter_is_sent_as_what_the_operation_consumes(server):
    shared = {"pet": {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}}
    document = {"consumes": ["application/xml"]}
    own = {"consumes": ["application/xml", "application/vnd.pet+json"]}
    tool = swagger(server, {"$ref": "#/x/pet"}, operation=own, x=shared, **document)
    assert tool.parameters["properties"]["body"]["properties"]["tag"]["type"] == ["string", "null"]
    await tool.run({"body": {"name": "Rex"}})
    assert server.last.headers["content-type"] == "application/vnd.pet+json"
    assert server.last.json == {"name": "Rex"}
    await swagger(server, shared["pet"], **document).run({"body": "<pet/>"})
    assert (server.last.headers["content-type"], server.last.body) == ("application/xml", b"<pet/>")


async def test_a_file_field_makes_the_form_multipart(server):
    photo = {"name": "photo", "in": "formData", "type": "file", "required": True}
    tool = swagger(server, photo, {"name": "age", "in": "formData", "type": "integer"})
    assert tool.parameters["required"] == ["body"]
    assert tool.parameters["properties"]["body"]["required"] == ["photo"]
    await tool.run({"body": {"photo": "data:image/png;name=a.png;base64,aGk=", "age": 3}})
    sent = [(part.get_filename(), part.get_payload()) for part in parts_of(server.last)]
    assert sent == [("a.png", "hi"), (None, "3")]


async def test_security_definitions(server):
    definitions = {
        "basic": {"type": "basic"},
        "key": {"type": "apiKey", "in": "query", "name": "k"},
        "app": {"type": "oauth2", "flow": "application", "tokenUrl": f"{server.url}/token"},
    }
    auth = {"basic": "u:p", "key": "abc", "app": "id:secret"}
    options = {"securityDefinitions": definitions, "auth": auth}
    await swagger(server, security=[{"basic": [], "key": []}], **options).run({})
    assert (server.last.path, server.last.headers["authorization"]) == ("/v2/a?k=abc", "Basic dTpw")
    await swagger(server, security=[{"app": ["read"]}], **options).run({})
    assert server.requests[-2].body == b"grant_type=client_credentials&scope=read"
    assert server.last.headers["authorization"] == "Bearer token-1234"


async def test_with_no_host_or_scheme_the_documents_own_are_used(server):
    document = {"swagger": "2.0", "basePath": "/api", "paths": {"/a": {"get": {}}}}
    server.answer(failure(200, document))
    (tool,) = await openapi_tools_from_url(f"{server.url}/docs/swagger.json")
    await tool.run({})
    assert server.last.path == "/api/a"


def latest(server, item, **root):
    document = {"openapi": "3.2.0", "servers": [{"url": server.url}], "paths": {"/a": item}}
    return openapi_tools(document | root)


async def test_query_and_additional_operations_take_shared_media_types(server):
    shared = {"$ref": "#/components/mediaTypes/Pet"}
    operation = {"requestBody": {"content": {"application/json": shared}}}
    item = {"query": operation, "additionalOperations": {"COPY": operation}}
    tools = latest(server, item, components={"mediaTypes": {"Pet": {"schema": PET}}})
    assert [(tool.name, tool.read_only) for tool in tools] == [("query_a", True), ("copy_a", False)]
    for tool, method in zip(tools, ["QUERY", "COPY"], strict=True):
        assert tool.parameters["properties"]["body"]["required"] == ["name"]
        await tool.run({"body": {"name": "Rex"}})
        assert (server.last.method, server.last.json) == (method, {"name": "Rex"})


@pytest.mark.parametrize(
    ("media_type", "value", "expected"),
    [
        (FORM, {"a": "x&y", "b": [1, 2]}, "a=x%26y&b=1&b=2"),
        ("application/json", {"a": [1]}, "%7B%22a%22%3A%5B1%5D%7D"),
        ("application/jsonpath", "$.a[1]#", "%24.a%5B1%5D%23"),
    ],
)
async def test_a_querystring_parameter_is_the_whole_query(server, media_type, value, expected):
    whole = {"name": "q", "in": "querystring", "content": {media_type: {}}}
    (tool,) = latest(server, {"get": {"parameters": [whole]}})
    await tool.run({"q": value})
    assert server.last.path == f"/a?{expected}"


async def test_the_cookie_style_escapes_nothing_and_refuses_a_second_cookie(server):
    cookie = {"name": "c", "in": "cookie", "style": "cookie", "schema": {}}
    (tool,) = latest(server, {"get": {"parameters": [cookie]}})
    await tool.run({"c": {"greeting": "Hello%2C+x/y", "code": 42}})
    assert server.last.headers["cookie"] == "greeting=Hello%2C+x/y; code=42"
    with pytest.raises(ToolError, match="cannot hold ;"):
        await tool.run({"c": "a; admin=1"})


@pytest.mark.parametrize(
    ("media_type", "start"),
    [("application/jsonl", ""), ("application/x-ndjson", ""), ("application/json-seq", "\x1e")],
)
async def test_a_sequential_body_is_one_record_for_each_item(server, media_type, start):
    body = {"content": {media_type: {"itemSchema": PET}}}
    (tool,) = latest(server, {"post": {"requestBody": body}})
    assert tool.parameters["properties"]["body"]["items"]["required"] == ["name"]
    await tool.run({"body": [{"name": "a"}, {"name": "b"}]})
    assert server.last.body.decode() == f'{start}{{"name":"a"}}\n{start}{{"name":"b"}}\n'


async def test_a_multipart_list_is_encoded_by_position(server):
    media = {
        "schema": {"type": "array"},
        "prefixEncoding": [{"contentType": "application/json"}],
        "itemEncoding": {"contentType": "text/csv"},
    }
    (tool,) = latest(server, {"post": {"requestBody": {"content": {"multipart/mixed": media}}}})
    await tool.run({"body": [{"n": 2}, "a,b", "c,d"]})
    first, *rest = parts_of(server.last)
    assert json.loads(first.get_payload()) == {"n": 2}
    assert [(p.get_content_type(), p.get_payload()) for p in rest] == [
        ("text/csv", "a,b"),
        ("text/csv", "c,d"),
    ]


async def test_a_scheme_named_by_reference_gets_only_its_own_credential(server):
    schemes = {name: {"type": "apiKey", "in": "header", "name": name} for name in ("own", "other")}
    document = {
        "openapi": "3.2.0",
        "components": {"securitySchemes": schemes},
        "paths": {"/a": {"get": {"security": [{"#/components/securitySchemes/own": []}]}}},
    }
    (tool,) = openapi_tools(document, base_url=server.url, auth={"own": "one", "other": "two"})
    await tool.run({})
    assert server.last.headers["own"] == "one" and "other" not in server.last.headers
