"""A process whose child holds a session open. Its lock is free only once that child has ended.

As a script, it takes `stay` or `leave`: what the parent does once the child is up.
"""

import asyncio
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from yoagent import Session, SessionError

PATIENCE = 60


def plant(folder):
    shutil.copy(__file__, folder / "family.py")


async def is_up(folder):
    async with asyncio.timeout(PATIENCE):
        while not (folder / "up").exists():
            await asyncio.sleep(0.05)


def is_alive(folder):
    with suppress(SessionError):
        Session.open(folder / "held").close()
        return False
    return True


async def has_ended(folder):
    async with asyncio.timeout(PATIENCE):
        while is_alive(folder):
            await asyncio.sleep(0.05)
    return True


if __name__ == "__main__":
    if sys.argv[1] == "child":
        session = Session.open("held")
        Path("up").touch()
    else:
        subprocess.Popen([sys.executable, __file__, "child"])
        asyncio.run(is_up(Path()))
        print("started", flush=True)
    time.sleep(0 if sys.argv[1] == "leave" else 5 * PATIENCE)
