"""Chooses the media type of a request body, describes it to the model, and writes it."""

import base64
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from yoagent import ToolError
from yoagent._support import jsonio
from yoagent._support.json_schema import properties_of
from yoagent.toolkits._imported import Json
from yoagent.toolkits._openapi._schemas import Needs, Schemas
from yoagent.toolkits._openapi._spec import Spec
from yoagent.toolkits._openapi._styles import (
    Style,
    assignments,
    escape,
    in_header,
    in_query,
    to_text,
)
from yoagent.toolkits._openapi._values import as_dict, as_list, as_text

_KINDS = ("json", "form", "multipart", "sequence", "raw")  # by how well a model writes them
_JSON_LINES = re.compile(r"/(x-)?(jsonl|ndjson|jsonlines|json-lines)$")
_JSON_SEQUENCE = re.compile(r"[/+]json-seq$")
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
    part_encodings: Sequence[Any] = ()
    """For a multipart body that is a list: one for each first part, and the last for the rest."""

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
        if self.kind == "sequence":
            return self.media_type, b"".join(map(self._record, as_list(value)))
        if self.part_encodings:
            return self._enclosed([self._unnamed_part(*item) for item in enumerate(as_list(value))])
        if not isinstance(value, dict):
            raise ToolError("Invalid arguments: the body must be an object of form fields.")
        fields = {name: item for name, item in value.items() if item is not None}
        return self._form(fields) if self.kind == "form" else self._multipart(fields)

    def _record(self, item: Any) -> bytes:
        separator = b"\x1e" if _JSON_SEQUENCE.search(_essence(self.media_type)) else b""
        return separator + jsonio.encode(item) + b"\n"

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
        """An array repeats its field, unless the spec wants the field as JSON or delimited."""
        if "json" in self._type_of(name) and name not in self.files:
            return [jsonio.encode(value).decode()]
        style = Style.of(as_dict(self.encodings.get(name)), "form")
        if isinstance(value, list) and not style.explode and name not in self.files:
            return [in_header(value, style)]
        return [item for item in as_list(value) if item is not None]

    def _type_of(self, name: str) -> str:
        return as_text(as_dict(self.encodings.get(name)).get("contentType")).partition(",")[0]

    def _multipart(self, fields: Json) -> tuple[str, bytes]:
        parts = []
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
                parts.append(f"Content-Disposition: {head}\r\n\r\n".encode() + data)
        return self._enclosed(parts)

    def _unnamed_part(self, position: int, item: Any) -> bytes:
        encoding = as_dict(self.part_encodings[min(position, len(self.part_encodings) - 1)])
        kind = as_text(encoding.get("contentType")).partition(",")[0]
        stated, _, data = _file(item)
        usual = "application/json" if isinstance(item, dict | list) else "text/plain"
        return f"Content-Type: {stated or _concrete(kind, usual)}\r\n\r\n".encode() + data

    def _enclosed(self, parts: list[bytes]) -> tuple[str, bytes]:
        boundary = secrets.token_hex(16)
        data = b"".join(f"--{boundary}\r\n".encode() + part + b"\r\n" for part in parts)
        kind = f"{self.media_type.partition(';')[0]}; boundary={boundary}"
        return kind, data + f"--{boundary}--\r\n".encode()


def read_body(content: Json, spec: Spec, schemas: Schemas, needs: Needs) -> tuple[Body, Json]:
    """How to write the body, and its schema for the model."""
    media_type = min(content, key=_rank)
    media, kind = spec.resolve(content[media_type]), _kind_of(media_type)
    source = media.get("schema")
    if "itemSchema" in media:
        source = {"type": "array", "items": media["itemSchema"]}
    schema = schemas.convert(source, needs)
    is_text = "string" in as_list(schema.get("type"))
    is_list = "array" in as_list(schema.get("type"))
    files, part_encodings = set(), []
    if kind == "sequence" and not is_list:  # older specs describe the text, or one line of it
        kind = "raw"
    if media_type == "*/*" and source and not is_text:
        kind = "json"
    if kind == "json":
        media_type = _concrete(media_type, "application/json")
    elif kind == "multipart" and is_list:
        part_encodings = [*as_list(media.get("prefixEncoding")), media.get("itemEncoding")]
        files.add("")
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
    encodings = as_dict(media.get("encoding"))
    return Body(kind, media_type, encodings, frozenset(files), is_text, part_encodings), schema


def _rank(media_type: str) -> tuple[int, bool, bool]:
    """Kubernetes and ASP.NET list JSON Patch first, for bodies that are no list of operations."""
    is_plain = _essence(media_type) == "application/json"
    return _KINDS.index(_kind_of(media_type)), not is_plain, "json-patch" in media_type


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _kind_of(media_type: str) -> str:
    essence = _essence(media_type)
    if _JSON_LINES.search(essence) or _JSON_SEQUENCE.search(essence):
        return "sequence"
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
