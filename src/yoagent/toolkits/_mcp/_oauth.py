"""`McpOAuth`: how an application logs in to MCP servers. It is plain settings, with no SDK."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from yoagent import ConfigError

if TYPE_CHECKING:
    from mcp.client.oauth import GrantContext, OAuthStore


@dataclass(frozen=True, kw_only=True, repr=False)
class McpOAuth:
    """OAuth for MCP servers. One may serve many, and each server gets tokens of its own."""

    on_login: Callable[[str], object] | None = None
    """Shows the user the login address, sync or async. With none, only stored tokens are used.

    If `redirect_uri` is not on loopback, it returns the address that the browser came back to.
    """
    store: "OAuthStore | str | os.PathLike[str] | None" = None
    """Where tokens are kept: a private folder, or the SDK's `OAuthStore`. By default, in memory."""
    user: str = "local"
    """Whose tokens these are, in a store that several people share."""
    scopes: Sequence[str] | None = None
    """What to ask for at first. By default, what the server suggests."""
    redirect_uri: str | None = None
    """Where the browser goes after the login. By default, a free port on loopback."""
    login_timeout: float = 300.0
    """Seconds for the user to log in."""
    login_hint: Callable[[str, Sequence[str]], str] | None = None
    """Words the fix in the error for a missing login, from the server's name and wanted scopes."""
    client_name: str = "yoagent"
    """What the login page calls the application, when it registers itself."""
    client_metadata_url: str | None = None
    """The application's Client ID Metadata Document, for servers that take one."""
    client_id: str | None = None
    """A client that was registered beforehand."""
    client_secret: str | None = None
    client_assertion: Callable[[str], Awaitable[str]] | None = None
    """Signs a JWT for the given audience, in place of a secret."""
    issuer: str | None = None
    """The only authorization server to use. By default, the one that the MCP server names."""
    grant: (
        Literal["authorization_code", "client_credentials"]
        | Callable[["GrantContext"], Awaitable[Mapping[str, str]]]
    ) = "authorization_code"
    """All but the first need no user. A function gives the fields of the token request."""

    def __post_init__(self) -> None:
        has_proof = self.client_secret or self.client_assertion
        if not callable(self.grant) and self.grant not in _GRANTS:
            raise ConfigError(f"grant is {' or '.join(_GRANTS)}, or a function.")
        if has_proof and not self.client_id:
            raise ConfigError("client_secret and client_assertion need a client_id.")
        if self.grant == "client_credentials" and not has_proof:
            raise ConfigError("client_credentials needs a client_id and a client_secret.")
        if isinstance(self.scopes, str):
            raise ConfigError(f"scopes is a list, such as {self.scopes.split()}.")
        if not self.login_timeout > 0:
            raise ConfigError(f"login_timeout is {self.login_timeout}. Give seconds above 0.")


_GRANTS = ("authorization_code", "client_credentials")
