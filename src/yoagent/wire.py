"""The kit for writing a wire protocol. Our own seven are built from it.

A protocol is a `WireProvider` with two pure parts: an encoder, which turns repaired messages into
JSON, and a `Decoder`, which writes a response's events into a `Reply`. Neither does any I/O.
"""

from yoagent.providers._base import Emit, Json, StreamConfig
from yoagent.providers._containers import container_of
from yoagent.providers._decoder import (
    Decoder,
    SseDecoder,
    expect,
    object_or_none,
    objects_in,
    string_or_none,
)
from yoagent.providers._drafts import (
    CallDraft,
    Draft,
    ServerCallDraft,
    TextDraft,
    ThinkingDraft,
    WholeBlock,
)
from yoagent.providers._driver import WireProvider, endpoint, require_key
from yoagent.providers._failures import MAX_ERROR_BYTES, excerpt, stream_error
from yoagent.providers._history import Encode, History, add_turn
from yoagent.providers._options import data_url, result_text, without_none
from yoagent.providers._repair import Sendable
from yoagent.providers._reply import Reply
from yoagent.providers._server_blocks import STANDS_ALONE, WIRE, gist_of
from yoagent.providers._server_tools import check_restrictions, missing_tool, tool_entry
from yoagent.providers._settings import setting_fields
from yoagent.providers._surrogates import parse_with_surrogates

__all__ = [
    "MAX_ERROR_BYTES",
    "STANDS_ALONE",
    "WIRE",
    "CallDraft",
    "Decoder",
    "Draft",
    "Emit",
    "Encode",
    "History",
    "Json",
    "Reply",
    "Sendable",
    "ServerCallDraft",
    "SseDecoder",
    "StreamConfig",
    "TextDraft",
    "ThinkingDraft",
    "WholeBlock",
    "WireProvider",
    "add_turn",
    "check_restrictions",
    "container_of",
    "data_url",
    "endpoint",
    "excerpt",
    "expect",
    "gist_of",
    "missing_tool",
    "object_or_none",
    "objects_in",
    "parse_with_surrogates",
    "require_key",
    "result_text",
    "setting_fields",
    "stream_error",
    "string_or_none",
    "tool_entry",
    "without_none",
]
