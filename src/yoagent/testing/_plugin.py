"""The pytest plugin: the `cassette` fixture, and the option `--cassettes`."""

import hashlib
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import get_args

import pytest

from yoagent.testing._cassette import Cassette
from yoagent.testing._modes import Mode, every_cassette

_HAS_PASSED = pytest.StashKey[bool]()
_LONGEST_NAME = 120


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("yoagent").addoption(
        "--cassettes",
        choices=get_args(Mode),
        default="once",
        help="once: record the missing ones. replay: forbid real model requests. record: redo all.",
    )


def pytest_configure(config: pytest.Config) -> None:
    session = ExitStack()
    session.enter_context(every_cassette(config.getoption("cassettes")))
    config.add_cleanup(session.close)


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
