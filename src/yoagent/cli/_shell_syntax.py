"""Splits a shell command into its simple commands, as far as that can be done with certainty."""

import re
import shlex
from typing import NamedTuple

from yoagent._support.shells import program_name

_WORD = r"""(?:[^\s'"\\$`;&|<>(){}]|\\[^\n]|'[^']*'|"(?:[^"\\$`]|\\[^\n$`]|\$(?="))*+"|\{\})++"""
_TOKEN = re.compile(
    r"(?P<blank>[ \t]+|\\\n(?=[ \t])|(?<=[ \t])\\\n|#[^\n]*)"
    r"|(?P<duplicate>\d*[<>]&[\d-](?=[\s;&|]|\Z))"
    rf"|(?P<redirect>\d*>>?|&>>?|\d*<)[ \t]*(?P<target>{_WORD})"
    r"|(?P<separator>&&|\|\||\|&|[;&|\n])"
    rf"|(?P<word>{_WORD})"
)
# These run text as commands, or change what later words mean.
_OPAQUE = frozenset(
    [
        "!",
        ".",
        "[[",
        "alias",
        "case",
        "coproc",
        "do",
        "done",
        "elif",
        "else",
        "esac",
        "eval",
        "fi",
        "for",
        "function",
        "hash",
        "if",
        "select",
        "source",
        "then",
        "trap",
        "until",
        "while",
    ]
)
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")
_OTHER_SHELLS = ("cmd", "powershell", "pwsh", "wsl")  # whose syntax is not parsed here


class SimpleCommand(NamedTuple):
    """A program with its arguments, and the files that its streams are redirected to."""

    words: list[str]
    reads: list[str]
    writes: list[str]

    @property
    def is_redirected(self) -> bool:
        return bool(self.reads or self.writes)

    @property
    def without_assignments(self) -> list[str]:
        """The words, apart from those of the form `NAME=value`."""
        return [word for word in self.words if not re.match(r"\w+=", word)]


def parse_command(text: str) -> list[SimpleCommand] | None:
    """The simple commands in `text`.

    None if what it runs is not plain to see: it expands something, or has a block or a loop.
    """
    commands, position = [SimpleCommand([], [], [])], 0
    while position < len(text):
        if (token := _TOKEN.match(text, position)) is None:
            return None
        position, current = token.end(), commands[-1]
        if token["separator"]:
            commands.append(SimpleCommand([], [], []))
        elif token["word"]:
            current.words.append(_unquoted(token["word"]))
        elif token["redirect"] and (target := _unquoted(token["target"])) != "/dev/null":
            (current.reads if "<" in token["redirect"] else current.writes).append(target)
    commands = [command for command in commands if any(command)]
    if not commands or any(map(is_opaque, commands)):
        return None
    return commands


def loose_words(text: str) -> list[str]:
    """Whatever may be a word of a command that cannot be parsed, quoted or not."""
    text = re.sub(r"""\$\{?PWD\b\}?"?""", ".", text)
    pieces = re.split(r"""[\s'"`;&|<>(){}=,]+""", text)
    quoted = [one or other for one, other in re.findall(r"""'([^'\n]*)'|"([^"\n]*)\"""", text)]
    return [word for word in (*pieces, *quoted) if re.search(r"\w", word)]


def loose_writes(text: str) -> list[str]:
    """Whatever files a command that cannot be parsed may redirect to."""
    return [_unquoted(target) for target in re.findall(rf">\|?[ \t]*({_WORD})", text)]


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))


def is_opaque(command: SimpleCommand) -> bool:
    """Whether a command's words do not tell what it runs."""
    words = command.without_assignments
    if not words:
        return False
    is_glob = words[0] != "[" and re.search(r"[*?\[]", words[0])
    if is_glob or words[0] in _OPAQUE:
        return True
    programs = list(map(program_name, words))
    if programs[0] in _OTHER_SHELLS:
        return True
    shell_at = next((at for at, name in enumerate(programs) if name in _SHELLS), None)
    if shell_at is None:
        return False
    arguments = words[shell_at + 1 :]
    reads_stdin = shell_at == 0 and not arguments
    return reads_stdin or any(re.fullmatch(r"-\w*[cs]\w*", word) for word in arguments)
