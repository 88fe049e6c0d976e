"""Finding skills in folders, and reading their front matter."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from yoagent import ConfigError, ToolError
from yoagent._support.extras import require
from yoagent.toolkits._skills._files import read_inside
from yoagent.toolkits._yaml import TOO_DEEP, TOO_MANY, parse_yaml

MAX_FRONT_MATTER = 65_536  # characters
MAX_DESCRIPTION = 4_096

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)
_STARTS_BELOW = re.compile(r"^(description:)[ \t]*\n[ \t]+(?=\w)", re.MULTILINE | re.IGNORECASE)
# A top-level key whose value is not in quotes, with the indented lines that continue it.
# One that only starts with words in quotes counts too.
_UNQUOTED = re.compile(
    r"""^([\w-]+):[ \t]+((?:[^\s"'|>&]|"[^"\n]*"|'[^'\n]*').*(?:\n[ \t]+\S.*)*)""", re.MULTILINE
)

logger = logging.getLogger("yoagent")


class Skill(Struct, frozen=True):
    description: str
    folder: Path
    file_name: str
    is_for_model: bool
    """False for one that only a person may invoke."""


def load_skills(folders: Iterable[str | os.PathLike[str]], *, strict: bool) -> dict[str, Skill]:
    """By name, sorted. Of two with one name, that of the later folder is kept."""
    files: list[Path] = []
    for folder in folders:
        root = Path(os.path.abspath(os.path.expanduser(folder)))
        if strict or os.path.lexists(root):
            files += _find(root, strict)
    if files:
        require("yaml", "skills")  # outside `_skipping`: it is not the fault of any one skill
    skills = {}
    for file in files:
        with _skipping(file, strict):
            skills[file.parent.name] = _load(file)
    return dict(sorted(skills.items()))


@contextmanager
def _skipping(path: Path, strict: bool) -> Iterator[None]:
    try:
        yield
    except (OSError, ToolError, ConfigError) as error:
        cause = str(getattr(error, "strerror", None) or error).removesuffix(".")
        if strict:
            raise ConfigError(f"Cannot load {path}: {cause}.") from None
        logger.warning("Skipped %s: %s.", path, cause)


def _find(folder: Path, strict: bool, *, descend: bool = True) -> Iterator[Path]:
    """The folder's own SKILL.md, in any letter case, or else those of the folders in it."""
    items: list[Path] = []
    with _skipping(folder, strict):
        items = sorted(folder.iterdir())
    if file := next((item for item in items if item.name.lower() == "skill.md"), None):
        yield file
    elif descend:
        for item in filter(os.path.isdir, items):
            yield from _find(item, strict, descend=False)


def _load(file: Path) -> Skill:
    if not file.parent.name.isprintable():
        raise ConfigError("its folder's name has characters that cannot be printed. Rename it")
    folder = file.parent.resolve()
    fields = _front_matter(read_inside(folder, file.name))
    if fields.get("description") is None:
        raise ConfigError("its front matter has no `description`. Add one")
    description = fields["description"]
    if not (isinstance(description, str) and description.strip()):
        raise ConfigError("its `description` is not text. Write some, in quotes")
    if len(description) > MAX_DESCRIPTION:
        raise ConfigError(f"its `description` is over {MAX_DESCRIPTION:,} characters. Shorten it")
    is_hidden = str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on", "1")
    return Skill(" ".join(description.split()), folder, file.name, is_for_model=not is_hidden)


def _front_matter(text: str) -> dict[str, object]:
    if not (opening := _OPENING.match(text)):
        raise ConfigError("it has no front matter. Start it with a line of `---`")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError("its front matter does not end. Close it with a line of `---`")
    if closing.start() > MAX_FRONT_MATTER:
        raise ConfigError(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    above = "\n" * opening[0].count("\n")  # so that an error gives the line in the file
    source = above + text[opening.end() : closing.start()]
    source = _STARTS_BELOW.sub(r"\n\1 ", source)  # or `Use when: ...` there is a mapping
    try:
        fields = _parse(source)
    except ConfigError as error:
        if TOO_DEEP in str(error) or TOO_MANY in str(error):
            raise
        fields = _parse(_UNQUOTED.sub(_quoted_if_invalid, source))
    if not isinstance(fields, dict):
        raise ConfigError("its front matter needs the line `description: ...`")
    return {key.lower().replace("_", "-"): value for key, value in fields.items()}


def _parse(source: str) -> object:
    return parse_yaml(source, "its front matter", "skills")


def _quoted_if_invalid(field: re.Match[str]) -> str:
    """Authors write `description: Use when: ...`, which is not YAML, and other agents take it."""
    try:
        _parse(field[0])
    except ConfigError:
        value = json.dumps(" ".join(field[2].split()), ensure_ascii=False)
        return f"{field[1]}: {value}" + "\n" * field[0].count("\n")
    return field[0]
