"""What a conversation relies on at the vendor: a code sandbox, and its own tools' calls.

Only the server knows how long it keeps them, so its refusal decides, not our clock. The
conversation then goes on without them.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator

from msgspec.structs import replace

from yoagent.errors import ProviderError
from yoagent.messages import AssistantMessage, Message, ServerToolCall
from yoagent.providers._base import StreamConfig
from yoagent.providers._server_blocks import without_server_metadata

# Keys of a reply's `provider_metadata`.
CONTAINER = "container"
_LOST = "lost"  # the ids of containers and calls that the server has refused

_SHORTEST_ID = 8  # a shorter one could be in an error by chance


def container_of(config: StreamConfig) -> str | None:
    """The id of the container that this conversation last used at this provider."""
    return next((it[CONTAINER] for it in _reply_metadata(config) if CONTAINER in it), None)


async def send_without_lost_state(
    config: StreamConfig, send: Callable[[StreamConfig], Awaitable[AssistantMessage]]
) -> AssistantMessage:
    """Send a request. If a container or a call is refused, send it again without, and note that."""
    if config.server_tools:
        known_lost = [lost for it in _reply_metadata(config) for lost in it.get(_LOST, ())]
        config = _without_lost(config, known_lost)
    try:
        return await send(config)
    except ProviderError as error:
        if error.status not in (400, 404, 410):
            raise
        if not (lost := _blamed_ids(config, str(error))):
            raise
    reply = await send(_without_lost(config, lost))
    return replace(reply, provider_metadata=(reply.provider_metadata or {}) | {_LOST: lost})


def _blamed_ids(config: StreamConfig, error: str) -> list[str]:
    """The ids of the containers and calls that an error is about. It may not name a container."""
    ids = {it for message in config.messages for it in _call_ids(message) if it in error}
    if "container" in error.lower():
        ids.update(it[CONTAINER] for it in _reply_metadata(config) if CONTAINER in it)
    return sorted(ids)


def _call_ids(message: Message) -> list[str]:
    """The ids of a message's server calls that may go back as they came."""
    blocks = message.content if type(message) is AssistantMessage else ()
    calls = [it for it in blocks if isinstance(it, ServerToolCall) and it.provider_metadata]
    return [call.id for call in calls if len(call.id) >= _SHORTEST_ID]


def _reply_metadata(config: StreamConfig) -> Iterator[dict[str, str]]:
    """The `provider_metadata` of this provider's replies, newest first."""
    for message in reversed(config.messages):
        if type(message) is AssistantMessage and (metadata := message.provider_metadata):
            is_same_server = message.provider == config.model.provider
            if is_same_server and message.api == config.model.api:
                yield metadata


def _without_lost(config: StreamConfig, lost: Collection[str]) -> StreamConfig:
    if not lost:
        return config
    return config.replace(messages=[_as_text_if_lost(it, lost) for it in config.messages])


def _as_text_if_lost(message: Message, lost: Collection[str]) -> Message:
    """The message, with its server blocks to be sent as text if it relies on something lost."""
    if type(message) is not AssistantMessage:
        return message
    relied_on = (message.provider_metadata or {}).get(CONTAINER), *_call_ids(message)
    if not any(it in lost for it in relied_on):
        return message
    return replace(without_server_metadata(message), provider_metadata=None)
