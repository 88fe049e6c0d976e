"""Chooses the media type of a request body, describes it to the model, and writes it."""

import base64
import re
import secrets
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from yoagent import ToolError
from yoagent._support import jsonio
from yoagent._support.json_schema import properties_of
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._schemas import Needs, Schemas
from yoagent.toolkits._openapi._spec import as_dict, as_list, as_text
from yoagent.toolkits._openapi._styles import Style, assignments, escape, in_query, to_text

_KINDS = ("json", "form", "multipart", "raw")  # by how well a model writes them
_VARIANTS = ("allOf", "anyOf", "oneOf")
_BYTES = "application/octet-stream"
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[^;,]*)*?);base64,(.*)", re.S | re.A)
_FILE_HELP = "Give a file as its text, or as data:TYPE;name=FILENAME;base64,DATA."


class Body(NamedTuple):
    kind: str
    media_type: str
    encodings: Json
    files: frozenset[str]
    """The fields that are files. "" is the body itself."""
    may_be_text: bool

    def write(self, value: Any) -> tuple[str, bytes]:
        """The content type and the bytes."""
        if isinstance(value, str) and not self.may_be_text:
            with suppress(msgspec.DecodeError):  # models quote objects
                value = msgspec.json.decode(value, type=dict | list)
        if self.kind == "json":
            return self.media_type, jsonio.encode(value)
        if self.kind == "raw":
            stated, _, data = _file(value) if self.files else ("", "", to_text(value).encode())
            return _concrete(self.media_type, stated or _BYTES), data
        if not isinstance(value, dict):
            raise ToolError("Invalid arguments: the body must be an object of form fields.")
        fields = {name: item for name, item in value.items() if item is not None}
        return self._form(fields) if self.kind == "form" else self._multipart(fields)

    def _form(self, fields: Json) -> tuple[str, bytes]:
        pairs = []
        for name, value in fields.items():
            encoding = as_dict(self.encodings.get(name))
            if encoding.keys() & {"style", "explode", "allowReserved"}:
                pairs += in_query(name, value, Style.of(encoding, "form"))
            else:
                pairs += [(escape(name), escape(item)) for item in self._items(name, value)]
        return self.media_type, "&".join(assignments(pairs)).encode()

    def _items(self, name: str, value: Any) -> list[Any]:
        """An array repeats its field, unless the spec wants the field as JSON."""
        if "json" in self._type_of(name) and name not in self.files:
            return [jsonio.encode(value).decode()]
        return [item for item in as_list(value) if item is not None]

    def _type_of(self, name: str) -> str:
        return as_text(as_dict(self.encodings.get(name)).get("contentType")).partition(",")[0]

    def _multipart(self, fields: Json) -> tuple[str, bytes]:
        boundary, parts = secrets.token_hex(16), []
        for name, value in fields.items():
            for item in self._items(name, value):
                head, kind = f'form-data; name="{_quoted(name)}"', self._type_of(name)
                if name in self.files and isinstance(item, str):
                    stated, filename, data = _file(item)
                    head += f'; filename="{_quoted(filename or name)}"'
                    kind = stated or _concrete(kind, _BYTES)
                else:
                    data = to_text(item).encode()
                    is_json = isinstance(item, dict | list)
                    kind = _concrete(kind, "application/json" if is_json else "")
                head += f"\r\nContent-Type: {kind}" if kind else ""
                parts.append(f"--{boundary}\r\nContent-Disposition: {head}\r\n\r\n".encode())
                parts += data, b"\r\n"
        parts.append(f"--{boundary}--\r\n".encode())
        return f"{self.media_type.partition(';')[0]}; boundary={boundary}", b"".join(parts)


def read_body(content: Json, schemas: Schemas, needs: Needs) -> tuple[Body, Json]:
    """How to write the body, and its schema for the model."""
    media_type = min(content, key=_rank)
    media, kind = as_dict(content[media_type]), _kind_of(media_type)
    source = media.get("schema")
    schema = schemas.convert(source, needs)
    is_text = "string" in as_list(schema.get("type"))
    files = set()
    if media_type == "*/*" and source and not is_text:
        kind = "json"
    if kind == "json":
        media_type = _concrete(media_type, "application/json")
    elif kind == "multipart":
        for part in schemas.parts(source, _VARIANTS):
            for name, field in properties_of(part).items():
                if any(map(_is_file, schemas.parts(field, (*_VARIANTS, "items")))):
                    files.add(name)
    elif kind == "raw":
        if _is_file(schema) or not re.search("^text/|xml|json|yaml", media_type):
            files.add("")
        if not is_text:
            schema = {"type": "string"} | ({"contentSchema": schema} if schema else {})
        schema, is_text = schema | {"contentMediaType": media_type}, True
    if files:
        schema = schema | {"description": f"{schema.get('description', '')} {_FILE_HELP}".lstrip()}
    return Body(kind, media_type, as_dict(media.get("encoding")), frozenset(files), is_text), schema


def _rank(media_type: str) -> tuple[int, bool, bool]:
    """Kubernetes and ASP.NET list JSON Patch first, for bodies that are no list of operations."""
    is_plain = media_type.partition(";")[0].strip().lower() == "application/json"
    return _KINDS.index(_kind_of(media_type)), not is_plain, "json-patch" in media_type


def _kind_of(media_type: str) -> str:
    essence = media_type.partition(";")[0].strip().lower()
    if essence.endswith(("/json", "+json")):
        return "json"
    if essence == "application/x-www-form-urlencoded":
        return "form"
    return "multipart" if essence.startswith("multipart/") else "raw"


def _is_file(schema: Json) -> bool:
    encoding = schema.get("contentEncoding")
    says_so = "binary" in (schema.get("format"), encoding) or schema.get("type") == "file"
    is_embedded = encoding or "contentSchema" in schema
    return says_so or ("contentMediaType" in schema and not is_embedded)


def _concrete(media_type: str, otherwise: str) -> str:
    return media_type if media_type and "*" not in media_type else otherwise


def _file(value: Any) -> tuple[str, str, bytes]:
    """The type and the name, if they were stated, and the bytes."""
    text = to_text(value)
    if not (match := _DATA_URL.fullmatch(text)):
        return "", "", text.encode()
    name = unquote(match[2].partition("name=")[2].partition(";")[0])
    try:
        return match[1] or "", name, base64.b64decode("".join(match[3].split()), validate=True)
    except ValueError:
        raise ToolError("Invalid arguments: a data: URL does not hold valid base64.") from None


def _quoted(name: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: escape(match[0]), to_text(name))
