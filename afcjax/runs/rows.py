"""A job's results as one .npy file an array, with a row for each item, which grow a chunk at a time.

Rows count only once the progress file, which is replaced in one step after they are on disk, gives their checksums.
"""

import json
import os
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from flax.serialization import to_state_dict
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.lib.format import open_memmap

from afcjax.runs import checksums, folders, store

_RESULTS = "results"
_PROGRESS = "progress.json"


class _Progress(NamedTuple):
    done: int
    """How many items have their rows on disk."""
    names: list[str]
    """Of the results' arrays."""
    checksums: dict[str, int]
    """Of each array's file up to the end of those rows. Format 1 has none."""


def _file(name: str) -> str:
    return f"{_RESULTS}/{name}.npy"


def _end_of_rows(array: np.memmap, count: int) -> int:
    """Where in its file an array's first rows end."""
    return array.offset + array[:count].nbytes


def append(folder: Path, results: Any, chunk: int, count: int) -> None:
    """Add a pytree's `chunk` rows to those in a folder, which will hold `count` in all."""
    flat = flatten_dict(to_state_dict(results), sep=".")
    arrays = {name: np.ascontiguousarray(rows) for name, rows in flat.items() if rows is not None}
    done, _, sums = _progress(folder)
    (folder / _RESULTS).mkdir(exist_ok=True)
    for name, rows in arrays.items():
        path = folder / _file(name)
        offset = _end_of_rows(open_memmap(path, "r" if done else "w+", rows.dtype, (count, *rows.shape[1:])), done)
        # Through a memory map, a full disk would kill the process instead of raising an error.
        _write(path, "r+b", offset, rows.data)
        # A CRC goes on from its last value, so earlier chunks are not read again.
        earlier = sums[name] if name in sums else checksums.of_file(path, offset)
        sums[name] = zlib.crc32(rows.data, earlier)
    draft = folder / f"{folders.UNFINISHED}{_PROGRESS}"
    _write(draft, "wb", 0, checksums.to_json({"done": done + chunk, "arrays": list(arrays), "checksums": sums}))
    draft.replace(folder / _PROGRESS)


def _write(path: Path, mode: str, offset: int, data: bytes | memoryview) -> None:
    with path.open(mode) as file:
        file.seek(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _progress(folder: Path) -> _Progress:
    if not (folder / _PROGRESS).exists():
        return _Progress(0, [], {})
    try:
        record = json.loads((folder / _PROGRESS).read_bytes())
        progress = _Progress(int(record["done"]), list(record["arrays"]), dict(record.get("checksums", {})))
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{folder} is damaged: its {_PROGRESS} cannot be read") from error
    # A job that began in format 1 has checksums only once it has been resumed.
    has_checksum = checksums.OWN_CHECKSUM in record or store.read_manifest(folder, "job").format > 1
    if has_checksum and not checksums.is_intact(record):
        raise ValueError(f"{folder} is damaged: its {_PROGRESS} has changed since it was stored")
    return progress


def read(folder: Path) -> tuple[int, dict[str, Any]]:
    """How many items are done, and the results as nested dictionaries of arrays, checked and mapped from disk."""
    progress = _progress(folder)
    try:
        arrays = {name: open_memmap(folder / _file(name), "r") for name in progress.names}
    except (FileNotFoundError, ValueError, TypeError, SyntaxError, TokenError) as error:
        # NumPy parses a file's header as Python, and lets that parser's errors through.
        raise ValueError(f"{folder} is damaged: its results cannot be read") from error
    for name, checksum in progress.checksums.items():
        store.require_intact(folder, _file(name), checksum, _end_of_rows(arrays[name], progress.done))
    return progress.done, unflatten_dict(arrays, sep=".")
