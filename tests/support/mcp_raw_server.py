"""A stdio server with no SDK, so that it starts at once and can misbehave.

Its argument is JSON: `pages` of tools, and the flags `strict` (exit unless `initialize` comes
first), `stubborn` (ignore the end of stdin and TERM) and `child` (a file for a child's pid).
With `instructions`, it gives those.
"""

import json
import os
import signal
import subprocess
import sys
import time

options = json.loads(sys.argv[1])
names = ["reply", "echo", "pid", "env", "die", "flood", "noise", "hang", "seen", "grow", "cut"]
pages = options.get("pages", [[{"name": n, "inputSchema": {"type": "object"}} for n in names]])
seen = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def says(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return {"result": {"content": [{"type": "text", "text": text}]}}


def call(id, name, arguments):
    match name:
        case "reply":
            return arguments
        case "pid":
            return says(os.getpid())
        case "env":
            return says(dict(os.environ))
        case "seen":
            return says(seen)
        case "cut":
            return says("Half an emoji: \ud83d")
        case "hang":
            return None
        case "die":
            print(f"out of cheese {os.environ.get('MY_TOKEN', '')}", file=sys.stderr, flush=True)
            os._exit(3)
        case "flood":
            print("e" * 2**20, file=sys.stderr, flush=True)
            return says("x" * arguments["size"])
        case "noise":
            print("Listening on stdio", flush=True)
            send(method="notifications/message", params={"level": "info", "data": "hello"})
            send(id=None, error={"code": -32700, "message": "Parse error"})
            send(id=id, method="ping")
        case "grow":
            pages[0].append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
    return says({"name": name, "arguments": arguments})


def answer(id, method, params):
    if method == "initialize":
        info = {"serverInfo": {"name": "raw", "version": "1"}, "capabilities": {"tools": {}}}
        info |= {"instructions": options["instructions"]} if "instructions" in options else {}
        return {"result": {"protocolVersion": "2025-06-18", **info}}
    if options.get("strict") and "initialize" not in seen:
        sys.exit("expected initialize")
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(pages) else {}
        return {"result": {"tools": pages[page], **more}}
    if method == "tools/call":
        return call(id, params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "Method not found"}}


if options.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "child" in options:
    with open(options["child"], "w") as file:
        file.write(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid))
for line in sys.stdin:
    message = json.loads(line)
    seen.append(message.get("method"))
    is_request = "method" in message and "id" in message
    if is_request and (reply := answer(message["id"], seen[-1], message.get("params", {}))):
        send(id=message["id"], **reply)
if options.get("stubborn"):
    time.sleep(60)
