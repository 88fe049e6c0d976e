"""Questions that the front ends ask about a conversation's messages."""

from collections.abc import Sequence
from typing import TypeGuard

from yoagent import File, Image, Message, UserMessage


def is_prompt(message: Message) -> TypeGuard[UserMessage]:
    """Whether the user sent this message. The library adds messages in the user's role too."""
    return message.role == "user" and message.source == "user"


def prompts_in(messages: Sequence[Message]) -> list[tuple[int, UserMessage]]:
    """The user's prompts, each with its index in `messages`."""
    return [(index, message) for index, message in enumerate(messages) if is_prompt(message)]


def attachment_label(attachment: Image | File) -> str:
    """What an attachment is called on screen: its name if it has one, or else its MIME type."""
    name = attachment.name if attachment.type == "file" else None
    return name or attachment.mime_type
