"""Vendors' address variables, each read as that vendor's SDK reads it."""

import os
from urllib.parse import SplitResult, urlsplit

from yoagent._support.http import normal_origin
from yoagent.errors import ConfigError
from yoagent.models._vendors import VENDORS

# The variable, and the path that the SDK puts between it and ours.
ADDRESS_VARIABLES: dict[str, tuple[str, str]] = {
    "anthropic": ("ANTHROPIC_BASE_URL", "/v1"),
    "openai": ("OPENAI_BASE_URL", ""),
    "google": ("GOOGLE_GEMINI_BASE_URL", ""),
    "groq": ("GROQ_BASE_URL", "/openai/v1"),
    "cerebras": ("CEREBRAS_BASE_URL", "/v1"),
    "ollama": ("OLLAMA_HOST", "/v1"),
}
_OLLAMA_PORT = 11434


def address_from_environment(provider: str) -> str | None:
    """The base URL that the provider's variable gives, or None if that is not set."""
    variable, path = ADDRESS_VARIABLES.get(provider, ("", ""))
    value = os.environ.get(variable, "").strip() if variable else ""
    if not value:
        return None
    url = _ollama_url(variable, value) if provider == "ollama" else checked_url(variable, value)
    return url._replace(path=url.path.rstrip("/").removesuffix(path) + path).geturl()


def checked_url(variable: str, value: str) -> SplitResult:
    """The URL in a variable. An error does not quote it: it may be a key in the wrong place."""
    try:
        url = urlsplit(value)
        is_url = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_url = False
    if not is_url or " " in value or not value.isprintable():
        raise ConfigError(f"{variable} must be a URL, such as https://host/path. Or unset it.")
    return url


def _ollama_url(variable: str, value: str) -> SplitResult:
    """Ollama also takes `host`, `host:port` and `:port`."""
    if "://" in value:
        return checked_url(variable, value)
    url = checked_url(variable, f"http://{'127.0.0.1' if value.startswith(':') else ''}{value}")
    return url if url.port else url._replace(netloc=f"{url.netloc.rstrip(':')}:{_OLLAMA_PORT}")


def check_key_is_for(provider: str, base_url: str) -> None:
    """Keep a gateway's key, which is in the vendor's variable, from the vendor's public API.

    A config has that address if it was saved or made before the variable was set.
    """
    if provider not in ADDRESS_VARIABLES:
        return
    public_host = _host_of(VENDORS[provider].base_url)
    if _host_of(base_url) != public_host:
        return
    gateway = address_from_environment(provider)
    if gateway and _host_of(gateway) != public_host:
        variable = ADDRESS_VARIABLES[provider][0]
        raise ConfigError(
            f"{variable} names another server, so the key in the environment is not sent to "
            f"{public_host}. Make the model after setting it, unset it, or pass `api_key`."
        )


def _host_of(url: str) -> str:
    """For comparing with a vendor's. It never raises, whatever a custom provider's address is."""
    return normal_origin(url).partition("://")[2].partition(":")[0].removesuffix(".")
