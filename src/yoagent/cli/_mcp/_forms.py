"""One field of a server's form: how it is put to the user, and what their line means."""

import math
from collections.abc import Mapping
from typing import Any

from yoagent.cli._terminal import one_line

Field = Mapping[str, Any]

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_KINDS = {"boolean": "y or n", "integer": "a whole number", "number": "a number"}
_SKIP = "-"


def describe(name: str, field: Field, is_required: bool) -> str:
    title = ": ".join(filter(None, [field.get("title") or name, field.get("description")]))
    notes = [_KINDS.get(field.get("type", "")) or field.get("format")]
    if field.get("type") == "array":
        notes.append("any of these, with commas")
    if "default" in field:
        notes.append(f"{_SKIP} for {field['default']!r}")
    elif not is_required:
        notes.append(f"{_SKIP} to skip")
    remark = "; ".join(filter(None, notes))
    lines = [one_line(f"{title} ({remark})" if remark else title)]
    lines += [f"  {n}. {one_line(label)}" for n, label in enumerate(_choices(field).values(), 1)]
    return "\n".join(lines)


def parse_answer(line: str, field: Field, is_required: bool) -> object:
    """The value that a typed line gives a field, or None if the field is skipped.

    A `ValueError` says what to type instead.
    """
    if line in ("", _SKIP):
        if is_required and "default" not in field:
            raise ValueError("This one needs an answer.")
        return field.get("default")
    kind = field.get("type")
    if kind == "array":
        chosen = list(dict.fromkeys(_choose(word.strip(), field) for word in line.split(",")))
        _check_range(len(chosen), field.get("minItems"), field.get("maxItems"), " choices")
        return chosen
    if _choices(field):
        return _choose(line, field)
    if kind == "boolean":
        if line.lower() not in _BOOLEANS:
            raise ValueError("Type y or n.")
        return _BOOLEANS[line.lower()]
    if kind in ("integer", "number"):
        number = _number(line, kind)
        _check_range(number, field.get("minimum"), field.get("maximum"), "")
        return number
    _check_range(len(line), field.get("minLength"), field.get("maxLength"), " characters")
    return line


def _choices(field: Field) -> dict[str, str]:
    """The label of each value that it allows. MCP has three ways to write them."""
    field = field.get("items", field)
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {it["const"]: it.get("title", it["const"]) for it in titled if "const" in it}
    values = field.get("enum", ())
    return dict(zip(values, map(str, field.get("enumNames", values)), strict=False))


def _choose(word: str, field: Field) -> str:
    choices = _choices(field)
    by_number = {str(number): value for number, value in enumerate(choices, 1)}
    by_label = {label.lower(): value for value, label in choices.items()}
    known = by_number | {str(value).lower(): value for value in choices} | by_label
    if word.lower() not in known:
        raise ValueError("Type one of the choices, or its number.")
    return known[word.lower()]


def _number(line: str, kind: str) -> float:
    try:
        number = int(line) if kind == "integer" else float(line)
    except ValueError:
        number = math.nan
    if isinstance(number, float) and not math.isfinite(number):
        raise ValueError(f"Type {_KINDS[kind]}.")
    return number


def _check_range(amount: float, minimum: float | None, maximum: float | None, unit: str) -> None:
    if minimum is not None and amount < minimum:
        raise ValueError(f"Give at least {minimum}{unit}.")
    if maximum is not None and amount > maximum:
        raise ValueError(f"Give at most {maximum}{unit}.")
