"""Output that appears whole or not at all, however the job that writes it ends."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afcjax.runs import drafts
from afcjax.runs.drafts import MOVING, UNFINISHED
from afcjax.runs.hosts import is_first_host, on_first_host

MANIFEST = "afcjax.json"

Location = str | os.PathLike[str]


def exists(path: Path) -> bool:
    """The same answer on every host."""
    return bool(on_first_host(path.exists))


def remove(path: Path) -> None:
    """Delete a folder. Once it has a draft's name, what a kill leaves of it cannot pass for the whole."""

    def delete() -> None:
        with drafts.reserved_in(path.parent) as draft:
            if path.exists():
                path.rename(draft)

    on_first_host(delete)


def _check_new(folder: Path) -> None:
    for draft in drafts.half_moved(folder) if folder.is_dir() else ():
        # What the killed job had moved goes back.
        for name in json.loads((draft / MOVING).read_bytes() or "[]"):
            if not (back := draft / Path(name).name).exists():
                (folder / back.name).rename(back)
        (draft / MOVING).unlink()
    is_empty = folder.is_dir() and all(entry.name.startswith(UNFINISHED) for entry in folder.iterdir())
    if os.path.lexists(folder) and not is_empty:
        raise ValueError(f"{folder} already exists; choose another output folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{folder} cannot be made: {nearest} is not a folder that can be written to")


def require_new(folder: Location) -> Path:
    """Refuse, before any work, an output folder that holds something or cannot be made."""
    on_first_host(lambda: _check_new(Path(folder)))
    return Path(folder)


def _flush(draft: Path) -> None:
    """Without this, a power cut could keep the rename and lose the data."""
    for path in (path for path in (draft, *draft.rglob("*")) if path.is_file()):
        with path.open("ab") as file:
            os.fsync(file.fileno())


def _publish(draft: Path, folder: Path) -> None:
    _check_new(folder)
    _flush(draft)
    if not folder.exists():
        draft.rename(folder)
        return
    # It may be a mount or someone's working directory, so it is filled instead of replaced, manifest last.
    entries = sorted(draft.iterdir(), key=lambda entry: entry.name == MANIFEST)
    (draft / MOVING).write_text(json.dumps([entry.name for entry in entries]), encoding="utf-8")
    for entry in entries:
        entry.rename(folder / entry.name)


@contextmanager
def _draft_folder(beside: Path) -> Iterator[Path]:
    """Hosts other than the first write theirs to a temporary folder."""
    home = beside if is_first_host() else Path(tempfile.gettempdir())
    home.mkdir(parents=True, exist_ok=True)
    with drafts.reserved_in(home) as draft:
        draft.mkdir(0o777 if is_first_host() else 0o700)
        yield draft


@contextmanager
def new_folder(folder: Location) -> Iterator[Path]:
    """A draft to write in, which becomes `folder` on success. An empty folder may be filled; no other is touched."""
    folder = require_new(folder).absolute()
    with _draft_folder(folder if folder.exists() else folder.parent) as draft:
        yield draft
        on_first_host(lambda: _publish(draft, folder))


@contextmanager
def replacing_in(folder: Path) -> Iterator[Path]:
    """A draft to write files in, each of which then takes the place of its namesake in a job's own folder."""

    def publish() -> None:
        _flush(draft)
        for file in list(draft.iterdir()):
            file.replace(folder / file.name)

    with _draft_folder(folder) as draft:
        yield draft
        on_first_host(publish)
