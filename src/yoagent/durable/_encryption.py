"""Encrypts everything that a conversation stores in Temporal, before it leaves the process."""

import os
from collections.abc import Iterable, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)

from yoagent import ConfigError

# Stored histories hold this format, so another one needs another name.
ENCODING = b"binary/yoagent-aes256gcm-v1"
_KEY_ID = "encryption-key-id"
_SALT_BYTES = 32
_NONCE = bytes(12)  # may be fixed, because no two payloads have the same AES key

_MIN_KEY_LENGTH = 32


def encryption(key: str | bytes, *, old_keys: Iterable[str | bytes] = ()) -> DataConverter:
    """A data converter that encrypts payloads, heartbeats and the messages of failures.

    Give it to every worker and client: `Client.connect(address, data_converter=encryption(key))`.
    It still reads what was stored unencrypted. Its `payload_codec` can back a codec server.

    Args:
        key: A random secret of 32 characters or more, as from `openssl rand -base64 32`.
        old_keys: Further keys, which are used only to read.
    """
    if isinstance(old_keys, str | bytes):
        old_keys = [old_keys]
    return DataConverter(
        payload_codec=_Codec(_Key(key), [_Key(old) for old in old_keys]),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )


class _Key:
    """A secret, from which each payload gets an AES key of its own.

    One AES-GCM key is safe for 2**32 random nonces, and a busy cluster's heartbeats would use
    those up in weeks.
    """

    def __init__(self, secret: str | bytes) -> None:
        if not isinstance(secret, str | bytes) or len(secret) < _MIN_KEY_LENGTH:
            raise ConfigError(
                f"An encryption key is a random secret of {_MIN_KEY_LENGTH} characters or more. "
                "Make one with `openssl rand -base64 32`."
            )
        self._secret = secret.encode() if isinstance(secret, str) else secret
        self.id = self._derive(salt=None, purpose=b"id")[:8].hex().encode()

    def encrypt(self, plain: bytes) -> bytes:
        salt = os.urandom(_SALT_BYTES)
        return salt + AESGCM(self._derive(salt, ENCODING)).encrypt(_NONCE, plain, None)

    def decrypt(self, stored: bytes) -> bytes:
        salt, encrypted = stored[:_SALT_BYTES], stored[_SALT_BYTES:]
        return AESGCM(self._derive(salt, ENCODING)).decrypt(_NONCE, encrypted, None)

    def _derive(self, salt: bytes | None, purpose: bytes) -> bytes:
        return HKDF(SHA256(), length=32, salt=salt, info=purpose).derive(self._secret)


class _Codec(PayloadCodec):
    def __init__(self, key: _Key, old_keys: Sequence[_Key]) -> None:
        self._key = key
        self._keys_by_id = {known.id: known for known in (*old_keys, key)}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        metadata = {"encoding": ENCODING, _KEY_ID: self._key.id}
        return [
            Payload(metadata=metadata, data=self._key.encrypt(payload.SerializeToString()))
            for payload in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._decrypt(payload) for payload in payloads]

    def _decrypt(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != ENCODING:
            return payload
        key = self._keys_by_id.get(payload.metadata.get(_KEY_ID, b""))
        if key is None:
            raise ConfigError(
                "This conversation was encrypted with another key. "
                "Add that one to encryption(key, old_keys=[...])."
            )
        try:
            return Payload.FromString(key.decrypt(payload.data))
        except InvalidTag:
            raise ConfigError("A payload was damaged or changed after it was encrypted.") from None
