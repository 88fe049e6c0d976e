"""For each of the seven protocols: a current model, a way to script it and an outside validator."""

import json
from dataclasses import dataclass

from yoagent import ModelConfig

from support.anthropic_types import assert_valid_anthropic_request
from support.bedrock_model import assert_valid_bedrock_request, bedrock_says
from support.gemini_types import assert_valid_gemini_request
from support.openai_spec import (
    assert_valid_chat_completions_request,
    assert_valid_responses_request,
)
from support.wire import call_chunk, chat_says, claude_says, sse


def _chat_says(*blocks):
    chunks = [
        b if isinstance(b, str) else call_chunk(b[2], b[3], id=b[1])
        for b in blocks
        if b[0] != "thinking"
    ]
    return chat_says(*chunks)


def _responses_says(*blocks):
    def item(block):
        if isinstance(block, str):
            return {
                "type": "message",
                "id": "msg_1",
                "content": [{"type": "output_text", "text": block}],
            }
        if block[0] == "thinking":
            return {
                "type": "reasoning",
                "id": f"rs_{block[2]}",
                "summary": [],
                "encrypted_content": block[2],
            }
        names = {"id": f"fc_{block[1]}", "call_id": block[1], "name": block[2]}
        return {"type": "function_call", "arguments": block[3], **names}

    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item(block)}
        for index, block in enumerate(blocks)
    ]
    return sse(*done, {"type": "response.completed", "response": {}})


def _gemini_says(*blocks):
    def part(block):
        if isinstance(block, str):
            return {"text": block}
        if block[0] == "thinking":
            return {"text": block[1], "thought": True}
        return {
            "functionCall": {"name": block[2], "args": json.loads(block[3])},
            "thoughtSignature": "c2ln",
        }

    content = {"role": "model", "parts": [part(block) for block in blocks]}
    return sse({"candidates": [{"content": content, "finishReason": "STOP"}]})


@dataclass
class Dialect:
    spec: str
    says: object
    """Takes text, ("thinking", text, signature) and ("call", id, name, arguments as JSON)."""
    validate: object

    def model(self, url, **fields):
        return ModelConfig.parse(self.spec, base_url=url, **fields)

    def __str__(self):
        return self.spec.partition(":")[0]


DIALECTS = [
    Dialect("anthropic:claude-opus-5-5", claude_says, assert_valid_anthropic_request),
    Dialect("openai:gpt-5.2", _chat_says, assert_valid_chat_completions_request),
    Dialect("openai-responses:gpt-6-sol", _responses_says, assert_valid_responses_request),
    Dialect("azure:gpt-6-luna", _responses_says, assert_valid_responses_request),
    Dialect(
        "google:gemini-3.8-flash",
        _gemini_says,
        lambda body: assert_valid_gemini_request(body, signed=True),
    ),
    Dialect(
        "vertex:gemini-3.6-flash",
        _gemini_says,
        lambda body: assert_valid_gemini_request(body, signed=True, vertex=True),
    ),
    Dialect("bedrock:us.anthropic.claude-sonnet-5-5", bedrock_says, assert_valid_bedrock_request),
]
