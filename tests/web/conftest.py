from contextlib import AsyncExitStack

import pytest

from yoagent.stores import SqliteStore
from yoagent.web import chat_app

from support.chat_client import serving
from support.shop import by_header, shop


@pytest.fixture
async def store(tmp_path):
    async with SqliteStore(tmp_path / "chats.db") as opened:
        yield opened


@pytest.fixture
async def serve(store, tmp_path):
    """Starts one more worker on the store, and gives a client of it."""
    async with AsyncExitStack() as stack:

        def start(spec=None, **options):
            options = {"store": store, "authenticate": by_header} | options
            return stack.enter_async_context(serving(chat_app(spec or shop(tmp_path), **options)))

        yield start


@pytest.fixture
async def client(serve):
    return await serve()


@pytest.fixture
def refunds(tmp_path):
    """Gives the orders that have been refunded."""
    log = tmp_path / "refunds"
    return lambda: log.read_text().split() if log.exists() else []
