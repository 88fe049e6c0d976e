"""Where each provider's key is looked for. No variable is shared between vendors."""

import os

from yoagent.models._addresses import check_key_is_for
from yoagent.models._enums import ApiProtocol
from yoagent.models._fields import Fields

KEY_VARIABLES: dict[str, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "azure": ("AZURE_OPENAI_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "cerebras": ("CEREBRAS_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "groq": ("GROQ_API_KEY",),
    "meta": ("META_API_KEY", "MODEL_API_KEY"),
    "minimax": ("MINIMAX_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "opencode-go": ("OPENCODE_API_KEY",),
    "opencode-zen": ("OPENCODE_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "qwen": ("DASHSCOPE_API_KEY",),
    "xai": ("XAI_API_KEY",),
    "zai": ("ZAI_API_KEY",),
}


def resolve_api_key(provider: str, api_key: str | None = None) -> str | None:
    """`api_key` if one is given, else the key in the provider's variable, else None."""
    if api_key is not None:
        return api_key
    # Stripped, because a .env file saved with CRLF leaves a carriage return behind.
    found = (os.environ.get(name, "").strip() for name in KEY_VARIABLES.get(provider, ()))
    return next(filter(None, found), None)


def key_for_model(model: Fields, api_key: str | None) -> str | None:
    """The key for a request. Raises if the environment's is a gateway's, and would bypass it."""
    if api_key is not None:
        return api_key
    is_foundry = model.provider == "azure" and model.api is ApiProtocol.ANTHROPIC_MESSAGES
    if is_foundry and (own := os.environ.get("ANTHROPIC_FOUNDRY_API_KEY", "").strip()):
        return own
    if key := resolve_api_key(model.provider):
        check_key_is_for(model.provider, model.base_url)
    return key
