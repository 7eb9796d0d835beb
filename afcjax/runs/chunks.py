"""Long jobs over many items, whose results stream to disk a chunk at a time, so that they resume."""

import json
import os
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.serialization import to_state_dict
from flax.traverse_util import flatten_dict, unflatten_dict

from afcjax.runs import checksums, folders, store
from afcjax.runs.hosts import on_first_host
from afcjax.runs.stages import job_folder

_RESULTS, _PROGRESS = "results", "progress.json"


class _Progress(NamedTuple):
    done: int
    """How many items have their rows on disk."""
    names: list[str]
    """Of the results' arrays."""
    checksums: dict[str, int]
    """Of each array's file up to the end of those rows. Format 1 has none."""


def run_in_chunks(
    folder: store.Location,
    kind: str,
    settings: Mapping[str, Any],
    items: Any,
    work: Callable[[np.ndarray], Any],
    size: int,
    on_resume: Callable[[int], None] | None = None,
) -> None:
    """Store `work(indices)` for each chunk of `items` that the folder does not hold yet.

    Each array of the results is one .npy file with a row for every item. Rows count only once the progress file,
    which is replaced in one step after they are on disk, says so and gives their checksums.

    Raises:
        ValueError: If the folder holds other work or is damaged, or another job is running in it.
    """
    count = len(jax.tree.leaves(items)[0])
    with job_folder(folder, kind, {**settings, "items": count}, items) as folder:
        done = on_first_host(lambda: _finished(folder, kind)[0])
        if on_resume:
            on_resume(done)
        for start in range(done, count, size):
            stop = min(start + size, count)
            results = flatten_dict(to_state_dict(work(np.arange(start, stop))), sep=".")
            try:
                on_first_host(partial(_append, folder, kind, results, start, stop, count))
            except OSError as error:
                raise OSError(f"{folder} could not be written: {error.strerror}") from error
            del results


def _file(name: str) -> str:
    return f"{_RESULTS}/{name}.npy"


def _end_of_rows(array: np.memmap, count: int) -> int:
    """Where in its file an array's first rows end."""
    return array.offset + array[:count].nbytes


def _append(folder: Path, kind: str, results: dict[str, Any], start: int, stop: int, count: int) -> None:
    arrays = {name: np.ascontiguousarray(rows) for name, rows in results.items() if rows is not None}
    sums = _progress(folder, kind).checksums
    (folder / _RESULTS).mkdir(exist_ok=True)
    for name, rows in arrays.items():
        path = folder / _file(name)
        shape = count, *rows.shape[1:]
        place = _end_of_rows(np.lib.format.open_memmap(path, "r" if start else "w+", rows.dtype, shape), start)
        # Through a memory map, a full disk would kill the process instead of raising an error.
        _write(path, "r+b", place, rows.data)
        # A CRC goes on from its last value, so earlier chunks are not read again.
        earlier = sums[name] if name in sums else checksums.of_file(path, place)
        sums[name] = zlib.crc32(rows.data, earlier)
    draft = folder / f"{folders.UNFINISHED}{_PROGRESS}"
    _write(draft, "wb", 0, checksums.to_json({"done": stop, "arrays": list(arrays), "checksums": sums}))
    draft.replace(folder / _PROGRESS)


def _write(path: Path, mode: str, place: int, data: bytes | memoryview) -> None:
    with path.open(mode) as file:
        file.seek(place)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _progress(folder: Path, kind: str) -> _Progress:
    if not (folder / _PROGRESS).exists():
        return _Progress(0, [], {})
    try:
        record = json.loads((folder / _PROGRESS).read_bytes())
        progress = _Progress(int(record["done"]), list(record["arrays"]), dict(record.get("checksums", {})))
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{folder} is damaged: its {_PROGRESS} cannot be read") from error
    # A job that began in format 1 has checksums only once it has been resumed.
    has_checksum = checksums.OWN_CHECKSUM in record or store.read_manifest(folder, kind).format > 1
    if has_checksum and not checksums.is_intact(record):
        raise ValueError(f"{folder} is damaged: its {_PROGRESS} has changed since it was stored")
    return progress


def _finished(folder: Path, kind: str) -> tuple[int, dict[str, np.memmap]]:
    """How many items are done, and the results' arrays, checked and mapped from disk."""
    progress = _progress(folder, kind)
    try:
        arrays = {name: np.lib.format.open_memmap(folder / _file(name), "r") for name in progress.names}
    except (FileNotFoundError, ValueError, TypeError, SyntaxError, TokenError) as error:
        # NumPy parses a file's header as Python, and lets that parser's errors through.
        raise ValueError(f"{folder} is damaged: its results cannot be read") from error
    for name, checksum in progress.checksums.items():
        store.require_intact(folder, _file(name), checksum, _end_of_rows(arrays[name], progress.done))
    return progress.done, arrays


def load_chunks(folder: store.Location, kind: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A finished job's settings, items and results, the last two as nested dictionaries. Results stay on disk."""
    folder = Path(folder)
    settings, items = store.load(folder, kind)
    done, arrays = _finished(folder, kind)
    if done < settings["items"]:
        raise ValueError(
            f"{folder} holds only {done} of {settings['items']} tasks: run the same command again to finish it"
        )
    return settings, items, unflatten_dict(arrays, sep=".")
