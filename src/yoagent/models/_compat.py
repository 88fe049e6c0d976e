"""How servers and models that share a protocol differ. A quirk is a flag here, never an `if`."""

from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from msgspec import Struct

from yoagent.models._enums import ApiProtocol
from yoagent.models._quirks import claude

Effort = Literal["high", "xhigh", "max"]


class AnthropicCompat(Struct, kw_only=True, tag="anthropic", repr_omit_defaults=True):
    """Flags for Anthropic Messages, and for Claude on Bedrock."""

    adaptive_thinking: bool = True
    """Ask for an effort. False asks for a token budget, as models before 4.6 need."""
    bearer_auth: bool = False
    """Send the key as `Authorization: Bearer`, not `x-api-key`."""
    native_structured_output: bool = False
    supports_xhigh_effort: bool = True
    """False sends `high` for the level `xhigh`."""
    supports_forced_tool_choice: bool = True
    raw_predict: bool = False
    """Name the model in the path and the version in the body, as Vertex AI wants."""

    @classmethod
    def legacy(cls, **flags: Any) -> Self:
        """For models before Claude 4.6, which think within a token budget."""
        return cls(adaptive_thinking=False, **flags)

    @classmethod
    def for_model(cls, model_id: str, **flags: Any) -> Self:
        """The flags that a Claude id implies. An id with no version is taken as a new model."""
        return cls(**claude.messages_flags(model_id) | flags)


class OpenAiCompat(Struct, kw_only=True, tag="openai", repr_omit_defaults=True):
    """Flags for Chat Completions and Responses. The defaults send what any server accepts."""

    supports_developer_role: bool = False
    """Send the system prompt with the role `developer`."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    supports_usage_in_streaming: bool = True
    """Ask for token counts with `stream_options`."""
    supports_store: bool = False
    """Send `store: false`."""
    supports_prompt_cache_key: bool = False
    supports_prompt_cache_options: bool = False
    """With `cache=False`, tell the server not to write to its cache, which it would bill."""
    supports_cache_control: bool = False
    """Mark cache points as Anthropic does, for gateways that pass them on."""
    supports_json_schema: bool = False
    """Typed output uses `response_format`. Otherwise the schema goes in the system prompt."""
    json_schema_with_tools: bool = True
    """False where `response_format` is refused beside tools, or keeps them from being called."""
    hides_json_schema: bool = False
    """The server enforces a schema unseen, so one with descriptions goes in the prompt too."""
    supports_forced_tool_choice: bool = True
    supports_tool_choice_none: bool = True
    """False leaves the tools out of a request that may not call them."""
    seed_field: Literal["seed", "random_seed"] = "seed"
    supports_reasoning_effort: bool = False
    """Send the thinking level as `reasoning_effort`."""
    min_reasoning_effort: Literal["low", "medium", "high"] = "low"
    max_reasoning_effort: Effort = "high"
    skipped_efforts: tuple[str, ...] = ()
    """Levels that the model does not have. They are sent as `high`."""
    thinking_switch: Literal["thinking", "enable_thinking", "reasoning"] | None = None
    """The request field that turns thinking on, where `reasoning_effort` does not."""
    forces_tools_while_thinking: bool = True
    replays_reasoning_content: bool = False
    """Send the model's thinking back as plain text (`reasoning_content` on Chat Completions)."""
    thinking_in_content: Literal["tags", "chunks"] | None = None
    """Send thinking back inside `content`: between `<think>` tags, or as Mistral's chunks."""
    inline_think_tags: bool = False
    """A reply holds thinking up to `</think>`, whether or not it opens with `<think>`."""
    requires_assistant_after_tool_result: bool = False
    """Put a short assistant message between a tool result and a user message."""
    requires_tool_result_name: bool = False
    call_id_pattern: str = r".{1,40}"
    """Call ids from other models that do not match are mapped to ones that do."""
    encrypted_reasoning: bool = True
    """Responses: ask for reasoning in encrypted form, so that it can be sent back."""
    reasoning_summary: bool = True
    """Responses: ask for a summary of the reasoning, which is all that can be shown of it."""
    instructions_as_message: bool = False
    """Responses: send the system prompt as a first `developer` message, where it is cached."""


class GoogleCompat(Struct, kw_only=True, tag="google", repr_omit_defaults=True):
    """Flags for Gemini and Vertex. None leaves the choice to the model's id."""

    thinking_level: bool | None = None
    """True sends `thinkingLevel`, False `thinkingBudget`."""
    results_in_own_turn: bool | None = None
    """Keep the user's words out of the turn that holds tool results. None: only on Vertex."""


Compat: TypeAlias = AnthropicCompat | OpenAiCompat | GoogleCompat

if TYPE_CHECKING:

    class AllFlags(AnthropicCompat, OpenAiCompat, GoogleCompat):
        """The flags of every protocol."""

    class CompatField:
        """How a type checker sees `ModelConfig.compat`, whose class depends on the model.

        It takes any `Compat`. Any known flag can be read or set on it, and a misspelt one cannot.
        """

        def __get__(self, model: object, owner: object = None) -> AllFlags | Any: ...
        def __set__(self, model: object, flags: Compat | None) -> None: ...

else:
    CompatField = Compat | None

COMPAT_KINDS: dict[str, type[Compat]] = {
    ApiProtocol.ANTHROPIC_MESSAGES: AnthropicCompat,
    ApiProtocol.BEDROCK_CONVERSE_STREAM: AnthropicCompat,
    ApiProtocol.OPENAI_COMPLETIONS: OpenAiCompat,
    ApiProtocol.OPENAI_RESPONSES: OpenAiCompat,
    ApiProtocol.AZURE_OPENAI_RESPONSES: OpenAiCompat,
    ApiProtocol.GOOGLE_GENERATIVE_AI: GoogleCompat,
    ApiProtocol.GOOGLE_VERTEX: GoogleCompat,
}
