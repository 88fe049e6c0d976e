"""A shop's agent behind `chat_app`, for the web tests. `python shop.py` is one worker.

Its model is a function of the history, so any worker can answer any request. A prompt's first word
picks the scene. What must be seen across processes is a file in one folder.
"""

import asyncio
import socket
import sys
from pathlib import Path

import uvicorn
from msgspec import Struct
from starlette.applications import Starlette
from starlette.routing import Mount

from yoagent import (
    AgentSpec,
    ApiError,
    Citation,
    Image,
    ModelConfig,
    NetworkError,
    RetryConfig,
    ServerToolCall,
    ServerToolResult,
    Text,
    TextDelta,
    Thinking,
    Tool,
    ToolContext,
    UserMessage,
    tool,
)
from yoagent.testing import MockProvider, call
from yoagent.toolkits import SubAgentTool
from yoagent.web import Caller, ChatLimits, chat_app


class Receipt(Struct):
    item: str
    total: int


TEA = Citation(url="https://tea.invalid/green", title="<b>Green</b> tea", quote="It is green.")
SEARCH = [
    ServerToolCall("s1", "web_search", {"query": "tea"}),
    ServerToolResult("s1", "web_search", sources=(TEA,)),
    Text("Tea is green.", citations=(TEA, TEA, Citation(url="javascript:alert(1)", title="Trap"))),
]


class Scenes:
    def __init__(self, folder):
        self._folder, self._tried = folder, set()

    async def stream(self, config, emit, cancel):
        messages = config.messages
        prompts = [m for m in messages if isinstance(m, UserMessage) and m.source == "user"]
        scene, _, name = prompts[-1].text.partition(" ")
        if scene == "slow" and messages[-1].role == "user":
            emit(TextDelta("Once upon "))
            await opened(self._folder / name)
            emit(TextDelta("a time."))
            return await MockProvider(["Once upon a time."]).stream(config, lambda _: 0, cancel)
        is_first_try = prompts[-1].text not in self._tried
        self._tried.add(prompts[-1].text)
        step = self._step(scene, name, messages, len(prompts), is_first_try)
        return await MockProvider([step]).stream(config, emit, cancel)

    def _step(self, scene, name, messages, prompts, is_first_try):
        last = messages[-1]
        if last.role == "tool_result":
            if scene == "stumble" and (name, "again") not in self._tried:
                self._tried.add((name, "again"))
                return [Thinking("Wrong idea."), "Wrong answer ", NetworkError("cut")]
            if last.text == "Refunded." and scene == "late":
                return call("wait", gate=name)
            return f"The tool said: {last.text}"
        if scene == "flaky" and is_first_try:
            wrong = [Thinking("Wrong idea."), "Wrong answer ", call("stock", item="wrong")]
            return [*wrong, NetworkError("cut")]
        if scene == "search":
            return [*SEARCH[:2], "Wrong answer ", NetworkError("cut")] if is_first_try else SEARCH
        if scene == "receipt":
            return '{"item": "Wrong"}' if is_first_try else '{"item": "Green tea", "total": 12}'
        attached = [block.mime_type for block in last.content if block.type in ("image", "file")]
        return {
            "flaky": [Thinking("Better idea."), "Right answer."],
            "refund": ["Let me see. ", call("refund", order=name)],
            "late": call("refund", order=name),
            "both": [call("refund", order=name), call("stock", item="tea")],
            "stumble": call("stock", item="tea"),
            "stock": call("stock", item=name),
            "where": call("locate"),
            "camera": call("camera"),
            "wait": call("wait", gate=name),
            "fail": ["Wrong answer ", ApiError("the internal address is 10.0.0.7")],
            "billing": call("transfer_to_billing"),
            "clerk": call("clerk", task=f"refund {name}"),
            "echo": name,
            "poster": ["Here.", Image.from_url("https://tea.invalid/poster.png")],
            "look": f"I see {', '.join(attached)}.",
        }.get(scene, [Thinking("A greeting."), f"Hello, prompt {prompts}."])


async def opened(gate):
    while not gate.exists():
        await asyncio.sleep(0.01)


def shop(folder, **options):
    @tool(needs_approval=True)
    def refund(order: str) -> str:
        """Refund an order."""
        with (folder / "refunds").open("a") as log:
            log.write(f"{order}\n")
        return "Refunded."

    def stock(item: str) -> dict:
        """How many are in stock."""
        return {"item": item, "left": 3}

    async def wait(gate: str, ctx: ToolContext) -> str:
        """Wait until a gate is open."""
        ctx.progress("Waiting.")
        await opened(folder / gate)
        return "Open."

    model, nothing = ModelConfig.mock(), {"type": "object", "properties": {}}
    shared = {"provider": Scenes(folder), "retry": RetryConfig(initial_delay=0.01)}
    clerk = AgentSpec(model, name="clerk", description="Refunds.", tools=[refund], **shared)
    on_the_page = [
        Tool("locate", "Where the user is.", nothing),
        Tool("camera", "Takes a photo.", nothing, needs_approval=True),
    ]
    return AgentSpec(
        model,
        name="shop",
        tools=[refund, stock, wait, SubAgentTool(clerk), *on_the_page],
        handoffs=[AgentSpec(model, name="billing", **shared)],
        **shared | {"tool_execution": "sequential"} | options,
    )


def by_header(request):
    user = request.headers.get("x-user")
    return Caller(user) if user else None


def main(database, folder, lease_seconds):
    from support.databases import open_store

    limits = ChatLimits(lease_seconds=float(lease_seconds), max_runs_per_caller=1000)
    options = {"store": open_store(database), "authenticate": by_header, "limits": limits}
    spec = shop(Path(folder))
    app = Starlette(
        routes=[
            Mount("/typed", chat_app(spec.replace(output=Receipt), **options)),
            Mount("/", chat_app(spec, **options)),
        ]
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    # On a busy machine a client would reuse a connection just as the usual five seconds end it.
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_keep_alive=600)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
