"""The pytest plugin: the `cassette` fixture, and the option `--cassettes`."""

import hashlib
import re
from collections.abc import Generator, Iterator
from typing import get_args

import pytest

from yoagent._support.http import origin_of
from yoagent.errors import ConfigError
from yoagent.testing._cassette import Cassette, Mode
from yoagent.transport import Request, Response
from yoagent.transport._override import overrides

_HAS_PASSED = pytest.StashKey[bool]()
_LONGEST_NAME = 120


class _Forbidden:
    """The transport of a test that has no cassette, where real requests are forbidden."""

    is_offline = True

    async def send(self, request: Request) -> Response:
        raise ConfigError(
            f"--cassettes=replay forbids this request to {origin_of(request.url)}. "
            "Give the test the `cassette` fixture, or a MockProvider."
        )


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("yoagent").addoption(
        "--cassettes",
        choices=get_args(Mode),
        default="once",
        help="once: record the missing ones. replay: forbid real model requests. record: redo all.",
    )


def pytest_configure(config: pytest.Config) -> None:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(Cassette, "_mode_of_all", mode := config.getoption("cassettes"))
    if mode == "replay":
        overrides.append(forbid := lambda _: _Forbidden())
        config.add_cleanup(lambda: overrides.remove(forbid))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield  # raises if the test fails
    item.stash[_HAS_PASSED] = True


@pytest.fixture
def cassette(request: pytest.FixtureRequest) -> Iterator[Cassette]:
    """Records or replays the test's model requests, in `cassettes/<module>/<test>.json`."""
    name = request.node.nodeid.partition("::")[2].replace("::", ".")
    path = request.path.parent / "cassettes" / request.path.stem / _file_name(name)
    before = path.read_bytes() if path.exists() else None
    with Cassette(path) as made:
        yield made
    if made.is_offline or request.node.stash.get(_HAS_PASSED, False):
        return
    # Half a recording, or that of a bad key, would fail every later run.
    if before is None:
        path.unlink(missing_ok=True)
    else:
        path.write_bytes(before)


def _file_name(test: str) -> str:
    """Two tests must not share a file, even on a disk that takes `[Yes]` for `[yes]`."""
    safe = re.sub(r"[^\w.\[\]-]", "_", test)[:_LONGEST_NAME]
    parameters = test.partition("[")[2]
    if safe != test or parameters != parameters.lower():
        safe += "-" + hashlib.sha256(test.encode()).hexdigest()[:8]
    return f"{safe}.json"
