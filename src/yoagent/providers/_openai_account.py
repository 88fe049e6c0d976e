"""The organisation and project that OpenAI bills, from the variables that its SDK reads."""

import os

from yoagent.errors import ConfigError
from yoagent.models import ModelConfig
from yoagent.transport import Request

_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


def add_account_headers(model: ModelConfig, request: Request) -> None:
    if model.provider != "openai":
        return
    for variable, header in _HEADERS.items():
        if value := os.environ.get(variable, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"{variable} holds a line break or another odd character.")
            request.headers.setdefault(header, value)
