"""Makes any history into one that a given model accepts. The stored history is never changed.

What comes out starts with a user message, has no blank text and no empty or failed message,
answers each call at once and in order, and holds no id, signature or attachment that the model
would refuse. It ends with a reply only if the vendor paused that one, and can go on with it.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import asdict, replace

from yoagent._call_states import held_call_ids
from yoagent._hints import cause_in_text
from yoagent._support import jsonio
from yoagent._support.media import usual_type
from yoagent.errors import ConfigError, FailureCause
from yoagent.messages import (
    AssistantMessage,
    Content,
    File,
    Image,
    Message,
    ServerToolCall,
    ServerToolResult,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from yoagent.models._config import can_read, is_text
from yoagent.models._quirks.claude import binds_thinking
from yoagent.providers._base import StreamConfig
from yoagent.providers._options import system_parts
from yoagent.providers._server_blocks import SERVER_BLOCKS, Chains, in_words, is_paused

Sendable = UserMessage | AssistantMessage | ToolResultMessage
M = TypeVar("M", bound=Sendable)

INTERRUPTED = "The call was interrupted. It may have partly run: check before you repeat it."
_ILLEGAL_IN_NAME = r"[^A-Za-z0-9_-]"
_UNFINISHED = (StopReason.ERROR, StopReason.ABORTED)
_MADE_ATTACHMENT = "[Made an attachment.]"
_MOVED_ATTACHMENT = "[The attachment that you made:]"
_NO_OUTPUT = (Text("(no output)"),)


def says_something(message: Message) -> bool:
    """Whether this is a finished reply with more than thinking in it."""
    if type(message) is AssistantMessage and message.stop_reason not in _UNFINISHED:
        for block in message.content:
            if type(block) is Text:
                if _is_visible(block):
                    return True
            elif type(block) is not Thinking:
                return True
    return False


def final_reply(messages: Sequence[Message]) -> AssistantMessage | None:
    """The reply that the history ends with, unless it is the model's turn to speak."""
    for message in reversed(messages):
        if isinstance(message, UserMessage | ToolResultMessage):
            break
        if isinstance(message, AssistantMessage) and says_something(message):
            return None if message.tool_calls or is_paused(message) else message
    return None


def _is_visible(block: Content) -> bool:
    return type(block) is Text and bool(block.text) and not block.text.isspace()


def _is_thinking_draft(block: Image | File) -> bool:
    """Whether Gemini made this picture or file while thinking."""
    return bool((block.provider_metadata or {}).get("thought"))


def portable_id(seed: bytes) -> str:
    """Nine letters and digits: the one form of call id that every vendor accepts."""
    return "c" + hashlib.sha256(seed).hexdigest()[:8]


def random_id() -> str:
    """An id for a call that came with none."""
    return portable_id(os.urandom(8))


class Repair:
    """Repairs one history, which may come in pieces if each later piece starts with a reply."""

    def __init__(self, config: StreamConfig, id_pattern: str = ".+") -> None:
        self._model = config.model
        self._is_legal_id = re.compile(id_pattern).fullmatch
        self._started = False
        self.call_ids: set[str] = set()
        self.in_foreign_exchange = False
        """Whether the history ends inside a tool exchange that another model began."""
        self._in_exchange = False
        self.awaits_server = False
        """Whether a server call has no result yet, so that what comes next decides its form."""
        self._hash = None
        if binds_thinking(config.model.id):
            tools: list[object] = [(it.name, it.description, it._schema) for it in config.tools]
            tools += [(it.name, asdict(it)) for it in config.server_tools]
            parts = system_parts(config)  # the same words in other blocks are another prefix
            system = parts if len(parts) > 1 else config.system_prompt
            self._hash = hashlib.sha256(jsonio.encode((system, tools)))

    @property
    def digest(self) -> str | None:
        """A hash of all that has been put out, if the model binds its thinking to that."""
        return self._hash.hexdigest()[:32] if self._hash else None

    def feed(self, messages: Sequence[Message]) -> list[Sendable]:
        if held := held_call_ids(messages):
            raise ConfigError(f"Call {held[0]} awaits approval. Decide it with resume().")
        repaired: list[Sendable] = []
        exchanges = list(_exchanges(messages))
        chains = Chains(exchanges, self._is_own)
        self.awaits_server = bool(chains.waiting)
        for position, (reply, following) in enumerate(exchanges):
            is_own = reply is not None and self._is_own(reply) and position not in chains.broken
            for message in self._repair_exchange(reply, following, is_own=is_own):
                repaired.append(message)
                self._started = True
                if self._hash:
                    self._hash.update(_fingerprint(message))
        return repaired

    def _is_own(self, reply: AssistantMessage) -> bool:
        """Whether the model that the request is for made this reply, over the same protocol."""
        model = self._model
        is_same_model = (reply.provider, reply.model) == (model.provider, model.id)
        return is_same_model and reply.api in (None, model.api)

    def _repair_exchange(
        self, reply: AssistantMessage | None, following: list[Message], *, is_own: bool
    ) -> Iterator[Sendable]:
        if len(following) > 1:
            following = self._without_refused_attachments(following)
        if reply:
            if not self._started:
                yield UserMessage((Text("(The conversation so far follows.)"),))
            sent = self._repair_reply(reply, is_own=is_own)
            yield sent
            if calls := reply.tool_calls:
                sent_calls = calls if sent is reply else sent.tool_calls
                yield from self._results_for(calls, sent_calls, following)
            if sent is not reply or is_paused(reply):
                yield from self._carried_by_user(reply, sent, following)
        yield from self._user_messages(following)

    def _user_messages(self, following: list[Message]) -> Iterator[Sendable]:
        """The user's messages that follow a reply, each after any aborted text that it answers."""
        aborted_text: list[Content] = []
        for message in following:
            if type(message) is UserMessage and (content := self._readable(message.content)):
                # The user read what an aborted reply had said, and may be answering it.
                if aborted_text and self._started:
                    yield AssistantMessage(aborted_text)
                    self._in_exchange = self.in_foreign_exchange = False
                aborted_text = []
                yield _with_content(message, content)
            elif type(message) is AssistantMessage and message.stop_reason is StopReason.ABORTED:
                aborted_text = [Text(message.text)] if message.text.strip() else []

    def _carried_by_user(
        self, reply: AssistantMessage, sent: AssistantMessage, following: list[Message]
    ) -> Iterator[UserMessage]:
        """A user message for what the reply cannot carry: its attachments, or a call to go on."""
        made = [it for it in reply.content if isinstance(it, Image | File)]
        if moved := [it for it in made if it not in sent.content and not _is_thinking_draft(it)]:
            yield UserMessage(self._readable([Text(_MOVED_ATTACHMENT), *moved]))
            return
        can_be_continued = any(isinstance(block, SERVER_BLOCKS) for block in sent.content)
        if is_paused(reply) and not (can_be_continued or UserMessage in map(type, following)):
            yield UserMessage((Text("(Your reply was broken off. Go on with it.)"),))

    def _without_refused_attachments(self, following: list[Message]) -> list[Message]:
        """Version 0.1 left out the attachments that an error blamed, and stored no record of it."""
        for end in range(len(following) - 1, 0, -1):
            failed = following[end]
            if (
                type(failed) is AssistantMessage
                and (failed.provider, failed.model) == (self._model.provider, self._model.id)
                and _blames_attachment(failed)
            ):
                return [*map(_without_attachments, following[:end]), *following[end:]]
        return following

    def _repair_reply(self, reply: AssistantMessage, *, is_own: bool) -> AssistantMessage:
        # Bound thinking is valid only after the very prefix that it was made for.
        keeps_signatures = is_own and (self._hash is None or reply.prefix_digest == self.digest)
        content: list[Content] = []
        for block in reply.content if is_own else in_words(reply.content):
            if block.provider_metadata is not None and not is_own:
                block = replace(block, provider_metadata=None)
            if type(block) is ToolCall:
                is_id_trusted = is_own and reply.api is not None
                content.append(self._with_legal_id_and_name(block, trusted=is_id_trusted))
            elif type(block) is Thinking:
                if keeps_signatures or block.thinking:
                    content.append(block if keeps_signatures else Thinking(block.thinking))
            elif isinstance(block, Image | File):  # few vendors take one in a reply
                content.append(block if block.provider_metadata else Text(_MADE_ATTACHMENT))
            elif type(block) is not Text or _is_visible(block):
                content.append(block)
        expects_more = ToolCall in map(type, content) or is_paused(reply)
        if not (expects_more and self._in_exchange):
            self.in_foreign_exchange = expects_more and not is_own
        self._in_exchange = expects_more
        return _with_content(reply, tuple(content))

    def _with_legal_id_and_name(self, call: ToolCall, *, trusted: bool) -> ToolCall:
        call_id, attempt = call.id, len(self.call_ids)
        legal = trusted or self._is_legal_id(call_id)
        while not legal or call_id in self.call_ids:
            call_id, legal = portable_id(jsonio.encode((call.id, attempt))), True
            attempt += 1
        self.call_ids.add(call_id)
        name = re.sub(_ILLEGAL_IN_NAME, "_", call.name)[:64] or "_"  # a model may make one up
        if (call_id, name) == (call.id, call.name):
            return call
        return replace(call, id=call_id, name=name)

    def _results_for(
        self, calls: list[ToolCall], sent: list[ToolCall], following: list[Message]
    ) -> Iterator[ToolResultMessage]:
        """A result for each call, in order. A call that has none is said to be interrupted.

        They are paired by occurrence, because some servers give every call the same id.
        """
        results: dict[str, list[ToolResultMessage]] = {}
        for message in reversed(following):
            if type(message) is ToolResultMessage:
                results.setdefault(message.tool_call_id, []).append(message)
        for call, wire in zip(calls, sent, strict=True):
            if found := results.get(call.id):
                result = found.pop()
                if (result.tool_call_id, result.tool_name) != (wire.id, wire.name):
                    result = replace(result, tool_call_id=wire.id, tool_name=wire.name)
                result = _with_content(result, self._readable(result.content) or _NO_OUTPUT)
                yield result if result.arguments is None else _with_edit_note(result)
            else:
                yield ToolResultMessage(
                    (Text(INTERRUPTED),), tool_call_id=wire.id, tool_name=wire.name, is_error=True
                )

    def _readable(self, content: Sequence[Content]) -> tuple[Content, ...]:
        readable = []
        for block in content:
            if _is_visible(block):
                readable.append(block)
            elif isinstance(block, (Image, File)):
                block = self._attachment(block)
                if type(block) is not Text or _is_visible(block):
                    readable.append(block)
        return tuple(readable)

    def _attachment(self, block: Image | File) -> Content:
        name = getattr(block, "name", None)
        if is_text(block):
            try:
                text = block.data.decode("utf-8-sig")
            except UnicodeDecodeError:  # a tool's or a stored one: a new prompt's is refused
                text = "[Attachment left out, because it is not UTF-8 text.]"
            return Text(f"[File: {name}]\n{text}" if name else text)
        if not ((block.data or block.url) and can_read(self._model, block)):
            label = f"{name} ({block.mime_type})" if name else block.mime_type
            return Text(f"[Attachment left out, because this model cannot read it: {label}]")
        if block.mime_type.startswith("image/"):
            return Image(block.data, block.mime_type, url=block.url)
        return File(block.data, usual_type(block.mime_type), name, url=block.url)


def _with_content(message: M, content: tuple[Content, ...]) -> M:
    """`message` with this content. Most messages need no repair, and so no copy."""
    return message if content == message.content else replace(message, content=content)


def _with_edit_note(result: ToolResultMessage) -> ToolResultMessage:
    """The result, with a note that its call was edited.

    The call itself goes back as the model wrote it, since a signature may cover it.
    """
    arguments = jsonio.encode(result.arguments).decode()
    note = Text(f"\n[The call was edited, and ran with these arguments: {arguments}]")
    return replace(result, content=(*result.content, note), arguments=None)


def _blames_attachment(reply: AssistantMessage) -> bool:
    if reply.failure_cause:  # the loop stores a record of whatever it leaves out
        return False
    return cause_in_text(reply.error_message or "") is FailureCause.ATTACHMENT


def _without_attachments(message: Message) -> Message:
    if not isinstance(message, UserMessage | ToolResultMessage):
        return message
    note = Text("[Attachment left out, because the server refused it.]")
    content = [note if isinstance(b, Image | File) else b for b in message.content]
    return replace(message, content=tuple(content))


def _exchanges(
    messages: Sequence[Message],
) -> Iterator[tuple[AssistantMessage | None, list[Message]]]:
    """Each reply that will be sent, with all that comes before the next such reply."""
    reply: AssistantMessage | None = None
    following: list[Message] = []
    for message in messages:
        if type(message) is AssistantMessage and says_something(message):
            if reply or following:
                yield reply, following
            reply, following = message, []
        else:
            following.append(message)
    yield reply, following


def _fingerprint(message: Sendable) -> bytes:
    """What a server sees of a message. Stored digests depend on this, so it must not change."""
    parts: list[object] = [message.role]
    if isinstance(message, ToolResultMessage):
        parts += message.tool_call_id, message.is_error
    for block in message.content:
        if isinstance(block, Text):
            parts.append(block.text)
        elif isinstance(block, ToolCall):
            parts.append((block.id, block.name, block.arguments))
        elif isinstance(block, Thinking):
            parts.append((block.thinking, block.signature, block.redacted))
        elif isinstance(block, ServerToolCall | ServerToolResult):
            parts.append(block.provider_metadata)
        else:
            parts.append((block.mime_type, block.url or block.data))
    return jsonio.encode(parts)
