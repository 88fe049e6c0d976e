"""Turns what a caller gives as a prompt into messages."""

import time
from collections.abc import Sequence
from typing import TypeAlias

from yoagent._saved import storable, storable_copy
from yoagent._support.text import decode_text
from yoagent.errors import ConfigError
from yoagent.loop._history import check_record
from yoagent.messages import ExtensionMessage, File, Image, Message, Text, UserMessage
from yoagent.models import ModelConfig
from yoagent.models._config import can_read, is_text

Prompt: TypeAlias = str | Message | Sequence[str | Text | Image | File | Message]
"""Text, or a list of text and blocks, or of whole messages."""


def as_messages(
    prompt: Prompt, model: ModelConfig | None = None, timestamp: int | None = None
) -> list[Message]:
    """A prompt as messages. Strings and blocks that stand together become one user message.

    Raises `ConfigError` for one that is empty, cannot be stored, or that `model` cannot read.
    """
    timestamp = time.time_ns() // 1_000_000 if timestamp is None else timestamp
    messages: list[Message] = []
    blocks: list[Text | Image | File] = []
    items = prompt if isinstance(prompt, list | tuple) else [prompt]
    for item in [*items, None]:  # the None ends the last group of blocks
        if isinstance(item, str | Text | Image | File):
            if not isinstance(item, str) and item.provider_metadata:
                storable(item.provider_metadata, "this block's provider_metadata")
            blocks.append(Text(item) if isinstance(item, str) else item)
            continue
        if blocks:
            messages.append(UserMessage(blocks, timestamp=timestamp))
            blocks = []
        if isinstance(item, Message):
            messages.append(storable_copy(item))  # the caller may go on to change its own
        elif item is not None:
            raise ConfigError(f"A prompt holds strings, blocks or messages, not {item!r:.80}.")
    if not messages:
        raise ConfigError("The prompt is empty.")
    for message in messages:
        if isinstance(message, UserMessage):
            _check_readable(message, model)
        elif isinstance(message, ExtensionMessage):
            check_record(message)
    return messages


def _check_readable(message: UserMessage, model: ModelConfig | None) -> None:
    attachments = [block for block in message.content if isinstance(block, Image | File)]
    if not (attachments or message.text.strip()):
        raise ConfigError("The prompt is empty.")
    for block in attachments:
        if is_text(block):
            source = getattr(block, "name", None) or "An attachment"
            decode_text(block.data, source, fix="Convert its bytes to UTF-8.")
        if model and block.url and not can_read(model, block):
            raise ConfigError(
                f"{model.id} cannot read an attachment of type {block.mime_type} from this URL. "
                "Download it and use from_path, or choose another model."
            )
        if model and not can_read(model, block):
            raise ConfigError(
                f"{model.id} cannot read an attachment of type {block.mime_type}. "
                "Convert it, leave it out, or choose another model."
            )
