"""Globs over relative paths: `*`, `?`, `[a-z]`, `{a,b}`, `**`, and lists such as `*.py,*.js`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from yoagent._support import platforms

_MAX_CHOICES = 256
_PIECE = re.compile(r"(?:(?<=/)|^)\*\*(?:/|$)|\*+|\[[!^]?\]?[^\]/]*\]|.", re.DOTALL)


class Glob:
    """Matches paths with forward slashes. Raises `ValueError` for a glob that can match nothing.

    Args:
        anchored: A glob with a slash must match from the path's start. Otherwise, from any folder.
            Such a glob is a rule about files, so it ignores letter case where the system does.
            On Windows every glob does.
    """

    def __init__(self, glob: str, *, anchored: bool = False) -> None:
        if platforms.is_windows():  # in a search, `\.` is more likely a regular expression's dot
            glob = re.sub(r"\\" if anchored else r"\\(?!\.)", "/", glob)
        self.choices = [it.strip() for text in _expand_braces(glob) for it in text.split(",")]
        self.choices = [it for it in self.choices if it]
        if not self.choices:
            raise ValueError("it is empty")
        # Brackets may also be part of a name, as in a route's `[id]`.
        literal = [it.replace("[", "[[]") for it in self.choices if "[" in it]
        try:
            either = "|".join(_translate(choice, anchored) for choice in self.choices + literal)
            any_case = platforms.ignores_case() if anchored else platforms.is_windows()
            self._regex = re.compile(either, re.DOTALL | (re.IGNORECASE if any_case else 0))
        except re.error as error:
            raise ValueError(error.msg) from None

    def matches(self, path: str) -> bool:
        return self._regex.fullmatch(path) is not None

    def covers(self, path: Path, bases: Sequence[Path]) -> bool:
        """Whether it matches an absolute path, or a folder above it, from any of `bases`."""
        names = [path.relative_to(base) for base in bases if path.is_relative_to(base)]
        if any(Path(choice).anchor for choice in self.choices):
            names.append(path)
        return any(self.matches(it.as_posix()) for name in names for it in (name, *name.parents))


def _expand_braces(glob: str) -> Iterator[str]:
    pending, count = [glob], 0
    while pending:
        text = pending.pop()
        count += 1
        if count > _MAX_CHOICES:
            raise ValueError(f"it has over {_MAX_CHOICES} alternatives")
        if braces := re.search(r"\{([^{}]*)\}", text):
            start, end = text[: braces.start()], text[braces.end() :]
            pending += [start + choice + end for choice in braces[1].split(",")]
        elif "{" in text or "}" in text:
            raise ValueError("a brace has no partner")
        else:
            yield text


def _translate(glob: str, anchored: bool) -> str:
    if glob.startswith("!"):
        raise ValueError("! is not supported, so name what is wanted")
    if ".." in glob.split("/"):
        raise ValueError(".. is not supported")
    if re.search(r"\\|\||^\.\*\.\w+\$?$|\$$", glob):
        raise ValueError("it looks like a regular expression")
    if re.search(r"\*\.\w+[ ;]+\*", glob):
        raise ValueError("only a comma separates globs")
    names_a_folder = "/" in glob.rstrip("/")
    from_start = glob.startswith(("./", "/")) or (anchored and names_a_folder)
    glob = glob.removeprefix("./") + ("**" if glob.endswith("/") else "")
    # Between two stars the first fit is as good as any, so that part never backtracks.
    body = "".join(map(_translate_piece, _PIECE.findall(glob)))
    body = re.sub(r"\0([^\0/(.]*(?:\\\.[^\0/(.]*)*)(?=\0)", r"(?>[^/]*?\1)", body)
    return f"(?:{'' if from_start else '(?:.*/)?'}{body.replace(chr(0), '[^/]*')})"


def _translate_piece(piece: str) -> str:
    """A regular expression, in which NUL stands for a single star."""
    if piece == "[":
        raise ValueError("a [ is not closed")
    if piece.startswith("["):
        members = re.sub(r"[\[&~]", r"\\\g<0>", piece[1:-1])
        return f"[{re.sub('^!', '^', members)}]"
    special = {"**/": "(?:.*/)?", "**": ".*", "?": "[^/]"}
    return special.get(piece) or ("\0" if piece.startswith("*") else re.escape(piece))
