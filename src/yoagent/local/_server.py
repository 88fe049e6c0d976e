"""llama.cpp's HTTP server, on threads of this process."""

import atexit
import contextlib
import http.client
import json
import socket
from pathlib import Path

from yoagent._support.extras import require
from yoagent.errors import ConfigError

_HOST = "127.0.0.1"


class Server:
    """Ready once constructed. `context_window` is the one in force, not the one asked for."""

    def __init__(
        self,
        path: Path,
        *,
        context_window: int,
        threads: int | None,
        chat_template: str | None,
        greedy: bool,
    ) -> None:
        _check_is_gguf(path)
        llama = require("xllamacpp", "local")
        params = llama.CommonParams()
        params.model.path = str(path)
        params.hostnames, params.port = [_HOST], 0
        params.cors_origins = "localhost"  # by default any web page may call it
        params.n_ctx = max(context_window, 256)  # its smallest; far less aborts the process
        params.n_parallel = 1  # more would share out the window
        params.n_batch = 128  # an abort and `close` wait for the batch in progress
        params.sse_ping_interval = 1  # a stalled stream notices `close` at its next ping
        params.verbosity = -1
        if threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        if chat_template:
            params.chat_template = chat_template
        if greedy:
            params.sampling.temp = 0
        try:
            self._llama = llama.Server(params)
        except RuntimeError:  # which gives no reason
            raise ConfigError(
                f"llama.cpp could not load {path}. If the file is truncated or damaged, delete it "
                "and download it again. Otherwise upgrade xllamacpp, lower context_window, or "
                "check that the chat template is valid."
            ) from None
        # A server that is still at work when C++ runs its exit handlers crashes the process.
        atexit.register(self.close)
        self.url: str = self._llama.listening_address
        self._port = int(self.url.rpartition(":")[2])
        self.context_window = _ask_window(self._port)

    @property
    def closed(self) -> bool:
        return self._llama is None

    def close(self) -> None:
        if not self.closed:
            _hang_up(self._port)
            self._llama = None  # it stops when its last reference goes
            atexit.unregister(self.close)


def _check_is_gguf(path: Path) -> None:
    fix = "Give the path of a .gguf file, or a hub name such as 'owner/repo:Q4_K_M'."
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. {fix}") from None
    if magic != b"GGUF":
        raise ConfigError(f"{path} is not a GGUF file. {fix}")


def _ask_window(port: int) -> int:
    # http.client, because it knows nothing of proxy variables.
    with contextlib.closing(http.client.HTTPConnection(_HOST, port, timeout=60)) as connection:
        connection.request("GET", "/props")
        return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])


def _hang_up(port: int) -> None:
    """Shut down the connections that the server on `port` has accepted.

    As it stops, llama.cpp waits for the clients of queued requests to leave, and it holds the
    GIL, so a client in this process never would. It has no call that drops them.
    """
    # With this flag, wrapping a descriptor never changes its blocking mode.
    kind = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
    for entry in Path("/dev/fd").glob("*"):
        with contextlib.suppress(OSError):  # no socket, not connected, or gone by now
            connection = socket.socket(type=kind, fileno=int(entry.name))
            try:
                if connection.getsockname() == (_HOST, port) and connection.getpeername():
                    connection.shutdown(socket.SHUT_RDWR)
            finally:
                connection.detach()
