"""What every protocol needs in order to offer server tools, or to refuse one."""

from collections.abc import Container

from yoagent.errors import ConfigError
from yoagent.models import ModelConfig
from yoagent.providers._base import Json
from yoagent.providers._extra_body import merged
from yoagent.tools import ServerTool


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
    return merged(present, tool.definition) if tool.name else dict(tool.definition)
