"""Takes parts of a long text, within a limit on both characters and lines."""


def head(text: str, chars: int, lines: int) -> str:
    """The longest start of `text` that is within both limits."""
    return "".join(text[:chars].splitlines(keepends=True)[:lines])


def tail(text: str, chars: int, lines: int) -> str:
    """The longest end of `text` that is within both limits, which must be above zero."""
    return "".join(text[-chars:].splitlines(keepends=True)[-lines:])


def page(text: str, offset: int, chars: int, lines: int) -> str:
    """The text from `offset`, within the limits. If more follows, an added line says where."""
    part = head(text[offset : offset + chars], chars, lines)
    end = offset + len(part)
    if end == len(text):
        return part
    return f"{part}\n[{len(text) - end} more characters. Read on with offset={end}.]"
