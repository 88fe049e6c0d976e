"""What is taken from a client, whatever its protocol. The rest of its request is never read."""

import binascii
import re
from collections.abc import Sequence
from typing import Annotated, Literal, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Meta, Raw, Struct

from yoagent import Allow, Answer, Deny, File, Image, Text, UserMessage
from yoagent._support.media import sniff
from yoagent.web._options import ChatLimits

T = TypeVar("T")

Id = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]*\Z")]
ChatId = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f/]*\Z")]

_MIME_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,99}/[a-z0-9][\w.+-]{0,99}", re.ASCII)


class Refusal(Exception):
    """A request that gets an error status. Its words are for the client."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(words)
        self.status = status


class Submission(Struct, frozen=True, kw_only=True):
    """What a client asks of a chat."""

    chat_id: str
    prompt: UserMessage | None = None
    """The client's last message, if it is a user's."""
    prompt_id: str = ""
    intent: Literal["send", "edit", "regenerate", "unsaid"] = "send"
    """What it means if the chat has `prompt_id` already. AG-UI leaves that unsaid."""
    answer_id: str | None = None
    """The assistant message to regenerate, or to go on with."""
    has_half_reply: bool = False
    """Whether that message ends in a reply whose stream broke off."""
    run_id: str | None = None
    decisions: dict[str, Allow | Deny | Answer] = {}
    """By call id. Those for calls that are not pending are the client's copy of the past."""


def decode(data: bytes | Raw, kind: type[T], path: str = "") -> T:
    """JSON as `kind`, or a 400 that names the field. `path` is where `data` is in the body."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        if "matching regex" in problem:  # only ids have a pattern
            problem = "an id has no control character, and a chat's id has no /"
        raise invalid(f"{path}{inner.removesuffix('`')}".lstrip("."), problem) from None
    except (ValueError, RecursionError) as error:
        raise invalid(path, f"it is not valid JSON ({error})") from None


def invalid(field: str, problem: str) -> Refusal:
    where = f"`{field}`" if field else "The body"
    return Refusal(400, f"{where} is not valid: {problem[:1].lower()}{problem[1:300]}.")


def prompt_of(blocks: Sequence[Text | Image | File], field: str, limits: ChatLimits) -> UserMessage:
    blocks = [block for block in blocks if not isinstance(block, Text) or block.text.strip()]
    if not blocks:
        raise invalid(field, "the message is empty")
    if sum(not isinstance(block, Text) for block in blocks) > limits.max_attachments:
        raise Refusal(413, f"`{field}` has more than {limits.max_attachments} attachments.")
    return UserMessage(blocks)


def attachment_from_url(
    url: str, mime_type: str | None, name: str | None, field: str, limits: ChatLimits
) -> Image | File:
    """The content of a `data:` URL. Any other would have the server, or the vendor, fetch it."""
    head, has_comma, data = url.partition(",")
    if not (has_comma and head.lower().startswith("data:")):
        raise invalid(field, "an attachment must be a data: URL")
    mime_type = mime_type or head[len("data:") :]
    if head.lower().endswith(";base64"):
        return attachment_from_base64(data, mime_type, name, field, limits)
    return _attachment(unquote_to_bytes(data), mime_type, name, field, limits)


def attachment_from_base64(
    text: str, mime_type: str, name: str | None, field: str, limits: ChatLimits
) -> Image | File:
    try:
        data = binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise invalid(field, "its data is not base64") from None
    return _attachment(data, mime_type, name, field, limits)


def _attachment(
    data: bytes, claimed_type: str, name: str | None, field: str, limits: ChatLimits
) -> Image | File:
    if len(data) > limits.max_attachment_bytes:
        raise Refusal(413, f"`{field}` is larger than {limits.max_attachment_bytes} bytes.")
    if not data:
        raise invalid(field, "the attachment is empty")
    if real_type := sniff(data):
        return (
            Image(data, real_type)
            if real_type.startswith("image/")
            else File(data, real_type, name)
        )
    mime_type = claimed_type.partition(";")[0].strip().lower()
    if not _MIME_TYPE.fullmatch(mime_type):
        raise invalid(field, "the attachment has no media type")
    if mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"):
        raise invalid(field, f"its bytes are not {mime_type}")
    if mime_type.startswith("text/"):
        try:
            data.decode()
        except UnicodeDecodeError:
            raise invalid(field, "its text is not UTF-8. Save the file as UTF-8") from None
    return File(data, mime_type, name)
