"""The client that the MCP conformance suite runs: an application that uses only public names.

The suite appends the server's URL to the command. The scenario's credentials, if it has any,
are in a variable, and this sets `McpOAuth` up from them as an application would from its own.
"""

import asyncio
import json
import os
import sys
import time

import httpx2
import jwt
from mcp.client.oauth import jwt_bearer

from yoagent.toolkits import McpOAuth, McpServer

GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# The suite's servers know this address by heart. Nobody fetches it.
METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json"


async def be_the_browser(address):
    """The suite's login page redirects at once, to our callback."""
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(address)


async def sign(audience):
    client, now = GIVEN["client_id"], int(time.time())
    claims = {"iss": client, "sub": client, "aud": audience, "iat": now, "exp": now + 60}
    claims["jti"] = os.urandom(8).hex()
    return jwt.encode(claims, GIVEN["private_key_pem"], GIVEN["signing_algorithm"])


async def exchange_identity(request):
    """Trades the user's ID token at the company's identity provider for an assertion."""
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "subject_token": GIVEN["idp_id_token"],
        "client_id": GIVEN["idp_client_id"],
        "audience": request.issuer,
        "resource": request.resource,
    }
    async with httpx2.AsyncClient(trust_env=False) as client:
        return (await client.post(GIVEN["idp_token_endpoint"], data=form)).json()["access_token"]


def grant():
    if "idp_id_token" in GIVEN:
        return jwt_bearer(exchange_identity)
    is_service = "client-credentials" in GIVEN.get("name", "")
    return "client_credentials" if is_service else "authorization_code"


async def main(url):
    oauth = McpOAuth(
        on_login=be_the_browser,
        redirect_uri="http://127.0.0.1:0/callback",
        client_metadata_url=METADATA_DOCUMENT,
        client_id=GIVEN.get("client_id"),
        client_secret=GIVEN.get("client_secret"),
        client_assertion=sign if "private_key_pem" in GIVEN else None,
        grant=grant(),
    )
    async with McpServer.http(url, oauth=oauth, on_elicit=lambda question: {}) as server:
        for tool in await server.tools():
            print(await tool.run(dict.fromkeys(tool.parameters.get("required", ()), 1)))


asyncio.run(main(sys.argv[-1]))
