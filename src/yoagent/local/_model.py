"""`LocalModel`, and the one-line form of it."""

import functools
import os
import threading
from pathlib import Path
from typing import Self

from yoagent._support import platforms
from yoagent._support.extras import require
from yoagent.errors import ConfigError
from yoagent.local import _default, _hub
from yoagent.local._server import Server
from yoagent.models import AnthropicCompat, ApiProtocol, CostConfig, ModelConfig, OpenAiCompat

# Not the model's own window: llama.cpp reserves it all up front, which can take many gigabytes.
_DEFAULT_WINDOW = 8192

_SERVED = (
    ApiProtocol.OPENAI_COMPLETIONS,
    ApiProtocol.ANTHROPIC_MESSAGES,
    ApiProtocol.OPENAI_RESPONSES,
)


class LocalModel:
    """A model served on a free port of 127.0.0.1, until `close()` or the end of the program.

    `source` is a GGUF file or a Hugging Face name: `owner/repo`, `owner/repo:QUANT` or
    `owner/repo/file.gguf`. None is SmolLM2-360M-Instruct, which is enough to see a tool call
    and too small for real work. `chat_template` is Jinja text that replaces the model's own.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | None = None,
        *,
        context_window: int | None = None,
        threads: int | None = None,
        chat_template: str | None = None,
    ) -> None:
        if platforms.is_webassembly():
            raise ConfigError(
                "llama.cpp needs threads and a socket, which WebAssembly does not have. "
                "Run a server outside it and use ModelConfig.local(base_url, id)."
            )
        for option, value in ("context_window", context_window), ("threads", threads):
            if value is not None and not (isinstance(value, int) and 0 < value < 2**31):
                raise ConfigError(f"{option} is a positive integer or None, not {value!r}.")
        require("xllamacpp", "local")  # before a long download, not after it

        self._is_default = source is None
        self.path = _default.fetch() if source is None else _locate(source)
        """The GGUF file."""
        self._server = Server(
            self.path,
            context_window=context_window or _DEFAULT_WINDOW,
            threads=threads,
            chat_template=chat_template or (_default.template() if self._is_default else None),
            greedy=self._is_default,  # when sampled, so small a model often misses the call
        )

    def config(self, api: ApiProtocol | str = ApiProtocol.OPENAI_COMPLETIONS) -> ModelConfig:
        """A new config for this model, over Chat Completions, Anthropic Messages or Responses."""
        if api not in _SERVED:
            raise ConfigError(f"llama.cpp does not speak {api}. Use {', '.join(_SERVED)}.")
        if self._server.closed:
            raise ConfigError("This LocalModel is closed. Start another.")
        # When forced to call a tool, the default model writes prose up to the output limit.
        can_force = not self._is_default
        return ModelConfig.custom(
            api,
            "local",
            f"{self._server.url}/v1",
            self.path.stem,
            context_window=self._server.context_window,
            max_tokens=self._server.context_window // 4,
            cost=CostConfig(input=0, output=0),
            image_input=False,
            pdf_input=False,
            compat=AnthropicCompat.legacy(supports_forced_tool_choice=can_force)
            if api == ApiProtocol.ANTHROPIC_MESSAGES
            else OpenAiCompat(
                supports_json_schema=api == ApiProtocol.OPENAI_COMPLETIONS,
                hides_json_schema=True,
                supports_forced_tool_choice=can_force,
            ),
        )

    def close(self) -> None:
        """Stop the server and free the model. Requests in progress are cut off."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


_shared = functools.cache(LocalModel)
_starting = threading.Lock()


def local_model(
    source: str | os.PathLike[str] | None = None,
    *,
    context_window: int | None = None,
    threads: int | None = None,
    chat_template: str | None = None,
) -> ModelConfig:
    """The config of a `LocalModel` that runs until exit. Equal calls share one server."""
    with _starting:
        model = _shared(
            None if source is None else _normalise(source),
            context_window=context_window,
            threads=threads,
            chat_template=chat_template,
        )
    return model.config()


def _normalise(source: str | os.PathLike[str]) -> Path | str:
    """A file as an absolute path, a hub name as a string. What is on disk wins."""
    if isinstance(source, str) and _hub.NAME.fullmatch(source):
        owner = source.partition("/")[0]
        if not (os.path.isfile(source) or (source.endswith(".gguf") and os.path.isdir(owner))):
            return source
    # Links stay unresolved: llama.cpp finds the other parts of a split model by file name.
    return Path(os.path.abspath(os.path.expanduser(source)))


def _locate(source: str | os.PathLike[str]) -> Path:
    where = _normalise(source)
    return where if isinstance(where, Path) else _hub.fetch(where)
