"""Type variables with defaults, so that `Agent` or `ToolContext` can go without brackets."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Python 3.11 has no defaults, and only the checker needs them
    from typing_extensions import TypeVar

    Deps = TypeVar("Deps", default=Any)
    OutputT = TypeVar("OutputT", default=str)
else:
    from typing import TypeVar

    Deps = TypeVar("Deps")
    OutputT = TypeVar("OutputT")

NO_DEPS: Any = None
