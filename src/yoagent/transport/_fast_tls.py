"""The extra `fast`: TLS connections through aiofastnet, which need far less memory than asyncio's.

aiohttp opens a connection through its connector's loop. For that one step it is given stand-ins
for both, so the rest of aiohttp, and of the process, is left alone.
"""

import asyncio
import functools
import importlib
import importlib.util
from typing import Any

_BUFFER_BYTES = 2 * (16 * 2**10 + 64)  # two TLS records. The default is 16, for each connection


class _Proxy:
    """`target`, with some attributes replaced."""

    def __init__(self, target: object, **replaced: object) -> None:
        vars(self).update(replaced, _target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


@functools.cache
def is_installed() -> bool:
    return importlib.util.find_spec("aiofastnet") is not None


def with_fast_tls(connector: object) -> Any:
    """A stand-in for `connector` whose loop opens connections through aiofastnet."""
    loop, aiofastnet = asyncio.get_running_loop(), importlib.import_module("aiofastnet")
    create_connection = functools.partial(
        aiofastnet.create_connection,
        loop,
        ssl_incoming_bio_size=_BUFFER_BYTES,
        ssl_outgoing_bio_size=_BUFFER_BYTES,
    )
    return _Proxy(connector, _loop=_Proxy(loop, create_connection=create_connection))
