"""Keeps what an undo takes away, since a command's changes may include the user's own."""

import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from yoagent.cli._files import private_folder
from yoagent.cli._snapshots import FOLDER, KEPT_SECONDS, LINK, SnapshotStore, Version


def keep_copies(
    store: SnapshotStore, project: Path, versions: Iterable[tuple[str, Version | None]]
) -> Path | None:
    """Write each path's versions, newest first, into a new folder. None if there are none.

    An older version is `name.~1~`, and so on. A link is kept as the text of its target.
    """
    files = [(Path(path), it) for path, it in dict.fromkeys(versions) if it and it.mode != FOLDER]
    files = [(path, it) for path, it in files if store.holds(it)]
    if not files:
        return None
    undos = private_folder("undone", project)
    _delete_old_copies(undos.parent)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M-"), dir=undos))
    names = [path.relative_to(_base_folder(path, project)) for path, _ in files]
    parents = {folder / parent for name in names for parent in name.parents}
    for name, (_, version) in zip(names, files, strict=True):
        copy = first = folder / (f"{name}.link" if version.mode == LINK else name)
        number = 0
        while copy.exists() or copy in parents:
            number += 1
            copy = first.with_name(f"{first.name}.~{number}~")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(store.content_of(version))
    return folder


def _base_folder(path: Path, project: Path) -> Path:
    return project if path.is_relative_to(project) else Path(path.anchor)


def _delete_old_copies(projects: Path) -> None:
    for folder in projects.glob("*/*"):
        with suppress(OSError):  # another process is sweeping too
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder)
