"""OpenAI Chat Completions."""

from functools import partial

from yoagent.models import ApiProtocol, ModelConfig, OpenAiCompat
from yoagent.models._config import compat_of
from yoagent.providers._base import Json, StreamConfig
from yoagent.providers._chat.decoder import ChatDecoder
from yoagent.providers._chat.request import build_body, encode_messages
from yoagent.providers._driver import WireProvider, endpoint
from yoagent.providers._history import Encode, History


class OpenAiCompletionsProvider(WireProvider):
    """Chat Completions, as OpenAI and the many compatible servers speak it."""

    protocol = ApiProtocol.OPENAI_COMPLETIONS
    _decoder = ChatDecoder

    def _url(self, model: ModelConfig) -> str:
        return endpoint(model, "/chat/completions")

    def _id_pattern(self, model: ModelConfig) -> str:
        return compat_of(model, OpenAiCompat).call_id_pattern

    def _encoder(self, config: StreamConfig) -> Encode:
        return partial(encode_messages, compat=compat_of(config.model, OpenAiCompat))

    def _body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def _has_native_output(self, config: StreamConfig) -> bool:
        compat = compat_of(config.model, OpenAiCompat)
        return compat.supports_json_schema and (compat.json_schema_with_tools or not config.tools)
