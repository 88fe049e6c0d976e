"""Gemini, on Google's own API and on Vertex AI."""

import re
from functools import partial
from urllib.parse import quote

from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._quirks.gemini import is_gemini_3
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._driver import WireProvider, endpoint, require_key
from yoagent.providers._gemini.credentials import default_headers
from yoagent.providers._gemini.decoder import GeminiDecoder
from yoagent.providers._gemini.request import build_body, encode_messages
from yoagent.providers._history import Encode, History
from yoagent.transport import Request

_ENDS_WITH_VERSION = re.compile(r"[^?]*[^/]/v\d+((alpha|beta)\d*)?/*(\?.*)?")


class GoogleProvider(WireProvider):
    """The Gemini API, and any gateway that speaks it."""

    protocol = ApiProtocol.GOOGLE_GENERATIVE_AI
    _decoder = GeminiDecoder

    def _url(self, model: ModelConfig) -> str:
        version = "" if _ENDS_WITH_VERSION.fullmatch(model.base_url.strip()) else "/v1beta"
        return endpoint(model, f"{version}/models/{_method(model)}")

    def _id_pattern(self, model: ModelConfig) -> str:
        return ".+"  # only the server's own ids are sent

    def _encoder(self, config: StreamConfig) -> Encode:
        return partial(encode_messages, model=config.model)

    def _body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def _has_native_output(self, config: StreamConfig) -> bool:
        # Only a recursive type has `$defs`, and the server takes few forms of recursion.
        is_recursive = "$defs" in (config.output_schema or ())
        return not is_recursive and (not config.tools or is_gemini_3(config.model))

    async def _authorize(self, config: StreamConfig, request: Request) -> None:
        if not _has_credentials(request) and (key := require_key(config)):
            request.headers["x-goog-api-key"] = key


class GoogleVertexProvider(GoogleProvider):
    """Gemini on Vertex AI. A key is a bearer token; without one, default credentials are used."""

    protocol = ApiProtocol.GOOGLE_VERTEX

    def _url(self, model: ModelConfig) -> str:
        return endpoint(model, f"/{_method(model)}")

    async def _authorize(self, config: StreamConfig, request: Request) -> None:
        if _has_credentials(request):
            return
        # Default credentials open a whole cloud account, so no other provider may see them.
        if config.api_key is None and config.model.provider == "vertex":
            request.headers = await default_headers() | request.headers
        else:
            await WireProvider._authorize(self, config, request)


def _method(model: ModelConfig) -> str:
    return f"{quote(model.id.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"


def _has_credentials(request: Request) -> bool:
    return "authorization" in request.headers or "x-goog-api-key" in request.headers
