"""A tool for each operation of an OpenAPI 3 or Swagger 2 spec."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, TypedDict, Unpack

from yoagent import ConfigError, Tool
from yoagent._support.http import origin_of
from yoagent.toolkits._bounded_schema import MAX_SCHEMA_BYTES, SMALLEST_BOUND, bounded
from yoagent.toolkits._imported import legal_names
from yoagent.toolkits._openapi._auth import Auth, AuthOption
from yoagent.toolkits._openapi._call import Call, Client
from yoagent.toolkits._openapi._documents import needed_documents
from yoagent.toolkits._openapi._listing import (
    Entry,
    Names,
    entries_of,
    logger,
    selected,
    warn_skipped,
)
from yoagent.toolkits._openapi._loading import Source, fetch_spec, read_spec
from yoagent.toolkits._openapi._operation import Operation
from yoagent.toolkits._openapi._schemas import Schemas
from yoagent.toolkits._openapi._servers import Recipients, server_url
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.transport import Transport, default_transport

_TIMEOUT = 30.0
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")


def openapi_tools(
    spec: Source | Spec,
    *,
    base_url: str | None = None,
    server_variables: Mapping[str, str] | None = None,
    auth: AuthOption = None,
    credential_hosts: str | Collection[str] = (),
    token_url: str | None = None,
    custom_headers: Mapping[str, str] | None = None,
    operation_ids: Names = None,
    tags: Names = None,
    path_prefix: Names = None,
    methods: Names = None,
    name_prefix: str | None = None,
    timeout: float = _TIMEOUT,
    max_response_bytes: int = 65_536,
    max_schema_bytes: int = MAX_SCHEMA_BYTES,
    external_refs: bool = False,
    transport: Transport | None = None,
) -> list[Tool]:
    """A tool for each operation of `spec`: a path, JSON or YAML text, or a dict.

    `auth` maps the names of security schemes to a token, a key, `user:password` or
    `client_id:client_secret`. Credentials go to the API's own origin and to `credential_hosts`.
    An operation must pass every filter that is given. One that cannot be used is skipped, with
    a warning on the `yoagent` logger.
    """
    if not (timeout > 0 and max_response_bytes > 0):
        raise ConfigError("timeout and max_response_bytes must be above zero.")
    if max_schema_bytes < SMALLEST_BOUND:
        raise ConfigError(f"max_schema_bytes must be at least {SMALLEST_BOUND}.")
    choice = _Choice(name_prefix, operation_ids, tags, path_prefix, methods)
    if not isinstance(spec, Spec):
        spec = read_spec(spec, choice.needs if external_refs else None)
    entries = list(entries_of(spec))
    if not entries:
        logger.warning("%s has no operations.", spec.name)
        return []
    variables = server_variables or {}
    if base_url:
        origin_of(base_url)
    home = _home(spec, entries, base_url, variables)
    transport = transport or default_transport()
    recipients = Recipients(home, credential_hosts, base_url)
    keys = Auth(
        spec,
        auth,
        custom_headers or {},
        base_url=home,
        token_url=token_url,
        recipients=recipients,
        transport=transport,
    )
    client = Client(transport, keys.secrets, timeout, max_response_bytes)
    schemas = Schemas(spec)
    security = spec.root.get("security") or None
    if security is None and any(entry.node.get("security") for entry in entries):
        security = []

    tools = []
    for name, entry in choice.of(entries).items():
        method, path, node = entry
        try:
            node = spec.operation(node)
            operation = Operation(spec, schemas, path, node, keys.filled)
            has_own = node["servers"] and not base_url
            server = server_url(node["servers"], home, variables) if has_own else home
        except (Unusable, RecursionError) as error:
            warn_skipped(f"{method} {path} ({entry.id})", error)
            continue
        credentials = keys.credentials_for(node.get("security", security), operation.hidden)
        if has_own and credentials and (objection := recipients.objection(server)):
            logger.warning("%s gets no credentials: %s.", name, objection)
            credentials = []
        call = Call(client, method, server, operation, credentials)
        is_safe = method in _SAFE_METHODS
        schema = bounded(operation.schema, max_schema_bytes)
        tools.append(Tool(name, entry.description, schema, call, read_only=is_safe))
    return tools


class _Options(TypedDict, total=False):
    base_url: str | None
    server_variables: Mapping[str, str] | None
    auth: AuthOption
    credential_hosts: str | Collection[str]
    token_url: str | None
    custom_headers: Mapping[str, str] | None
    operation_ids: Names
    tags: Names
    path_prefix: Names
    methods: Names
    name_prefix: str | None
    timeout: float
    max_response_bytes: int
    max_schema_bytes: int
    external_refs: bool
    transport: Transport | None


async def openapi_tools_from_url(
    url: str, *, spec_headers: Mapping[str, str] | None = None, **options: Unpack[_Options]
) -> list[Tool]:
    """`openapi_tools` for the spec at `url`, against which relative servers are read.

    The spec's host may not be the API's, so it is sent `spec_headers` and no other credential.
    """
    choice = _Choice(
        options.get("name_prefix"),
        options.get("operation_ids"),
        options.get("tags"),
        options.get("path_prefix"),
        options.get("methods"),
    )
    spec = await fetch_spec(
        url,
        spec_headers or {},
        options.get("transport") or default_transport(),
        options.get("timeout", _TIMEOUT),
        choice.needs if options.get("external_refs") else None,
    )
    return openapi_tools(spec, **options)


class _Choice(NamedTuple):
    """Which operations become tools, and under which names."""

    name_prefix: str | None
    operation_ids: Names
    tags: Names
    path_prefix: Names
    methods: Names

    def of(self, entries: list[Entry]) -> dict[str, Entry]:
        named = dict(zip(_names(entries, self.name_prefix), entries, strict=True))
        return selected(named, self.operation_ids, self.tags, self.path_prefix, self.methods)

    def needs(self, spec: Spec) -> Iterator[str]:
        return needed_documents(spec, lambda entries: self.of(entries).values())


def _names(entries: list[Entry], prefix: str | None) -> list[str]:
    """Operations that share an id are told apart by method and path, not by their order."""
    ids = [entry.id for entry in entries]
    uses = Counter(ids)
    pairs = zip(ids, entries, strict=True)
    return legal_names(
        [i if uses[i] == 1 else f"{i} {e.method} {e.path}" for i, e in pairs], prefix
    )


def _home(
    spec: Spec, entries: list[Entry], base_url: str | None, variables: Mapping[str, str]
) -> str:
    """The API's own address."""
    servers = base_url or spec.root.get("servers") or entries[0].node["servers"]
    try:
        return server_url(servers, spec.address, variables)
    except Unusable as error:
        raise ConfigError(f"{spec.name} cannot be called: {error}. Pass base_url.") from None
