"""A cassette's mode, and how one for a whole test session, from `--cassettes`, bears on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, TypeAlias, get_args

from yoagent._support.http import origin_of
from yoagent.errors import ConfigError
from yoagent.transport import Request, Response
from yoagent.transport._override import overrides

Mode: TypeAlias = Literal["once", "replay", "record"]

# Tests make cassettes of their own, in any thread, so this is the process's. It is no variable of
# the environment, since a test that cleared that would then send real requests.
_session_modes: list[Mode] = ["once"]


@contextmanager
def every_cassette(mode: Mode) -> Iterator[None]:
    """Sets the session's mode. "replay" also forbids model requests outside any cassette."""
    with ExitStack() as undo:
        _session_modes.append(mode)
        undo.callback(_session_modes.pop)
        if mode == "replay":
            overrides.append(forbid := lambda _: _Forbidden())
            undo.callback(overrides.remove, forbid)
        yield


def mode_in_effect(own: Mode) -> Mode:
    """A cassette's own mode, unless that is the default or the session forbids recording."""
    if own not in get_args(Mode):
        raise ConfigError(f"A cassette's mode is 'once', 'replay' or 'record', not {own!r}.")
    session = _session_modes[-1]
    return session if own == "once" or session == "replay" else own


class _Forbidden:
    """The transport of a test that has no cassette, where real requests are forbidden."""

    is_offline = True

    async def send(self, request: Request) -> Response:
        raise ConfigError(
            f"--cassettes=replay forbids this request to {origin_of(request.url)}. "
            "Give the test the `cassette` fixture, or a MockProvider."
        )
