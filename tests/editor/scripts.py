"""Replies for the scripted model."""

import json

from support.server import Answer
from support.wire import call_chunk, chat_says, chunk, sse


def calls(name, **arguments):
    """Always under one id, as some servers do."""
    return chat_says(call_chunk(name, json.dumps(arguments), id="c0", index=0))


def never_ends(text):
    return Answer(sse(chunk(content=text)), end="hang")


def results(server):
    return [it["content"] for it in server.last.json["messages"] if it["role"] == "tool"]
