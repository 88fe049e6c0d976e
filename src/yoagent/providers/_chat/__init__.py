"""OpenAI Chat Completions."""

from functools import partial

from yoagent.models import ApiProtocol, ModelConfig, OpenAiCompat
from yoagent.models._config import compat_of
from yoagent.providers._chat.decoder import ChatDecoder
from yoagent.providers._chat.request import build_body, encode_messages
from yoagent.providers._openai_account import add_account_headers
from yoagent.providers._options import with_schema_in_prompt
from yoagent.providers._strict import has_descriptions_or_defaults
from yoagent.transport import Request
from yoagent.wire import Encode, History, Json, StreamConfig, WireProvider, endpoint


class OpenAiCompletionsProvider(WireProvider):
    """Chat Completions, as OpenAI and the many compatible servers speak it."""

    protocol = ApiProtocol.OPENAI_COMPLETIONS
    decoder = ChatDecoder
    runs_server_tools = True

    def url(self, model: ModelConfig) -> str:
        return endpoint(model, "/chat/completions")

    def id_pattern(self, model: ModelConfig) -> str:
        return compat_of(model, OpenAiCompat).call_id_pattern

    def prepare(self, config: StreamConfig) -> StreamConfig:
        if config.tool_choice == "none":  # most server tools are asked for outside `tools`
            config = config.replace(server_tools=())
        schema = config.output_schema
        is_hidden_from_model = compat_of(config.model, OpenAiCompat).hides_json_schema
        if not (schema and is_hidden_from_model and self.has_native_output(config)):
            return config
        return with_schema_in_prompt(config) if has_descriptions_or_defaults(schema) else config

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        add_account_headers(config.model, request)
        await super().authorize(config, request)

    def encoder(self, config: StreamConfig) -> Encode:
        return partial(encode_messages, compat=compat_of(config.model, OpenAiCompat))

    def body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def has_native_output(self, config: StreamConfig) -> bool:
        compat = compat_of(config.model, OpenAiCompat)
        return compat.supports_json_schema and (compat.json_schema_with_tools or not config.tools)
