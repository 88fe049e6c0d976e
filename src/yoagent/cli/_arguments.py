"""The command line."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from yoagent import ConfigError
from yoagent.cli._config import THINKING_LEVELS, Api
from yoagent.cli._mcp._arguments import MCP_ACTIONS, parse_mcp

_USAGE = """\
yoagent [options]                 open a conversation
       yoagent [options] PROMPT          answer once; stdin is added to the prompt
       yoagent mcp ACTION                list, login or logout of MCP servers; serve as one
       yoagent check [-m MODEL]          try the model's server, for a few cents
       yoagent serve [MODULE:SPEC]       chat with an agent in the browser
       yoagent acp [MODULE:SPEC]         be the agent of an editor
       yoagent models [WORD | --all]     list models, prices and which keys are set
       yoagent sessions [--all]          list saved conversations
       yoagent sessions export [ID]      print one as Markdown"""


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """The options of a command line. `command` is "run" unless the line names another."""
    match argv:
        case ["mcp", *rest] if len(rest) < 2 or rest[0] in MCP_ACTIONS:
            return parse_mcp(rest, _parser(), _Parser)
        case ["help", "mcp" | "serve" | "acp" as name]:
            return parse_arguments([name, "--help"])
        case ["help"] | ["help", "models" | "sessions" | "check"]:
            argv = ["--help"]
        case ["version"]:
            argv = ["--version"]
        case ["serve", *rest] if _are_server_arguments(rest):
            return _parse_serve(rest)
        case ["acp", *rest] if _are_server_arguments(rest):
            return _parse_acp(rest)
        case ["models"]:
            return argparse.Namespace(command="models", word=None)
        case ["models", "--all"]:
            return argparse.Namespace(command="models", word="")
        case ["models", word] if not (word.startswith("-") or _is_command_argument(word)):
            return argparse.Namespace(command="models", word=word)
        case ["sessions"] | ["sessions", "--all"]:
            return argparse.Namespace(command="sessions", all="--all" in argv)
        case ["sessions", "export", *id] if len(id) < 2 and not {"-h", "--help"} & set(id):
            return argparse.Namespace(command="export", id="".join(id))
        case ["models" | "sessions" as name, word, *_] if _is_command_argument(word):
            raise ConfigError(f"{name} does not take {' '.join(argv[1:])}. See yoagent --help.")
    end = argv.index("--") if "--" in argv else len(argv)
    options = _parser().parse_intermixed_args(argv[:end], argparse.Namespace(command="run"))
    if options.prompt == ["check"] and end == len(argv):
        options.command = "check"
    elif options.report:
        raise ConfigError("--report goes with `yoagent check`. See yoagent --help.")
    options.prompt = [*options.prompt, *argv[end + 1 :]]
    return options


def _are_server_arguments(rest: Sequence[str]) -> bool:
    """Whether what follows `serve` or `acp` is for that command, and not the rest of a prompt."""
    if len(rest) < 2:
        return True
    is_option, is_target = rest[0].startswith("-"), ":" in rest[0]
    return is_option or is_target


def _is_command_argument(word: str) -> bool:
    """Whether a word was meant for a command. `sessions list` must not be paid for as a prompt."""
    if word in ("-h", "--help"):
        return False
    return word in ("list", "ls") or word.startswith("-")


def _parser(*, for_editor: bool = False) -> argparse.ArgumentParser:
    """The parser of the main options. `for_editor` hides from the help what `acp` cannot use."""

    def terminal_only(meaning: str) -> str:
        return argparse.SUPPRESS if for_editor else meaning

    parser = _Parser(
        prog="yoagent",
        usage=_USAGE,
        description="A coding agent in the current folder.",
        epilog="To send a word such as `models` as a prompt, put -- before it.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "prompt",
        nargs="*",
        metavar="PROMPT",
        help=terminal_only("what to do; @path attaches a file"),
    )
    add("--system", metavar="TEXT", help="add this to the system prompt")
    add("--no-stdin", action="store_true", help=terminal_only("do not read or wait for stdin"))
    add("--json", action="store_true", help=terminal_only("print each event as a line of JSON"))
    add("--max-turns", metavar="N", type=_positive_int, help="replies for one prompt (1000)")
    add("--budget", metavar="USD", type=_dollars, help="stop once the conversation has cost this")
    add("--web", action="store_true", help="let the model search the web, at its vendor's price")
    add(
        "--trust",
        action="store_true",
        help=terminal_only("trust this folder's config as it is now"),
    )
    add("--version", action=_VersionAction, nargs=0, help="show the version and exit")

    _add_permissions(parser)

    add = _add_model_options(parser).add_argument
    add(
        "--report",
        metavar="FILE",
        nargs="?",
        const="yoagent-check.json",
        help=terminal_only("with `check`: write the exchanges, without keys, for a bug report"),
    )

    add = parser.add_argument_group("sessions").add_argument
    add(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help=terminal_only("this folder's latest"),
    )
    add(
        "-r",
        "--resume",
        metavar="ID",
        nargs="?",
        const="",
        help=terminal_only("that one, or pick from a list"),
    )
    add("--no-save", action="store_true", help="keep nothing of this conversation")

    add = parser.add_argument_group("more tools (each may be repeated)").add_argument
    add("--mcp", metavar="FILE", action="append", default=[], help="an mcpServers JSON file")
    add("--openapi", metavar="SPEC", action="append", type=Api, default=[], help="a path or URL")
    add("--openapi-url", metavar="URL", action=_ApiOptionAction, help="that API's address")
    add(
        "--openapi-auth",
        metavar="[SCHEME=]VARIABLE",
        action=_ApiOptionAction,
        help="the environment variable that holds its credential",
    )
    return parser


def _add_permissions(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("permissions")
    modes = group.add_mutually_exclusive_group()
    for flags, meaning in (
        (["--auto"], "run edits and sandboxed commands unasked, with no network"),
        (["-y", "--yes"], "run commands, edits and other tools unasked, with the network"),
        (["--plan"], "change nothing"),
    ):
        mode = flags[-1].removeprefix("--")
        modes.add_argument(*flags, dest="mode", action="store_const", const=mode, help=meaning)
    group.add_argument("--no-sandbox", action="store_true", help="let commands do whatever you can")
    for flag, value, meaning in (
        ("--allow", "RULE", "such as 'bash(git status)' or 'edit(src/**)'"),
        ("--ask", "RULE", "always ask about these"),
        ("--deny", "RULE", "never run these"),
        ("--add-dir", "FOLDER", "one more folder to work in"),
        ("--pass-env", "VARIABLE", "give commands this variable, although it is a secret"),
    ):
        group.add_argument(flag, metavar=value, action="append", default=[], help=meaning)


def _dollars(text: str) -> float:
    if not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)", text) or not float(text.lstrip("$")):
        raise argparse.ArgumentTypeError(f"give dollars above 0, such as 2.50, not {text!r}")
    return float(text.lstrip("$"))


def _add_model_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("model")
    add = group.add_argument
    add("-m", "--model", metavar="provider:id", help="for example anthropic:claude-sonnet-5")
    add("--base-url", metavar="URL", help="the server's address, in place of the provider's")
    add("--thinking", metavar="LEVEL", help=", ".join(THINKING_LEVELS))
    add("--context-window", metavar="N", type=_positive_int, help="for a model outside the catalog")
    add("--compat", metavar="NAME=VALUE", action="append", default=[], help="as `check` advises")
    return group


def _parse_serve(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="yoagent serve",
        description="Serves your agent, or a plain chat, on this machine with a page to try it in.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("target", nargs="?", metavar="MODULE:SPEC", help="an AgentSpec or Agent, as in app:spec")
    add("--port", metavar="N", type=int, help="8765, or a free one if that is taken")
    add("--store", metavar="PATH", help="a SQLite file or postgresql:// URL to keep chats in")
    add("--no-save", action="store_true", help="keep chats only until the server ends")
    _add_model_options(parser)
    parser.set_defaults(**vars(_parser().parse_args([])), command="serve")  # for `gather_settings`
    options = parser.parse_args(argv)
    model_options = options.model, options.base_url, options.thinking, options.context_window
    if options.target and (any(model_options) or options.compat):
        parser.error(f"{options.target} has its own model, so leave the model options out")
    if options.store and options.no_save:
        parser.error("give --store or --no-save, not both")
    return options


def _parse_acp(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser(for_editor=True)
    parser.epilog = None
    parser.usage = "yoagent acp MODULE:SPEC\n       yoagent acp [options]"
    parser.description = "Serves this coding agent, or your AgentSpec, to an editor on stdio."
    options = parser.parse_intermixed_args(argv, argparse.Namespace(command="acp"))
    options.target = options.prompt[0] if options.prompt else None
    if options.target and len(argv) > 1:
        parser.error(f"{options.target} has its own model and tools, so give nothing else")
    if options.json or options.latest or options.report or options.resume is not None:
        parser.error("the editor picks the conversation, and acp prints only its protocol")
    if options.trust:
        parser.error(
            "--trust would hold for any folder that the editor opens. Use it in a terminal"
        )
    return options


def _positive_int(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


class _Parser(argparse.ArgumentParser):
    """A parser that raises `ConfigError` where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See yoagent --help.")


class _ApiOptionAction(argparse.Action):
    """Applies `--openapi-url` or `--openapi-auth` to the `--openapi` before it."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        if not options.openapi:
            parser.error(f"{flag} goes after the --openapi that it is for")
        if self.dest == "openapi_url":
            options.openapi[-1].base_url = value
        else:
            options.openapi[-1].auth.append(value)


class _VersionAction(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        from importlib.metadata import version  # too slow to import on every start

        print(f"yoagent {version('yoagent')}")
        parser.exit()
