"""Imports an optional dependency, or says how to install it."""

import importlib
from typing import Any

from yoagent.errors import ConfigError


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise a `ConfigError` that says to install the `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"This needs the `{extra}` extra ({error}). "
            f'Run `pip install ".[{extra}]"` in a clone of yoagent, '
            f'or `pip install "yoagent[{extra}] @ git+URL"` with the URL of its repository.'
        ) from error
