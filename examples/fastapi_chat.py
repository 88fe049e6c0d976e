"""A chat back end inside a FastAPI application, for the Vercel AI SDK or an AG-UI client.

pip install ".[web]" fastapi
CHAT_TOKEN=secret python examples/fastapi_chat.py anthropic:claude-sonnet-5
curl -N localhost:8000/api/ai-sdk -H "Authorization: Bearer secret" --json \
  '{"id": "1", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Refund 7."}]}]}'

With no argument it plays a scripted model. Set DATABASE_URL to keep chats in PostgreSQL.
"""

import os
import secrets
import sys

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request

from yoagent import AgentSpec, ModelConfig, ToolContext, tool
from yoagent.stores import PostgresStore, SqliteStore
from yoagent.testing import MockProvider, call
from yoagent.web import Caller, chat_app


@tool(needs_approval=True)
def refund(order: int, ctx: ToolContext[str]) -> str:
    """Refund one of the customer's orders."""
    return f"Refunded order {order} to {ctx.deps}."


def main(model: str | None) -> None:
    if not (token := os.environ.get("CHAT_TOKEN")):
        sys.exit(__doc__)

    def authenticate(request: Request) -> Caller | None:
        """It knows one customer. Yours would look up a session cookie, or check a JWT."""
        given = request.headers.get("authorization", "")
        is_ada = secrets.compare_digest(given.encode(), f"Bearer {token}".encode())
        return Caller("ada", deps="Ada's card") if is_ada else None

    script = None if model else MockProvider([call("refund", order=7), "It is on its way."])
    spec = AgentSpec(model or ModelConfig.mock(), provider=script, tools=[refund])
    database = os.environ.get("DATABASE_URL")
    store = PostgresStore(database) if database else SqliteStore("chats.db")

    chats = chat_app(spec, store=store, authenticate=authenticate)
    app = FastAPI(lifespan=chats.router.lifespan_context)  # stops the runs in order at shutdown
    app.mount("/api", chats)
    # With no timeout, a shutdown would wait for every open stream before it stopped any run.
    uvicorn.run(app, port=int(os.environ.get("PORT", 8000)), timeout_graceful_shutdown=5)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
