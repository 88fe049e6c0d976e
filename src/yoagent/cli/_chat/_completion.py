"""Completes `/commands`, their arguments and `@paths`."""

import heapq
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from yoagent.cli._chat._commands import COMMANDS
from yoagent.cli._config import THINKING_LEVELS
from yoagent.cli._mcp._prompts import PromptCommand
from yoagent.cli._models import known_models

_SKIPPED_FOLDERS = ("node_modules", "target", "__pycache__", "venv")
_MAX_FILES = 20_000
_FRESH_SECONDS = 5


class Completions(Completer):
    def __init__(self) -> None:
        self.prompts: Mapping[str, PromptCommand] = {}
        self.skills: Mapping[str, str] = {}
        self._files: list[str] = []
        self._stale_at = 0.0

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if re.fullmatch(r"/[\w:.-]*", text):
            for name, command in COMMANDS.items():
                if name.startswith(text):
                    yield Completion(f"{name} ", -len(text), display_meta=command.__doc__)
            for name, prompt in self.prompts.items():
                if name.startswith(text):
                    yield Completion(f"{name} ", -len(text), display_meta=prompt.summary)
        elif match := re.fullmatch(r"/(model|thinking) +(\S*)", text):
            choices = known_models() if match[1] == "model" else THINKING_LEVELS
            for choice in choices:
                if match[2] in choice:
                    yield Completion(choice, -len(match[2]))
        elif match := re.fullmatch(r"/skill +(\S*)", text):
            for name in self.skills:
                if match[1] in name:
                    yield Completion(f"{name} ", -len(match[1]))
        elif match := re.search(r"(?<!\S)@(\S*)\Z", text[-500:]):
            for path in filter(str.isprintable, self._paths(match[1])):
                mention = f'"{path}"' if " " in path else path
                ending = "" if path.endswith("/") else " "
                yield Completion(mention + ending, -len(match[1]), display=path)

    def _paths(self, typed: str) -> list[str]:
        """What continues the path, then files anywhere in the project that contain it."""
        folder, slash, start = typed.rpartition("/")
        continuations = []
        parent = folder + slash
        with suppress(OSError, ValueError), os.scandir(os.path.expanduser(parent or ".")) as found:
            for entry in islice(found, _MAX_FILES):
                is_hidden = not start and entry.name.startswith(".")
                if entry.name.startswith(start) and not is_hidden:
                    continuations.append(parent + entry.name + ("/" if entry.is_dir() else ""))
        if start and time.monotonic() > self._stale_at:
            self._files = list(islice(_walk(), _MAX_FILES))
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        containing = (path for path in self._files if start and typed.lower() in path.lower())
        shortest = heapq.nsmallest(30, containing, key=len)
        return list(dict.fromkeys(sorted(continuations)[:200] + shortest))


def _walk() -> Iterator[str]:
    # Not `git ls-files`: a repository's own config can make git start a program.
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS]
        yield from (os.path.join(folder, name)[2:] for name in files)
