"""The real llama.cpp, with the default model."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

import aiohttp
import pytest
from msgspec.structs import replace

from yoagent import (
    Agent,
    ApiProtocol,
    AssistantMessage,
    ConfigError,
    ContextOverflowError,
    Image,
    ModelConfig,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.local import LocalModel, local_model

from support.checks import QUICK, Recorder
from support.wire import PNG

pytestmark = pytest.mark.real_model

PROTOCOLS = [
    ApiProtocol.OPENAI_COMPLETIONS,
    ApiProtocol.ANTHROPIC_MESSAGES,
    ApiProtocol.OPENAI_RESPONSES,
]


async def post(config: ModelConfig, path: str, **body: object) -> dict:
    url = config.base_url.removesuffix("/v1") + path
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        return json.loads(await response.read())


@pytest.mark.parametrize("api", PROTOCOLS)
async def test_tool_round_trip(real_model, api):
    asked = []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "17 degrees and foggy"

    agent = Agent(real_model.config(api), tools=[get_weather], max_tokens=64)
    result = await agent.run("What is the weather in Paris?")

    assert asked == ["Paris"]
    assert "17 degrees and foggy" in result.text
    assert result.usage.output > 0
    assert result.cost_usd == 0


async def test_one_conversation_passes_through_three_protocols(real_model):
    """Each call is made on one protocol, and its result is read on the next."""
    route = [real_model.config(api) for api in [*PROTOCOLS, PROTOCOLS[0]]]

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        agent.set_model(route.pop(0))
        return {"Paris": "17 degrees and foggy", "Rome": "31 degrees and sunny"}.get(city, "snow")

    agent = Agent(route.pop(0), tools=[get_weather], max_tokens=64, temperature=0)
    assert "17 degrees" in (await agent.run("What is the weather in Paris?")).text
    assert "31 degrees" in (await agent.run("What is the weather in Rome?")).text
    assert {m.api for m in agent.messages if m.role == "assistant"} == set(PROTOCOLS)


async def test_typed_output(real_model):
    class Capital(TypedDict):
        city: str

    agent = Agent(real_model.config(), max_tokens=64, temperature=0)
    result = await agent.run("What is the capital of France?", output=Capital)
    assert "Paris" in result.output["city"]


@pytest.mark.parametrize("api", PROTOCOLS)
async def test_too_long_a_prompt_is_an_overflow(real_model, api):
    config = real_model.config(api)
    with pytest.raises(ContextOverflowError):
        await Agent(config).run(" a" * config.context_window)


async def test_a_smaller_window_than_we_were_told_and_an_unreadable_picture(real_model):
    shot = ["The screen:", Image(PNG, "image/png")]
    history = [
        UserMessage("Look."),
        AssistantMessage([ToolCall("c1", "screenshot", {})]),
        ToolResultMessage(shot, tool_call_id="c1", tool_name="screenshot"),
    ]
    with LocalModel(context_window=512, threads=1) as model:
        config = replace(model.config(), context_window=128_000, image_input=True)
        seen = Recorder()
        options = {"max_tokens": 4, "temperature": 0, "retry": QUICK, "extensions": [seen]}
        agent = Agent(config, messages=history, **options)
        for day in range(5):
            result = await agent.run(f"Day {day}. " + "It rained all day. " * 14 + "Say OK.")
            assert result.stop_reason in ("stop", "length")
    assert seen.of("compaction")[0].attachments_left_out == 1
    assert agent.context_usage()[1] == 512


@pytest.mark.parametrize("asked", [1, 300, 9000])  # rounded up, or capped by the model
async def test_the_stated_window_is_the_one_enforced(real_model, asked):
    with LocalModel(context_window=asked, threads=1) as model:
        config = model.config()
        reply = await post(config, "/completion", prompt=[100] * config.context_window, n_predict=1)
    assert reply["error"]["n_ctx"] == config.context_window != asked
    assert config.max_tokens < config.context_window


async def test_only_the_default_model_gets_our_template(real_model):
    async def prompt(model: LocalModel) -> str:
        messages = [{"role": "user", "content": "Hi"}]
        return (await post(model.config(), "/apply-template", messages=messages))["prompt"]

    assert "named SmolLM" not in await prompt(real_model)
    with LocalModel(real_model.path, context_window=256, threads=1) as by_path:
        assert "named SmolLM" in await prompt(by_path)
    template = "{% for m in messages %}<<{{ m.content }}>>{% endfor %}"
    with LocalModel(context_window=256, threads=1, chat_template=template) as custom:
        assert await prompt(custom) == "<<Hi>>"


def test_a_proxy_variable_is_ignored(real_model, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with LocalModel(context_window=256, threads=1) as model:
            assert model.config().context_window == 256


def test_close_frees_the_port(real_model):
    with LocalModel(context_window=256, threads=1) as model:
        port = urlsplit(model.config().base_url).port
    model.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    with pytest.raises(ConfigError, match="closed"):
        model.config()


def test_a_protocol_that_is_not_served(real_model):
    with pytest.raises(ConfigError, match="google_vertex.*openai_completions"):
        real_model.config(ApiProtocol.GOOGLE_VERTEX)


def test_equal_calls_share_a_server_but_not_a_config(real_model):
    first = local_model(real_model.path, context_window=256, threads=1)
    again = local_model(str(real_model.path), threads=1, context_window=256)
    other = local_model(real_model.path, context_window=512, threads=1)
    assert first is not again
    assert first.base_url == again.base_url != other.base_url


@pytest.mark.parametrize("size", [4, 1_000, 5_000_000])  # in the header, metadata and weights
def test_a_truncated_file(real_model, tmp_path: Path, size):
    cut = tmp_path / "cut.gguf"
    with real_model.path.open("rb") as whole:
        cut.write_bytes(whole.read(size))
    with pytest.raises(ConfigError, match="cut.gguf.*truncated.*download it again"):
        LocalModel(cut, threads=1)


def test_a_broken_template(real_model):
    with pytest.raises(ConfigError, match="chat template"):
        LocalModel(context_window=256, threads=1, chat_template="{% broken")


# Leaves one endless reply streaming and one request queued behind it, and never hangs up.
BUSY = """
    import http.client, json, os, signal, sys, time
    from yoagent.local import local_model

    host = local_model(threads=1).base_url.split("/")[2]
    streaming, queued = http.client.HTTPConnection(host), http.client.HTTPConnection(host)
    body = {"prompt": "Once", "ignore_eos": True}
    streaming.request("POST", "/completion", json.dumps(body | {"stream": True}))
    response = streaming.getresponse()
    queued.request("POST", "/completion", json.dumps(body))
    for _ in range(10):
        response.readline()
"""


def run_busy(ending: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(BUSY) + ending],
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_exit_in_the_middle_of_a_reply(real_model):
    done = run_busy("sys.exit(7)")
    assert (done.returncode, done.stderr) == (7, "")


def test_ctrl_c_reaches_python(real_model):
    done = run_busy("os.kill(os.getpid(), signal.SIGINT); time.sleep(60)")
    assert done.stderr.endswith("KeyboardInterrupt\n")
    assert done.returncode == -signal.SIGINT
