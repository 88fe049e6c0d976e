"""`yoagent check`, against servers with quirks and against the real local model."""

import json
import re
import shlex

import pytest
from msgspec.structs import replace

from yoagent import ModelConfig
from yoagent.cli._check import check_model
from yoagent.cli._check._diagnosis import diagnose
from yoagent.cli._main import main

from support.server import Answer, failure
from support.wire import call_chunk, chat_says, chunk, sse

KEY = "sk-a-key-that-must-stay-secret"
USAGE = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 5}}


def good_reply(body):
    """What a capable model says to each probe."""
    last = body["messages"][-1]
    words = str(last["content"])
    if last["role"] == "tool":
        deltas = [chunk(content=f"It is {words}.")]
    elif "weather" in words:
        cities = ["Paris", "Rome"] if "Rome" in words else ["Paris"]
        deltas = [chunk(reasoning_content="Look it up.")] + [
            call_chunk("get_weather", json.dumps({"city": city}), index=n, id=f"call0000{n}")
            for n, city in enumerate(cities)
        ]
    elif "capital" in words:
        deltas = [chunk(content='{"city": "Oslo", "country": "Norway"}')]
    else:
        deltas = [chunk(reasoning_content="Easy."), chunk(content="Red.")]
    return sse(*deltas, chunk("stop"), {"choices": [], "usage": USAGE}, "[DONE]")


def refusing(*rules, status=400):
    """A server that explains nothing, so that only trying can find its flags."""

    def answer(request):
        if any(is_refused(request.json) for is_refused in rules):
            return failure(status, {"error": {"message": "Bad request."}})
        return good_reply(request.json)

    return answer


def with_role(body, role):
    return [message for message in body["messages"] if message["role"] == role]


QUIRKS = {
    "supports_usage_in_streaming=false": lambda body: "stream_options" in body,
    "max_tokens_field=max_completion_tokens": lambda body: "max_tokens" in body,
    "requires_tool_result_name=true": lambda body: any(
        "name" not in message for message in with_role(body, "tool")
    ),
    "requires_assistant_after_tool_result=true": lambda body: (
        "tool user" in " ".join(message["role"] for message in body["messages"])
    ),
    "call_id_pattern=[a-zA-Z0-9]{9}": lambda body: any(
        len(message["tool_call_id"]) != 9 for message in with_role(body, "tool")
    ),
    "replays_reasoning_content=true": lambda body: any(
        "tool_calls" in it and "reasoning_content" not in it for it in with_role(body, "assistant")
    ),
    "supports_json_schema=false": lambda body: "response_format" in body,
    "supports_forced_tool_choice=false": lambda body: "tool_choice" in body,
    "image_input=false": lambda body: "image_url" in str(body),
}


@pytest.fixture
def check(server, capsys, tmp_path, monkeypatch):
    """Runs the command. Gives its exit code, each probe's result, and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, address=True):
        code = main(["check", *(["--base-url", server.url] if address else []), *arguments])
        out, err = capsys.readouterr()
        rows = [re.split(r"\s{2,}", line) for line in out.partition("\n\n")[0].splitlines()[1:]]
        return code, {row[0]: row[1] for row in rows}, err + out

    return run


def advised(printed):
    line = next(line for line in printed.splitlines() if line.strip().startswith("--compat"))
    return shlex.split(line)


def test_a_good_server_passes_every_probe(server, check):
    server.otherwise = refusing()
    code, results, printed = check()
    assert (code, set(results.values()), len(results)) == (0, {"ok"}, 10)
    assert "--compat" not in printed


@pytest.mark.parametrize("flag", QUIRKS)
def test_a_quirk_gets_its_flag_and_no_other(server, check, flag):
    server.otherwise = refusing(QUIRKS[flag])
    code, _, printed = check()
    assert (code, advised(printed)) == (1, ["--compat", flag])


def test_the_advice_for_many_quirks_at_once_works(server, check):
    server.otherwise = refusing(*QUIRKS.values(), status=500)
    options = advised(check()[2])
    assert set(options[1::2]) == set(QUIRKS)
    assert check(*options)[0] == 0


def test_thinking_in_the_answer_gets_its_flag(server, check):
    server.otherwise = chat_says("<think>hm</think>Hello")
    assert advised(check()[2]) == ["--compat", "inline_think_tags=true"]


def test_a_weak_model_is_not_a_failure(server, check):
    server.otherwise = chat_says("I like trains.")
    code, results, _ = check()
    assert (code, results["text"]) == (0, "ok")
    assert {results[name] for name in ("tool round trip", "image", "typed output")} == {
        "weak model"
    }


def test_a_refusal_that_no_flag_mends_is_our_fault(server, check):
    server.otherwise = refusing(lambda body: "tools" in body)
    code, results, printed = check()
    assert (code, results["tool round trip"], results["image"]) == (1, "our fault", "ok")
    assert "--report" in printed


def test_a_bad_key_ends_it_after_one_request_and_stays_out_of_the_report(
    server, check, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.otherwise = failure(401, {"error": f"Bad key {KEY}"}, set_cookie="a=cookie-value")
    (tmp_path / "yoagent-check.json").write_text("an earlier report")
    code, results, printed = check("-m", "openai:gpt-4o", "--report", address=False)
    assert (code, results["text"], len(server.requests)) == (1, "server", 1)
    assert printed.startswith(f"Requests go to {server.url}, from OPENAI_BASE_URL.")
    assert re.search(r"costs about \$0\.0\d", printed.splitlines()[1])
    report = (tmp_path / "yoagent-check.json").read_text()
    (exchange,) = json.loads(report)["checks"][0]["exchanges"]
    assert (exchange["status"], json.loads(exchange["request"])) == (401, server.last.json)
    assert KEY not in report + printed and "cookie-value" not in report


def test_the_variable_that_is_named_is_the_one_that_the_model_follows(server, check, monkeypatch):
    server.otherwise = Answer(b"No.", status=401)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", "http://localhost:1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    _, _, printed = check("-m", "bedrock:amazon.nova-lite-v1:0", address=False)
    assert printed.startswith(f"Requests go to {server.url}, from AWS_ENDPOINT_URL.")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--report", "no/such/folder.json"], "Cannot write"),
        (["--compat", "supports_stor=false"], "nearest is 'supports_store'"),
        (["--compat", "supports_store=maybe"], "Expected `bool`"),
        (["--compat", "supports_store"], "NAME=VALUE"),
        (["-m", "openai:gpt-4o"], "OPENAI_API_KEY"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(server, check, arguments, words):
    code, _, printed = check(*arguments)
    assert (code, server.requests) == (2, [])
    assert words in printed


async def test_a_silent_server_is_given_up_on(server):
    server.otherwise = Answer(end="hang")
    findings = await check_model(ModelConfig.local(server.url, "m"), time_limit=0.2)
    assert [finding.verdict for finding in findings[:2]] == ["server", "skipped"]


@pytest.mark.real_model
@pytest.mark.parametrize("api", ["openai_completions", "anthropic_messages", "openai_responses"])
async def test_the_real_model_has_no_fault_of_ours(real_model, api, monkeypatch):
    def briefly(probe, model, deadline):
        """Each token takes time, and only a call has to be written to its end."""
        needs_a_call = probe.name in ("tool round trip", "parallel calls")
        return diagnose(probe, replace(model, max_tokens=32 if needs_a_call else 4), deadline)

    monkeypatch.setattr("yoagent.cli._check.diagnose", briefly)
    model = real_model.config(api)
    findings = {it.probe: it for it in await check_model(model, time_limit=600)}
    assert not [(it.probe, it.detail) for it in findings.values() if it.is_problem]
    for probe in ("text", "tool round trip", "cache hit", "abort"):
        assert findings[probe].verdict == "ok", findings[probe].detail


def test_the_flags_reach_an_ordinary_run(server, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setattr("yoagent.cli._main.read_prompt", lambda words, **_: " ".join(words))
    server.otherwise = chat_says("Hello")
    flags = ["--compat", "max_tokens=77", "--compat", "max_tokens_field=max_tokens"]
    assert main(["-m", "openai:gpt-4o", "--no-save", *flags, "check", "the", "tests"]) == 0
    assert server.last.json["max_tokens"] == 77
    assert "from OPENAI_BASE_URL" in capsys.readouterr().err
