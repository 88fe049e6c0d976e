"""Where credentials may go, what is hidden, and how much of a large spec is read and sent."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from yoagent import ConfigError
from yoagent.toolkits import openapi_tools
from yoagent.toolkits._bounded_schema import bounded

from support.server import failure

SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "X-Door"},
    "basic": {"type": "http", "scheme": "basic"},
    "app": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "http://id.test/t"}}},
}
KEY = {"key": "k3y-0123456789"}


class Recorder:
    """A transport that sends nothing."""

    status, headers = 200, {}

    async def send(self, request):
        self.request = request
        return self

    async def read(self):
        return b""

    def close(self):
        pass


def spec(*servers, **operation):
    return {
        "openapi": "3.0.0",
        "servers": [s if isinstance(s, dict) else {"url": s} for s in servers],
        "paths": {"/a": {"post": operation}},
        "components": {"securitySchemes": SCHEMES},
    }


async def sent(document, **options):
    transport = Recorder()
    await openapi_tools(document, transport=transport, **options)[0].run({})
    return transport.request.url, "x-door" in transport.request.headers


SCHEME = {"s": {"default": "http", "enum": ["http", "https"]}}


@pytest.mark.parametrize(
    "document",
    [
        spec("http://x.test/v1", "https://other.test/v1", "https://x.test/v1/"),
        spec({"url": "{s}://x.test/v1", "variables": SCHEME}),
        spec("https://x.test", servers=[{"url": "http://x.test/v1"}, {"url": "https://x.test/v1"}]),
        {
            "swagger": "2.0",
            "host": "x.test",
            "basePath": "/v1",
            "schemes": ["http", "https"],
            "paths": {"/a": {"get": {}}},
            "securityDefinitions": SCHEMES,
        },
    ],
)
async def test_a_servers_https_twin_is_chosen(document):
    assert await sent(document, auth=KEY) == ("https://x.test/v1/a", True)


async def test_plain_http_gets_credentials_only_on_loopback_or_by_the_callers_choice(caplog):
    plain = spec("http://x.test", "https://sandbox.test")
    for options in ({"auth": KEY}, {"custom_headers": {"Authorization": "Bearer abc"}}):
        with pytest.raises(ConfigError, match=r"only plain http, at http://x.test.*base_url"):
            openapi_tools(plain, **options)
    assert await sent(plain) == ("http://x.test/a", False)
    assert await sent(plain, auth=KEY, base_url="http://x.test") == ("http://x.test/a", True)
    assert await sent(spec("http://localhost:1"), auth=KEY) == ("http://localhost:1/a", True)

    one_plain = spec("https://x.test", servers=[{"url": "http://up.test"}])
    assert not (await sent(one_plain, auth=KEY, credential_hosts="up.test"))[1]
    assert "over plain http" in caplog.text

    with pytest.raises(ConfigError, match=r"tokens come over plain http.*token_url"):
        openapi_tools(spec("https://x.test"), auth={"app": "id:secret"})
    assert openapi_tools(spec("https://x.test"), auth={"app": "i:s"}, token_url="http://id.test/t")


async def test_a_second_host_gets_credentials_once_it_is_named(caplog):
    document = spec("https://api.test", servers=[{"url": "https://upload.test/2"}])
    for hosts in ([], ["load.test"], ["upload.test:8443"]):
        assert not (await sent(document, auth=KEY, credential_hosts=hosts))[1]
    assert "credential_hosts" in caplog.text
    for hosts in ("upload.test", ["https://UPLOAD.test:443"]):
        assert (await sent(document, auth=KEY, credential_hosts=hosts))[1]


@pytest.mark.parametrize(
    ("auth", "status", "body", "shown"),
    [
        ({"basic": "admin:admin"}, 200, '{"role": "administrator", "user": "admin"}', None),
        ({"basic": "admin:admin"}, 403, "admin is no administrator", None),
        ({"basic": "admin:admin"}, 200, "Basic YWRtaW46YWRtaW4=", "[redacted]"),
        ({"basic": "bob:password"}, 200, '{"next": "reset your password"}', None),
        ({"key": "test"}, 200, '{"env": "test", "author": "test", "latest": 1}', None),
        ({"key": "2024"}, 200, '{"year": 2024}', None),
        ({"key": "test"}, 200, '{"X-Door": "test"}', '{"X-Door": "[redacted]"}'),
        ({"key": "test"}, 401, "test is not the latest", "[redacted] is not the latest"),
    ],
)
async def test_a_secret_that_is_an_ordinary_word_leaves_data_intact(
    server, auth, status, body, shown
):
    server.answer(failure(status, body.encode()))
    result = await openapi_tools(spec(server.url), auth=auth)[0].run({})
    assert result.content[0].text.partition("\n\n")[2] == (shown or body)


def test_only_the_documents_that_the_chosen_tools_need_are_read(tmp_path, monkeypatch):
    def write(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return {"$ref": name}

    def operation(name):
        unused = {"$ref": "unused.json"}
        inner = write(f"{name}-field.json", {"type": "integer", "example": unused})
        schema = write(f"{name}-body.json", {"properties": {"responses": inner}})
        content = {"application/json": {"schema": schema, "examples": {"a": unused}}}
        fields = {"requestBody": {"content": content}, "responses": {"200": unused}}
        return write(f"{name}.json", {"operationId": name, "x-code": [unused], **fields})

    paths = {"/a": write("path.json", {"put": operation("a"), "post": operation("b")})}
    write("api.json", spec("https://x.test") | {"paths": paths})
    monkeypatch.setattr("yoagent.toolkits._openapi._spec.MAX_DOCUMENTS", 6)
    (tool,) = openapi_tools(tmp_path / "api.json", external_refs=True, operation_ids="a")
    assert tool.parameters["properties"]["body"] == {
        "properties": {"responses": {"type": "integer"}}
    }
    with pytest.raises(ConfigError, match="over 6 documents"):
        openapi_tools(tmp_path / "api.json", external_refs=True)


@pytest.mark.parametrize("whole", [False, True])
async def test_security_schemes_may_be_in_another_document(tmp_path, whole):
    more = {"securitySchemes": {"key": {"$ref": "key.json"}}}
    link = {"$ref": "more.json#/securitySchemes"}
    components = {"$ref": "more.json"} if whole else {"securitySchemes": link}
    api = spec("https://api.test") | {"components": components}
    for name, document in ("api", api), ("more", more), ("key", SCHEMES["key"]):
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    path, transport = tmp_path / "api.json", Recorder()
    await openapi_tools(path, external_refs=True, auth="k3y", transport=transport)[0].run({})
    assert transport.request.headers["x-door"] == "k3y"
    assert openapi_tools(path)
    with pytest.raises(ConfigError, match="external_refs"):
        openapi_tools(path, auth="k3y")


def tree(rng, depth):
    """A random schema, and a value that it allows."""
    kind = rng.choice(["object", "object", "array", "oneOf", "not"]) if depth else "leaf"
    words = {"description": "word " * rng.randrange(30)}
    if kind == "leaf":
        return words | {"type": "integer", "enum": list(range(rng.randrange(1, 40)))}, 0
    if kind == "object":
        fields = {f"f{n}": tree(rng, depth - 1) for n in range(rng.randrange(1, 7))}
        properties = {name: schema for name, (schema, _) in fields.items()}
        closed = {"required": list(fields), "additionalProperties": False}
        value = {name: value for name, (_, value) in fields.items()}
        return words | {"type": "object", "properties": properties, **closed}, value
    schema, value = tree(rng, depth - 1)
    never = {"type": schema.get("type", "null"), "const": "never"}
    if kind == "array":
        return {"type": "array", "items": schema}, [value]
    return ({"oneOf": [schema, never]} if kind == "oneOf" else schema | {"not": never}), value


@pytest.mark.parametrize("seed", range(20))
def test_an_abridged_schema_fits_and_allows_what_the_original_did(seed):
    rng = random.Random(seed)
    schema, value = tree(rng, 5)
    wide = {f"field{n}": {"$ref": "#/$defs/T"} for n in range(rng.choice([1, 400]))}
    root = {"type": "object", "properties": wide, "additionalProperties": False}
    root["$defs"] = {"T": schema}
    arguments = dict.fromkeys([*wide][:1] + [*wide][-1:], value)
    Draft202012Validator(root).validate(arguments)
    for limit in (1_000, 3_000, 10_000):
        smaller = bounded(root, limit)
        assert len(json.dumps(smaller, separators=(",", ":"))) <= limit
        Draft202012Validator(smaller).validate(arguments)


async def test_a_huge_schema_keeps_its_shallow_parts_and_the_call_takes_the_full_body(server):
    leaf = {"type": "string", "description": "Words. " * 20}
    group = {"type": "object", "properties": {f"leaf{n}": leaf for n in range(100)}}
    fields = {f"group{n}": group | {"description": f"Group {n}."} for n in range(100)}
    content = {"application/json": {"schema": {"type": "object", "properties": fields}}}
    (tool,) = openapi_tools(spec(server.url, requestBody={"content": content}))
    assert 50_000 < len(json.dumps(tool.parameters, separators=(",", ":"))) <= 64_000
    assert "abridged" in tool.parameters["description"]
    shown = tool.parameters["properties"]["body"]["properties"]
    assert list(shown) == list(fields) and shown["group99"]["description"] == "Group 99."
    body = {"group99": {"leaf99": "x"}}
    await tool.run(tool.validate({"body": body}))
    assert server.last.json == body
