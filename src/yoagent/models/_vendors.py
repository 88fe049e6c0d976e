"""Where each vendor's server is, and its default limits. What it accepts is in `_quirks`."""

from msgspec import Struct

from yoagent.models._enums import ApiProtocol


class Vendor(Struct, frozen=True, kw_only=True):
    """A vendor's address, protocol and the limits of a model that we know nothing about."""

    base_url: str = ""
    default_model: str = ""
    api: ApiProtocol = ApiProtocol.OPENAI_COMPLETIONS
    context_window: int = 128_000
    max_tokens: int | None = 4_096
    pdf_input: bool = False
    provider: str | None = None
    """Whose key it takes, if not its own."""
    resells: tuple[str, ...] = ()
    """The makers whose list prices it charges, where the catalog has none of its own."""
    has_makers_limits: bool = True
    """False for a host that chooses the window of an open model."""


ANY_SERVER = Vendor()

MAKERS = (
    *("anthropic", "openai", "google", "xai", "deepseek"),
    *("zai", "minimax", "meta", "mistral", "qwen"),  # the last two also serve others' models
)
"""The providers whose limits for a model hold wherever it is served."""

VENDORS: dict[str, Vendor] = {
    "anthropic": Vendor(
        base_url="https://api.anthropic.com/v1",
        default_model="claude-sonnet-5",
        api=ApiProtocol.ANTHROPIC_MESSAGES,
        context_window=200_000,
        max_tokens=16_000,
        pdf_input=True,
    ),
    "openai": Vendor(
        base_url="https://api.openai.com/v1",
        default_model="gpt-6.1-sol",
        pdf_input=True,
    ),
    "openai-responses": Vendor(
        base_url="https://api.openai.com/v1",
        provider="openai",
        api=ApiProtocol.OPENAI_RESPONSES,
        max_tokens=16_000,
        pdf_input=True,
    ),
    "google": Vendor(
        base_url="https://generativelanguage.googleapis.com",
        default_model="gemini-3.8-flash",
        api=ApiProtocol.GOOGLE_GENERATIVE_AI,
        context_window=1_000_000,
        max_tokens=8_192,
        pdf_input=True,
    ),
    "xai": Vendor(
        base_url="https://api.x.ai/v1",
        default_model="grok-4.7",
        context_window=131_072,
    ),
    "groq": Vendor(
        base_url="https://api.groq.com/openai/v1",
        default_model="openai/gpt-oss-120b",
        has_makers_limits=False,
    ),
    "cerebras": Vendor(
        base_url="https://api.cerebras.ai/v1",
        default_model="gpt-oss-120b",
        has_makers_limits=False,
    ),
    "deepseek": Vendor(
        base_url="https://api.deepseek.com",
        default_model="deepseek-flash",
        context_window=1_000_000,
    ),
    "mistral": Vendor(
        base_url="https://api.mistral.ai/v1",
        default_model="mistral-large-4",
    ),
    "minimax": Vendor(
        base_url="https://api.minimax.io/v1",
        default_model="MiniMax-M2",
        context_window=204_800,
    ),
    "zai": Vendor(
        base_url="https://api.z.ai/api/paas/v4",
        default_model="glm-5.3",
    ),
    "qwen": Vendor(
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        default_model="qwen3.8-max",
    ),
    "meta": Vendor(
        base_url="https://api.meta.ai/v1",
        default_model="muse-spark-1.3",
        context_window=1_048_576,
    ),
    "openrouter": Vendor(
        base_url="https://openrouter.ai/api/v1",
        default_model="anthropic/claude-sonnet-5",
        max_tokens=None,
    ),
    "opencode-zen": Vendor(
        base_url="https://opencode.ai/zen/v1",
        default_model="claude-sonnet-5",
        max_tokens=16_000,
        resells=("anthropic",),  # it sells at cost, which for other makers is not the list price
    ),
    "opencode-go": Vendor(
        base_url="https://opencode.ai/zen/go/v1",
        default_model="glm-5.3",
        max_tokens=16_000,
    ),
    "azure": Vendor(
        default_model="gpt-5.5",
        api=ApiProtocol.AZURE_OPENAI_RESPONSES,
        max_tokens=16_000,
        pdf_input=True,
        resells=("openai", "anthropic"),
    ),
    "vertex": Vendor(
        default_model="gemini-3.8-flash",
        api=ApiProtocol.GOOGLE_VERTEX,
        context_window=1_000_000,
        max_tokens=8_192,
        pdf_input=True,
        resells=("google", "anthropic"),
    ),
    "bedrock": Vendor(
        default_model="global.anthropic.claude-sonnet-5",
        api=ApiProtocol.BEDROCK_CONVERSE_STREAM,
        max_tokens=None,  # each family has its own ceiling, and refuses more
        pdf_input=True,
    ),
    "ollama": Vendor(
        base_url="http://localhost:11434/v1",
        default_model="qwen3",
        max_tokens=None,
        has_makers_limits=False,
    ),
    "local": Vendor(
        base_url="http://127.0.0.1:8080/v1",
        default_model="default",
        max_tokens=None,
        pdf_input=True,  # it may be a gateway to anything
        has_makers_limits=False,
    ),
}
