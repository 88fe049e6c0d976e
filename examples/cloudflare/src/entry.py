"""POST a prompt, and get the run's text and tool calls as they happen, one line of JSON each."""

import asyncio
import json
import random
from contextlib import suppress

from js import TransformStream
from pyodide.ffi import JsException, to_js
from workers import Response, WorkerEntrypoint

from yoagent import Agent, ModelConfig, YoagentError

# What the client is sent of each event. Whole events hold errors' words, which may name your
# account or your gateway.
PUBLIC_FIELDS = {
    "text_delta": ["delta"],
    "provider_retry": [],  # the client should discard the text of the attempt that failed
    "tool_start": ["tool_call_id", "tool_name"],
    "tool_end": ["tool_call_id", "is_error"],
    "agent_end": ["stop_reason"],
}


def roll_die(sides: int) -> int:
    """Roll a die with the given number of sides."""
    return random.randint(1, sides)


class Default(WorkerEntrypoint):
    async def fetch(self, request):
        if request.method != "POST" or not (prompt := (await request.text()).strip()):
            return Response("POST a prompt as the body.\n", status=400)
        if not (key := getattr(self.env, "API_KEY", None)):
            return Response("No key. Run `pywrangler secret put API_KEY`.\n", status=500)
        model = ModelConfig.parse(self.env.MODEL, base_url=getattr(self.env, "BASE_URL", ""))
        agent = Agent(model, api_key=key, tools=[roll_die])
        pipe = TransformStream.new()
        self.ctx.waitUntil(asyncio.ensure_future(relay(agent, prompt, pipe.writable.getWriter())))
        return Response(pipe.readable, headers={"content-type": "application/x-ndjson"})


def public_line(event):
    fields = {name: getattr(event, name) for name in ["type", *PUBLIC_FIELDS[event.type]]}
    return f"{json.dumps(fields)}\n".encode()


async def relay(agent, prompt, writer):
    with suppress(JsException):  # the client has gone, and leaving the stream aborts the run
        try:
            async with agent.stream(prompt) as run:
                async for event in run:
                    if event.type in PUBLIC_FIELDS:
                        await writer.write(to_js(public_line(event)))
        except YoagentError as error:  # the client learns only that, from `agent_end`
            print(f"The run failed: {error}")
        finally:
            await writer.close()
