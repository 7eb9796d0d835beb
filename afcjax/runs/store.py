"""Saving pytrees with Orbax. A store is a folder that appears whole or not at all, and loading it runs no code."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

import afcjax

FORMAT = 1
MANIFEST = "afcjax.json"
UNFINISHED = ".unfinished-"

Location = str | os.PathLike[str]


def require_new(folder: Location) -> Path:
    """Refuse, before any work, an output folder that holds something or cannot be made."""
    folder = Path(folder)
    is_empty = folder.is_dir() and all(entry.name.startswith(UNFINISHED) for entry in folder.iterdir())
    if os.path.lexists(folder) and not is_empty:
        raise ValueError(f"{folder} already exists; choose another output folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{folder} cannot be made: {nearest} is not a folder that can be written to")
    return folder


@contextmanager
def new_folder(folder: Location) -> Iterator[Path]:
    """A draft to write in, which becomes `folder` on success. An empty folder may be filled; no other is touched."""
    folder = require_new(folder).absolute()
    draft = (folder if folder.exists() else folder.parent) / f"{UNFINISHED}{uuid.uuid4().hex[:8]}"
    draft.mkdir(parents=True)
    try:
        yield draft
        if require_new(folder).exists():
            # It may be a mount or someone's working directory, so it is filled instead of replaced, manifest last.
            for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == MANIFEST):
                entry.rename(folder / entry.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def save(folder: Location, kind: str, settings: Mapping[str, Any], arrays: Any) -> None:
    """Store plain settings and a pytree of arrays in a new folder."""
    import orbax.checkpoint as ocp  # Half a second, which only those who store something should pay.

    with new_folder(folder) as draft:
        with ocp.PyTreeCheckpointer() as checkpointer:
            checkpointer.save(draft / "arrays", jax.tree.map(np.asarray, serialization.to_state_dict(arrays)))
        # Orbax notes the folder's full path in this marker, and a store is meant to be shared.
        (draft / "arrays" / "commit_success.txt").write_bytes(b"")
        manifest = {"kind": kind, "format": FORMAT, "afcjax": afcjax.__version__, "settings": settings}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _manifest(folder: Location, wanted: str) -> tuple[str, dict[str, Any]]:
    try:
        manifest = json.loads((Path(folder) / MANIFEST).read_bytes())
        kind, version, settings = str(manifest["kind"]), int(manifest["format"]), dict(manifest["settings"])
    except (FileNotFoundError, NotADirectoryError):
        raise ValueError(f"{folder} holds no stored {wanted}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder} is damaged: its {MANIFEST} cannot be read") from error
    if version > FORMAT:
        raise ValueError(f"{folder} was stored by a newer afcjax, in format {version}: upgrade to open it")
    return kind, settings


def kind_of(folder: Location, wanted: str) -> str:
    """What a store holds. `wanted` names what the caller is after, for the error if it holds nothing."""
    return _manifest(folder, wanted)[0]


def read_settings(folder: Location, kind: str) -> dict[str, Any]:
    """A store's settings.

    Raises:
        ValueError: If the folder is not a store of this kind that this version can read.
    """
    found, settings = _manifest(folder, kind)
    if found != kind:
        raise ValueError(f"{folder} holds a stored {found}, not the {kind} that is needed")
    return settings


def load(folder: Location, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A store's settings, and its NumPy arrays as nested dictionaries for `flax.serialization.from_state_dict`."""
    import orbax.checkpoint as ocp

    settings = read_settings(folder, kind)
    try:
        with ocp.PyTreeCheckpointer() as checkpointer:
            return settings, checkpointer.restore(Path(folder).absolute() / "arrays")
    except Exception as error:  # Orbax and TensorStore report a cut-off file by many types, bare Exception among them.
        raise ValueError(f"{folder} is damaged: its arrays cannot be read") from error
