"""Joins a protocol's two pure parts, its request builder and its decoder, to a transport."""

import asyncio
import functools
import math
from typing import ClassVar

from yoagent._support.http import origin_of, read_at_most
from yoagent.cancel import CancellationToken
from yoagent.errors import ApiError, ConfigError, FailureCause, NetworkError, ProviderError
from yoagent.messages import AssistantMessage
from yoagent.models import ModelConfig
from yoagent.models._catalog import nearest_ids
from yoagent.models._keys import KEY_VARIABLES, key_for_model
from yoagent.providers._base import Emit, Json, StreamConfig, StreamProvider
from yoagent.providers._bill import Bill
from yoagent.providers._containers import send_without_lost_state
from yoagent.providers._decoder import Decoder
from yoagent.providers._extra_body import with_extra_body
from yoagent.providers._failures import MAX_ERROR_BYTES, http_error
from yoagent.providers._history import Encode, History, with_original_history
from yoagent.providers._options import with_schema_in_prompt
from yoagent.providers._platform import require_ambient_credentials
from yoagent.providers._redaction import redact_credentials
from yoagent.providers._reply import Reply, over_limit
from yoagent.providers._server_tools import missing_tool
from yoagent.providers._watchdog import Watchdog
from yoagent.transport import AiohttpTransport, Request, Response, Transport, default_transport
from yoagent.transport._override import overrides

MAX_BODY_BYTES = 128 * 2**20
"""The most bytes of one response, unzipped. Each token comes wrapped in some 300 bytes."""
_SLICE_BYTES = 64 * 2**10  # decoded before other tasks get a turn
_PING_TIMEOUTS = 6  # how many idle timeouts a server may fill with pings: by default, an hour
_WAIT_FOR_TRAILERS = 10.0  # seconds, for the usage or the error text that should come at once
_WAIT_FOR_CLOSE = 0.5  # seconds, for the body's end, without which the connection is not reused


class WireProvider(StreamProvider):
    """The base of a provider that streams over HTTP. Each of ours is one.

    A protocol gives `url`, `encoder`, `body` and `decoder`. The base repairs the history, sends the
    request, watches for silence, types the errors, keeps keys out of them, and prices the reply.
    """

    repairs_history = True
    decoder: ClassVar[type[Decoder]]
    """The class that reads a response. One instance is made for each request."""

    def __init__(self, *, transport: Transport | None = None) -> None:
        self._given_transport = transport
        self._default_transport = default_transport()

    @property
    def _transport(self) -> Transport:
        given = self._given_transport
        if overrides and isinstance(given, AiohttpTransport | None):
            return overrides[-1](given)
        return given or self._default_transport

    def url(self, model: ModelConfig) -> str:
        """Where to post. `endpoint` puts a path under the model's address."""
        raise NotImplementedError

    def id_pattern(self, model: ModelConfig) -> str:
        """What the server accepts as a call id, as a regular expression. Others are replaced."""
        return ".+"

    def encoder(self, config: StreamConfig) -> Encode:
        """A new function that puts the messages of one history in wire form."""
        raise NotImplementedError

    def body(self, config: StreamConfig, history: History) -> Json:
        """The request's JSON. Its list of messages is `[*history.settled, *history.recent]`."""
        raise NotImplementedError

    def has_native_output(self, config: StreamConfig) -> bool:
        """Whether the server can be held to `config.output_schema` in this request.

        If not, the schema is written into the system prompt.
        """
        return False

    def prepare(self, config: StreamConfig) -> StreamConfig:
        """A last change to the request, before anything of it is encoded."""
        return config

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        """Add credentials to the finished request."""
        if "authorization" not in request.headers and (key := require_key(config)):
            request.headers["authorization"] = f"Bearer {key}"

    async def stream(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """Make one request and decode its reply. A reply that is not whole raises."""
        send = functools.partial(self._send, emit=emit, cancel=cancel)
        return await send_without_lost_state(with_original_history(config), send)

    async def _send(
        self, config: StreamConfig, *, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        request, history = self._build_request(self.prepare(config))
        redact = functools.partial(redact_credentials, config, request)
        reply = Reply(
            config.model,
            emit,
            bill=Bill(config),
            redact=redact,
            used_ids=history.repair.call_ids,
            prefix_digest=history.repair.digest,
            may_pause=bool(config.server_tools),
        )
        decoder, outcome = self.decoder(reply), "failed"
        try:
            with cancel.scope():
                if not getattr(self._transport, "is_offline", False):
                    await self.authorize(config, request)
                await self._exchange(request, decoder, config)
            message = decoder.finish()
            outcome = "done"
            return message
        except ProviderError as error:
            error.usage = reply.usage
            error.request_id = reply.trace.request_id
            error.args = (redact(str(error)) + _unknown_model_advice(error, config.model),)
            raise
        except asyncio.CancelledError as error:
            vars(error)["usage"] = reply.usage  # it is billed all the same
            raise
        except Exception as error:  # a custom transport's own error may quote the request
            text = redact(str(error))
            if text == str(error):
                raise
            raise ApiError(f"{type(error).__name__}: {text}", usage=reply.usage) from None
        finally:
            was_aborted = cancel.cancelled and outcome != "done"
            reply.trace.log(request, "aborted" if was_aborted else outcome, redact)

    def _check_body(self, config: StreamConfig) -> None:
        """Raise what `body` would raise for this request. Nothing is sent."""
        config = self.prepare(config)
        self.body(config, self._history_for(config))

    def _build_request(self, config: StreamConfig) -> tuple[Request, History]:
        model = config.model
        if config.server_tools and not self.runs_server_tools:
            raise missing_tool(model, config.server_tools[0])
        if config.output_schema is not None and not self.has_native_output(config):
            config = with_schema_in_prompt(config).replace(output_schema=None)
        history = self._history_for(config)
        body = self.body(config, history)
        if model.extra_body:
            body = with_extra_body(body, model.extra_body)
        headers = {"content-type": "application/json"}
        for name, value in model.headers.items():
            headers[name.lower()] = value
        request = Request(
            url=self.url(model),
            headers=headers,
            connect_timeout=model.connect_timeout,
            is_repeatable=True,
        )
        request._pieces = history.encode(body)
        return request, history

    def _history_for(self, config: StreamConfig) -> History:
        """The cached history, extended, if `config` goes on from it. Otherwise a new one."""
        histories, key = config.encoder_cache._encoded, (self.protocol, config.model.id)
        history = histories.pop(key, None)  # put back only if the encoding succeeds
        if history is None or not history.repaired.is_continued_by(config):
            history = History(config, self.encoder(config), self.id_pattern(config.model))
        history.extend(config)
        histories[key] = history
        return history

    async def _exchange(self, request: Request, decoder: Decoder, config: StreamConfig) -> None:
        """Send the request, and feed its response to `decoder` until it ends or falls silent."""
        timeout, loop = config.model.idle_timeout, asyncio.get_running_loop()
        redact = decoder.reply.redact
        response: Response | None = None
        last_event = loop.time()
        try:
            with Watchdog(timeout, loop) as watchdog:
                response = decoder.reply._response = await self._transport.send(request)
                decoder.reply.trace.note_response(response.status, response.headers)
                if config.on_response:
                    config.on_response(response.status, response.headers)
                if response.status // 100 != 2:
                    watchdog.deadline = loop.time() + min(timeout, _WAIT_FOR_TRAILERS)
                    body = await read_at_most(response, MAX_ERROR_BYTES)
                    raise http_error(response.status, response.headers, body, redact)
                reader = _BoundedReader(response, decoder.reply)
                while chunk := await reader.read():
                    if decoder.done or not decoder.feed(chunk):
                        if not decoder.whole:  # a model may think for long, with only pings
                            _check_pings(loop.time() - last_event, timeout)
                            watchdog.deadline = loop.time() + timeout
                        continue
                    watchdog.deadline = math.inf  # a slow consumer is not a silent server
                    await config.drain()
                    if decoder.whole:
                        wait = _WAIT_FOR_CLOSE if decoder.done else _WAIT_FOR_TRAILERS
                        timeout = min(timeout, wait)
                    last_event = loop.time()
                    watchdog.deadline = last_event + timeout
        except (NetworkError, TimeoutError) as error:
            if response is not None and response.status // 100 != 2:
                body = b"(The body was cut.)"
                raise http_error(response.status, response.headers, body, redact) from None
            if decoder.whole:
                return
            if isinstance(error, NetworkError):
                raise
            raise NetworkError(
                f"{origin_of(request.url)} sent no event for {timeout:g} s. "
                "If the model needs longer, raise its `idle_timeout`."
            ) from None
        finally:
            if response is not None:
                response.close()


def _check_pings(seconds: float, idle_timeout: float) -> None:
    """Give up on a server that only pings. It is not asked again: each try may be billed."""
    if seconds > (limit := idle_timeout * _PING_TIMEOUTS):
        raise ApiError(
            f"The server sent only pings for {limit:g} s. "
            "If the model needs longer, raise its `idle_timeout`."
        )


def _unknown_model_advice(error: ProviderError, model: ModelConfig) -> str:
    """What to add to a server's words about a model that it does not know."""
    if error.cause is not FailureCause.UNKNOWN_MODEL:
        return ""
    nearest = nearest_ids(model.provider, model.id)
    return f" (The nearest known ids are {', '.join(nearest)}.)" if nearest else ""


class _BoundedReader:
    """Reads a body up to the limits on a reply, and lets other tasks run meanwhile.

    A read does not wait while data is at hand, and a little gzip unpacks to a great deal of it.
    """

    __slots__ = ("_next_check", "_reply", "_response", "_rest", "_size")

    def __init__(self, response: Response, reply: Reply) -> None:
        self._response = response
        self._reply = reply
        self._rest: memoryview | None = None
        self._size = 0
        self._next_check = _SLICE_BYTES

    async def read(self) -> bytes:
        if self._size >= self._next_check:
            self._next_check = self._size + _SLICE_BYTES
            self._reply.check_size()
            await asyncio.sleep(0)
        if self._rest:
            chunk = self._next_slice(self._rest)
        elif len(chunk := await self._response.read()) > _SLICE_BYTES:
            chunk = self._next_slice(memoryview(chunk))
        self._size += len(chunk)
        if self._size > MAX_BODY_BYTES:
            raise over_limit(f"{MAX_BODY_BYTES >> 20} MiB on the wire")
        return chunk

    def _next_slice(self, data: memoryview) -> bytes:
        self._rest = data[_SLICE_BYTES:] or None
        return bytes(data[:_SLICE_BYTES])


def endpoint(model: ModelConfig, path: str) -> str:
    """`path` under the model's base URL, whose own query is kept."""
    base, _, query = model.base_url.strip().partition("?")
    url = base.rstrip("/") + path
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def require_key(config: StreamConfig) -> str | None:
    """The key to send. None only where the provider is not known to need one, or it was ""."""
    provider = config.model.provider
    key = key_for_model(config.model, config.api_key)
    if key is None and provider in KEY_VARIABLES:
        require_ambient_credentials(provider)
        variables = " or ".join(KEY_VARIABLES[provider])
        raise ConfigError(f"No API key for {provider}. Set {variables}, or pass `api_key`.")
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigError(f"The key for {provider} holds a line break or another odd character.")
    return key or None
