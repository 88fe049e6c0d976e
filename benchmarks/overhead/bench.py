"""Starts the server, and takes one verified sample at a time, each in a fresh process."""

import http.client
import json
import os
import re
import resource
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from venvs import CONTESTANTS, HERE, driver_of, ensure

TIMEOUT = 400
# Workers inherit only these, so no real key, proxy or exporter setting reaches a library.
INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH")
ENVIRONMENT = {
    "AGNO_TELEMETRY": "false",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYTHONHASHSEED": "0",
}


class Failure(Exception):
    """Its message starts with "timeout:", "wrong:" or "error:"."""


@dataclass
class Bench:
    port: int  # for the model, over TLS
    control_port: int
    home: str  # the workers' HOME and working directory, with only the server's authority

    @property
    def base_url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    def ask_server(self, path: str) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.control_port, TIMEOUT)
        with closing(connection):
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def environment(self) -> dict[str, str]:
        env = {key: os.environ[key] for key in INHERITED if key in os.environ} | ENVIRONMENT
        env |= {"HOME": self.home, "ANTHROPIC_API_KEY": "x", "OPENAI_API_KEY": "x"}
        env["SSL_CERT_FILE"] = os.path.join(self.home, "authority.pem")
        return env | {"ANTHROPIC_BASE_URL": self.base_url, "OPENAI_BASE_URL": f"{self.base_url}/v1"}

    def all_authorities(self) -> str:
        """A file with the system's authorities, which a real client reads, and the server's."""
        system = ssl.create_default_context().get_ca_certs(binary_form=True)
        ours, path = Path(self.home, "authority.pem"), Path(self.home, "all-authorities.pem")
        path.write_text("".join(map(ssl.DER_cert_to_PEM_cert, system)) + ours.read_text())
        return str(path)

    def job(self, name: str) -> dict[str, Any]:
        entry = CONTESTANTS[name]
        return {
            "contestant": driver_of(name),
            "protocol": entry["protocol"],
            "names": [name, *(re.split(r"[\[=]", line)[0] for line in entry["requirements"])],
            "base_url": self.base_url,
            "timeout": TIMEOUT,
        }

    def sample(self, python: str, name: str, workload: str, agents: int = 1) -> Any:
        """Run one workload in a fresh interpreter and return its verified metrics."""
        if workload == "crowd":  # or the first would end before the last began
            self.ask_server(f"/hold/{agents}")
        env = self.environment()
        if workload == "cold-ca":
            env["SSL_CERT_FILE"], workload = self.all_authorities(), "cold"
        job = self.job(name) | {"workload": workload, "agents": agents, "started": time.time()}
        command = [python, str(HERE / "worker.py"), json.dumps(job)]
        done = subprocess.run(command, env=env, cwd=self.home, stdout=subprocess.PIPE, check=False)
        seen = self.ask_server("/report")
        if done.returncode == -signal.SIGALRM:
            raise Failure(f"timeout: not finished after {TIMEOUT} s")
        if seen["errors"]:
            raise Failure(f"wrong: the server refused a request: {seen['errors'][0]}")
        if done.returncode:
            raise Failure(f"error: exit status {done.returncode}")
        result = json.loads(done.stdout.splitlines()[-1])
        if "failure" in result:
            raise Failure(result["failure"])
        if seen["requests"] != result.get("requests", 0):
            raise Failure(f"wrong: {seen['requests']} requests, not {result['requests']}")
        if workload == "crowd" and seen["peak"] < agents:
            raise Failure(f"wrong: only {seen['peak']} of {agents} connections were open at once")
        return result["metrics"]


@contextmanager
def start(connections: int) -> Iterator[Bench]:
    _allow_open_files(connections)
    command, pipe = [ensure("server"), str(HERE / "server.py")], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=home) as process,
    ):
        assert process.stdout
        try:
            yield Bench(*map(int, process.stdout.readline().split()), home=home)
        finally:
            process.terminate()


def _allow_open_files(connections: int) -> None:
    """The server and the workers inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * connections + 256  # some libraries open new ones before the old have closed
    if hard != resource.RLIM_INFINITY:
        if hard < connections + 256:
            sys.exit(
                f"{connections:,} conversations need {connections + 256:,} open files, and the "
                f"limit is {hard:,}. Raise it (ulimit -Hn), or ask for fewer."
            )
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
