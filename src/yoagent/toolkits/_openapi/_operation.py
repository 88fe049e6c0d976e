"""One operation: its arguments as the model sees them, and where each goes in a request."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from yoagent import ToolError
from yoagent._support import jsonio
from yoagent.toolkits._imported import Json, legal_properties
from yoagent.toolkits._openapi._bodies import Body, read_body
from yoagent.toolkits._openapi._http import CONTROL_CHARACTER, HEADER_NAME
from yoagent.toolkits._openapi._schemas import Needs, Schemas
from yoagent.toolkits._openapi._spec import Spec, Unusable
from yoagent.toolkits._openapi._styles import (
    Style,
    assignments,
    in_cookie,
    in_header,
    in_path,
    in_query,
)
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text, is_true

Slot = tuple[str, str]  # a location and a name, which for a header is in lower case

_DEFAULT_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_VARIABLE = re.compile(r"\{([^{}]+)\}")
_COLON_VARIABLE = re.compile(r"(?<=/):(\w+)")  # as Express writes it, and its users' specs
# OpenAPI says to ignore the first three. The rest would let a model reroute or reframe a request.
_RESERVED_HEADERS = frozenset(
    {"accept", "content-type", "authorization"}
    | {"host", "content-length", "transfer-encoding", "connection"}
)


class Draft(NamedTuple):
    """A request without its server and credentials."""

    path: str
    query: list[str]
    headers: dict[str, str]
    cookies: list[str]
    body: bytes


class _Parameter(NamedTuple):
    location: str
    name: str
    style: Style
    is_json: bool


class Operation:
    """`filled` are the slots that the caller's credentials and headers fill."""

    def __init__(
        self, spec: Spec, schemas: Schemas, path: str, node: Json, filled: Collection[Slot]
    ) -> None:
        # Authors add a fragment or a query to give one path several operations.
        self._template = "/" + path.strip().partition("#")[0].removeprefix("/")
        self._filled = filled
        declared = self._declared(spec, node)
        request_body = spec.resolve(node.get("requestBody"))
        for slot in [slot for slot in declared if slot[0] == "body"]:  # left over from Swagger 2
            request_body = declared.pop(slot)
            request_body = request_body | {"content": {"application/json": request_body}}
        self.hidden = [slot for slot in declared if slot in filled]
        shown = {slot: found for slot, found in declared.items() if slot not in filled}

        needs: Needs = {}
        properties: Json = {}
        self._required: list[str] = []
        self._parameters: dict[str, _Parameter] = {}
        self._query_strings: dict[str, Body] = {}
        for argument, (slot, found) in zip(_arguments(shown), shown.items(), strict=True):
            location = slot[0]
            if location == "path" or is_true(found.get("required")):
                self._required.append(argument)
            if location == "querystring" and (content := as_dict(found.get("content"))):
                self._query_strings[argument], schema = read_body(content, spec, schemas, needs)
                properties[argument] = _described(schema, found)
                continue
            if location not in _DEFAULT_STYLES:
                raise Unusable(f"its parameter {slot[1]!r} is `in: {location}`")
            media_type, media = next(iter(as_dict(found.get("content")).items()), ("", found))
            source = spec.resolve(media).get("schema", found)  # some put the type beside the name
            properties[argument] = _described(schemas.convert(source, needs), found)
            style = Style.of(found, _DEFAULT_STYLES[location])
            name = as_text(found["name"])
            self._parameters[argument] = _Parameter(location, name, style, "json" in media_type)

        self._body: Body | None = None
        self._body_argument = "_request_body" if "body" in properties else "body"
        if content := as_dict(request_body.get("content")):
            self._body, schema = read_body(content, spec, schemas, needs)
            properties[self._body_argument] = _described(schema, request_body)
            if is_true(request_body.get("required")):
                self._required.append(self._body_argument)

        self.schema: Json = {"type": "object", "properties": properties}
        if self._required:
            self.schema["required"] = list(self._required)
        self.schema["additionalProperties"] = False
        if needs:
            self.schema["$defs"] = schemas.definitions(needs)
        # Operations share converted parts. With a copy, editing one tool changes no other.
        self.schema = jsonio.to_plain(self.schema)

    def _declared(self, spec: Spec, node: Json) -> dict[Slot, Json]:
        parameters = [spec.resolve(parameter) for parameter in as_list(node.get("parameters"))]
        in_template = {as_text(p.get("name")) for p in parameters if p.get("in") == "path"}
        self._template = _COLON_VARIABLE.sub(
            lambda match: f"{{{match[1]}}}" if match[1] in in_template else match[0], self._template
        )
        variables = _VARIABLE.findall(self._template)
        declared = {("path", v): {"name": v, "schema": {"type": "string"}} for v in variables}
        for parameter in parameters:
            name, location = as_text(parameter.get("name")), as_text(parameter.get("in")).lower()
            location = location or ("path" if name in variables else "query")
            if not name and location != "body":
                raise Unusable("one of its parameters has no name")
            if location == "header":
                name = name.lower()
                if not HEADER_NAME.fullmatch(name):
                    raise Unusable(f"{name!r} cannot name a header")
                if name in _RESERVED_HEADERS and (location, name) not in self._filled:
                    continue
            if location != "path" or name in variables:
                declared[location, name] = parameter
        return declared

    def draft(self, arguments: Json) -> Draft:
        """Raises `ToolError`. Types and ranges are left to the server, whose word counts."""
        known = self.schema["properties"]
        problems = [f"`{name}` is required" for name in self._required if name not in arguments]
        problems += [f"`{name}` is unknown" for name in arguments if name not in known]
        if problems:
            names = ", ".join(known) or "none"
            raise ToolError(f"Invalid arguments: {'; '.join(problems)} (parameters: {names}).")

        variables: dict[str, str] = {}
        headers: dict[str, str] = {}
        lists: dict[str, list[str]] = {"query": [], "cookie": []}
        for argument, (location, name, style, is_json) in self._parameters.items():
            value = arguments.get(argument)
            if location == "path" and value in (None, "", [], {}):
                raise ToolError(f"Invalid arguments: `{argument}` must not be empty.")
            if value is None:
                continue
            if is_json:
                value = jsonio.encode(value).decode()
            if location == "path":
                variables[name] = in_path(name, value, style)
            elif location == "header":
                headers[name.lower()] = text = in_header(value, style)
                if CONTROL_CHARACTER.search(text):
                    raise ToolError(f"Invalid arguments: `{argument}` must be one line of text.")
            else:
                is_raw = location == style.name == "cookie"
                pairs = in_cookie(name, value, style) if is_raw else in_query(name, value, style)
                self._check_keys(argument, location, [key for key, _ in pairs])
                lists[location] += assignments(pairs)
        for argument, writer in self._query_strings.items():
            if (value := arguments.get(argument)) is not None:
                lists["query"] += self._query_string(argument, writer, value)

        body = b""
        if self._body and (value := arguments.get(self._body_argument)) is not None:
            headers["content-type"], body = self._body.write(value)
        path, _, fixed_query = self._template.partition("?")
        query = [_fill(fixed_query, variables)] if fixed_query else []
        fixed = dict(parse_qsl("&".join(query)))
        for key, text in parse_qsl("&".join(lists["query"]), keep_blank_values=True):
            if fixed.get(key, text) != text:  # it may be what picks the operation
                raise ToolError(f"Invalid arguments: `{key}` is always {fixed[key]!r} here.")
        return Draft(_path(path, variables), query + lists["query"], headers, lists["cookie"], body)

    def _query_string(self, argument: str, writer: Body, value: Any) -> list[str]:
        """The fields of a parameter that is `in: querystring`: a form's, or one escaped text."""
        data = writer.write(value)[1]
        fields = data.decode().split("&") if writer.kind == "form" else [quote(data, safe="")]
        self._check_keys(argument, "query", [field.partition("=")[0] for field in fields])
        return list(filter(None, fields))

    def _check_keys(self, argument: str, location: str, keys: list[str]) -> None:
        if any((location, unquote(key)) in self._filled for key in keys):
            raise ToolError(f"Invalid arguments: `{argument}` has a key that is reserved.")


def _arguments(parameters: dict[Slot, Json]) -> list[str]:
    """Of two parameters with one name, the later gains its location: `id` and `id_query`."""
    names: dict[str, None] = {}
    for (location, _), parameter in parameters.items():
        name = as_text(parameter["name"])
        while name in names:
            name += f"_{location}"
        names[name] = None
    return legal_properties(list(names))


def _described(schema: Json, owner: Json) -> Json:
    outer, inner = as_text(owner.get("description")), schema.get("description", "")
    if outer in inner:
        return schema
    return schema | {"description": outer if inner in outer else f"{outer}\n{inner}"}


def _fill(template: str, variables: dict[str, str]) -> str:
    pieces = _VARIABLE.split(template)  # text and names, in turn
    return "".join(
        variables[piece] if index % 2 else quote(piece, safe="%/:@!$&'()*+,;=")
        for index, piece in enumerate(pieces)
    )


def _path(template: str, variables: dict[str, Any]) -> str:
    path = _fill(template, variables)
    for written, filled in zip(
        _VARIABLE.sub("{}", template).split("/"), path.split("/"), strict=True
    ):
        if "{}" in written and filled.partition(";")[0] in ("", ".", "..") and filled[:1] != ";":
            raise ToolError(f"Invalid arguments: {filled!r} cannot be a segment of {template}.")
    return path
