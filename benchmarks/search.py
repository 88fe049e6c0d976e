"""What the `search` tool costs on a repository of 15,000 files, against ripgrep alone.

The files are copies of this project's own source. Run it with `python benchmarks/search.py`.
"""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import yoagent
from yoagent._support import processes
from yoagent.toolkits import coding_tools

FILES, ROUNDS = 15_000, 9
PATTERNS = {"no match": "zebra_crossing", "ten matches": r"rare_\w+_name", "common": "import"}


def make_repository(root: Path) -> None:
    sources = [file.read_bytes() for file in sorted(Path(yoagent.__file__).parent.rglob("*.py"))]
    for number in range(FILES):
        file = root / f"package{number // 500}/part{number // 25}/module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        rare = b"rare_long_name\n" * (number % 1500 == 0)
        file.write_bytes(sources[number % len(sources)] + rare)
    (root / ".gitignore").write_text("build/\n*.pyc\n")
    subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)


def compare(root: Path, pattern: str) -> str:
    search = next(it for it in coding_tools(root, sandbox=False) if it.name == "search")

    def ours() -> object:
        return asyncio.run(search.run({"pattern": pattern})).content

    def ripgrep() -> object:
        return subprocess.run(["rg", "-in", pattern, "."], cwd=root, capture_output=True)

    def seconds(work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    rounds = [(seconds(ours), seconds(ripgrep)) for _ in range(ROUNDS)]
    ratio = statistics.median(tool / alone for tool, alone in rounds)
    find, expected = processes.find_program, ours()
    with mock.patch.object(
        processes, "find_program", lambda name, **how: None if name == "rg" else find(name, **how)
    ):
        is_same = ours() == expected
    alone = statistics.median(alone for _, alone in rounds)
    return f"rg {alone * 1000:.0f} ms, search {ratio:.2f} times that, same without rg: {is_same}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_repository(Path(folder))
        for name, pattern in PATTERNS.items():
            print(f"{name}: {compare(Path(folder), pattern)}", flush=True)
