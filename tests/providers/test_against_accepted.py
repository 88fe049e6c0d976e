"""Compares our request for each recorded model with the requests that its server accepted."""

import json
from functools import cache

import pytest

from yoagent import ModelConfig, UserMessage, tool

from support.anthropic_types import assert_valid_anthropic_request
from support.bedrock_model import assert_valid_bedrock_request
from support.gemini_types import assert_valid_gemini_request
from support.openai_spec import (
    assert_valid_chat_completions_request,
    assert_valid_responses_request,
)
from support.recordings import cases_of, recordings
from support.wire import request_for

URL = "http://127.0.0.1:1"
# What is under these keys is the caller's own: a schema, or a call's arguments.
OPAQUE = {"input_schema", "parameters", "parametersJsonSchema", "json", "schema", "args"}

# The servers whose owner publishes a schema. That vouches for every field of a request that fits.
SCHEMAS = {
    ("anthropic_messages", "anthropic"): assert_valid_anthropic_request,
    ("openai_completions", "openai"): assert_valid_chat_completions_request,
    ("openai_completions", "azure"): assert_valid_chat_completions_request,
    ("openai_responses", "openai"): assert_valid_responses_request,
    ("azure_openai_responses", "azure"): assert_valid_responses_request,
    ("google_generative_ai", "google"): assert_valid_gemini_request,
    ("google_vertex", "vertex"): assert_valid_gemini_request,
    ("bedrock_converse_stream", "bedrock"): assert_valid_bedrock_request,
}

# Our fields that no recording of that server has, and no schema here covers. A new one fails.
CACHE_MARKS = {"messages.content.cache_control", "messages.content.cache_control.type"}
REASONING = {"reasoning", "reasoning.effort", "reasoning.summary"}
UNVOUCHED = {
    ("anthropic_messages", "vertex"): {
        *CACHE_MARKS,
        *("system.cache_control", "system.cache_control.type"),
        *("thinking", "thinking.budget_tokens", "thinking.type"),
    },
    ("openai_completions", "copilot"): {"max_tokens"},
    ("openai_completions", "deepseek"): {"reasoning_effort"},
    ("openai_completions", "groq"): {"reasoning_effort"},  # its SDK has it
    ("openai_completions", "llamacpp"): {"reasoning_effort"},
    ("openai_completions", "mistral"): {"reasoning_effort"},  # its SDK has it
    ("openai_completions", "ollama_cloud"): {"reasoning_effort"},
    ("openai_completions", "openrouter"): {*CACHE_MARKS, "reasoning.effort"},
    ("openai_completions", "vercel_gateway"): {"max_tokens"},
    ("openai_completions", "zai"): {"thinking", "thinking.type", "reasoning_effort"},
    # No constructor leads to these: a user must choose Responses for them.
    ("openai_responses", "bedrock_mantle"): {
        *("input.content.text", "input.content.type", "prompt_cache_key", "tools.description"),
        *REASONING,
    },
    ("openai_responses", "chatgpt"): {"prompt_cache_key", "reasoning.summary", "tools.strict"},
    ("openai_responses", "deepseek"): {
        "include",
        "instructions",
        "max_output_tokens",
        "store",
        *REASONING,
    },
    ("openai_responses", "openrouter"): {"instructions", "max_output_tokens", "tools.strict"},
    ("openai_responses", "xai"): {"max_output_tokens", *REASONING},
}


@tool
def weather(city: str) -> str:
    """Get the weather."""
    return "fog"


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for item in value for field in fields_of(item, path)}
    if not isinstance(value, dict):
        return set()
    fields = set()
    for key, item in value.items():
        if item is not None:
            fields.add(path + key)
            fields |= set() if key in OPAQUE else fields_of(item, f"{path}{key}.")
    return fields


def was_accepted(case):
    return case.info["status"] == 200 and bool(case.info.get("request"))


def has_tools(case):
    return was_accepted(case) and bool({"tools", "toolConfig"} & case.info["request"].keys())


def server_of(case):
    return case.folder.parent.name, case.info["provider"]


@cache
def accepted_fields(server):
    cases = (case for case in cases_of(server[0]) if was_accepted(case))
    return fields_of([case.info["request"] for case in cases if server_of(case) == server])


def model_of(case):
    """The model as a user would make it, over the recording's protocol."""
    api, provider = server_of(case)
    provider = {"llamacpp": "local", "ollama_cloud": "ollama"}.get(provider, provider)
    if provider in {it.name for it in ModelConfig.providers()}:
        return ModelConfig.parse(f"{provider}:{case.info['model']}", base_url=URL, api=api)
    if api == "openai_completions":
        return ModelConfig.openai_compat(URL, case.info["model"], provider)
    return case.model(URL)


@pytest.mark.parametrize("case", recordings(has_tools))
async def test_each_field_of_ours_is_vouched_for_or_listed(case):
    server, accepted = server_of(case), case.info["request"]
    for level in ("off", "low"):
        options = {"tools": [weather], "system_prompt": "Be brief.", "thinking_level": level}
        ours = await request_for(model_of(case), [UserMessage("Oslo?")], **options)
        if "model" in accepted:
            assert ours["model"] == accepted["model"]
        if server in SCHEMAS:
            SCHEMAS[server](ours)
            continue
        unvouched = fields_of(ours) - accepted_fields(server)
        assert unvouched <= UNVOUCHED.get(server, set()), json.dumps([server, sorted(unvouched)])
