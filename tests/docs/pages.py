"""What each page takes for granted: a model's replies, and the reader's files and variables."""

import builtins
import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from docs.blocks import ROOT, code_blocks

from yoagent import ApiProtocol, Citation, Image, Text
from yoagent.loop._runtime import _DEFAULT_PROVIDERS
from yoagent.testing import MockProvider, call

from support.server import Answer, Server, failure
from support.wire import PNG, sse

MCP_SERVER = [sys.executable, ROOT / "tests/support/mcp_raw_server.py", "{}"]
WEATHER = [call("weather", city="Oslo"), "Yes, it is raining."]

# By prompt, the replies in order. Any other prompt is answered "Done."
REPLIES = {
    "Umbrella in Oslo?": WEATHER,
    "Is it still raining?": WEATHER,
    "So what do you advise?": ['{"umbrella": true, "reason": "Rain."}'],
    "Name a river.": ['{"name": "Nile", "length_km": 6650}'],
    "What is new in Oslo?": [
        Text("A bridge.", citations=(Citation(title="News", start=2, end=8),))
    ],
    "Now at night.": [Image(PNG, "image/png")],
    "Any pears?": [call("stock", item="pear"), "Four."],
    "Refund 250.": [call("refund", amount=250), "Refunded."],
    "Refund 20.": [call("refund", amount=20), "Refunded."],
    "What is the weather in Paris?": [call("get_weather", city="Paris"), "Foggy."],
    "Run the tests and fix the one that fails.": [call("bash", command="true"), "They pass."],
    "Which customers are named in notes.txt?": [call("echo", path="notes.txt"), "Ada."],
    "Which pets are for sale?": [call("list_pets"), "None."],
    "Which invoices are open?": [
        call("tool_search", query="list invoices"),
        call("billing__list_invoices"),
        "None.",
    ],
    "I was charged twice.": [call("transfer_to_billing"), "I will refund one."],
    "Where am I?": [call("locate"), "In Oslo."],
    "What is the key?": ["It is sk-123."],
    "Have three rivers listed.": [call("lister", task="List three rivers."), "Here they are."],
    "List three rivers.": [{"value": ["Nile", "Rhine", "Volga"]}],
    "Have main.py reviewed.": [call("reviewer", task="Review main.py."), "It is fine."],
    "Have the analyst sum up `log` under the key `gist`.": [call("analyst", task="Sum up."), "OK."],
    "Sum up.": [call("shared_state", action="set", key="gist", value="No linker."), "Stored."],
}


class ScriptedModel:
    """Stands in for every protocol. It notes failed tool calls, which no block would show."""

    runs_server_tools = True

    def __init__(self):
        self.failures = []

    async def stream(self, config, emit, cancel):
        messages = config.messages
        self.failures += [m.text for m in messages if m.role == "tool_result" and m.is_error]
        asked = max(index for index, message in enumerate(messages) if message.role == "user")
        turn = sum(message.role == "assistant" for message in messages[asked:])
        step = REPLIES.get(messages[asked].text, ["Done."])[turn]
        return await MockProvider([step]).stream(config, emit, cancel)


@contextmanager
def scene(page):
    """Sets the current process and folder up for a page, and gives the names that it assumes."""
    model = ScriptedModel()
    for protocol in ApiProtocol:
        _DEFAULT_PROVIDERS.register(protocol, model)
    with ExitStack() as stack:
        prelude = PRELUDES.get(page, lambda stack: None)
        yield prelude(stack) or {}
    assert not model.failures, model.failures


def write(path, text, mode=0o644):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(mode)


def only_block(page, language):
    (source,) = [source for kind, source, _ in code_blocks(page) if kind == language]
    return source


def spec(server, noun):
    operation = {"operationId": f"list_{noun}s", "tags": [noun], "responses": {}}
    scheme = {"type": "apiKey", "in": "header", "name": "api_key"}
    return {
        "openapi": "3.1.0",
        "info": {"title": noun, "version": "1"},
        "servers": [{"url": server.url}],
        "paths": {f"/{noun}s": {"get": operation}},
        "components": {"securitySchemes": {"api_key": scheme}},
    }


def first_on_path(name, *command):
    write(f"bin/{name}", f"#!/bin/sh\nexec {shlex.join(map(str, command))}\n", 0o755)
    write(f"bin/{name}.cmd", f"@{subprocess.list2cmdline(command)}\n")  # for Windows
    os.environ["PATH"] = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"


def approval(stack):
    builtins.input = lambda question: "y"


def local_model(stack):
    Path("models").mkdir()
    Path("models/mine.gguf").symlink_to(os.environ["GGUF"])


def media(stack):
    Path("call.mp3").write_bytes(b"ID3\3\0\0")


def protocols(stack):
    server = stack.enter_context(Server())
    answer = sse({"kind": "text", "text": "Yes."}, {"kind": "end", "reason": "done"})
    server.answer(Answer(f"{only_block('docs/protocols.md', 'text')}\n".encode()), Answer(answer))
    os.environ |= {"ACME_URL": server.url, "ACME_KEY": "a-key"}

    def check_last_request():
        turns = json.loads(server.last.body)["turns"]
        assert [turn["text"] for turn in turns] == ["Umbrella in Oslo?", "Let me look.", "Rain"]

    stack.callback(check_last_request)


def mcp(stack):
    first_on_path("npx", *MCP_SERVER)
    write(".mcp.json", only_block("docs/mcp.md", "json"))
    os.environ["CRM_TOKEN"] = "a-token"
    return {"token": "a-token"}


def openapi(stack):
    server = stack.enter_context(Server())
    server.answer(failure(200, spec(server, "order")), failure(200, []))
    write("petstore.yaml", json.dumps(spec(server, "pet")))
    return {"key": "a-key", "service_url": server.url}


def skills(stack):
    write("skills/release/SKILL.md", only_block("docs/skills.md", "markdown"))


def tool_search(stack):
    server = stack.enter_context(Server()).answer(failure(200, []))
    write("billing.yaml", json.dumps(spec(server, "invoice")))
    first_on_path("python", *MCP_SERVER)


PRELUDES = {
    "docs/approval.md": approval,
    "docs/local-model.md": local_model,
    "docs/mcp.md": mcp,
    "docs/media.md": media,
    "docs/openapi.md": openapi,
    "docs/protocols.md": protocols,
    "docs/skills.md": skills,
    "docs/tool-search.md": tool_search,
    "docs/webassembly.md": lambda stack: {"key": "a-key"},
}
