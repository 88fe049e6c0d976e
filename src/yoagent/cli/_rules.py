"""Allow, ask and deny rules: by tool, by the start of a command, or by path."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from yoagent import ConfigError
from yoagent._support.globs import Glob
from yoagent._support.shells import Syntax, program_name
from yoagent.cli._files import private_file, stored_text
from yoagent.cli._shell_syntax import SimpleCommand, parse_command
from yoagent.cli._terminal import nearest
from yoagent.cli._windows_syntax import may_mean

EDITING = ("edit_file", "write_file")
READING = ("read_file", "search", "list_files")
BACKSLASH_HINT = "In a config, write a path with / or put it in 'single quotes'"

_RULE_SYNTAX = re.compile(r"([A-Za-z_][\w-]*)(?:\((.*)\))?", re.DOTALL)
_GROUPS = {"read": READING, "edit": EDITING}
_SAVED_RULES = "allowed"
# Each runs the command that follows its own options.
_WRAPPERS = frozenset(
    [
        "builtin",
        "busybox",
        "call",
        "command",
        "doas",
        "env",
        "exec",
        "find",
        "ionice",
        "nice",
        "nohup",
        "npx",
        "poetry",
        "saps",
        "setsid",
        "start",
        "start-process",
        "stdbuf",
        "sudo",
        "time",
        "timeout",
        "uv",
        "watch",
        "winpty",
        "xargs",
    ]
)
# For these, the first words say too little about what will happen.
_OPEN_ENDED = _WRAPPERS | frozenset(
    [
        "awk",
        "bash",
        "chmod",
        "chown",
        "cp",
        "curl",
        "dd",
        "kill",
        "mv",
        "node",
        "perl",
        "php",
        "pkill",
        "rm",
        "rsync",
        "ruby",
        "scp",
        "sed",
        "sh",
        "ssh",
        "tee",
        "wget",
        "zsh",
    ]
)


@dataclass(frozen=True)
class Rule:
    """A rule in one of four forms: `tool`, `bash(first words)`, `read(glob)`, `edit(glob)`."""

    text: str
    tools: Sequence[str]
    words: Sequence[str] = ()
    glob: str = ""
    shell: Syntax = "bash"

    @property
    def is_whole_tool(self) -> bool:
        return not (self.words or self.glob)

    def allows(self, command: SimpleCommand) -> bool:
        """Whether a command starts with exactly the rule's words, and writes to no file."""
        has_prefix = command.words[: len(self.words)] == list(self.words)
        return bool(self.words) and has_prefix and not command.writes

    def catches(self, command: SimpleCommand) -> bool:
        """Whether a command may be what an ask or deny rule means.

        The match is loose: `git push` also catches `env A=1 /usr/bin/git -C lib push`.
        """
        words = command.without_assignments
        if not (self.words and words):
            return False
        programs = list(map(program_name, words))
        starts = range(len(words)) if programs[0] in _WRAPPERS else [0]
        for start in starts:
            rest = words[start + 1 :]
            is_the_program = programs[start] == program_name(self.words[0])
            if is_the_program and all(self._is_among(word, rest) for word in self.words[1:]):
                return True
        return False

    def covers(self, path: Path, bases: Sequence[Path]) -> bool:
        """Whether the glob matches an absolute path, or a folder above it, from any of `bases`."""
        return bool(self.glob) and Glob(self.glob, anchored=True).covers(path, bases)

    def _is_among(self, word: str, arguments: Sequence[str]) -> bool:
        if self.shell == "bash":
            return word in arguments
        return any(may_mean(given, word, self.shell) for given in arguments)


def parse_rule(text: str, shell: Syntax = "bash") -> Rule:
    """The rule that `text` spells. Raises `ConfigError`, naming it, if it could never match."""
    try:
        return _parse(text, shell)
    except ValueError as error:
        raise ConfigError(f"The rule {text!r} can match nothing: {error}.") from None


def _parse(text: str, shell: Syntax) -> Rule:
    if not (form := _RULE_SYNTAX.fullmatch(text.strip())):
        raise ValueError("write a tool's name, bash(git status), read(GLOB) or edit(GLOB)")
    name, inside = form[1], form[2]
    tools = _GROUPS.get(name, (name,))
    if inside is None or (name == "bash" and inside.strip() == "*"):
        return Rule(text, tools)
    if name == "bash":
        return Rule(text, tools, words=_first_words(inside, shell), shell=shell)
    group = next((group for group in _GROUPS.values() if tools[0] in group), None)
    if group is None:
        raise ValueError("only bash, read and edit take something in brackets")
    if re.search(r"[\x00-\x1f]", inside):  # as TOML makes of the \b in "src\build"
        raise ValueError(f"it holds a control character. {BACKSLASH_HINT}")
    glob = os.path.expanduser(inside.strip())
    Glob(glob, anchored=True)  # only to check it
    return Rule(text, group, glob=glob)


def _first_words(text: str, shell: Syntax) -> list[str]:
    if shell != "bash":  # there a backslash is part of a path, and escapes nothing
        text = re.sub(r"('[^']*')|\\", lambda found: found[1] or r"\\", text)
    commands = parse_command(re.sub(r"[: ]\*\s*$", "", text))
    if not commands or len(commands) > 1 or commands[0].is_redirected:
        raise ValueError("give the first words of one plain command")
    if re.search(r"\*", re.sub(r"'[^']*'|[: ]\*\s*$", "", text)):
        raise ValueError("a * can only stand alone at the end")
    program, *arguments = commands[0].words
    return [program if shell == "bash" else program.lower(), *arguments]


def check_can_match(rule: Rule, tools: Collection[str], folders: Sequence[Path]) -> None:
    """Raises `ConfigError` for a rule about a tool that is not there, or a path out of reach."""

    problem = ""
    if rule.tools[0] not in tools:
        similar = nearest(rule.tools[0], [*tools, *_GROUPS])
        problem = f"there is no such tool. The nearest is {similar}"
    elif Path(rule.glob).anchor and rule.tools == EDITING:
        # The folder before the first wildcard. `_` stands in for the wildcard.
        fixed = Path(re.split(r"[*?\[{]", rule.glob)[0] + "_").parent
        if not any(fixed.is_relative_to(it) or it.is_relative_to(fixed) for it in folders):
            problem = "it is outside the project. A path inside starts with no slash"
    if problem:
        raise ConfigError(f"The rule {rule.text!r} can match nothing: {problem}.")


def rules_for(commands: Iterable[SimpleCommand]) -> list[Rule] | None:
    """The rules that "always" makes for these commands. None if no rule could allow them."""
    texts = []
    for command in commands:
        if command.writes or not command.words:
            return None
        if not "".join(command.words).isprintable():  # rules are saved one a line
            return None
        texts.append(f"bash({shlex.join(_rule_prefix(command.words))})")
    try:
        return list(map(parse_rule, dict.fromkeys(texts)))
    except ConfigError:
        return None


def _rule_prefix(words: list[str]) -> list[str]:
    """The words of a command that "always" allows. When in doubt, that is all of them.

    Some examples are `git commit`, `npm run test`, `python -m pytest` and `ls`.
    """
    program = program_name(words[0])
    if program.startswith("python"):
        return words[:3] if words[1:2] == ["-m"] else words
    if program in _OPEN_ENDED or "=" in words[0]:
        return words
    if program in ("cat", "cd", "echo", "grep", "head", "ls", "pytest", "tail", "wc"):
        return words[:1]
    if len(words) > 1 and re.fullmatch(r"[a-z][a-z-]*", words[1]):
        return words[: 3 if words[1] in ("run", "exec") else 2]
    return words


def saved_rules(project: Path) -> list[str]:
    """The allow rules that the user has saved for a project, one a line."""
    return [line for line in stored_text(_SAVED_RULES, project).split("\n") if line.strip()]


def save_rules(project: Path, rules: Iterable[Rule]) -> None:
    """Add to a project's allow rules. They are in the data folder, which no command can reach."""
    file = private_file(_SAVED_RULES, project)
    with file.open("a", encoding="utf-8") as stream:
        stream.writelines(f"{rule.text}\n" for rule in rules)
