"""Where Azure serves Responses, and the Entra token that it takes in place of a key."""

import re
from urllib.parse import unquote, urlsplit

from yoagent._support.extras import require
from yoagent.errors import ConfigError
from yoagent.models import ModelConfig
from yoagent.providers._platform import require_ambient_credentials
from yoagent.providers._tokens import TokenCache

_SCOPE = "https://cognitiveservices.azure.com/.default"
_NO_KEY = "No API key for azure. Set AZURE_OPENAI_API_KEY, pass `api_key`, or sign in with Entra."
_PATH = re.compile(r"(.*?)(?:/openai(?:/v1(?:/responses)?|/responses|/deployments/([^/]+).*)?)?")


def locate(model: ModelConfig) -> tuple[str, str]:
    """The URL and the deployment, from any form of address that the portal shows."""
    try:
        base = urlsplit(model.base_url.strip())
    except ValueError:
        raise ConfigError("Azure's `base_url` is like https://NAME.openai.azure.com.") from None
    path, query = base.path.rstrip("/"), base.query.split("&")
    match = _PATH.fullmatch(path)
    assert match  # it fits any path
    if not (path.endswith("/openai/responses") and "api-version=" in base.query):
        path = f"{match[1]}/openai/v1/responses"
        query = [pair for pair in query if not pair.startswith("api-version=2")]  # v1 has no dates
    url = base._replace(path=path, query="&".join(query)).geturl()
    return url, unquote(match[2]) if match[2] else model.id


def _fetch_token() -> tuple[str, float]:
    require_ambient_credentials("azure")
    try:
        identity = require("azure.identity", "azure")
    except ConfigError as error:
        raise ConfigError(f"{_NO_KEY} {error}") from None
    try:
        with identity.DefaultAzureCredential() as credential:
            token = credential.get_token(_SCOPE)
    except (require("azure.core.exceptions", "azure").AzureError, ValueError) as error:
        raise ConfigError(f"{_NO_KEY} Entra gave no token: {error}") from error
    return token.token, token.expires_on


entra_token = TokenCache(_fetch_token)
"""The Entra token. The whole process shares it, as it does the sign-in."""
