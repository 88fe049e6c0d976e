"""A FastAPI endpoint that streams a run's events, and aborts the run when the client leaves.

pip install "fastapi>=0.118" uvicorn
python examples/fastapi_stream.py anthropic:claude-sonnet-5    # with no argument, a scripted model
curl -N localhost:8000/chat --json '{"prompt": "Umbrella in Oslo?"}'

It has no authentication. Events hold tool results and errors, so a client gets only chosen fields.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable
from typing import Annotated

import uvicorn
from fastapi import Body, Depends, FastAPI
from fastapi.responses import StreamingResponse

from yoagent import Agent, ModelConfig, RunStream
from yoagent.testing import MockProvider, call

FIELDS_FOR_CLIENTS = {
    "text_delta": ["delta"],
    "tool_start": ["tool_call_id", "tool_name"],
    "tool_end": ["tool_call_id", "is_error"],
    "provider_retry": [],  # this and the next tell the client to discard the reply so far
    "model_fallback": [],
    "agent_end": ["stop_reason", "error_type"],
}


async def weather(city: str) -> str:
    """Current weather in a city."""
    await asyncio.sleep(1)
    return "9 degrees and raining"


async def server_sent_events(run: RunStream[str]) -> AsyncIterator[str]:
    try:
        async for event in run:
            if event.type in FIELDS_FOR_CLIENTS:
                fields = {name: getattr(event, name) for name in FIELDS_FOR_CLIENTS[event.type]}
                yield f"data: {json.dumps({'type': event.type, **fields})}\n\n"
    except Exception:  # `agent_end` has told the client its class. Its words may hold a key.
        logging.exception("The run failed.")


def create_app(new_agent: Callable[[], Agent[None]]) -> FastAPI:
    app = FastAPI()

    # FastAPI leaves a dependency's block however the response ends, and that aborts the run.
    # A block inside the response's generator could stay open until it is garbage-collected.
    async def start_run(prompt: Annotated[str, Body(embed=True)]) -> AsyncIterator[RunStream[str]]:
        async with new_agent().stream(prompt) as run:
            yield run

    @app.post("/chat")
    async def chat(run: Annotated[RunStream[str], Depends(start_run)]) -> StreamingResponse:
        return StreamingResponse(server_sent_events(run), media_type="text/event-stream")

    return app


def main(model: str | None) -> None:
    def new_agent() -> Agent[None]:
        script = MockProvider([call("weather", city="Oslo"), "Yes, it is raining."])
        return Agent(
            model or ModelConfig.mock(), provider=None if model else script, tools=[weather]
        )

    uvicorn.run(create_app(new_agent), port=int(os.environ.get("PORT", 8000)))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
