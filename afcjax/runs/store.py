"""Saving pytrees with Orbax. A store is a folder that appears whole or not at all, and loading it runs no code."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import serialization

import afcjax
from afcjax.runs import checksums, old_formats
from afcjax.runs.folders import MANIFEST, Location, new_folder

FORMAT = 3


class Manifest(NamedTuple):
    kind: str
    format: int
    settings: dict[str, Any]
    files: dict[str, int]
    """The checksum of each file of the arrays, by its path in the store. Format 1 has none."""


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
        paths = sorted(path for path in draft.rglob("*") if path.is_file())
        files = {path.relative_to(draft).as_posix(): checksums.of_file(path) for path in paths}
        manifest = {"kind": kind, "format": FORMAT, "afcjax": afcjax.__version__, "settings": settings, "files": files}
        (draft / MANIFEST).write_bytes(checksums.to_json(manifest))


def read_manifest(folder: Location, wanted: str) -> Manifest:
    """What a store of any kind says of itself. `wanted` names what the caller is after, for the error."""
    try:
        record = json.loads((Path(folder) / MANIFEST).read_bytes())
        manifest = Manifest(
            str(record["kind"]), int(record["format"]), dict(record["settings"]), dict(record.get("files", {}))
        )
    except (FileNotFoundError, NotADirectoryError):
        raise ValueError(f"{folder} holds no stored {wanted}") from None
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{folder} is damaged: its {MANIFEST} cannot be read") from error
    if manifest.format > FORMAT:
        raise ValueError(f"{folder} was stored by a newer afcjax, in format {manifest.format}: upgrade to open it")
    if manifest.format == 1 and checksums.OWN_CHECKSUM not in record:
        is_intact = old_formats.is_well_formed(manifest.kind, manifest.settings)
    else:
        is_intact = checksums.is_intact(record)
    if not is_intact:
        raise ValueError(f"{folder} is damaged: its {MANIFEST} has changed since it was stored")
    return manifest


def kind_of(folder: Location, wanted: str) -> str:
    """What a store holds. `wanted` names what the caller is after, for the error if it holds nothing."""
    return read_manifest(folder, wanted).kind


def defaults_at_start(folder: Location | None, agent: str) -> dict[str, Any]:
    """A learner's default settings when the job in this folder began, where they differ from today's."""
    is_old = folder is not None and (Path(folder) / MANIFEST).is_file() and read_manifest(folder, "job").format == 1
    return old_formats.LEARNER_DEFAULTS.get(agent, {}) if is_old else {}


def _manifest_of_kind(folder: Location, kind: str) -> Manifest:
    manifest = read_manifest(folder, kind)
    if manifest.kind != kind:
        raise ValueError(f"{folder} holds a stored {manifest.kind}, not the {kind} that is needed")
    return manifest


def read_settings(folder: Location, kind: str) -> dict[str, Any]:
    """The settings of a store of this kind."""
    return _manifest_of_kind(folder, kind).settings


def require_intact(folder: Location, name: str, checksum: int, size: int | None = None) -> None:
    """Refuse a store whose file `name`, or the first `size` bytes of it, no longer has this checksum."""
    path = Path(folder) / name
    if not path.is_file():
        raise ValueError(f"{folder} is damaged: {name} is missing")
    if checksums.of_file(path, size) != checksum:
        raise ValueError(f"{folder} is damaged: {name} has changed since it was stored")


def load(folder: Location, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A store's settings, and its NumPy arrays as nested dictionaries for `flax.serialization.from_state_dict`.

    Raises:
        ValueError: If the folder is not a store of this kind that this version can read, or is damaged.
    """
    manifest = _manifest_of_kind(folder, kind)
    for name, checksum in manifest.files.items():
        require_intact(folder, name, checksum)
    try:
        with _checkpointer() as checkpointer:
            arrays = checkpointer.restore(Path(folder).absolute() / "arrays")
    except Exception as error:  # Orbax and TensorStore report a cut-off file by many types, bare Exception among them.
        raise ValueError(f"{folder} is damaged: its arrays cannot be read") from error
    return manifest.settings, old_formats.with_new_fields(arrays) if manifest.format < 3 else arrays
