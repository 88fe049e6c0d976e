"""What every protocol needs in order to offer server tools, or to refuse one."""

from collections.abc import Container

from yoagent._support import jsonio
from yoagent.errors import ConfigError
from yoagent.models import ModelConfig
from yoagent.providers._base import Json
from yoagent.providers._extra_body import merged
from yoagent.tools import ServerTool

_UNRESTRICTING = ("type", "name", "citations", "user_location")
"""The fields of a web tool's entry that hold no restriction."""


def missing_tool(model: ModelConfig, tool: ServerTool, fix: str = "") -> ConfigError:
    """The error for a server tool that this model lacks."""
    fix = fix or "Leave it out, or choose another model."
    return ConfigError(f"{model.provider}:{model.id} has no {tool!r}. {fix}")


def check_restrictions(model: ModelConfig, tool: ServerTool, kept: Container[str] = ()) -> None:
    """Raise `ConfigError` if the tool has a restriction that is not among those `kept`."""
    for option in tool.restrictions:
        if option not in kept:
            raise ConfigError(
                f"{model.provider}:{model.id} cannot keep `{option}` of {tool!r}. "
                "Leave that option out, or choose another model."
            )


def tool_entry(tool: ServerTool, /, **fields: object) -> Json:
    """The fields that are not None, with the tool's own `definition` merged in."""
    present = {name: value for name, value in fields.items() if value is not None}
    if not tool.name:
        return dict(tool.definition)
    entry = merged(present, tool.definition)
    for name in present if tool.restrictions else ():
        if name not in _UNRESTRICTING and not _keeps(entry.get(name), present[name]):
            raise ConfigError(
                f"The `definition` of {tool!r} would replace `{name}`, which holds one of its "
                "restrictions. Set that in one place only."
            )
    return entry


def _keeps(whole: object, original: object) -> bool:
    """Whether merging left all of `own` as it was."""
    if isinstance(whole, dict) and isinstance(original, dict):
        return all(_keeps(whole.get(key), value) for key, value in original.items())
    return jsonio.encode(whole) == jsonio.encode(original)
