"""A typed constructor for each vendor. What they fill in is in `_vendors` and `_quirks`."""

from typing import Self, Unpack

from yoagent.models._compat import OpenAiCompat
from yoagent.models._enums import ApiProtocol
from yoagent.models._fields import Fields, HostedOptions, Options, ServerOptions, Traits
from yoagent.models._infer import infer_fields
from yoagent.models._quirks.rules import accepts_sampling


class Constructors(Fields):
    @classmethod
    def anthropic(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Claude, over Anthropic Messages."""
        return cls(**infer_fields("anthropic", id, name, fields))

    @classmethod
    def openai(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """OpenAI, over Chat Completions, or over Responses for a model whose tools need it."""
        return cls(**infer_fields("openai", id, name, fields))

    @classmethod
    def openai_responses(
        cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]
    ) -> Self:
        """OpenAI, over Responses."""
        return cls(**infer_fields("openai-responses", id, name, fields))

    @classmethod
    def google(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Gemini, with a key from Google AI Studio."""
        return cls(**infer_fields("google", id, name, fields))

    @classmethod
    def xai(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Grok."""
        return cls(**infer_fields("xai", id, name, fields))

    @classmethod
    def groq(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Open models on Groq."""
        return cls(**infer_fields("groq", id, name, fields))

    @classmethod
    def cerebras(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Open models on Cerebras."""
        return cls(**infer_fields("cerebras", id, name, fields))

    @classmethod
    def deepseek(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """DeepSeek."""
        return cls(**infer_fields("deepseek", id, name, fields))

    @classmethod
    def mistral(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Mistral."""
        return cls(**infer_fields("mistral", id, name, fields))

    @classmethod
    def minimax(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """MiniMax."""
        return cls(**infer_fields("minimax", id, name, fields))

    @classmethod
    def zai(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """GLM, from Z.ai."""
        return cls(**infer_fields("zai", id, name, fields))

    @classmethod
    def qwen(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Qwen, at Alibaba's international endpoint."""
        return cls(**infer_fields("qwen", id, name, fields))

    @classmethod
    def meta(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """Muse, from Meta."""
        return cls(**infer_fields("meta", id, name, fields))

    @classmethod
    def openrouter(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """OpenRouter, whose ids look like `anthropic/claude-sonnet-5`."""
        return cls(**infer_fields("openrouter", id, name, fields))

    @classmethod
    def opencode_zen(
        cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]
    ) -> Self:
        """OpenCode Zen. The id decides the protocol."""
        return cls(**infer_fields("opencode-zen", id, name, fields))

    @classmethod
    def opencode_go(cls, id: str, name: str | None = None, **fields: Unpack[HostedOptions]) -> Self:
        """OpenCode Go. The id decides the protocol."""
        return cls(**infer_fields("opencode-go", id, name, fields))

    @classmethod
    def azure(
        cls,
        id: str,
        name: str | None = None,
        *,
        resource: str | None = None,
        **fields: Unpack[HostedOptions],
    ) -> Self:
        """An Azure OpenAI deployment, in `resource` or else at `AZURE_OPENAI_ENDPOINT`."""
        return cls(**infer_fields("azure", id, name, fields, resource=resource))

    @classmethod
    def vertex(
        cls,
        id: str,
        name: str | None = None,
        *,
        project: str | None = None,
        location: str | None = None,
        **fields: Unpack[HostedOptions],
    ) -> Self:
        """Gemini on Vertex, by default in `GOOGLE_CLOUD_PROJECT` and `GOOGLE_CLOUD_LOCATION`."""
        return cls(**infer_fields("vertex", id, name, fields, project=project, location=location))

    @classmethod
    def bedrock(
        cls,
        id: str,
        name: str | None = None,
        *,
        region: str | None = None,
        **fields: Unpack[HostedOptions],
    ) -> Self:
        """A model, inference profile or ARN on Amazon Bedrock, by default in `AWS_REGION`."""
        return cls(**infer_fields("bedrock", id, name, fields, region=region))

    @classmethod
    def local(
        cls, base_url: str, id: str, name: str | None = None, **fields: Unpack[ServerOptions]
    ) -> Self:
        """A Chat Completions server that needs no key, such as llama.cpp or vLLM."""
        return cls(**infer_fields("local", id, name, {**fields, "base_url": base_url}))

    @classmethod
    def ollama(
        cls, base_url: str, id: str, name: str | None = None, **fields: Unpack[ServerOptions]
    ) -> Self:
        """Ollama, usually at `http://localhost:11434/v1`."""
        return cls(**infer_fields("ollama", id, name, {**fields, "base_url": base_url}))

    @classmethod
    def openai_compat(
        cls,
        base_url: str,
        id: str,
        provider: str = "openai-compat",
        compat: OpenAiCompat | None = None,
        *,
        name: str | None = None,
        **fields: Unpack[Traits],
    ) -> Self:
        """Any other Chat Completions server. Without `compat` it is sent a minimal body."""
        given = {**fields, "base_url": base_url, "provider": provider}
        return cls(**infer_fields("", id, name, given | ({"compat": compat} if compat else {})))

    @classmethod
    def custom(
        cls,
        api: ApiProtocol | str,
        provider: str,
        base_url: str,
        id: str,
        name: str | None = None,
        **fields: Unpack[Options],
    ) -> Self:
        """Any server that speaks one of our protocols, or yours. It gets no flags and no price."""
        fields.setdefault("accepts_sampling_params", accepts_sampling(id))
        return cls(id=id, name=name or id, api=api, provider=provider, base_url=base_url, **fields)

    @classmethod
    def mock(cls, **fields: Unpack[Options]) -> Self:
        """A stand-in for use with `yoagent.testing.MockProvider`. Its address does not exist."""
        api = ApiProtocol.OPENAI_COMPLETIONS
        return cls.custom(api, "mock", "http://mock.invalid", "mock", **fields)
