"""What a Gemini model accepts, as far as its id tells.

The sources are the SDK google-genai 3.12.0, and the profiles of pydantic-ai 2.84.0.
"""

import re
from typing import Any

from yoagent.models._compat import GoogleCompat
from yoagent.models._config import ModelConfig, compat_of
from yoagent.models._enums import ThinkingLevel

_VERSION = r"gemini-(\d{1,2})(?!\d)"
_NEWEST = r"gemini-(flash|pro)-latest"
_TAKES_MINIMAL = r"gemini-3((\.[056])?-flash|\.\d+-flash-lite)"
_NEVER_THINKS = r"gemma-?[1-3](?!\d)|gemini-(1\.|2\.0(?!.*thinking)|2\.5-flash-image)"
_BUDGETS = {"MINIMAL": 1_024, "LOW": 1_024, "MEDIUM": 8_192, "HIGH": 24_576}


def _major_version(model: ModelConfig) -> int | None:
    name = model.id.lower()
    if match := re.search(_VERSION, name):
        return int(match[1])
    # An id that tells nothing, such as a gateway's alias, is dated by the way it thinks.
    return 3 if re.search(_NEWEST, name) or compat_of(model, GoogleCompat).thinking_level else None


def is_gemini_3(model: ModelConfig) -> bool:
    """Whether the model is known to be Gemini 3 or later."""
    return (_major_version(model) or 0) >= 3


def may_demand_signatures(model: ModelConfig) -> bool:
    """Whether the model may answer 400 to a batch of calls that has no signature."""
    return (_major_version(model) or 3) >= 3


def thinking_config(model: ModelConfig, level: ThinkingLevel) -> dict[str, Any] | None:
    """The request's `thinkingConfig`: a level from Gemini 3 on, and before that a budget."""
    by_level = compat_of(model, GoogleCompat).thinking_level
    if level is ThinkingLevel.OFF:
        return None  # not a budget of 0, which the models that always think refuse
    name = level.name if level.name in _BUDGETS else "HIGH"
    if by_level is None:
        if re.search(_NEVER_THINKS, model.id.lower()):
            return None
        if "gemma" in model.id.lower():  # it has two levels, and refuses a budget
            level_name = "MINIMAL" if name in ("MINIMAL", "LOW") else "HIGH"
            return {"includeThoughts": True, "thinkingLevel": level_name}
        by_level = is_gemini_3(model)
    if not by_level:
        return {"includeThoughts": True, "thinkingBudget": _BUDGETS[name]}
    if name == "MINIMAL" and not re.search(_TAKES_MINIMAL, model.id.lower()):
        name = "LOW"
    return {"includeThoughts": True, "thinkingLevel": name}
