"""OpenAI Responses, and Azure OpenAI, which is the same with another URL and credential."""

from functools import partial

from yoagent.cancel import CancellationToken
from yoagent.errors import ProviderError
from yoagent.messages import AssistantMessage
from yoagent.models import ApiProtocol, ModelConfig
from yoagent.models._keys import resolve_api_key
from yoagent.providers._openai_account import add_account_headers
from yoagent.providers._responses import azure, summaries
from yoagent.providers._responses.decoder import ResponsesDecoder
from yoagent.providers._responses.request import build_body, compat_for, encode_messages
from yoagent.transport import Request
from yoagent.wire import (
    Emit,
    Encode,
    History,
    Json,
    StreamConfig,
    WireProvider,
    endpoint,
    require_key,
)


class OpenAiResponsesProvider(WireProvider):
    """OpenAI Responses, and any server that speaks it."""

    protocol = ApiProtocol.OPENAI_RESPONSES
    decoder = ResponsesDecoder
    runs_server_tools = True

    async def stream(
        self, config: StreamConfig, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        """Make the request. If its account may not have reasoning summaries, ask for none."""
        if not summaries.are_withheld(config):
            try:
                return await super().stream(config, emit, cancel)
            except ProviderError as error:
                if not summaries.is_refusal(config, error):
                    raise
            summaries.remember_withheld(config)
        return await super().stream(summaries.without_summary(config), emit, cancel)

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        add_account_headers(config.model, request)
        await super().authorize(config, request)

    def url(self, model: ModelConfig) -> str:
        return endpoint(model, "/responses")

    def id_pattern(self, model: ModelConfig) -> str:
        return r"[a-zA-Z0-9_-]{1,64}"

    def encoder(self, config: StreamConfig) -> Encode:
        return partial(encode_messages, compat=compat_for(config.model))

    def body(self, config: StreamConfig, history: History) -> Json:
        return build_body(config, history)

    def has_native_output(self, config: StreamConfig) -> bool:
        compat = compat_for(config.model)
        return compat.supports_json_schema and (compat.json_schema_with_tools or not config.tools)


class AzureOpenAiProvider(OpenAiResponsesProvider):
    """Responses on Azure. The model's id is the name of the deployment."""

    protocol = ApiProtocol.AZURE_OPENAI_RESPONSES

    def url(self, model: ModelConfig) -> str:
        return azure.locate(model)[0]

    def body(self, config: StreamConfig, history: History) -> Json:
        return super().body(config, history) | {"model": azure.locate(config.model)[1]}

    async def authorize(self, config: StreamConfig, request: Request) -> None:
        headers, provider = request.headers, config.model.provider
        if "authorization" in headers or "api-key" in headers:
            return
        # The machine's own identity is for Azure alone, not for every host with this protocol.
        if provider == "azure" and resolve_api_key(provider, config.api_key) is None:
            headers["authorization"] = f"Bearer {await azure.entra_token.get()}"
        elif key := require_key(config):
            headers["api-key"] = key
