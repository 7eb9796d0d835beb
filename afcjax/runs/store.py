"""Saving pytrees with Orbax. A store is a folder that appears whole or not at all, and loading it runs no code."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

import afcjax
from afcjax.runs.folders import MANIFEST, Location, exists, new_folder

FORMAT = 1


def _checkpointer() -> Any:
    """One that works alone, since `new_folder` keeps the hosts in step."""
    import orbax.checkpoint as ocp  # Half a second, which only those who store something should pay.

    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def save(folder: Location, kind: str, settings: Mapping[str, Any], arrays: Any) -> None:
    """Store plain settings and a pytree of arrays in a new folder."""
    with new_folder(folder) as draft:
        try:
            with _checkpointer() as checkpointer:
                checkpointer.save(draft / "arrays", jax.tree.map(np.asarray, serialization.to_state_dict(arrays)))
        except ValueError as error:
            # TensorStore reports a full disk so, among pages of detail.
            if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
                raise
            raise OSError(f"{folder} could not be written: {os.strerror(int(code[1]))}") from error
        # Orbax notes the folder's full path in this marker, and a store is meant to be shared.
        (draft / "arrays" / "commit_success.txt").write_bytes(b"")
        manifest = {"kind": kind, "format": FORMAT, "afcjax": afcjax.__version__, "settings": settings}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def save_once(folder: Path, save: Callable[[Path], None]) -> None:
    """Store part of a job's result, unless an earlier run of the job got that far."""
    if not exists(folder):
        save(folder)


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
    settings = read_settings(folder, kind)
    try:
        with _checkpointer() as checkpointer:
            return settings, checkpointer.restore(Path(folder).absolute() / "arrays")
    except Exception as error:  # Orbax and TensorStore report a cut-off file by many types, bare Exception among them.
        raise ValueError(f"{folder} is damaged: its arrays cannot be read") from error
