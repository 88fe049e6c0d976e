"""The tool filters of a file of servers. Users set them for safety, so none is passed over."""

import logging
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

from yoagent import ConfigError

# Each app has its own word. Letter case, `_` and `-` do not count.
_ALLOWING = ("tools", "includetools", "enabledtools", "allowedtools")
_DENYING = ("excludetools", "disabledtools", "disallowedtools", "blockedtools")

logger = logging.getLogger("yoagent")


class ToolFilter(NamedTuple):
    """A tool must be on every list in `allowed`, and in neither of the others."""

    server: str = ""
    allowed: Sequence[Sequence[str]] = ()
    denied: Sequence[str] = ()
    denied_everywhere: Sequence[str] = ()

    @classmethod
    def of(cls, server: str, entry: Mapping[str, Any], denied_everywhere: Sequence[str]) -> Self:
        allowed, denied = [], []
        for key, value in entry.items():
            word = re.sub("[-_]", "", key).lower()
            if word in _ALLOWING and value is not None:
                allowed.append(names_in(key, value))
            elif word in _DENYING:
                denied += names_in(key, value)
            elif re.match("(?!.*approv).*tool", word) and value and isinstance(value, list | dict):
                raise ConfigError(
                    f"`{key}` looks like a tool filter, and cannot be applied. "
                    "List the tools in `includeTools` or `excludeTools` instead."
                )
        return cls(server, allowed, denied, denied_everywhere)

    def passing(self, offered: Mapping[str, str]) -> set[str]:
        """`offered` maps our name for each tool to the server's. Returns those of ours."""

        def matching(*patterns: str) -> set[str]:
            return {
                ours
                for ours, own in offered.items()
                for name in (own, ours, f"{self.server}_{own}", f"mcp__{self.server}__{own}")
                if any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
            }

        for pattern in self.denied:
            if offered and not matching(pattern):
                logger.warning("The MCP server %s has no tool %r to exclude.", self.server, pattern)
        passing = set(offered).intersection(*(matching(*names) for names in self.allowed))
        return passing - matching(*self.denied, *self.denied_everywhere)


def names_in(key: str, value: object) -> list[str]:
    if value is None:
        return []
    if not (isinstance(value, list) and all(isinstance(name, str) for name in value)):
        raise ConfigError(f'`{key}` must be a list of names, such as ["search", "get_*"].')
    return [name.strip() for name in value]
