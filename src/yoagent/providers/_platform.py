"""Where credentials can come from on this platform."""

from yoagent._support import platforms
from yoagent.errors import ConfigError


def require_ambient_credentials(provider: str, key: str = "it") -> None:
    """Raise where no shell, file or cloud sign-in can stand in for `api_key`."""
    if platforms.is_webassembly():
        raise ConfigError(
            f"No API key for {provider}. Pass {key} as `api_key`: "
            "WebAssembly has no shell variables or cloud sign-in to take one from."
        )
