"""One server in a file of servers. What cannot be applied is refused or warned of."""

import dataclasses
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from yoagent import ConfigError
from yoagent._support.secrets import may_be_secret
from yoagent.toolkits._mcp._confinement import sandbox_for
from yoagent.toolkits._mcp._endpoints import Address, Command
from yoagent.toolkits._mcp._oauth import McpOAuth
from yoagent.toolkits._mcp._variables import filled

_LOCAL = ("", "stdio", "local")
_USES_SSE = {"": None, "remote": None, "sse": True, "http": False, "streamablehttp": False}
# Keys that are read elsewhere, that only describe, or that relax another app's approvals.
_HARMLESS = re.compile(
    r"tools?$|approv|^(disabled|enabled|isActive|alwaysAllow|trust|name|title|description|icons?"
    r"|version|gallery|source|dev|[$_/].*)$",
    re.IGNORECASE,
)
_SCRIPT_OPTION = re.compile(r"-l?c|/c|-command", re.IGNORECASE)
_LONGEST_IN_SECONDS = 999  # apps differ in the unit, and nobody allows under a second

_Scalar = str | int | float | bool


class _OAuthFields(msgspec.Struct, rename="camel"):
    enabled: bool = True
    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    scopes: list[str] | str | None = None
    redirect_uri: str | None = None
    callback_port: int | None = None  # Claude Code
    grant_type: str | None = None


class _Fields(msgspec.Struct, rename="camel"):
    type: str | None = None
    transport_type: str | None = None  # Cline
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    cwd: str | None = None
    sandbox_enabled: bool | str = False  # VS Code
    sandbox: Any = None
    url: str | None = None
    server_url: str | None = None  # Windsurf
    http_url: str | None = None  # Gemini CLI
    headers: dict[str, _Scalar | None] | None = None
    oauth: _OAuthFields | bool | None = None
    timeout: float | None = None
    tool_timeout: float | None = None
    required: bool = False


class Entry:
    """Reading it raises `ConfigError`. `warn` is told of each key that has no effect."""

    def __init__(
        self, given: Any, workspace: Path, shared_sandbox: Any, warn: Callable[[str], None]
    ) -> None:
        try:
            self._fields = msgspec.convert(given, _Fields, strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{error}.") from None
        self._workspace, self._warn = workspace, warn
        self._sandbox_rules = self._fields.sandbox or shared_sandbox
        self.is_required = self._fields.required
        unknown = _unknown_keys(given, _Fields)
        unknown += [f"oauth.{key}" for key in _unknown_keys(given.get("oauth"), _OAuthFields)]
        for key in unknown:
            warn(f"`{key}` is not supported, and is ignored.")

    @property
    def timeout(self) -> float | None:
        """In seconds, if it gives one."""
        given = self._fields.tool_timeout or self._fields.timeout
        return given / 1000 if given and given > _LONGEST_IN_SECONDS else given

    def endpoint(self) -> Command | Address:
        fields = self._fields
        named = fields.type or fields.transport_type or ""
        kind = re.sub("[-_ ]", "", named).lower()
        url = fields.url or fields.server_url or fields.http_url
        if kind not in _LOCAL and kind not in _USES_SSE:
            raise ConfigError(f"the type {named!r} is unknown. Use stdio, http or sse.")
        if fields.command and kind in _LOCAL:
            return self._command(fields.command)
        if url and kind in _USES_SSE:
            headers = self._texts("headers", fields.headers)
            return Address(self._text("url", url), headers, sse=_USES_SSE[kind])
        raise ConfigError("it needs a `command` for the type stdio, or a `url` for http and sse.")

    def oauth(self, usual: McpOAuth | None) -> McpOAuth | None:
        """`usual` with this server's own settings, unless a header already holds its key."""
        own = self._fields.oauth
        if own is None:
            return None if any(map(may_be_secret, self._fields.headers or ())) else usual
        own = _OAuthFields(enabled=own) if isinstance(own, bool) else own
        if not own.enabled:
            return None
        local = f"http://localhost:{own.callback_port}/callback" if own.callback_port else None
        texts = {
            "client_id": own.client_id,
            "client_secret": own.client_secret,
            "issuer": own.issuer,
            "redirect_uri": own.redirect_uri or local,
            "grant": own.grant_type,
        }
        changes: dict[str, Any] = self._texts("oauth", texts)
        if own.scopes:
            changes["scopes"] = own.scopes.split() if isinstance(own.scopes, str) else own.scopes
        return dataclasses.replace(usual or McpOAuth(), **changes)

    def _command(self, program: str) -> Command:
        fields = self._fields
        sandbox = None
        if fields.sandbox_enabled not in (False, "false"):
            sandbox = sandbox_for(self._sandbox_rules, self._path)
        words, is_script = [], False
        for word in fields.args or ():
            words.append(self._text("args", word, is_script=is_script))
            is_script = bool(_SCRIPT_OPTION.fullmatch(words[-1]))
        return Command(
            os.path.expanduser(self._text("command", program)),
            words,
            env=self._texts("env", fields.env),
            cwd=os.path.expanduser(self._text("cwd", fields.cwd)) if fields.cwd else None,
            sandbox=sandbox,
        )

    def _path(self, text: str) -> Path:
        return self._workspace / os.path.expanduser(self._text("sandbox", text))

    def _text(self, key: str, value: _Scalar, *, is_script: bool = False) -> str:
        """In a script, `$NAME` is the shell's own. Filling it in would turn a value into code."""
        if not isinstance(value, str):
            return json.dumps(value)

        def on_unset() -> None:
            self._warn(f"`{key}` has a $NAME that is no set variable. It is passed as text.")

        return filled(value, self._workspace, None if is_script else on_unset)

    def _texts(self, key: str, values: Any) -> dict[str, str]:
        given = {name: value for name, value in (values or {}).items() if value is not None}
        return {name: self._text(f"{key}.{name}", value) for name, value in given.items()}


def _unknown_keys(given: Any, known: type[msgspec.Struct]) -> list[str]:
    keys = [key for key, value in given.items() if value] if isinstance(given, dict) else []
    names = {field.encode_name for field in msgspec.structs.fields(known)}
    return [key for key in keys if key not in names and not _HARMLESS.search(key)]
