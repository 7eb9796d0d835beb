"""Long jobs over many items, whose results stream to disk a chunk at a time, so that they resume."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.serialization import to_state_dict
from flax.traverse_util import flatten_dict, unflatten_dict

from afcjax.runs import folders, store
from afcjax.runs.hosts import on_first_host
from afcjax.runs.stages import job_folder

_RESULTS, _PROGRESS = "results", "progress.json"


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
    which is replaced in one step after they are on disk, says so.

    Raises:
        ValueError: If the folder holds other work, or another job is running in it.
    """
    count = len(jax.tree.leaves(items)[0])
    with job_folder(folder, kind, {**settings, "items": count}, items) as folder:
        done = on_first_host(lambda: _finished(folder)[0])
        if on_resume:
            on_resume(done)
        for start in range(done, count, size):
            stop = min(start + size, count)
            results = flatten_dict(to_state_dict(work(np.arange(start, stop))), sep=".")
            try:
                on_first_host(partial(_append, folder, results, start, stop, count))
            except OSError as error:
                raise OSError(f"{folder} could not be written: {error.strerror}") from error
            del results


def _append(folder: Path, results: dict[str, Any], start: int, stop: int, count: int) -> None:
    arrays = {name: np.ascontiguousarray(rows) for name, rows in results.items() if rows is not None}
    (folder / _RESULTS).mkdir(exist_ok=True)
    for name, rows in arrays.items():
        path, shape = folder / _RESULTS / f"{name}.npy", (count, *rows.shape[1:])
        offset = np.lib.format.open_memmap(path, "r" if start else "w+", rows.dtype, shape).offset
        # Through a memory map, a full disk would kill the process instead of raising an error.
        _write(path, "r+b", offset + start * rows[0].nbytes, rows.data)
    draft = folder / f"{folders.UNFINISHED}{_PROGRESS}"
    _write(draft, "wb", 0, json.dumps({"done": stop, "arrays": list(arrays)}).encode())
    draft.replace(folder / _PROGRESS)


def _write(path: Path, mode: str, place: int, data: bytes | memoryview) -> None:
    with path.open(mode) as file:
        file.seek(place)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _finished(folder: Path) -> tuple[int, dict[str, np.ndarray]]:
    """How many items are done, and the results' arrays, mapped from disk."""
    if not (folder / _PROGRESS).exists():
        return 0, {}
    try:
        progress = json.loads((folder / _PROGRESS).read_bytes())
        paths = {name: folder / _RESULTS / f"{name}.npy" for name in progress["arrays"]}
        return int(progress["done"]), {name: np.load(path, mmap_mode="r") for name, path in paths.items()}
    except (FileNotFoundError, EOFError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder} is damaged: its results cannot be read") from error


def load_chunks(folder: store.Location, kind: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A finished job's settings, items and results, the last two as nested dictionaries. Results stay on disk."""
    folder = Path(folder)
    (settings, items), (done, arrays) = store.load(folder, kind), _finished(folder)
    if done < settings["items"]:
        raise ValueError(
            f"{folder} holds only {done} of {settings['items']} tasks: run the same command again to finish it"
        )
    return settings, items, unflatten_dict(arrays, sep=".")
