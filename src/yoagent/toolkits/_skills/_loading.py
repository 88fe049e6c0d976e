"""Finding skills in folders, and reading their front matter."""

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
from yoagent.toolkits._yaml import parse_yaml

MAX_FRONT_MATTER = 65_536  # characters
MAX_DESCRIPTION = 4_096

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)

logger = logging.getLogger("yoagent")


class Skill(Struct, frozen=True):
    description: str
    folder: Path
    file_name: str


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
    for key in ("name", "description"):
        if fields.get(key) is None:
            raise ConfigError(f"its front matter has no `{key}`. Add one")
    description = fields["description"]
    if not (isinstance(description, str) and description.strip()):
        raise ConfigError("its `description` is not text. Write some, in quotes")
    if len(description) > MAX_DESCRIPTION:
        raise ConfigError(f"its `description` is over {MAX_DESCRIPTION:,} characters. Shorten it")
    return Skill(" ".join(description.split()), folder, file.name)


def _front_matter(text: str) -> dict[str, object]:
    if not (opening := _OPENING.match(text)):
        raise ConfigError("it has no front matter. Start it with a line of `---`")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError("its front matter does not end. Close it with a line of `---`")
    if closing.start() > MAX_FRONT_MATTER:
        raise ConfigError(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    above = "\n" * opening[0].count("\n")  # so that an error gives the line in the file
    try:
        fields = parse_yaml(
            above + text[opening.end() : closing.start()], "its front matter", "skills"
        )
    except ConfigError as error:
        hint = ". Put quotes round a value that holds `: `" * ("mapping values" in str(error))
        raise ConfigError(f"{error}{hint}") from None
    if not isinstance(fields, dict):
        raise ConfigError("its front matter needs the lines `name: ...` and `description: ...`")
    return {key.lower(): value for key, value in fields.items()}
