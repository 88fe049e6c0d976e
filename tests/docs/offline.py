"""Runs an example or a page of the manual in a process that cannot reach beyond loopback."""

import ast
import asyncio
import inspect
import ipaddress
import os
import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

from support.homes import home_variables

TESTS = Path(__file__).resolve().parents[1]


def start(script, *arguments, cwd, **variables):
    # A proxy on loopback would be a way out.
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    path = os.pathsep.join([str(TESTS), str(TESTS.parent / "src")])
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-m", "docs.offline", script, *arguments],
        cwd=cwd,
        env=inherited | {"PYTHONPATH": path, **home_variables(cwd)} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def address_of(server):
    """Where a started server listens. Its output may name other addresses, as a warning does."""
    output = ""
    for line in server.stdout:
        if found := re.search(r"http://127\.0\.0\.1:\d+", line):
            return found[0]
        output += line
    raise AssertionError(f"The server did not start:\n{output}")


def run(script, *arguments, cwd, status=0, **variables):
    with start(script, *arguments, cwd=cwd, **variables) as process:
        try:
            output, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output and "Exception ignored" not in output, output
    return output


def outside_host(event, arguments):
    """The host that this audit event would reach or look up, unless it is this machine."""
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return None
    try:
        return None if ipaddress.ip_address(host).is_loopback else host
    except ValueError:
        return None if host == "localhost" else host


def refuse_outside(event, arguments):
    if host := outside_host(event, arguments):
        print(f"Refused a connection to {host}.", flush=True)
        os._exit(70)  # an exception could be retried or swallowed


def run_page(page):
    """The blocks share their names, as in a notebook."""
    from docs import blocks, pages

    module = sys.modules["__main__"] = types.ModuleType("__main__")
    with pages.scene(page) as names, asyncio.Runner() as runner:
        vars(module).update(names)
        for source in blocks.python_blocks(page):
            code = compile(source, blocks.ROOT / page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(rest := eval(code, vars(module))):
                runner.run(rest)


if __name__ == "__main__":
    sys.addaudithook(refuse_outside)
    del sys.argv[0]
    if sys.argv[0].endswith(".md"):
        run_page(sys.argv[0])
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
