"""A command in a process group of its own, with its output kept within bounds."""

import asyncio
import os
import selectors
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from yoagent._support import processes

STREAM_BYTES = 256 * 1024
GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.01
_BACKGROUND_POLL_SECONDS = 0.25
_LINE_BYTES = 400
_PIPE_BYTES = 1024 * 1024  # one read of this size empties a pipe


class Output:
    """The head and the tail of what a stream has brought since it was last taken."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0
        self._lock = threading.Lock()
        self.added_at = 0.0

    def add(self, data: bytes) -> None:
        with self._lock:
            self._kept += data
            self.added_at = time.monotonic()
            if (excess := len(self._kept) - STREAM_BYTES) > 0:
                del self._kept[STREAM_BYTES // 2 : STREAM_BYTES // 2 + excess]
                self._dropped += excess

    def last_line(self) -> str:
        lines = self._kept[-_LINE_BYTES:].decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else ""

    def take(self) -> str:
        with self._lock:
            data, dropped = self._kept, self._dropped
            self._kept, self._dropped = bytearray(), 0
        if dropped:
            middle = STREAM_BYTES // 2
            data[middle:middle] = f"\n[... {dropped:,} bytes cut ...]\n".encode()
        return data.decode(errors="replace")


class Job:
    """A running command. `cleanup` is closed once all that it started has ended.

    One thread follows its group for as long as that lives, which may outlast the event loop.
    """

    def __init__(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], cleanup: ExitStack
    ) -> None:
        self.stdout, self.stderr = Output(), Output()
        with cleanup:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                **processes.group_leader(),
            )
            self._group = processes.ProcessGroup(self._process.pid)
            self._cleanup = cleanup.pop_all()
        self._started = time.monotonic()
        self._group.kill_at_exit()
        self._shell_ended, self._all_ended = Future[int](), Future[int]()
        for future in self._shell_ended, self._all_ended:
            future.set_running_or_notify_cancel()  # so that no waiter can cancel it
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_running(self) -> bool:
        """Whether the command, or anything that it started, goes on."""
        return not self._all_ended.done()

    @property
    def exit_code(self) -> int | None:
        return self._shell_ended.result() if self._shell_ended.done() else None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def wait(self, *, for_all: bool = False) -> int:
        """The command's exit code. `for_all` also waits for what it put in the background."""
        return await asyncio.wrap_future(self._all_ended if for_all else self._shell_ended)

    async def settle(self) -> None:
        """Give the last processes a moment to go. A sandbox's own outlive the shell slightly."""
        with suppress(TimeoutError):  # a daemon stays, and so does a process stuck in the kernel
            await asyncio.wait_for(self.wait(for_all=True), GRACE_SECONDS)

    async def stop(self) -> None:
        """End the command and all that it started."""
        await self._group.stop(GRACE_SECONDS)
        await self.settle()

    def _follow(self) -> None:
        """Collect the output, and report when the shell has ended and when its whole group has."""
        with self._process as process, processes.pipe_selector() as pipes:
            assert process.stdout and process.stderr
            pipes.register(process.stdout, selectors.EVENT_READ, self.stdout)
            pipes.register(process.stderr, selectors.EVENT_READ, self.stderr)
            while (code := process.poll()) is None:
                _read_ready(pipes, _POLL_SECONDS)
            _read_ready(pipes, 0)
            code = code if code >= 0 else 128 - code  # as a shell reports it
            self._shell_ended.set_result(code)

            # A background job would block on a full pipe, and die on a closed one.
            pause = _POLL_SECONDS / 4
            while self._group.is_alive():
                _read_ready(pipes, pause)
                pause = min(pause * 2, _BACKGROUND_POLL_SECONDS)
            _read_ready(pipes, 0)
            self._group.forget()
            self._cleanup.close()
            self._all_ended.set_result(code)
            while pipes.get_map():
                _read_ready(pipes, None)


def _read_ready(pipes: selectors.BaseSelector, timeout: float | None) -> None:
    for pipe, _ in pipes.select(timeout):
        if not (data := os.read(pipe.fd, _PIPE_BYTES)):
            pipes.unregister(pipe.fileobj)
        else:
            pipe.data.add(data)
