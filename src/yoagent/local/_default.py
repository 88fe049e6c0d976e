"""The default model. Its publisher's checkpoint is converted once, into the user's cache."""

import os
import tempfile
from importlib import resources
from pathlib import Path

from yoagent._support import platforms
from yoagent._support.extras import require
from yoagent.errors import ConfigError
from yoagent.local import _hub

_REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"  # the template is tuned to these weights
_FILE = "SmolLM2-360M-Instruct-Q8_0.gguf"


def template() -> str:
    """A chat template with tools, which the model's own lacks."""
    return (resources.files("yoagent.local") / "_smollm2.jinja").read_text("utf-8")


def fetch() -> Path:
    target = platforms.cache_folder() / "yoagent" / _FILE
    if not target.exists():
        try:
            _build(target)
        except OSError as error:
            raise ConfigError(
                f"Could not write {target}: {error}. Set XDG_CACHE_HOME to a folder that you can "
                "write to, with 400 MB free."
            ) from error
    return target


def _build(target: Path) -> None:
    require("gguf", "local")
    from yoagent.local._convert import convert

    target.parent.mkdir(parents=True, exist_ok=True)
    # Each process writes a file of its own and renames it, so `target` is whole or absent.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix="partial-") as folder:
        partial = Path(folder, target.name)
        convert(lambda file: _hub.download(_REPO, file, _REVISION), partial)
        with partial.open("r+b") as written:
            os.fsync(written)
        partial.replace(target)
