"""Google's application default credentials, through google-auth."""

import functools
import math
import os
from datetime import UTC

from yoagent._support.extras import require
from yoagent.errors import AuthError, ConfigError, NetworkError, RateLimitedError
from yoagent.providers._platform import require_ambient_credentials
from yoagent.providers._tokens import TokenCache

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT", "CLOUDSDK_CONFIG")
_ADVICE = (
    "Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS "
    "to a credentials file, or pass an access token as `api_key`."
)


async def default_headers() -> dict[str, str]:
    """The bearer token, and the quota project if the credentials name one."""
    require_ambient_credentials("vertex", "an access token")
    return await _shared(*map(os.environ.get, _VARIABLES)).get()


# One token serves every agent. The variables are arguments only so that a change is noticed.
@functools.lru_cache(maxsize=8)
def _shared(*_variables: str | None) -> TokenCache[dict[str, str]]:
    return TokenCache(_fetch)


def _fetch() -> tuple[dict[str, str], float]:
    auth = require("google.auth", "google")
    errors = require("google.auth.exceptions", "google")
    transport = require("google.auth.transport.requests", "google")
    # Only an error's first argument is shown: the others can hold the token server's whole reply.
    try:
        credentials, _ = auth.default(scopes=[_SCOPE])
        credentials.refresh(transport.Request())
    except errors.DefaultCredentialsError as error:
        raise ConfigError(f"No usable credentials for vertex: {error.args[0]} {_ADVICE}") from None
    except (OSError, AttributeError) as error:  # an unreadable file, or JSON that is no object
        raise ConfigError(f"Cannot read the credentials for vertex: {error}. {_ADVICE}") from None
    except errors.TransportError as error:
        raise NetworkError(f"Could not reach Google's token server: {error.args[0]}") from None
    except errors.GoogleAuthError as error:
        if error.retryable:
            raise RateLimitedError(f"Google's token server failed: {error.args[0]}") from None
        raise AuthError(f"Google gave no access token ({error.args[0]}). {_ADVICE}") from None
    headers = {"authorization": f"Bearer {credentials.token}"}
    if credentials.quota_project_id:
        headers["x-goog-user-project"] = credentials.quota_project_id
    expiry = credentials.expiry  # in UTC, with no zone
    return headers, expiry.replace(tzinfo=UTC).timestamp() if expiry else math.inf
