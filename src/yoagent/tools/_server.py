"""Tools that the vendor runs itself. They go in `tools=`, beside functions."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from yoagent._saved import storable
from yoagent.errors import ConfigError

_LOCATION_KEYS = ("city", "region", "country", "timezone")


class _Approvable(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    needs_approval: Literal[False] = False
    """Must be False: a call has run by the time that we hear of it. True is a `ConfigError`."""


class ServerTool(_Approvable, frozen=True):
    """A tool that the vendor runs, given as that vendor's own entry of `tools`.

    Its subclasses work on every protocol that has such a tool. For them, `definition` holds a
    vendor's further fields, which are merged into the entry.
    """

    name: ClassVar[str] = ""
    """What a reply's blocks call it. Empty where only the vendor's definition tells."""
    definition: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.definition, Mapping) or not (self.name or self.definition):
            raise ConfigError("A server tool's definition is the vendor's JSON object for it.")
        force_setattr(self, "definition", storable(dict(self.definition), "this definition"))
        if self.needs_approval:
            raise cannot_hold(self)
        # OpenAI would end the reply with a question that no decision of ours can answer.
        is_mcp = self.definition.get("type") == "mcp"
        if is_mcp and self.definition.get("require_approval") != "never":
            raise ConfigError(
                'Approval cannot hold a call that the vendor runs. Set "require_approval": "never",'
                " or connect with yoagent.toolkits.McpServer, whose calls can be held."
            )

    @property
    def restrictions(self) -> list[str]:
        """The names of the options that are set and that limit it. None may be left out."""
        return []

    def __repr__(self) -> str:  # a definition may hold a token
        return f"{type(self).__name__}({'' if self.name else self.definition.get('type', '...')})"


class _WebTool(ServerTool, frozen=True, kw_only=True):
    definition: Mapping[str, Any] = {}
    allowed_domains: Sequence[str] | None = None
    blocked_domains: Sequence[str] | None = None
    max_uses: int | None = None
    """The most calls in one request."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.allowed_domains is not None:
            force_setattr(self, "allowed_domains", _names(self.allowed_domains, "allowed_domains"))
        blocked = self.blocked_domains
        force_setattr(
            self, "blocked_domains", _names(blocked, "blocked_domains") if blocked else None
        )
        if self.allowed_domains and self.blocked_domains:
            raise ConfigError("Give allowed_domains or blocked_domains, not both.")
        _check_count(self.max_uses, "max_uses")

    @property
    def restrictions(self) -> list[str]:
        options = "allowed_domains", "blocked_domains", "max_uses"
        return [name for name in options if getattr(self, name)]


class WebSearch(_WebTool, frozen=True, kw_only=True):
    """Lets the model search the web, and cite what it finds."""

    name: ClassVar[str] = "web_search"
    location: Mapping[str, str] | None = None
    """Any of `city`, `region`, `country` and `timezone`. A hint, which some vendors lack."""

    def __post_init__(self) -> None:
        super().__post_init__()
        place = self.location or {}
        if not isinstance(place, Mapping) or place.keys() - _LOCATION_KEYS:
            raise ConfigError(f"`location` is a dict with any of {', '.join(_LOCATION_KEYS)}.")


class WebFetch(_WebTool, frozen=True, kw_only=True):
    """Lets the model read a page or a PDF by its URL."""

    name: ClassVar[str] = "web_fetch"


class _NamedTool(ServerTool, frozen=True, kw_only=True):
    definition: Mapping[str, Any] = {}


class CodeExecution(_NamedTool, frozen=True):
    """Lets the model run code in the vendor's sandbox."""

    name: ClassVar[str] = "code_execution"


class _FileSearchOptions(_NamedTool, frozen=True, kw_only=True):
    max_results: int | None = None


class FileSearch(_FileSearchOptions, frozen=True):
    """Lets the model search files that you have uploaded to the vendor."""

    name: ClassVar[str] = "file_search"
    stores: Sequence[str]
    """OpenAI's vector store ids, Gemini's file search stores, or RAG corpora on Vertex."""

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "stores", _names(self.stores, "stores"))
        _check_count(self.max_results, "max_results")


class ImageGeneration(_NamedTool, frozen=True):
    """Lets the model make and edit pictures. They come as `Image` blocks."""

    name: ClassVar[str] = "image_generation"


def cannot_hold(tool: ServerTool) -> ConfigError:
    return ConfigError(
        f"Approval cannot hold {tool!r}: the vendor runs it before we hear of the call. "
        "Let it run unasked, or use a function tool in its place."
    )


def _names(given: Sequence[str], option: str) -> tuple[str, ...]:
    """One or more names, as a tuple. An empty list is refused: a vendor takes it as no limit."""
    names = (given,) if isinstance(given, str) else tuple(given)
    if not (names and all(isinstance(name, str) and name.strip() for name in names)):
        raise ConfigError(f"`{option}` takes one or more names, not {given!r:.80}.")
    return names


def _check_count(count: int | None, option: str) -> None:
    if count is not None and (type(count) is not int or count < 1):
        raise ConfigError(f"`{option}` is a whole number from 1, not {count!r:.80}.")
