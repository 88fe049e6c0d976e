"""`EncoderCache`: the work that one request of a run leaves for the next."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yoagent.providers._history import History, RepairedHistory


class EncoderCache:
    """A conversation's messages as already repaired and encoded, so each is handled once.

    Make one for a conversation or a run, and pass it with each request. Only yoagent reads it.
    It never changes what is sent: if an earlier message or a setting differs, it starts afresh.
    """

    __slots__ = ("_encoded", "_repaired", "_sized")

    def __init__(self) -> None:
        # By protocol and model id, because a wrapper may switch between models.
        self._encoded: dict[tuple[str | None, str], History] = {}
        self._repaired: dict[tuple[str | None, str], RepairedHistory] = {}
        self._sized: tuple[list[Any], int] = [], 0
        """The tools and messages that pacing last estimated, and their tokens."""
