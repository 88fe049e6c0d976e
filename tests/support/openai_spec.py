"""Checks a request against OpenAI's own specification, and the rules that a schema cannot state."""

import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from support.checks import assert_valid_chat_request
from support.recordings import SHARED

SPEC = SHARED / "openapi" / "openai.json"


def _as_json_schema(node):
    """The alternatives of a `oneOf` overlap in this file, and it still uses 3.0's `nullable`."""
    if "oneOf" in node:
        node.setdefault("allOf", []).append({"anyOf": node.pop("oneOf")})
    return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") is True else node


@cache
def _schemas():
    if not SPEC.is_file():
        pytest.skip("there is no ../shared/openapi/openai.json beside the checkout")
    schemas = json.loads(SPEC.read_bytes(), object_hook=_as_json_schema)["components"]["schemas"]
    # Recorded requests that got a 200 leave these out.
    schemas["ReasoningItem"]["required"].remove("id")
    schemas["OutputTextContent"]["required"].remove("logprobs")
    # Its `type` is optional, so any malformed item with an id would pass as a reference.
    schemas["ItemReferenceParam"]["additionalProperties"] = False
    return schemas


def _fields(schema):
    if "$ref" in schema:
        return _fields(_schemas()[schema["$ref"].rpartition("/")[2]])
    return set(schema.get("properties", ())).union(*map(_fields, schema.get("allOf", ())))


def _assert_fits(body, name):
    root = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": _schemas()}}
    error = best_match(Draft202012Validator(root).iter_errors(body))
    assert error is None, f"{error.json_path}: {error.message[:500]}"
    assert not body.keys() - _fields(root), "OpenAI refuses fields that it does not know"


def assert_valid_chat_completions_request(body):
    _assert_fits(body, "CreateChatCompletionRequest")
    assert_valid_chat_request(body)
    assert body.get("tools") or not body.keys() & {"tools", "tool_choice"}
    for message in body["messages"]:
        for call in message.get("tool_calls", ()):
            assert 0 < len(call["id"]) <= 40
            assert isinstance(json.loads(call["function"]["arguments"]), dict)


def assert_valid_responses_request(body):
    _assert_fits(body, "CreateResponse")
    items = body["input"]
    assert body["model"] and items
    assert body.get("tools") or "tool_choice" not in body
    _assert_calls_paired(items)
    _assert_reasoning_paired(items, stored=body.get("store", True))
    ids = [item["id"] for item in items if "id" in item]
    assert len(set(ids)) == len(ids), "an item id is used twice"


def _kind(item):
    return item.get("role") or item["type"]


def _assert_calls_paired(items):
    waiting, seen = set(), set()
    for item in items:
        kind, call_id = _kind(item), item.get("call_id")
        if kind == "function_call":
            assert 0 < len(call_id) <= 64 and call_id not in seen
            assert isinstance(json.loads(item["arguments"]), dict)
            waiting.add(call_id)
            seen.add(call_id)
        elif kind == "function_call_output":
            assert call_id in waiting, f"the output for {call_id} has no call"
            waiting.remove(call_id)
        elif kind == "user":
            assert not waiting, f"{waiting} had no output before the user spoke"
        if kind in ("user", "assistant"):
            assert item["content"]
        if kind == "assistant" and isinstance(item["content"], list):
            assert all(part["type"] in ("output_text", "refusal") for part in item["content"])
    assert not waiting, f"{waiting} had no output"


def _assert_reasoning_paired(items, stored):
    for item, after in zip(items, [*items[1:], {"role": "user"}], strict=True):
        if _kind(item) == "reasoning":
            assert stored or item.get("encrypted_content") or item.get("content"), "not stored"
            is_call = _kind(after).endswith("_call")
            assert is_call or _kind(after) in ("reasoning", "assistant"), "lone reasoning"
            assert ("id" in item) == ("id" in after), "half of a pair has its id"
