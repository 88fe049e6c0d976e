"""Anthropic Messages."""

import os
from urllib.parse import quote

from yoagent.models import AnthropicCompat, ApiProtocol, ModelConfig
from yoagent.models._config import compat_of
from yoagent.models._keys import key_for_model
from yoagent.providers._anthropic.decoder import MessagesDecoder
from yoagent.providers._anthropic.request import MessageEncoder, build_body
from yoagent.providers._strict import claude_schema
from yoagent.tools import WebFetch, WebSearch
from yoagent.transport import Request
from yoagent.wire import Encode, History, Json, StreamConfig, WireProvider, endpoint, require_key


class AnthropicProvider(WireProvider):
    """Anthropic Messages, on Azure and Vertex too, and any gateway that speaks it."""

    protocol = ApiProtocol.ANTHROPIC_MESSAGES
    decoder = MessagesDecoder
    runs_server_tools = True

    def url(self, model: ModelConfig) -> str:
        if compat_of(model, AnthropicCompat).raw_predict:
            return endpoint(model, f"/{quote(model.id, safe='@')}:streamRawPredict")
        return endpoint(model, "/messages")

    def id_pattern(self, model: ModelConfig) -> str:
        return r"[a-zA-Z0-9_-]{1,64}"

    def encoder(self, config: StreamConfig) -> Encode:
        return MessageEncoder().encode

    def body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def has_native_output(self, config: StreamConfig) -> bool:
        if any(isinstance(tool, WebSearch | WebFetch) for tool in config.server_tools):
            return False  # an answer that is held to a schema cannot cite its sources
        native = compat_of(config.model, AnthropicCompat).native_structured_output
        return native and claude_schema(config.output_schema) is not None

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        headers, compat = request.headers, compat_of(config.model, AnthropicCompat)
        if not compat.raw_predict:
            headers.setdefault("anthropic-version", "2023-06-01")
        if "authorization" in headers or ("x-api-key" in headers and not compat.bearer_auth):
            return
        if identity := await _cloud_identity(config, compat):
            request.headers = identity | headers
        elif key := require_key(config):
            if compat.bearer_auth or compat.raw_predict or _is_auth_token(key):
                headers["authorization"] = f"Bearer {key}"
            else:
                headers["x-api-key"] = key


def _is_auth_token(key: str) -> bool:
    """Whether the key is that of ANTHROPIC_AUTH_TOKEN, which is a bearer token, and no other."""
    if key != os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip():
        return False
    return key != os.environ.get("ANTHROPIC_API_KEY", "").strip()


async def _cloud_identity(config: StreamConfig, compat: AnthropicCompat) -> dict[str, str]:
    """Headers with the machine's own sign-in, for Claude on Azure or Vertex with no key."""
    provider = config.model.provider
    if provider == "azure" and key_for_model(config.model, config.api_key) is None:
        from yoagent.providers._responses.azure import entra_token

        return {"authorization": f"Bearer {await entra_token.get()}"}
    if provider == "vertex" and compat.raw_predict and config.api_key is None:
        from yoagent.providers._gemini.credentials import default_headers

        return await default_headers()
    return {}
