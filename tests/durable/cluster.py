"""A Temporal server and worker processes on loopback, which a test may kill."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from temporalio.client import Client
from temporalio.service import RPCError

FULL = os.environ.get("TEST_TEMPORAL") == "full"
HERE = Path(__file__).parent


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(listener.getsockname()[1]) for listener in held]


async def until(check, seconds=120):
    async with asyncio.timeout(seconds):
        while not (found := await check() if asyncio.iscoroutinefunction(check) else check()):
            await asyncio.sleep(0.05)
    return found


class Cluster:
    def __init__(self, folder, *settings):
        self.folder, self.workers = folder, []
        port, metrics = free_ports(2)
        self.address = f"127.0.0.1:{port}"
        self._command = [
            *(
                shutil.which("temporal"),
                "server",
                "start-dev",
                "--headless",
                "--log-level",
                "never",
            ),
            *("--ip", "127.0.0.1", "--port", port, "--metrics-port", metrics),
            *("--db-filename", folder / "temporal.db", "--sqlite-pragma", "journal_mode=WAL"),
            *[word for setting in settings for word in ("--dynamic-config-value", setting)],
        ]
        self.start_server()

    def start_server(self):
        self.server = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)

    async def connect(self):
        async with asyncio.timeout(60):
            while True:
                try:
                    client = await Client.connect(self.address, identity="client")
                    await client.count_workflows()  # fails until the namespace is there
                    return client
                except (RuntimeError, RPCError):
                    assert self.server.poll() is None, "The server has exited."
                    await asyncio.sleep(0.1)

    def start_worker(self):
        command = [sys.executable, HERE / "worker.py", self.address, self.folder / "calls.log"]
        self.workers.append(subprocess.Popen(command))

    def kill(self, process):
        process.kill()
        process.wait()
        if process in self.workers:
            self.workers.remove(process)

    def calls(self):
        log = self.folder / "calls.log"
        return log.read_text().splitlines() if log.exists() else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in [*self.workers, self.server]:
            self.kill(process)


async def executions(client, id):
    """The history of each execution of a conversation, oldest first."""
    histories, run_id = [], None
    while run_id != "":
        histories.insert(0, await client.get_workflow_handle(id, run_id=run_id).fetch_history())
        started = histories[0].events[0].workflow_execution_started_event_attributes
        run_id = started.continued_execution_run_id
    return histories


def payload_bytes(histories):
    return b"".join(event.SerializeToString() for h in histories for event in h.events)


def save_history(history, path):
    lines = ",\n".join(json.dumps(event) for event in history.to_json_dict()["events"])
    path.write_text(f'{{"events": [\n{lines}\n]}}\n')
