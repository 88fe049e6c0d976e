"""Anthropic Messages."""

from yoagent.models import AnthropicCompat, ApiProtocol, ModelConfig
from yoagent.models._config import compat_of
from yoagent.providers._anthropic.decoder import MessagesDecoder
from yoagent.providers._anthropic.request import build_body, encode_messages, output_schema
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._driver import WireProvider, endpoint, require_key
from yoagent.providers._history import Encode, History
from yoagent.transport import Request


class AnthropicProvider(WireProvider):
    """Anthropic Messages, and any gateway that speaks it."""

    protocol = ApiProtocol.ANTHROPIC_MESSAGES
    _decoder = MessagesDecoder

    def _url(self, model: ModelConfig) -> str:
        return endpoint(model, "/messages")

    def _id_pattern(self, model: ModelConfig) -> str:
        return r"[a-zA-Z0-9_-]{1,64}"

    def _encoder(self, config: StreamConfig) -> Encode:
        return encode_messages

    def _body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def _has_native_output(self, config: StreamConfig) -> bool:
        native = compat_of(config.model, AnthropicCompat).native_structured_output
        return native and output_schema(config) is not None

    async def _authorize(self, config: StreamConfig, request: Request) -> None:
        headers = request.headers
        headers.setdefault("anthropic-version", "2023-06-01")
        if "authorization" in headers or compat_of(config.model, AnthropicCompat).bearer_auth:
            await super()._authorize(config, request)
        elif "x-api-key" not in headers and (key := require_key(config)):
            headers["x-api-key"] = key
