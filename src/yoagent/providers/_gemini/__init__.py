"""Gemini, on Google's own API and on Vertex AI."""

import re
from functools import partial
from urllib.parse import quote

from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._quirks.gemini import is_gemini_3
from yoagent.providers._gemini.credentials import default_headers
from yoagent.providers._gemini.decoder import GeminiDecoder
from yoagent.providers._gemini.request import build_body, encode_messages
from yoagent.transport import Request
from yoagent.wire import Encode, History, Json, StreamConfig, WireProvider, endpoint, require_key

_ENDS_WITH_VERSION = re.compile(r"[^?]*[^/]/v\d+((alpha|beta)\d*)?/*(\?.*)?")


class GoogleProvider(WireProvider):
    """The Gemini API, and any gateway that speaks it."""

    protocol = ApiProtocol.GOOGLE_GENERATIVE_AI
    decoder = GeminiDecoder
    runs_server_tools = True

    def url(self, model: ModelConfig) -> str:
        version = "" if _ENDS_WITH_VERSION.fullmatch(model.base_url.strip()) else "/v1beta"
        return endpoint(model, f"{version}/models/{_method(model)}")

    def id_pattern(self, model: ModelConfig) -> str:
        return ".+"  # only the server's own ids are sent

    def encoder(self, config: StreamConfig) -> Encode:
        return partial(encode_messages, model=config.model)

    def body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def has_native_output(self, config: StreamConfig) -> bool:
        # Only a recursive type has `$defs`, and the server takes few forms of recursion.
        is_recursive = "$defs" in (config.output_schema or ())
        has_tools = config.tools or config.server_tools
        return not is_recursive and (not has_tools or is_gemini_3(config.model))

    def prepare(self, config: StreamConfig) -> StreamConfig:
        # The mode NONE holds for functions alone.
        return config.replace(server_tools=()) if config.tool_choice == "none" else config

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        if not _has_credentials(request) and (key := require_key(config)):
            request.headers["x-goog-api-key"] = key


class GoogleVertexProvider(GoogleProvider):
    """Gemini on Vertex AI. A key is a bearer token; without one, default credentials are used."""

    protocol = ApiProtocol.GOOGLE_VERTEX

    def url(self, model: ModelConfig) -> str:
        return endpoint(model, f"/{_method(model)}")

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        if _has_credentials(request):
            return
        # Default credentials open a whole cloud account, so no other provider may see them.
        if config.api_key is None and config.model.provider == "vertex":
            request.headers = await default_headers() | request.headers
        else:
            await WireProvider.authorize(self, config, request)


def _method(model: ModelConfig) -> str:
    return f"{quote(model.id.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"


def _has_credentials(request: Request) -> bool:
    return "authorization" in request.headers or "x-goog-api-key" in request.headers
