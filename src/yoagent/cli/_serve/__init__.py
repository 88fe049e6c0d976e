"""`yoagent serve`: an agent behind a chat page, for the one person who started it."""

import argparse
import asyncio
import logging
import secrets
import signal
import socket
from contextlib import suppress
from typing import Any

from yoagent import Agent, AgentSpec, ConfigError
from yoagent._support.extras import require
from yoagent._support.terminals import is_terminal
from yoagent.cli._config import Config
from yoagent.cli._files import private_file
from yoagent.cli._models import choose_model
from yoagent.cli._settings import gather_settings
from yoagent.cli._target import load_agent
from yoagent.cli._terminal import printable
from yoagent.stores import PostgresStore, SqliteStore, Store

_DEFAULT_PORT = 8765


def serve(options: argparse.Namespace) -> int:
    uvicorn = require("uvicorn", "web")
    require("starlette", "web")
    from yoagent.cli._serve._site import local_site

    for handler in logging.getLogger().handlers:
        handler.setFormatter(_TracebackFormatter())
    agent = load_agent(options.target) if options.target else _plain_chat(options)
    store, token = _open_store(options), secrets.token_urlsafe(24)
    site = local_site(agent, store=store, token=token, owner=options.target or "chat")
    config = uvicorn.Config(
        site, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
    )

    async def run() -> None:
        async with store:
            await store.chats(limit=0)  # a store that cannot be used is reported now
            # In the fragment, the token is in no request line, and so in no log.
            print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/#token={token}", flush=True)
            await uvicorn.Server(config).serve([listener])

    with _listen(options.port) as listener, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # the same orderly end
        asyncio.run(run())
    return 0


def _plain_chat(options: argparse.Namespace) -> Agent[Any]:
    settings = gather_settings(options, [], Config())
    model = asyncio.run(choose_model(settings, may_ask=is_terminal(0)))
    level: Any = settings.config.thinking
    return Agent.from_spec(AgentSpec(model, thinking_level=level))


def _open_store(options: argparse.Namespace) -> Store:
    if options.no_save:
        return SqliteStore(":memory:")
    if not options.store:
        return SqliteStore(private_file("serve"))
    is_postgres = options.store.startswith(("postgresql://", "postgres://"))
    return PostgresStore(options.store) if is_postgres else SqliteStore(options.store)


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", _DEFAULT_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise ConfigError(f"Cannot listen on port {port}: {error}. Give another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or deltas wait for each other
    return listener


class _TracebackFormatter(logging.Formatter):
    """Keeps tracebacks, since a developer who is trying a tool wants to know where it failed."""

    def format(self, record: logging.LogRecord) -> str:
        return f"yoagent: {printable(super().format(record))}"
