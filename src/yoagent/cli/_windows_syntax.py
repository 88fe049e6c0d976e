"""What the rules can tell of a command for PowerShell or cmd, whose syntax is not parsed."""

import os
import re
from pathlib import Path

from yoagent._support.shells import Syntax
from yoagent.cli._shell_syntax import SimpleCommand, is_opaque, loose_words

# Quotes admit little more than a space: PowerShell drops them when it calls a batch file.
_BARE = r"(?!@)[\w./\\:@+~=-]++"
_QUOTED = r"[\w./\\:@+~=, -]++(?<!\\)"
_WORDS = {
    "powershell": rf"""{_BARE}|"{_QUOTED}"|'{_QUOTED}'""",
    "cmd": rf'{_BARE}|"{_QUOTED}"',
}
_LOOSE_TOKEN = re.compile(
    r"(?P<separator>[;&|(){}\r\n])"
    r"""|(?P<redirect>> *)?(?P<word>"[^"]*"|'[^']*'|[^\s;&|(){}<>,'"]+)"""
)
_EVALUATORS = ("iex", "invoke-expression", "saps", "start", "start-process")


def parse_plain(text: str, shell: Syntax) -> SimpleCommand | None:
    """The command in `text`, if that is one program and its arguments with nothing special."""
    word = _WORDS[shell]
    if not re.fullmatch(rf"{_BARE}(?: +(?:{word}))*+", text.strip(" \r\n")):
        return None
    program, *arguments = (it.strip("'\"") for it in re.findall(word, text))
    if shell == "cmd" and "/" in program:  # cmd takes `rd/s` for `rd /s`
        return None
    command = SimpleCommand([program.lower(), *arguments], [], [])
    return None if command.words[0] in _EVALUATORS or is_opaque(command) else command


def loose_commands(text: str) -> list[SimpleCommand]:
    """The commands that `text` seems to hold. That is reason to refuse it, but never to run it."""
    commands = [SimpleCommand([], [], [])]
    for token in _LOOSE_TOKEN.finditer(re.sub(r"[\^`]", "", text)):
        if token["separator"]:
            commands.append(SimpleCommand([], [], []))
        else:
            found = commands[-1].writes if token["redirect"] else commands[-1].words
            found.append(token["word"].strip("'\""))
    return commands


def loose_paths(text: str) -> list[str]:
    """Whatever may be a path, such as what follows the colon in `-Path:a` or `/f:a`."""
    words = loose_words(text)
    return words + [word[at.end() :] for word in words for at in re.finditer(":(?=.)", word)]


def may_mean(given: str, word: str, shell: Syntax) -> bool:
    """Whether an argument may be another spelling of a rule's word."""
    given, word = given.lower(), word.lower()
    if given.replace("\\", "/") == word.replace("\\", "/"):
        return True
    if shell == "cmd":  # /s/q for /s
        return word.startswith("/") and f"{word}/" in f"{given}/"
    is_option = re.match(r"-[a-z]", given) is not None  # -r for -Recurse
    return is_option and word.startswith(given.partition(":")[0])


def program_in_folder(name: str, folder: Path) -> str | None:
    """The file in `folder` that cmd would run for a bare name, ahead of any on PATH."""
    if "\\" in name:
        return None
    endings = os.environ.get("PATHEXT", ".com;.exe;.bat;.cmd").lower().split(";")
    files = [name + ending for ending in endings] + ([name] if "." in name else [])
    return next((it for it in files if os.path.isfile(folder / it)), None)
