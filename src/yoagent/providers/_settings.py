"""Puts `ModelSettings` in a protocol's words, and leaves out what the model does not take."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from yoagent.providers._base import Json, StreamConfig

SAMPLING = ("top_p", "top_k", "presence_penalty", "frequency_penalty")

logger = logging.getLogger("yoagent")


def setting_fields(
    config: StreamConfig, names: Mapping[str, str], refused: Collection[str] = ()
) -> Json:
    """The settings that can be sent, under the names that `names` gives them on the wire.

    Args:
        refused: Settings that the protocol has, but that this request may not hold.
    """
    settings, model = config.settings, config.model
    if settings is None:
        return {}
    refused = {*refused, *model.unsupported_settings}
    if not model.accepts_sampling_params:
        refused.update(SAMPLING)
    fields: Json = {}
    left_out = []
    for name, value in settings._given.items():
        is_sendable = name in names and name not in refused
        if _has_no_effect(config, name, value, is_sendable=is_sendable):
            continue
        if is_sendable:
            fields[names[name]] = value
        else:
            left_out.append(name)
    if left_out:
        warning = f"{model.id} does not take {', '.join(left_out)} in this request. Left out."
        if warning not in settings._warnings:
            settings._warnings.add(warning)
            logger.warning("%s", warning)
    return fields


def _has_no_effect(config: StreamConfig, name: str, value: Any, *, is_sendable: bool) -> bool:
    if name == "parallel_tool_calls":  # servers refuse it without tools, and True is the default
        can_call_tools = config.tools and config.tool_choice != "none"
        return not can_call_tools or (value and not is_sendable)
    return name == "stop" and not value


def service_tier(config: StreamConfig) -> str | None:
    return config.settings.service_tier if config.settings else None


def refused_by_claude(config: StreamConfig, *, is_thinking: bool) -> list[str]:
    """The settings that Claude would refuse in this request.

    Thinking rules out `top_k` and a low `top_p`. A temperature rules out any `top_p`.
    """
    top_p = config.settings.top_p if config.settings else None
    if is_thinking:
        return ["top_k"] if top_p is None or top_p >= 0.95 else ["top_k", "top_p"]
    return [] if config.temperature is None else ["top_p"]
