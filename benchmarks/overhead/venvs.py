"""A virtual environment for each contestant, built once and reused while it is unchanged."""

import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CONTESTANTS = tomllib.loads((HERE / "contestants.toml").read_text(encoding="utf-8"))
SERVER_REQUIREMENTS = ["msgspec==0.23.0", "trustme>=1.2"]


def driver_of(name: str) -> str:
    return str(CONTESTANTS.get(name, {}).get("driver", name))


def ensure(name: str) -> str:
    """The interpreter of a venv that holds this contestant, or the "server", and nothing else."""
    venv = ROOT / ".venv-bench" / name
    python = str(venv / "bin" / "python")
    requirements = SERVER_REQUIREMENTS if name == "server" else CONTESTANTS[name]["requirements"]
    wanted = [sys.version, str(venv), *requirements]
    if is_ours := driver_of(name) == "yoagent":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        wanted += project["dependencies"]
    if not _holds(stamp := venv / "requirements", "\n".join(wanted)):
        _run(f"Installing {name} into {venv}", sys.executable, "-m", "venv", "--clear", str(venv))
        _pip("  with its dependencies", python, "install", *requirements)
        stamp.write_text("\n".join(wanted), encoding="utf-8")
    if is_ours and not _holds(stamp := venv / "source", digest := _source_digest()):
        stamp.unlink(missing_ok=True)
        _install_wheel(python, digest)
        stamp.write_text(digest, encoding="utf-8")
    return python


def _install_wheel(python: str, digest: str) -> None:
    """The wheel is built once for all the venvs that need it."""
    folder = ROOT / ".venv-bench" / "wheel" / digest
    if not any(folder.glob("*.whl")):
        shutil.rmtree(folder.parent, ignore_errors=True)
        _pip("Building yoagent's wheel", python, "wheel", "--no-deps", "-w", str(folder), str(ROOT))
    (wheel,) = folder.glob("*.whl")
    # Its version has not changed, so pip would keep the old one.
    _pip("  removing the last one", python, "uninstall", "--yes", "yoagent", "--quiet")
    _pip("  installing it", python, "install", str(wheel))


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in (ROOT / "pyproject.toml", *sorted((ROOT / "src").rglob("*"))):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()


def _holds(stamp: Path, text: str) -> bool:
    return stamp.is_file() and stamp.read_text(encoding="utf-8") == text


def _pip(step: str, python: str, *arguments: str) -> None:
    _run(step, python, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def _run(step: str, *command: str) -> None:
    print(f"{step} ...", file=sys.stderr)
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"Set-up failed at: {' '.join(command)}")


if __name__ == "__main__":
    for contestant in sys.argv[1:]:
        print(ensure(contestant))
