"""Model files from the Hugging Face hub, kept in its own cache."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from yoagent._support.extras import require
from yoagent.errors import ConfigError

NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/[\w.-]+)"
    r"(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf)|(?<!\.gguf))"  # models/x.gguf is a path
)
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")
_USUAL_QUANTS = ("Q4_K_M", "Q8_0")


def fetch(name: str) -> Path:
    """The GGUF file that `name` stands for. Of a split model, the first part, next to the rest."""
    match = NAME.fullmatch(name)
    assert match, name
    repo, quant, file = match.group("repo", "quant", "file")
    if file is None:
        hub = require("huggingface_hub", "local")
        with _explained(repo):
            files = hub.list_repo_files(repo)
        file = _choose(repo, files, quant)
    paths = [download(repo, part) for part in _parts(file)]
    return paths[0]


def download(repo: str, file: str, revision: str | None = None) -> Path:
    hub = require("huggingface_hub", "local")
    with _explained(f"{repo}/{file}"):
        return Path(hub.hf_hub_download(repo, file, revision=revision))


def _choose(repo: str, files: list[str], quant: str | None) -> str:
    # An mmproj file is a vision adapter, not a model.
    models = sorted({_parts(f)[0] for f in files if f.endswith(".gguf") and "mmproj" not in f})
    if not models:
        raise ConfigError(f"{repo} has no GGUF file. Use a GGUF build, often named {repo}-GGUF.")
    if quant is None and len(models) == 1:
        return models[0]
    for wanted in [quant] if quant else _USUAL_QUANTS:
        # A whole word, so that F16 is not BF16 and Q6_K is not Q6_K_L.
        word = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?!\w)", re.IGNORECASE)
        if found := next(filter(word.search, models), None):
            return found
    raise ConfigError(
        f"{repo} has no {quant or ' or '.join(_USUAL_QUANTS)} file. "
        f"Name one of these as '{repo}/FILE': {', '.join(models)}."
    )


def _parts(file: str) -> list[str]:
    split = _PART.search(file)
    if split is None:
        return [file]
    return [_PART.sub(rf"-{n:05}-of-\2", file) for n in range(1, int(split[2]) + 1)] or [file]


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors and its HTTP client's share no other base
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ConfigError(
            f"Could not get {what} from the Hugging Face hub: {reason}. Check the name and the "
            "network, set HF_TOKEN if the model is private or gated, or give a .gguf file's path."
        ) from error
