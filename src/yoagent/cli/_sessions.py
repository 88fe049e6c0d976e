"""Saved conversations: making, finding, listing and exporting them."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from yoagent import ConfigError, Message, Session, SessionError
from yoagent._support.places import data_folder
from yoagent.cli._files import with_tilde
from yoagent.cli._messages import attachment_label, is_prompt
from yoagent.cli._terminal import one_line, table
from yoagent.cli._tty import ask

_MAX_LISTED = 15


class SavedSession(NamedTuple):
    path: Path
    folder: str
    title: str

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.path.stat().st_mtime))


def sessions_folder() -> Path:
    return data_folder() / "sessions"


def create_session(prompt: str, folder: Path, path: Path | None = None) -> Session:
    path = path or sessions_folder() / f"{os.urandom(5).hex()}.jsonl"
    metadata = {"folder": _folder_key(folder), "title": one_line(prompt[:400], 80)}
    return Session.open(path, metadata=metadata)


def find_session(id: str = "") -> Path:
    """The file of the session whose id starts with `id`, or else of this folder's latest."""
    if not id:
        if latest := next(_saved(), None):
            return latest.path
        raise ConfigError("No conversation is saved for this folder. See `yoagent sessions --all`.")
    found = [path for path in _files() if path.stem.startswith(id)]
    if len(found) != 1:
        how_many = "More than one" if found else "No"
        raise ConfigError(f"{how_many} session has the id {id!r}. See `yoagent sessions --all`.")
    return found[0]


def latest_sessions(folder: Path | None = None) -> list[SavedSession]:
    return list(islice(_saved(folder=folder), _MAX_LISTED))


def numbered(saved: Sequence[SavedSession]) -> str:
    return table([(f"{n:>2}", it.when, one_line(it.title, 52)) for n, it in enumerate(saved, 1)])


async def pick_session() -> Path:
    if not (saved := latest_sessions()):
        return find_session()
    answer = await ask(numbered(saved), "Resume which? [1]")
    if answer is None:
        raise ConfigError("There is no terminal to pick on. Give --resume an id.")
    number = answer or "1"
    if not (number.isdecimal() and 1 <= int(number) <= len(saved)):
        raise ConfigError(f"Pick a number from 1 to {len(saved)}.")
    return saved[int(number) - 1].path


def session_listing(*, everywhere: bool) -> str:
    rows = [
        (it.path.stem, it.when, one_line(it.title, 48), with_tilde(Path(it.folder)))
        for it in _saved(everywhere=everywhere)
    ]
    if not rows:
        return f"No conversation is saved{'' if everywhere else ' for this folder'}."
    rows.insert(0, ("ID", "CHANGED", "TITLE", "FOLDER"))
    return table(rows if everywhere else [row[:-1] for row in rows])


def export_session(id: str) -> str:
    session = Session.open(find_session(id), read_only=True)
    title = session.metadata.get("title", session.path.stem)
    return "\n\n".join([f"# {title}", *_markdown(session.path_messages())])


def _markdown(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if message.role == "tool_result":
            yield f"{'Error' if message.is_error else 'Result'}:\n\n{fenced(message.text)}"
        elif message.role in ("user", "assistant"):
            yield f"## {_speaker(message)}"
            for block in message.content:
                if block.type == "text":
                    yield block.text
                elif block.type == "tool_call":
                    arguments = json.dumps(block.arguments, ensure_ascii=False, indent=2)
                    yield f"Call to `{block.name}`:\n\n{fenced(arguments, 'json')}"
                elif block.type in ("image", "file"):
                    yield f"*Attached: {attachment_label(block)}*"


def _speaker(message: Message) -> str:
    if message.role == "assistant":
        return message.model or "Model"
    return "User" if is_prompt(message) else "yoagent"


def fenced(text: str, language: str = "") -> str:
    """`text` as a Markdown code block, with a fence longer than any inside it."""
    fence = "`" + max(re.findall("``+", text), key=len, default="``")
    return f"{fence}{language}\n{text}\n{fence}"


def _files() -> list[Path]:
    return list(sessions_folder().glob("*.jsonl"))


def _saved(*, everywhere: bool = False, folder: Path | None = None) -> Iterator[SavedSession]:
    if everywhere:
        return saved_in(sessions_folder(), None)
    return saved_in(sessions_folder(), folder or Path.cwd())


def saved_in(store: Path, folder: Path | None) -> Iterator[SavedSession]:
    """The sessions in `store` that were held in `folder`, or with None all, latest first."""
    files, wanted = store.glob("*.jsonl"), folder and Path(_folder_key(folder))
    for path in sorted(files, key=lambda path: path.lstat().st_mtime_ns, reverse=True):
        try:
            metadata = Session.read_metadata(path)
        except SessionError as error:
            logging.warning("%s", error)
            continue
        saved = SavedSession(path, str(metadata.get("folder", "")), str(metadata.get("title", "")))
        if wanted is None or Path(saved.folder) == wanted:
            yield saved


def _folder_key(folder: Path) -> str:
    real = os.path.realpath(folder)  # Windows gives the current folder as the user typed it
    return os.fsencode(real).decode(errors="backslashreplace")
