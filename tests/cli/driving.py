"""Helpers for tests that run the real command."""

import json
import re
import sys
import time

from support.server import Answer
from support.wire import call_chunk, chat_says, chunk, sse


def calls(name, /, **arguments):
    return chat_says(call_chunk(name, json.dumps(arguments), id="c"))


def finish(process):
    out, err = process.communicate(timeout=60)
    if sys.platform == "win32" and isinstance(err, str):  # there it is said at every start
        err = re.sub(r"yoagent: This system has no sandbox.*\n", "", err)
    return process.returncode, out, err


def wait_for(condition, explain=str):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.01)


def last_sent(server):
    return server.last.json["messages"][-1]["content"]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.json["tools"]]


def prompts(server):
    return [it["content"] for it in server.last.json["messages"] if it["role"] == "user"]


def held(text, gate, rest):
    """Streams `text`, and then `rest` once the event `gate` is set."""

    def parts():
        yield sse(chunk(content=text))
        gate.wait(30)
        yield rest

    return Answer(parts())


USED_UP = {"x-ratelimit-limit-requests": "1", "x-ratelimit-remaining-requests": "0"}
"""Headers after which the next request has a minute to wait."""
BUSY = sse({"error": {"code": 503, "message": "try again in 1ms"}})
