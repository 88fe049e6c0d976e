"""The command line of `yoagent mcp`."""

import argparse
from collections.abc import Sequence

MCP_ACTIONS = {
    "list": "connect to each server, and say how it is",
    "login": "log in to a server with OAuth",
    "logout": "delete a server's tokens",
    "serve": "serve an agent over stdin and stdout",
}


def parse_mcp(
    argv: Sequence[str], main: argparse.ArgumentParser, kind: type[argparse.ArgumentParser]
) -> argparse.Namespace:
    """The options of `yoagent mcp`.

    `main` parses the command's own options, which `serve` takes too. `kind` is its class.
    """
    if argv[:1] == ["serve"]:
        return _parse_serve(argv[1:], main)
    parser = kind(prog="yoagent mcp", allow_abbrev=False)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for action, meaning in MCP_ACTIONS.items():
        add = actions.add_parser(action, help=meaning, description=meaning).add_argument
        if action in ("login", "logout"):
            add("server", metavar="SERVER", help="its name or its URL")
        if action == "login":
            add("--scope", action="append", default=[], help="one more scope to ask for")
        add("--mcp", metavar="FILE", action="append", default=[], help="an mcpServers JSON file")
        add("--trust", action="store_true", help="trust this folder's config as it is now")
    options = main.parse_args([], argparse.Namespace(command="mcp"))
    return parser.parse_args(argv, options)


def _parse_serve(argv: Sequence[str], main: argparse.ArgumentParser) -> argparse.Namespace:
    main.usage = "yoagent mcp serve MODULE:SPEC\n       yoagent mcp serve [options]"
    main.description = "Serves your AgentSpec, or this coding agent, as an MCP server on stdio."
    options = main.parse_intermixed_args(argv, argparse.Namespace(command="mcp", action="serve"))
    options.target = options.prompt[0] if options.prompt else None
    if options.target and len(argv) > 1:
        main.error(f"{options.target} has its own model and tools, so give nothing else")
    if options.json or options.latest or options.report or options.resume is not None:
        main.error("mcp serve starts a new conversation for each call, and prints only MCP")
    return options
