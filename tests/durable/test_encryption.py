"""The data converter, with no server."""

import pytest
from temporalio.api.failure.v1 import Failure
from temporalio.converter import DataConverter

from yoagent import ConfigError
from yoagent.durable import encryption

KEY, NEXT_KEY = "k" * 32, b"n" * 32


async def test_a_payload_is_unreadable_and_different_each_time():
    one, two = await encryption(KEY).encode([b"card 4242", b"card 4242"])
    assert b"4242" not in one.SerializeToString() and one.data != two.data
    assert await encryption(KEY).decode([one, two]) == [b"card 4242"] * 2


async def test_old_keys_and_unencrypted_payloads_are_read_but_not_written():
    rotated = encryption(NEXT_KEY, old_keys=[KEY])
    stored = [*await encryption(KEY).encode([1]), *await DataConverter.default.encode([2])]
    assert await rotated.decode(stored) == [1, 2]
    with pytest.raises(ConfigError, match="another key"):
        await encryption(KEY).decode(await rotated.encode([3]))


async def test_a_changed_payload_is_refused():
    (payload,) = await encryption(KEY).encode([b"pay 10"])
    payload.data = payload.data[:-1] + bytes([payload.data[-1] ^ 1])
    with pytest.raises(ConfigError, match="damaged or changed"):
        await encryption(KEY).decode([payload])


async def test_the_message_of_a_failure_is_encrypted():
    failure = Failure()
    await encryption(KEY).encode_failure(RuntimeError("card 4242"), failure)
    assert b"4242" not in failure.SerializeToString()
    assert "card 4242" in str(await encryption(KEY).decode_failure(failure))


@pytest.mark.parametrize("key", ["hunter2", "", None])
def test_a_weak_key_is_refused_and_not_shown(key):
    with pytest.raises(ConfigError, match="openssl rand") as raised:
        encryption(key)
    assert "hunter2" not in str(raised.value)


def test_the_key_is_in_no_repr():
    assert KEY not in repr(encryption(KEY))
