"""Carries a vendor's code sandbox from turn to turn, and goes on without it once it has lapsed.

Only the server knows how long it keeps a container, so its refusal decides, not our clock.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator

from msgspec.structs import replace

from yoagent.errors import ProviderError
from yoagent.messages import AssistantMessage, Message
from yoagent.providers._base import StreamConfig
from yoagent.providers._server_blocks import without_server_metadata

# Keys of a reply's `provider_metadata`.
CONTAINER = "container"
_LOST = "lost_containers"


def container_of(config: StreamConfig) -> str | None:
    """The id of the container that this conversation last used at this provider."""
    return next((it[CONTAINER] for it in _notes(config) if CONTAINER in it), None)


async def with_live_container(
    config: StreamConfig, send: Callable[[StreamConfig], Awaitable[AssistantMessage]]
) -> AssistantMessage:
    """Send a request. If its containers are refused, send it again without, and note that."""
    if config.server_tools:
        config = _without(config, [lost for it in _notes(config) for lost in it.get(_LOST, ())])
    try:
        return await send(config)
    except ProviderError as error:
        is_refused = error.status in (400, 404, 410) and "container" in str(error).lower()
        lost = sorted({it[CONTAINER] for it in _notes(config) if CONTAINER in it})
        if not (is_refused and lost):
            raise
    reply = await send(_without(config, lost))
    return replace(reply, provider_metadata=(reply.provider_metadata or {}) | {_LOST: lost})


def _notes(config: StreamConfig) -> Iterator[dict[str, str]]:
    """The `provider_metadata` of this provider's replies, newest first."""
    for message in reversed(config.messages):
        if type(message) is AssistantMessage and (notes := message.provider_metadata):
            is_same_server = message.provider == config.model.provider
            if is_same_server and message.api == config.model.api:
                yield notes


def _without(config: StreamConfig, lost: Collection[str]) -> StreamConfig:
    return (
        config.replace(messages=[_untied(it, lost) for it in config.messages]) if lost else config
    )


def _untied(message: Message, lost: Collection[str]) -> Message:
    """What ran in a lost container is told in words, since its blocks may name the container."""
    if type(message) is not AssistantMessage:
        return message
    if (message.provider_metadata or {}).get(CONTAINER) not in lost:
        return message
    return replace(without_server_metadata(message), provider_metadata=None)
