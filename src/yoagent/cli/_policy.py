"""Decides from the mode and the rules whether a call runs, is refused, or needs a person."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

from yoagent import Deny, Tool, ToolCall
from yoagent._support import paths
from yoagent.cli import _windows_syntax
from yoagent.cli._config import Config
from yoagent.cli._rules import EDITING, READING, Rule, parse_rule, rules_for
from yoagent.cli._shell_syntax import SimpleCommand, loose_words, loose_writes, parse_command
from yoagent.toolkits import Workspace

_PLAN = "plan mode is on, so nothing may be changed or run. Read, and then describe your plan."
_NOT_PLAIN = "In {shell}, a rule allows only one command with no special characters."
_AFTER_LABEL = re.compile(r"\S*[=:@](.+)", re.DOTALL)  # --file=NAME, HEAD:NAME or @NAME
_MAX_GLOB_MATCHES = 1000
_MAX_FOLDERS = 16
_CHANGES_FOLDER = ("cd", "pushd", "chdir", "sl", "set-location", "push-location")


class NeedsApproval(NamedTuple):
    """The ruling that a call may run only if the user says so."""

    why: str = ""
    """What is unusual about it, if anything."""
    always: Sequence[Rule] = ()
    """The rules that would allow the like of it from now on."""


Ruling: TypeAlias = Deny | NeedsApproval | None  # None lets the call run


class Policy:
    """The mode and the rules, which together decide about each call.

    Deny beats ask, and ask beats allow. The mode decides what no rule does.
    """

    def __init__(self, config: Config, workspace: Workspace) -> None:
        self.mode = config.approval or "ask"
        self.allow, self._ask, self._deny = (
            [parse_rule(text, workspace.shell) for text in texts]
            for texts in (config.allow, config.ask, config.deny)
        )
        self._workspace = workspace
        self._wants_sandbox = config.sandbox is not False

    def judge(self, call: ToolCall, tool: Tool) -> Ruling:
        if rule := next(self._matching_rules(self._deny, call), None):
            return Deny(f"the user's rule {rule.text} forbids it.")
        is_harmless = tool.read_only or call.name == "job"
        if self.mode == "plan" and not is_harmless:
            return Deny(_PLAN)
        if call.name == "bash" and call.arguments.get("unsandboxed"):
            return NeedsApproval("It would run outside the sandbox.")
        if rule := next(self._matching_rules(self._ask, call), None):
            return NeedsApproval(f"The rule {rule.text} asks about it.")
        if secret := self.secret_opened_by(call):
            return NeedsApproval(f"{secret} may hold secrets, which would go to the model.")
        if call.name == "bash":
            return self._judge_command(call.arguments["command"])
        if call.name in EDITING:
            return self._judge_edit(call)
        if is_harmless or self.mode == "yes" or self._allows_all_of(call.name):
            return None
        return NeedsApproval(always=[parse_rule(call.name)])

    def secret_opened_by(self, call: ToolCall) -> str | None:
        """A secret file that the call names, unless a rule allows reading that very path."""
        if call.name == "list_files":
            return None
        is_sandboxed = call.name == "bash" and self._workspace.sandbox
        for name in self._named_paths(call):
            path = self._real_path(name)
            if not (os.path.isfile(path) and self._workspace.is_secret(name)):
                continue
            if is_sandboxed and not self._is_in_project(path):
                continue  # the sandbox hides the user's credential stores
            if not self._allows_path(READING, path):
                return name
        return None

    def _judge_command(self, text: str) -> Ruling:
        if self._workspace.shell != "bash":
            return self._judge_windows_command(text)
        commands, guards = parse_command(text), self._ask + self._deny
        if commands is None and any(rule.words for rule in guards):
            return NeedsApproval("It is too intricate to check against the rules.")
        if self._allows_any_command():
            return None
        if commands is None:
            return NeedsApproval()
        unallowed = [it for it in commands if not any(rule.allows(it) for rule in self.allow)]
        if not unallowed:
            return None
        return NeedsApproval(always=rules_for(unallowed) or ())

    def _judge_windows_command(self, text: str) -> Ruling:
        """The ruling on a command for PowerShell or cmd.

        Aliases give a program many names. So once an ask or deny rule could be evaded, every
        command needs an allow rule or approval.
        """
        shell, guards = self._workspace.shell, self._ask + self._deny
        command = _windows_syntax.parse_plain(text, shell)
        is_guarded = any(_could_be_evaded(rule, is_plain=command is not None) for rule in guards)
        if self._allows_any_command() and not is_guarded:
            return None
        why = f"Your ask and deny rules cannot fully check a {shell} command." if is_guarded else ""
        if command is None:
            expects_rules = any(rule.words for rule in self.allow)
            return NeedsApproval(_NOT_PLAIN.format(shell=shell) if expects_rules else why)
        program, folder = command.words[0], self._workspace.folders[0]
        if shell == "cmd" and (own := _windows_syntax.program_in_folder(program, folder)):
            why = f"It runs this folder's {own}, which a rule must name as .\\{own}."
            return NeedsApproval(why)
        if any(rule.allows(command) for rule in self.allow):
            return None
        return NeedsApproval(why, rules_for([command]) or ())

    def _judge_edit(self, call: ToolCall) -> Ruling:
        name = call.arguments["path"]
        if not self._without_other_shares([name]):
            return Deny("it is on a network share outside the working folder.")
        guards_protected = self._wants_sandbox or self.mode != "yes"
        if guards_protected and self._workspace.is_protected(name):
            return NeedsApproval("What it writes could later run outside the sandbox.")
        if self.mode in ("auto", "yes") or self._allows_path(EDITING, self._real_path(name)):
            return None
        if any(map(self._is_dotted, self._spellings(name))):
            return NeedsApproval()
        if self._allows_all_of(call.name):
            return None
        return NeedsApproval(always=[parse_rule("edit")])

    def _matching_rules(self, rules: Sequence[Rule], call: ToolCall) -> Iterator[Rule]:
        """The ask or deny `rules` that catch a call. A read rule catches edits and commands too."""
        commands = self._commands(call)
        named = self._named_paths(call) if rules else []
        redirected = [name for command in commands for name in command.writes]
        if call.name == "bash" and not commands:
            redirected = loose_writes(call.arguments["command"])
        written = named if call.name in EDITING else self._from_each_folder(call, redirected)
        for rule in rules:
            names = named if rule.tools == READING else written
            spellings = (path for name in names for path in self._spellings(name))
            by_name = rule.is_whole_tool and call.name in rule.tools
            by_path = any(rule.covers(path, self._workspace.folders) for path in spellings)
            if by_name or by_path or any(map(rule.catches, commands)):
                yield rule

    def _commands(self, call: ToolCall) -> list[SimpleCommand]:
        """The simple commands in a call, which the ask and deny rules are tried on."""
        if call.name != "bash":
            return []
        if self._workspace.shell != "bash":
            return _windows_syntax.loose_commands(call.arguments["command"])
        return parse_command(call.arguments["command"]) or []

    def _named_paths(self, call: ToolCall) -> list[str]:
        """A file tool's path, or whichever words of a command may be paths."""
        if call.name in EDITING + READING:
            return self._without_other_shares([call.arguments["path"]])
        if call.name != "bash":
            return []
        if self._workspace.shell != "bash":
            words = _windows_syntax.loose_paths(call.arguments["command"])
        elif commands := self._commands(call):
            words = [word for it in commands for word in (*it.words[1:], *it.reads)]
            words += [found[1] for word in words if (found := _AFTER_LABEL.fullmatch(word))]
        else:
            words = loose_words(call.arguments["command"])
        words = self._from_each_folder(call, words)
        root = self._workspace.folders[0]
        patterns = [word for word in words if glob.has_magic(word) and "\0" not in word]
        matches = (name for it in patterns for name in glob.iglob(it, root_dir=root))
        return [*words, *islice(matches, _MAX_GLOB_MATCHES)]

    def _from_each_folder(self, call: ToolCall, names: Sequence[str]) -> list[str]:
        """The names as written, and as seen from each folder that a command may change to."""
        words = loose_words(call.arguments["command"]) if names else []
        folders = [""]
        for word, target in pairwise(words):
            if word.lower() in _CHANGES_FOLDER and len(folders) < _MAX_FOLDERS:
                target = paths.from_git_bash(target)
                reached = self._without_other_shares([os.path.join(it, target) for it in folders])
                folders += [it for it in reached if os.path.isdir(self._as_written(it))]
        names = [*names, *map(paths.from_git_bash, names)]
        joined = dict.fromkeys(os.path.join(it, name) for it in folders for name in names)
        return self._without_other_shares(list(joined))

    def _without_other_shares(self, names: Sequence[str]) -> list[str]:
        """The names that can be looked at without contacting another host."""
        folders = self._workspace.folders
        return [it for it in names if not paths.is_on_other_share(self._as_written(it), folders)]

    def _allows_any_command(self) -> bool:
        return self.mode in ("auto", "yes") or self._allows_all_of("bash")

    def _allows_all_of(self, tool: str) -> bool:
        return any(rule.is_whole_tool and tool in rule.tools for rule in self.allow)

    def _allows_path(self, tools: Sequence[str], path: Path) -> bool:
        rules = [rule for rule in self.allow if rule.tools == tools]
        return any(rule.covers(path, self._workspace.folders) for rule in rules)

    def _is_in_project(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._workspace.folders))

    def _is_dotted(self, path: Path) -> bool:
        """Whether a path is a dotfile, is in a dot folder, or is outside the project."""
        bases = [it for it in self._workspace.folders if path.is_relative_to(it)]
        return not bases or any(part[0] == "." for part in path.relative_to(bases[0]).parts)

    def _as_written(self, name: str) -> Path:
        return paths.written(self._workspace.folders[0], name.replace("\0", ""))

    def _real_path(self, name: str) -> Path:
        return Path(os.path.realpath(self._as_written(name)))

    def _spellings(self, name: str) -> set[Path]:
        return {Path(os.path.abspath(self._as_written(name))), self._real_path(name)}


def _could_be_evaded(rule: Rule, *, is_plain: bool) -> bool:
    """Whether a command for PowerShell or cmd could get past this ask or deny rule unseen."""
    if rule.tools == READING and is_plain:
        return False
    return not rule.is_whole_tool
