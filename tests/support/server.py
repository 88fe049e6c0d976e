"""A scripted HTTP server on loopback. It runs in threads, so it serves any loop or process."""

import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """`body` is bytes, or an iterable of bytes and pauses in seconds.

    `end` is "clean", "drop" (close in mid-body) or "hang" (wait for the client to leave).
    """

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})
    end: str = "clean"


def failure(status, body, **headers):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Answer(text, status, {name.replace("_", "-"): v for name, v in headers.items()})


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes
    port: int

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """Gives each request the next answer: an `Answer`, bytes, or a function of the request."""

    def __init__(self, tls=None):
        self.requests = []
        self.script = deque()
        self.otherwise = failure(400, {"error": "the test's script has run out"})
        self.answering = set()
        self._sockets = set()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    def answer(self, *answers):
        self.script.extend(answers)
        return self

    @property
    def last(self):
        return self.requests[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        pass  # clients leave early on purpose


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        owner = self.server.owner
        owner._sockets.add(self.connection)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Received(self.command, self.path, headers, body, self.client_address[1])
        owner.answering.add(self)
        owner.requests.append(request)
        try:
            answer = owner.script.popleft() if owner.script else owner.otherwise
            answer = answer(request) if callable(answer) else answer
            self.send(answer if isinstance(answer, Answer) else Answer(answer))
        finally:
            owner.answering.discard(self)

    def send(self, answer):
        self.send_response(answer.status)
        for name, value in {**answer.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in [answer.body] if isinstance(answer.body, bytes) else answer.body:
            if not isinstance(part, bytes):
                time.sleep(part)
            elif part:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        if answer.end == "clean":
            self.wfile.write(b"0\r\n\r\n")
            return
        self.close_connection = True
        if answer.end == "hang":
            self.connection.recv(1)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_CONNECT = serve
    do_QUERY = do_COPY = serve
