"""Starts the servers that the MCP tests talk to."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from yoagent.toolkits import McpServer

RAW = str(Path(__file__).with_name("mcp_raw_server.py"))
SDK = str(Path(__file__).with_name("mcp_sdk_server.py"))

_PACKAGE, _VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"
_FOLDER = Path(__file__).parents[2] / ".mcp_cache" / _VERSION

# server-everything listens on every interface and has no option for it, so this is preloaded.
_ON_LOOPBACK = """data:text/javascript,
import net from "node:net";
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
};"""


def raw(script=None, **options):
    return McpServer.stdio(sys.executable, RAW, json.dumps(script or {}), **options)


def everything_script():
    """Its tool `gzip-file-as-resource` fetches a URL: never call that one."""
    if not (shutil.which("npm") and shutil.which("node")):
        pytest.skip("server-everything needs npm and node")
    if not (_FOLDER / "installed").exists():
        flags = ["--no-save", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        command = ["npm", "install", "--prefix", _FOLDER, *flags, f"{_PACKAGE}@{_VERSION}"]
        _FOLDER.mkdir(parents=True, exist_ok=True)
        subprocess.run(command, check=True, timeout=300)
        (_FOLDER / "installed").touch()
    return str(_FOLDER / "node_modules" / _PACKAGE / "dist" / "index.js")


def everything_listening(transport):
    return listening("node", "--import", _ON_LOOPBACK, everything_script(), transport)


@contextmanager
def listening(*command):
    """The origin of a server that prints its port."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            words = (word for line in process.stdout for word in line.split())
            yield f"http://127.0.0.1:{next(filter(str.isdigit, words))}"
        finally:
            process.kill()


async def run(server, tool, /, **arguments):
    return await {item.name: item for item in await server.tools()}[tool].run(arguments)


async def text(server, tool, /, **arguments):
    result = await run(server, tool, **arguments)
    return "\n".join(block.text for block in result.content if block.type == "text")


def processes():
    """The id and the command line of each process that is not a zombie."""
    if sys.platform == "win32":
        pytest.skip("not on Windows: lists processes with ps")
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,stat=,args="], text=True)
    rows = (line.split(None, 2) for line in table.splitlines())
    return {int(row[0]): row[-1] for row in rows if row[0].isdigit() and row[1][0] != "Z"}
