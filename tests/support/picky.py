"""A server with secret limits, for any protocol. It is a transport, so that thousands are quick."""

import base64
import json
import random
import re
import struct
from dataclasses import dataclass, field
from math import inf

from yoagent import Agent, File, Image, Limits, ProviderRegistry

from support.checks import QUICK, Recorder
from support.wire import Replay

_PICTURE, _DOCUMENT = b"iVBORw0KGgo", b"JVBERi0x"  # how each starts in base64
_CALL = re.compile(rb'"type":"(?:tool_use|function_call)"|"(?:functionCall|toolUse)":|"arguments":')
_OUTPUT = re.compile(rb'"(?:max_(?:completion_|output_)?tokens|max(?:Output)?Tokens)":(\d+)')


def picture(number, size=300, side=64):
    head = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", side, side)
    return Image(head + (b"picture %d." % number).ljust(size, b"\1"), "image/png")


def document(number, size=300):
    return File((b"%%PDF-1.4 %d." % number).ljust(size), "application/pdf", f"d{number}.pdf")


def holds(body, attachment):
    return base64.b64encode(attachment.data) in body


async def look(pictures: int = 0, first: int = 0, chars: int = 0, size: int = 300) -> list:
    """Look at something."""
    return ["seen " * (chars // 5 + 1), *(picture(first + n, size) for n in range(pictures))]


@dataclass
class Picky:
    """Refuses a request that is over a limit. Otherwise it plays `script`, and then says "Done"."""

    dialect: object
    tokens: float = inf
    bytes: float = inf
    images: float = inf
    files: float = inf
    calls: float = inf
    output: float = inf
    status: int = 400
    words: str | None = None
    """None for gibberish."""
    also_refuses: object = lambda body: False
    script: list = field(default_factory=list)
    log: list = field(default_factory=list)
    """Each request's body, and whether it was accepted."""

    @property
    def refusals(self):
        return sum(not was_accepted for _, was_accepted in self.log)

    @property
    def last(self):
        return self.log[-1][0]

    def is_over(self, body):
        attached = [part for part in body.split(b'"') if _is_attachment(part)]
        images = sum(_PICTURE in part[:50] for part in attached)
        tokens = (len(body) - sum(map(len, attached))) // 4 + 1_000 * len(attached)
        calls = len(_CALL.findall(body.replace(b'"type":"function_call"', b"")))
        return (
            tokens > self.tokens
            or len(body) > self.bytes
            or images > self.images
            or len(attached) - images > self.files
            or calls > self.calls
            or output_limit(body) > self.output
        )

    async def send(self, request):
        body = request.body
        is_refused = self.is_over(body) or self.also_refuses(body)
        self.log.append((body, not is_refused))
        if is_refused:
            gibberish = "".join(random.Random(len(self.log)).choices("qzxjkv ", k=30))
            error = {"error": {"message": self.words or f"{gibberish} {len(self.log)}"}}
            return Replay(json.dumps(error).encode(), self.status)
        step = self.script.pop(0) if self.script else "Done"
        if isinstance(step, str):
            return Replay(self.dialect.says(step))
        steps = step if isinstance(step, list) else [step]
        calls = [
            ("call", f"c{len(self.log)}x{n}", "look", json.dumps(arguments))
            for n, arguments in enumerate(steps)
        ]
        return Replay(self.dialect.says(*calls))

    def agent(self, model=None, **options):
        seen = Recorder()
        defaults = {"tools": [look], "retry": QUICK, "limits": Limits(max_turns=None)}
        options = defaults | options | {"extensions": [seen, *options.get("extensions", ())]}
        provider = ProviderRegistry.default(transport=self)
        model = model or self.dialect.model("http://127.0.0.1:1")
        agent = Agent(model, api_key="k", provider=provider, **options)
        agent.seen = seen
        return agent


def output_limit(body):
    found = _OUTPUT.search(body)
    return int(found[1]) if found else 0


def _is_attachment(part):
    return len(part) > 50 and (_PICTURE in part[:50] or _DOCUMENT in part[:50])
