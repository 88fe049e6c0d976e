"""Restates Swagger 2 in the words of OpenAPI 3, so that one reader serves both.

Schemas need no change, and references into `definitions` are followed where they stand.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text, is_true

INNER_DELIMITERS = "x-yoagent-inner-delimiters"
"""The key of a parameter's delimiters for arrays inside its array. OpenAPI 3 has none."""

_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_DELIMITERS = {"ssv": " ", "tsv": "\t", "pipes": "|"}


def upgraded_root(root: Json, address: str) -> Json:
    definitions = as_dict(root.get("securityDefinitions"))
    schemes = {name: _security_scheme(as_dict(scheme)) for name, scheme in definitions.items()}
    return root | {
        "servers": _servers(root, root.get("schemes"), address),
        "components": as_dict(root.get("components")) | {"securitySchemes": schemes},
    }


def upgraded_operation(
    operation: Json, root: Json, address: str, resolve: Callable[[Any], Json]
) -> Json:
    """`operation` holds its path's parameters too, before its own, which replace them."""
    resolved = map(resolve, as_list(operation.get("parameters")))
    parameters = {(as_text(p.get("in")).lower(), as_text(p.get("name"))): p for p in resolved}
    bodies = [p for (location, _), p in parameters.items() if location == "body"]
    fields = {name: p for (location, name), p in parameters.items() if location == "formdata"}
    others = [p for (location, _), p in parameters.items() if location not in ("body", "formdata")]
    consumes = [as_text(kind) for kind in as_list(operation.get("consumes", root.get("consumes")))]

    upgraded = operation | {"parameters": [_parameter(parameter) for parameter in others]}
    if bodies:
        media = {"schema": bodies[-1].get("schema")}
        content = dict.fromkeys(consumes or ["application/json"], media)
        upgraded["requestBody"] = bodies[-1] | {"content": content}
    elif fields:
        upgraded["requestBody"] = _form(fields, consumes)
    if operation.get("schemes"):
        upgraded["servers"] = _servers(root, operation["schemes"], address)
    return upgraded


def _servers(root: Json, schemes: Any, address: str) -> list[Json]:
    """A missing host or scheme is that of the document's own address."""
    own = urlsplit(address)
    host = as_text(root.get("host")).rpartition("://")[2].rstrip("/") or own.netloc
    path = "/" + as_text(root.get("basePath")).lstrip("/")
    schemes = as_list(schemes) or ["http" if own.scheme == "http" else "https"]
    return [{"url": f"{as_text(scheme).lower()}://{host}{path}"} for scheme in schemes]


def _security_scheme(scheme: Json) -> Json:
    if scheme.get("type") == "basic":
        return {"type": "http", "scheme": "basic"}
    if scheme.get("flow") == "application":
        return scheme | {"flows": {"clientCredentials": {"tokenUrl": scheme.get("tokenUrl")}}}
    return scheme


def _parameter(parameter: Json) -> Json:
    return parameter | _style(parameter) | {"schema": _schema(parameter)}


def _schema(parameter: Json) -> Any:
    """Its keywords stand beside the parameter's name, where `required` means another thing."""
    if "schema" in parameter and "type" not in parameter:
        return parameter["schema"]
    return {key: value for key, value in parameter.items() if key != "required"}


def _style(parameter: Json) -> Json:
    if parameter.get("type") != "array":
        return {}
    inner, items = [], as_dict(parameter.get("items"))
    while items.get("type") == "array":
        inner.append(_DELIMITERS.get(as_text(items.get("collectionFormat")), ","))
        items = as_dict(items.get("items"))
    written_as = as_text(parameter.get("collectionFormat"))
    return {
        "style": _STYLES.get(written_as),
        "explode": written_as == "multi",
        INNER_DELIMITERS: inner,
    }


def _form(fields: dict[str, Json], consumes: list[str]) -> Json:
    offered = {kind.partition(";")[0].strip().lower() for kind in consumes}
    files = {name for name, field in fields.items() if _holds_files(field)}
    is_multipart = files or (_MULTIPART in offered and _FORM not in offered)
    required = [name for name, field in fields.items() if is_true(field.get("required"))]
    properties = {name: _schema(field) for name, field in fields.items()}
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {name: _style(field) for name, field in fields.items() if name not in files},
    }
    return {"required": bool(required), "content": {_MULTIPART if is_multipart else _FORM: media}}


def _holds_files(field: Json) -> bool:
    parts = (field, as_dict(field.get("items")))
    return any(part.get("type") == "file" or part.get("format") == "binary" for part in parts)
