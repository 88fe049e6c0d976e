"""Splits a Google, NumPy or Sphinx docstring into a description and per-parameter text."""

import inspect
import re

_PARAMETERS = ("args", "arguments", "parameters", "params", "keyword args", "keyword arguments")
_OTHERS = ("returns", "return", "yields", "raises", "example", "examples", "note", "notes")
_GOOGLE_ENTRY = r"(?:[-*] )?`?(\w+)`?\s*(?:\(.*?\))?\s*:\s*(.*)"
_NUMPY_ENTRY = r"(\w+)\s*(?::.*)?()"
_SPHINX_ENTRY = re.compile(r":(?:param|arg|parameter) (?:[^:]* )?(\w+):\s*(.*)")


def parse_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description keeps every section but the parameters: a model can use them all."""
    lines = inspect.cleandoc(docstring).splitlines()
    description: list[str] = []
    parameters: dict[str, list[str]] = {}
    entry: str | None = None  # how entries look, inside a parameter section
    entry_indent: int | None = None
    current: list[str] | None = None  # the entry that deeper lines continue

    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        text, indent = line.strip(), len(line) - len(line.lstrip())
        underlined = following.strip().startswith("---")
        title = text.lower().removesuffix(":")
        if title in _PARAMETERS and (underlined or text.endswith(":")):
            entry, entry_indent, current = _NUMPY_ENTRY if underlined else _GOOGLE_ENTRY, None, None
        elif entry and (not text or text.startswith("---")):
            continue
        elif current is not None and entry_indent is not None and text and indent > entry_indent:
            current.append(text)
        elif text.startswith(":type "):
            current = []
        elif match := _SPHINX_ENTRY.fullmatch(text) or (
            entry
            and entry_indent in (None, indent)
            and not (underlined or (indent == 0 and title in _OTHERS))
            and re.fullmatch(entry, text)
        ):
            current = parameters[match[1]] = [match[2]]
            entry_indent = indent
        else:
            entry = current = None
            description.append(line)

    described = {name: " ".join(parts).strip() for name, parts in parameters.items()}
    return "\n".join(description).strip(), described
