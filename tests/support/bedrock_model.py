"""Bedrock's rules for a request, from botocore's service model, and builders for its frames."""

import base64
import functools
import itertools
import json
import re
import struct
import zlib

from yoagent import ModelConfig

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
_TYPES = {"boolean": bool, "integer": int, "float": int | float, "list": list, "map": dict}


def bedrock(id=CLAUDE, url="http://127.0.0.1:1", provider="bedrock", **fields):
    return ModelConfig.custom("bedrock_converse_stream", provider, url, id, **fields)


def prelude(total, header_size):
    lengths = struct.pack(">II", total, header_size)
    return lengths + struct.pack(">I", zlib.crc32(lengths))


def frame(headers, payload=b""):
    """`headers` is an event's name, a dict of strings, or an encoded block."""
    if isinstance(headers, str):
        headers = {":event-type": headers, ":message-type": "event"}
    if isinstance(headers, dict):
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        headers = b"".join(b"%c%b\7%b%b" % (len(n), n, len(v).to_bytes(2), v) for n, v in pairs)
    if not isinstance(payload, bytes):
        payload = json.dumps(payload).encode()
    body = prelude(16 + len(headers) + len(payload), len(headers)) + headers + payload
    return body + struct.pack(">I", zlib.crc32(body))


def bedrock_frames(*blocks, stop=None, usage=None):
    """A block is text, ("thinking", text, signature), ("redacted", *fragments) or
    ("call", id, name, *fragments)."""
    frames = [frame("messageStart", {"role": "assistant"})]
    for index, block in enumerate(blocks):
        at = {"contentBlockIndex": index}
        if isinstance(block, str):
            deltas = [{"text": block}]
        elif block[0] == "thinking":
            parts = {"text": block[1]}, {"signature": block[2]}
            deltas = [{"reasoningContent": part} for part in parts]
        elif block[0] == "redacted":
            deltas = [{"reasoningContent": {"redactedContent": part}} for part in block[1:]]
        else:
            start = {"toolUse": {"toolUseId": block[1], "name": block[2]}}
            frames.append(frame("contentBlockStart", at | {"start": start}))
            deltas = [{"toolUse": {"input": part}} for part in block[3:]]
            stop = stop or "tool_use"
        frames += [frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
        frames.append(frame("contentBlockStop", at))
    frames.append(frame("messageStop", {"stopReason": stop or "end_turn"}))
    return [*frames, frame("metadata", {"usage": usage or {"inputTokens": 10, "outputTokens": 5}})]


def bedrock_says(*blocks, **options):
    return b"".join(bedrock_frames(*blocks, **options))


@functools.cache
def _request_shape():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("ConverseStream").input_shape


def _assert_fits(value, shape, path):
    """botocore's own validator leaves enums, patterns and upper limits to the server."""
    kind, limits = shape.type_name, shape.metadata
    if kind == "structure":
        if shape.is_document_type:
            return
        assert isinstance(value, dict), f"{path} is no object"
        assert set(shape.required_members) <= value.keys() <= shape.members.keys(), path
        assert len(value) == 1 or not shape.is_tagged_union, f"{path} needs exactly one key"
        for key, item in value.items():
            _assert_fits(item, shape.members[key], f"{path}.{key}")
        return
    assert isinstance(value, _TYPES.get(kind, str)), f"{path} is no {kind}"
    if kind == "blob":
        value = base64.b64decode(value, validate=True)
    size = value if isinstance(value, int | float) else len(value)
    assert limits.get("min", size) <= size <= limits.get("max", size), f"{path} is out of range"
    assert value in limits.get("enum", [value]), f"{path} is {value!r}"
    assert "pattern" not in limits or re.fullmatch(limits["pattern"], value), f"{path}: {value!r}"
    for index, item in enumerate(value if kind == "list" else ()):
        _assert_fits(item, shape.member, f"{path}[{index}]")


def _all(kind, blocks):
    return [block[kind] for block in blocks if kind in block]


def assert_valid_bedrock_request(body):
    """The service model, then the rules for which Bedrock answers 400 that it cannot express."""
    assert "modelId" not in body
    _assert_fits(body | {"modelId": "in-the-url"}, _request_shape(), "body")
    turns, waiting, ids, names = body["messages"], [], [], []
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    for turn in turns:
        blocks = turn["content"]
        hosted = [it for it in _all("toolUse", blocks) if it.get("type") == "server_tool_use"]
        if hosted:  # the server's own calls are answered inside the same turn
            answers = [result["toolUseId"] for result in _all("toolResult", blocks)]
            assert answers == [call["toolUseId"] for call in hosted] and "toolConfig" in body
            blocks = [b for b in blocks if b.get("toolUse") not in hosted and "toolResult" not in b]
        results = _all("toolResult", blocks)
        assert blocks and "cachePoint" not in blocks[0]
        assert [result["toolUseId"] for result in results] == waiting
        assert all("toolResult" in block for block in blocks[: len(waiting)])
        assert all(result["content"] for result in results)
        calls = _all("toolUse", blocks)
        assert all(isinstance(call["input"], dict) for call in calls)
        waiting = [call["toolUseId"] for call in calls]
        ids += waiting
        nested = [*blocks, *(block for result in results for block in result["content"])]
        assert all(text.strip() for text in _all("text", nested))
        assert _all("text", blocks) or not _all("document", blocks)
        names += [document["name"] for document in _all("document", nested)]
        others = (
            ("toolUse", "reasoningContent") if turn["role"] == "user" else ("image", "document")
        )
        assert not any(_all(kind, blocks) for kind in others)
        for thought in _all("reasoningText", _all("reasoningContent", blocks)):
            assert thought.get("signature")
        for before, block in itertools.pairwise(blocks):
            assert not ("reasoningContent" in before and "cachePoint" in block)
    assert len(set(ids)) == len(ids) and ("toolConfig" in body or not ids)
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z0-9()\[\]-]+( [a-zA-Z0-9()\[\]-]+)*", name) for name in names)
    assert json.dumps(body).count('"cachePoint":') <= 4
    thinking = body.get("additionalModelRequestFields", {}).get("thinking", {})
    if budget := thinking.get("budget_tokens"):
        assert 1024 <= budget < body["inferenceConfig"]["maxTokens"]
