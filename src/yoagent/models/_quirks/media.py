"""Which models take audio and video, and which servers fetch an attachment from a URL.

The sources are the vendors' SDKs and guides. No recording holds accepted audio or video.
"""

import re

from yoagent._support.media import usual_type
from yoagent.models._enums import ApiProtocol
from yoagent.models._fields import Fields
from yoagent.models._quirks.claude import is_claude

_GEMINI = (ApiProtocol.GOOGLE_GENERATIVE_AI, ApiProtocol.GOOGLE_VERTEX)
_RESPONSES = (ApiProtocol.OPENAI_RESPONSES, ApiProtocol.AZURE_OPENAI_RESPONSES)
_CHAT, _CONVERSE = ApiProtocol.OPENAI_COMPLETIONS, ApiProtocol.BEDROCK_CONVERSE_STREAM

# For each protocol, a pattern for the ids that take it. Messages has a field for neither.
_HEARS: dict[str, str] = {
    **dict.fromkeys(_GEMINI, r"^(?!.*gemma)"),
    **dict.fromkeys(_RESPONSES, r"gpt-6\.3-astra"),
    _CHAT: r"audio|gemini|voxtral|omni",
    _CONVERSE: r"voxtral|nova.*omni",
}
_WATCHES: dict[str, str] = {
    **dict.fromkeys(_GEMINI, r"^(?!.*gemma)"),
    _CHAT: r"google/gemini|omni",
    _CONVERSE: r"nova-(?!micro)",
}

CHAT_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
CONVERSE_FORMATS = {
    **CHAT_FORMATS,
    **{f"audio/{name}": name for name in ("aac", "flac", "m4a", "mp4", "ogg", "opus", "webm")},
    **{f"video/{name}": name for name in ("mp4", "mpeg", "webm")},
    "video/3gpp": "three_gp",
    "video/quicktime": "mov",
    "video/x-flv": "flv",
    "video/x-matroska": "mkv",
    "video/x-ms-wmv": "wmv",
}


def takes_recording(model: Fields, mime_type: str) -> bool:
    """Whether the model takes audio or video of this type."""
    is_audio, kind = mime_type.startswith("audio/"), usual_type(mime_type)
    given, patterns = (model.audio_input, _HEARS) if is_audio else (model.video_input, _WATCHES)
    if not isinstance(model.api, ApiProtocol):
        return bool(given)
    if model.api not in patterns:
        return False
    if model.api == _CONVERSE and kind not in CONVERSE_FORMATS:
        return False
    if model.api == _CHAT and is_audio and kind not in CHAT_FORMATS:
        return False
    return bool(re.search(patterns[model.api], model.id.lower())) if given is None else given


def fetches(model: Fields, url: str, mime_type: str) -> bool:
    """Whether the model's server fetches an attachment of this type from this kind of URL."""
    scheme = url.partition(":")[0].lower()
    is_web, is_image = scheme in ("http", "https"), mime_type.startswith("image/")
    is_pdf, is_text = mime_type == "application/pdf", mime_type.startswith("text/")
    if model.api in _GEMINI:
        return is_web or scheme == "gs"
    if model.api in _RESPONSES:
        return is_web and (is_image or is_pdf or is_text)
    if model.api == ApiProtocol.ANTHROPIC_MESSAGES:
        return is_web and (is_image or is_pdf) and model.provider not in ("vertex", "bedrock")
    if model.api == _CHAT:
        is_routed_pdf = is_pdf and model.provider == "openrouter"
        return is_web and (is_image or is_routed_pdf or mime_type.startswith("video/"))
    if model.api == _CONVERSE:
        is_known_type = is_image or is_pdf or usual_type(mime_type) in CONVERSE_FORMATS
        return scheme == "s3" and is_known_type and not is_claude(model.id)
    return True
