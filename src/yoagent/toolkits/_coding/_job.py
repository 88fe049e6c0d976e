"""A command in a process group of its own, with its output kept within bounds."""

import asyncio
import os
import selectors
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from yoagent._support.processes import ProcessGroup

STREAM_BYTES = 256 * 1024
GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.01
_BACKGROUND_POLL_SECONDS = 0.25
_LINE_BYTES = 400
_PIPE_BYTES = 1024 * 1024  # one read of this size empties a pipe


class Output:
    """The head and the tail of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0
        self.added_at = 0.0

    def add(self, data: bytes) -> None:
        self._kept += data
        self.added_at = time.monotonic()
        if (excess := len(self._kept) - STREAM_BYTES) > 0:
            del self._kept[STREAM_BYTES // 2 : STREAM_BYTES // 2 + excess]
            self._dropped += excess

    def last_line(self) -> str:
        lines = self._kept[-_LINE_BYTES:].decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else ""

    def text(self) -> str:
        data = self._kept.copy()
        if self._dropped:
            middle = STREAM_BYTES // 2
            data[middle:middle] = f"\n[... {self._dropped:,} bytes cut ...]\n".encode()
        return data.decode(errors="replace")


class Job:
    """A running command.

    One thread follows its group for as long as that lives, which may outlast the event loop.
    """

    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self.stdout, self.stderr = Output(), Output()
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._group = ProcessGroup(self._process.pid)
        self._group.kill_at_exit()
        self._exit_code: Future[int] = Future()
        self._exit_code.set_running_or_notify_cancel()  # so that no waiter can cancel it
        threading.Thread(target=self._follow, daemon=True).start()

    async def wait(self) -> int:
        """The exit code of the command itself. What it put in the background may go on."""
        return await asyncio.wrap_future(self._exit_code)

    async def stop(self) -> None:
        """End the command and all that it started."""
        await self._group.stop(GRACE_SECONDS)
        with suppress(TimeoutError):  # a process stuck in the kernel survives even KILL
            await asyncio.wait_for(self.wait(), GRACE_SECONDS)

    def _follow(self) -> None:
        with self._process as process, selectors.DefaultSelector() as pipes:
            assert process.stdout and process.stderr
            pipes.register(process.stdout, selectors.EVENT_READ, self.stdout)
            pipes.register(process.stderr, selectors.EVENT_READ, self.stderr)
            while (code := process.poll()) is None:
                _read_ready(pipes, _POLL_SECONDS, keep=True)
            _read_ready(pipes, 0, keep=True)
            self._exit_code.set_result(code if code >= 0 else 128 - code)  # as a shell reports it

            # A background job would block on a full pipe, and die on a closed one.
            while self._group.is_alive():
                _read_ready(pipes, _BACKGROUND_POLL_SECONDS, keep=False)
            self._group.forget()
            while pipes.get_map():
                _read_ready(pipes, None, keep=False)


def _read_ready(pipes: selectors.BaseSelector, timeout: float | None, *, keep: bool) -> None:
    for pipe, _ in pipes.select(timeout):
        if not (data := os.read(pipe.fd, _PIPE_BYTES)):
            pipes.unregister(pipe.fileobj)
        elif keep:
            pipe.data.add(data)
