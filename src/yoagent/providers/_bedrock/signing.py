"""Signs a request with whatever AWS's credential chain finds. botocore is imported on use."""

import functools
import os
import re
import time
from typing import Any
from urllib.parse import urlsplit

from yoagent._support.extras import require
from yoagent._support.http import origin_of
from yoagent.errors import AuthError, ConfigError, NetworkError, YoagentError
from yoagent.providers._platform import require_ambient_credentials
from yoagent.providers._tokens import TokenCache
from yoagent.transport import Request

_REGION_IN_HOST = r"(?:^|\.)bedrock-runtime(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\."
_TRUSTED_FOR = 180  # seconds. Less the margin of `TokenCache`, the chain is asked once a minute.
_NOTHING_FOUND = (
    "No credentials for bedrock. Set AWS_BEARER_TOKEN_BEDROCK or pass `api_key`; or, with the "
    "`aws` extra, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
)


async def sign(request: Request, region: str | None = None) -> None:
    """Add the headers of Signature Version 4. A region in the host's name beats `region`."""
    require_ambient_credentials("bedrock", "a Bedrock API key")
    host = urlsplit(origin_of(request.url)).hostname or ""
    settings = frozenset((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_")
    keys, default_region = await _chain_for(settings).get()
    in_host = re.search(_REGION_IN_HOST, host)
    region = in_host[1] if in_host else region or default_region
    if not region:
        raise ConfigError(f"Signing needs a region, and {host} names none. Set AWS_REGION.")

    headers = request.headers
    headers["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    if keys.token:
        headers["x-amz-security-token"] = keys.token
    # Other headers are left unsigned, because a gateway may consume them.
    signed = {k: v for k, v in headers.items() if k in ("content-type", "host") or "x-amz" in k}
    unsigned = require("botocore.awsrequest", "aws").AWSRequest(
        request.method, request.url, signed, request.body
    )
    unsigned.context["timestamp"] = headers["x-amz-date"]
    # Step by step, because `add_auth` writes the session token to the debug log.
    signer = require("botocore.auth", "aws").SigV4Auth(keys, "bedrock", region)
    text = signer.string_to_sign(unsigned, signer.canonical_request(unsigned))
    covered = signer.headers_to_sign(unsigned)
    headers["host"] = covered["host"]
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(unsigned)}, "
        f"SignedHeaders={signer.signed_headers(covered)}, "
        f"Signature={signer.signature(text, unsigned)}"
    )


@functools.lru_cache(maxsize=1)
def _chain_for(settings: frozenset[tuple[str, str]]) -> TokenCache[tuple[Any, str]]:
    """All agents share one chain, for as long as the AWS variables stay the same."""
    return TokenCache(_Chain().fetch)


class _Chain:
    """AWS's credential chain. It blocks: it reads files, runs programs and asks servers."""

    def __init__(self) -> None:
        self._renewable: Any = None
        self._region = ""

    def fetch(self) -> tuple[tuple[Any, str], float]:
        try:
            sessions = require("botocore.session", "aws")
        except ConfigError as error:
            raise ConfigError(f"{_NOTHING_FOUND} {error}") from None
        try:
            # Fixed keys are looked up afresh, because other programs rewrite their file.
            credentials = self._renewable or self._look_up(sessions.Session())
            keys = credentials and credentials.get_frozen_credentials()
        except Exception as error:
            self._renewable = None
            raise _explained(error) from None
        if not keys:
            raise ConfigError(_NOTHING_FOUND)
        # Stripped, because a .env file saved with CRLF leaves a carriage return behind.
        keys = keys._make(part and part.strip() for part in keys)
        ends_soon = self._renewable and self._renewable.refresh_needed(_TRUSTED_FOR)
        return (keys, self._region), time.time() + (0 if ends_soon else _TRUSTED_FOR)

    def _look_up(self, session: Any) -> Any:
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        self._region = (region or "").strip()
        credentials = session.get_credentials()
        if hasattr(credentials, "refresh_needed"):
            self._renewable = credentials
        return credentials


def _explained(error: Exception) -> YoagentError:
    exceptions = require("botocore.exceptions", "aws")
    message = f"The AWS credentials could not be loaded: {error}"
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return NetworkError(message)
    refused = (exceptions.ClientError, exceptions.SSOError, exceptions.TokenRetrievalError)
    return AuthError(message) if isinstance(error, refused) else ConfigError(message)
