"""What each version of Claude accepts.

The sources are the SDK anthropic 2.25.0, and the profiles of pydantic-ai 2.84.0.
"""

import functools
import re

# Both orders exist: claude-opus-4-8 and claude-3-7-sonnet. A date is no minor version.
_VERSION = re.compile(r"claude-(?:([a-z]+)-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_NEWEST = (99, 0)


def is_claude(model_id: str) -> bool:
    return "claude" in model_id.lower()


@functools.lru_cache(maxsize=64)
def version_of(model_id: str) -> tuple[int, int] | None:
    """The major and minor version, or None if the id names no version of Claude."""
    match = _VERSION.search(model_id.lower())
    return (int(match[2]), int(match[3] or 0)) if match else None


def assumed_version(model_id: str) -> tuple[int, int]:
    """The version of a model that is known to be Claude. An id with none is taken as new."""
    return version_of(model_id) or _NEWEST


def messages_flags(model_id: str) -> dict[str, bool]:
    """The `AnthropicCompat` flags that the id implies."""
    version = assumed_version(model_id)
    return {
        "adaptive_thinking": version >= (4, 6),
        "native_structured_output": version >= (4, 5),
        "supports_xhigh_effort": version >= (4, 7),
        "supports_forced_tool_choice": not _refuses_forcing(model_id),
    }


def gateway_flags(model_id: str) -> dict[str, bool]:
    """The `OpenAiCompat` flags that the id implies, since a gateway passes Claude's refusals on."""
    flags = messages_flags(model_id)
    return {
        "supports_forced_tool_choice": flags["supports_forced_tool_choice"],
        "forces_tools_while_thinking": flags["adaptive_thinking"],
    }


def refuses_sampling(model_id: str) -> bool:
    """Whether the model refuses a temperature, wherever it is served."""
    version = version_of(model_id)
    return version is not None and version >= (4, 7)


def binds_thinking(model_id: str) -> bool:
    """Whether the model accepts its thinking back only after an unchanged prefix."""
    version = version_of(model_id)
    first = {"fable": (5, 1), "mythos": (5, 2)}.get(_line_of(model_id), (5, 5))
    return version is not None and version >= first


def omits_thinking(model_id: str) -> bool:
    """Whether the model's thinking is empty unless a summary is asked for."""
    may_be_claude = is_claude(model_id) or model_id.startswith("arn:")
    return may_be_claude and assumed_version(model_id) >= (4, 7)


def narrates_in_thinking(model_id: str) -> bool:
    """Whether the model thinks unasked, and puts its words between calls into that thinking."""
    return (version_of(model_id) or (0, 0)) >= (5, 5)


def _refuses_forcing(model_id: str) -> bool:
    line = _line_of(model_id)
    if line == "fable":
        return assumed_version(model_id) >= (5, 1)
    first = (5, 1) if line == "mythos" else (5, 5)
    return line != "haiku" and (version_of(model_id) or (0, 0)) >= first


def _line_of(model_id: str) -> str:
    return next((line for line in ("fable", "mythos", "haiku") if line in model_id.lower()), "")
