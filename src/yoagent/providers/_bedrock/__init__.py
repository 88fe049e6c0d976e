"""Amazon Bedrock's ConverseStream."""

from urllib.parse import quote

from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._keys import resolve_api_key
from yoagent.models._quirks.bedrock import family_of
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._bedrock.decoder import ConverseDecoder
from yoagent.providers._bedrock.request import build_body
from yoagent.providers._bedrock.signing import sign
from yoagent.providers._bedrock.turns import TurnEncoder
from yoagent.providers._driver import WireProvider, endpoint
from yoagent.providers._history import Encode, History
from yoagent.providers._strict import claude_schema
from yoagent.transport import Request


class BedrockProvider(WireProvider):
    """Any model on Amazon Bedrock, with a Bedrock API key or AWS credentials."""

    protocol = ApiProtocol.BEDROCK_CONVERSE_STREAM
    _decoder = ConverseDecoder

    def _url(self, model: ModelConfig) -> str:
        return endpoint(model, f"/model/{quote(model.id, safe='')}/converse-stream")

    def _id_pattern(self, model: ModelConfig) -> str:
        return r"[a-zA-Z0-9_-]{1,64}"  # Converse also allows . and :, but Claude does not

    def _build_request(self, config: StreamConfig) -> tuple[Request, History]:
        if config.tool_choice == "none":  # Converse has no word for it
            config = config.replace(tools=())
        return super()._build_request(config)

    def _encoder(self, config: StreamConfig) -> Encode:
        return TurnEncoder(family_of(config.model), has_tools=bool(config.tools)).encode

    def _body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def _has_native_output(self, config: StreamConfig) -> bool:
        when = family_of(config.model).native_output
        native = when == "always" or (when == "without_tools" and not config.tools)
        return native and claude_schema(config.output_schema) is not None

    async def _authorize(self, config: StreamConfig, request: Request) -> None:
        provider = config.model.provider
        has_key = resolve_api_key(provider, config.api_key) is not None
        if has_key or provider != "bedrock" or "authorization" in request.headers:
            await super()._authorize(config, request)
        else:
            await sign(request)
