"""Splits a Google, NumPy or Sphinx docstring into a description and per-parameter text."""

import inspect
import re

_PARAMETER_HEADINGS = (
    "args",
    "arguments",
    "parameters",
    "params",
    "keyword args",
    "keyword arguments",
)
_OTHER_HEADINGS = ("returns", "return", "yields", "raises", "example", "examples", "note", "notes")
_GOOGLE_ENTRY = r"(?:[-*] )?`?(\w+)`?\s*(?:\(.*?\))?\s*:\s*(.*)"
_NUMPY_ENTRY = r"(\w+)\s*(?::.*)?()"
_SPHINX_ENTRY = re.compile(r":(?:param|arg|parameter) (?:[^:]* )?(\w+):\s*(.*)")


def parse_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description, which keeps every other section, and the text of each parameter."""
    lines = inspect.cleandoc(docstring).splitlines()
    description: list[str] = []
    parameters: dict[str, list[str]] = {}
    entry_pattern: str | None = None  # how entries look, inside a parameter section
    entry_indent: int | None = None
    current: list[str] | None = None  # the entry that deeper lines continue

    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text, indent = line.strip(), len(line) - len(line.lstrip())
        underlined = following.strip().startswith("---")
        title = text.lower().removesuffix(":")
        is_heading = underlined or (indent == 0 and title in _OTHER_HEADINGS)
        is_deeper = entry_indent is not None and indent > entry_indent
        may_be_entry = entry_indent in (None, indent) and not is_heading
        if title in _PARAMETER_HEADINGS and (underlined or text.endswith(":")):
            entry_pattern = _NUMPY_ENTRY if underlined else _GOOGLE_ENTRY
            entry_indent = current = None
        elif entry_pattern and (not text or text.startswith("---")):
            continue
        elif current is not None and text and is_deeper:
            current.append(text)
        elif text.startswith(":type "):
            current = []
        elif match := _SPHINX_ENTRY.fullmatch(text) or (
            entry_pattern and may_be_entry and re.fullmatch(entry_pattern, text)
        ):
            current = parameters[match[1]] = [match[2]]
            entry_indent = indent
        else:
            entry_pattern = current = None
            description.append(line)

    described = {name: " ".join(parts).strip() for name, parts in parameters.items()}
    return "\n".join(description).strip(), described
