"""Amazon Bedrock's ConverseStream."""

from urllib.parse import quote

from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._keys import resolve_api_key
from yoagent.models._quirks.bedrock import family_of
from yoagent.providers._bedrock.decoder import ConverseDecoder
from yoagent.providers._bedrock.request import build_body
from yoagent.providers._bedrock.signing import sign
from yoagent.providers._bedrock.turns import TurnEncoder
from yoagent.providers._strict import claude_schema
from yoagent.transport import Request
from yoagent.wire import Encode, History, Json, StreamConfig, WireProvider, endpoint


class BedrockProvider(WireProvider):
    """Any model on Amazon Bedrock, with a Bedrock API key or AWS credentials."""

    protocol = ApiProtocol.BEDROCK_CONVERSE_STREAM
    decoder = ConverseDecoder
    runs_server_tools = True

    def url(self, model: ModelConfig) -> str:
        return endpoint(model, f"/model/{quote(model.id, safe='')}/converse-stream")

    def id_pattern(self, model: ModelConfig) -> str:
        return r"[a-zA-Z0-9_-]{1,64}"  # Converse also allows . and :, but Claude does not

    def prepare(self, config: StreamConfig) -> StreamConfig:
        if config.tool_choice == "none":  # Converse has no word for it
            return config.replace(tools=(), server_tools=())
        return config

    def encoder(self, config: StreamConfig) -> Encode:
        has_tools = bool(config.tools or config.server_tools)
        return TurnEncoder(family_of(config.model), has_tools=has_tools).encode

    def body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def has_native_output(self, config: StreamConfig) -> bool:
        when = family_of(config.model).native_output
        has_tools = config.tools or config.server_tools
        native = when == "always" or (when == "without_tools" and not has_tools)
        return native and claude_schema(config.output_schema) is not None

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        provider = config.model.provider
        has_key = resolve_api_key(provider, config.api_key) is not None
        if has_key or provider != "bedrock" or "authorization" in request.headers:
            await super().authorize(config, request)
        else:
            await sign(request, config.model.region)
