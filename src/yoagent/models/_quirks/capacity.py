"""The limits on a request that vendors publish."""

import math

from msgspec import Struct
from msgspec.structs import replace

from yoagent.models._config import ModelConfig
from yoagent.models._enums import ApiProtocol

_MB = 2**20


class Capacity(Struct, frozen=True, kw_only=True):
    """What a server takes. An attachment's bytes are counted before base64."""

    request_bytes: float = math.inf
    images: float = math.inf
    image_side: float = math.inf
    """In pixels."""
    image_bytes: float = math.inf
    file_bytes: float = math.inf
    many_images: float = math.inf
    """In a request with more images than this, `side_among_many` applies to each."""
    side_among_many: float = math.inf
    images_in_message: float = math.inf
    files_in_message: float = math.inf


_CLAUDE = Capacity(
    request_bytes=32_000_000, images=600, image_side=8_000, many_images=20, side_among_many=2_000
)


def capacity_of(model: ModelConfig) -> Capacity:
    is_converse = model.api == ApiProtocol.BEDROCK_CONVERSE_STREAM
    capacity = Capacity()
    if "claude" in model.id and (is_converse or model.api == ApiProtocol.ANTHROPIC_MESSAGES):
        capacity = _CLAUDE if model.context_window > 200_000 else replace(_CLAUDE, images=100)
    if is_converse:
        sizes = replace(capacity, image_bytes=3.75 * _MB, file_bytes=4.5 * _MB)
        return replace(sizes, images_in_message=20, files_in_message=5)
    if model.api in (ApiProtocol.GOOGLE_GENERATIVE_AI, ApiProtocol.GOOGLE_VERTEX):
        return replace(capacity, file_bytes=50 * _MB)
    return capacity


def may_cut_prompts(model: ModelConfig) -> bool:
    """Whether its server may answer from part of a long prompt, as Ollama and LM Studio do."""
    return model.provider in ("ollama", "local")
