"""Checks raw lines against the protocol's schema, and outlines them."""

import json
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

CLIENT = Path(__file__).parent / "client"
SCHEMA = CLIENT / "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"


@cache
def validator(method, *suffixes):
    """For one method's own type: the schema's root takes anything, as an extension."""
    types = json.loads(SCHEMA.read_text())["$defs"]
    fitting = [name for name, it in types.items() if it.get("x-method") == method]
    [name] = [name for name in fitting if name.endswith(suffixes)] if method else suffixes
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": types})


def check(sent, received):
    """`sent` are the client's messages, and `received` the agent's lines."""
    methods = {it["id"]: it["method"] for it in sent if "id" in it and "method" in it}
    open_calls, ended_calls = set(), set()
    for message in map(json.loads, received):
        assert message["jsonrpc"] == "2.0"
        if "error" in message:
            validator(None, "Error").validate(message["error"])
        elif "result" in message:
            validator(methods.pop(message["id"]), "Response").validate(message["result"])
            assert not ("stopReason" in message["result"] and open_calls)
        else:
            params = message["params"]
            validator(message["method"], "Request", "Notification").validate(params)
            call = params.get("update") or params.get("toolCall") or {}
            if call.get("sessionUpdate") == "tool_call":
                assert call["toolCallId"] not in open_calls | ended_calls
                open_calls.add(call["toolCallId"])
            elif "toolCallId" in call:
                assert call["toolCallId"] in open_calls
            if call.get("status") in ("completed", "failed"):
                open_calls.remove(call["toolCallId"])
                ended_calls.add(call["toolCallId"])


def outline(received):
    """A few words for each line, in the order of the wire."""
    return [_outline(json.loads(line)) for line in received]


def _outline(message):
    if "method" not in message:
        return "error" if "error" in message else message["result"].get("stopReason", "result")
    if not (update := message["params"].get("update")):
        return message["method"]
    kind = update["sessionUpdate"]
    if kind.endswith("_chunk"):
        return f"{kind.removesuffix('_chunk')}: {update['content'].get('text')}"
    return f"{kind} {update.get('status', '')}".strip()
