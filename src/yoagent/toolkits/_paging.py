"""The `offset` argument of the tools that read long texts, and the size of their pages."""

from typing import Annotated

from msgspec import Meta

from yoagent import ToolError
from yoagent._support import paging

Offset = Annotated[int, Meta(ge=0)]

# Under the sizes at which a result is cut.
PAGE_CHARACTERS = 40_000
PAGE_LINES = 900


def page(text: str, offset: int) -> str:
    """One page of `text`, as a tool's result."""
    if offset and offset >= len(text):
        raise ToolError(f"offset {offset} is past the end: there are {len(text)} characters.")
    return paging.page(text, offset, PAGE_CHARACTERS, PAGE_LINES) or "[Empty.]"
