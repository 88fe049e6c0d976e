"""An MCP server that wants OAuth, and its authorization server, as one handler for `Server`.

Its tools are `whoami`, which repeats the token as a careless server would, and `write`, which
needs the scope `write`.
"""

import base64
import hashlib
import itertools
import urllib.request
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.server import failure

SECRET = "client-secret-0123"


def visit(address):
    """What a browser does. The login page sends it straight on to the callback."""
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).close()


def as_json(body, status=200):
    return failure(status, body, content_type="application/json")


class OAuthServer:
    def __init__(self, server):
        self.server, self.origin, self.url = server, server.url, f"{server.url}/mcp"
        self.access, self.refresh, self.codes = {}, {}, {}
        self.grants, self.revoked = [], []
        self._numbers = itertools.count(1)
        server.otherwise = self

    def __call__(self, request):
        address = urlsplit(request.path)
        form = dict(parse_qsl(address.query or request.body.decode()))
        match address.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return as_json({"resource": self.url, "authorization_servers": [self.origin]})
            case "/.well-known/oauth-authorization-server":
                paths = {"authorization": "authorize", "registration": "register"}
                paths |= {"token": "token", "revocation": "revoke"}
                metadata = {f"{name}_endpoint": f"{self.origin}/{p}" for name, p in paths.items()}
                metadata["code_challenge_methods_supported"] = ["S256"]
                return as_json(metadata | {"issuer": self.origin})
            case "/register":
                return as_json(request.json | {"client_id": "registered"}, 201)
            case "/authorize":
                code = f"code-{next(self._numbers)}"
                self.codes[code] = form
                back = urlencode({"code": code, "state": form["state"]})
                return failure(302, b"", location=f"{form['redirect_uri']}?{back}")
            case "/token":
                basic = request.headers.get("authorization", "").removeprefix("Basic ")
                secret = base64.b64decode(basic).decode().partition(":")[2]
                return self._token({"client_secret": secret} | form)
            case "/revoke":
                self.revoked.append(form["token"])
                return as_json({})
            case "/mcp":
                return self._mcp(request)
        return failure(404, b"")

    def _token(self, form):
        self.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token":
            scope = self.refresh.pop(form["refresh_token"], None)
        elif form["grant_type"] == "client_credentials":
            scope = form.get("scope", "") if form.get("client_secret") == SECRET else None
        else:
            asked = self.codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            scope = asked.get("scope", "") if proof == asked["code_challenge"] else None
        if scope is None:
            return as_json({"error": "invalid_grant", "error_description": str(form)}, 400)
        number = next(self._numbers)
        access, refresh = f"hush-access-{number}", f"hush-refresh-{number}"
        self.access[access] = self.refresh[refresh] = scope
        return as_json({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})

    def _mcp(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.access:
            return failure(401, b"", www_authenticate='Bearer scope="read"')
        if request.method != "POST" or "id" not in request.json:
            return failure(202 if request.method == "POST" else 405, b"")
        message = request.json
        reply = {"error": {"code": -32601, "message": "Method not found"}}
        if message["method"] == "initialize":
            info = {"serverInfo": {"name": "guarded", "version": "1"}, "capabilities": {}}
            reply = {"result": {"protocolVersion": "2025-11-25", **info}}
        elif message["method"] == "tools/list":
            reply = {"result": {"tools": [{"name": "whoami"}, {"name": "write"}]}}
        elif message["method"] == "tools/call":
            if message["params"]["name"] == "write" and "write" not in self.access[token]:
                challenge = 'Bearer error="insufficient_scope", scope="write"'
                return failure(403, b"", www_authenticate=challenge)
            text = f"{token} may {self.access[token]}"
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        return as_json({"jsonrpc": "2.0", "id": message["id"], **reply})
