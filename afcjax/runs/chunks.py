"""Long jobs over many items, stored a chunk at a time so that they resume."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock, Timeout
from flax.serialization import to_state_dict

from afcjax.runs import store
from afcjax.runs.devices import join


def _chunks(folder: Path) -> list[Path]:
    return sorted(folder.glob("chunk-*"))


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

    Raises:
        ValueError: If the folder holds other work, or another job is running in it.
    """
    folder, count = Path(folder), len(jax.tree.leaves(items)[0])
    settings = json.loads(json.dumps({**settings, "items": count}))
    if not (folder / store.MANIFEST).exists():
        store.save(folder, kind, settings, items)
    stored, stored_items = store.load(folder, kind)
    changed = [name for name in settings if stored.get(name) != settings[name]]
    if changed or not _same(stored_items, items):
        raise ValueError(f"{folder} was started with other {' and '.join(changed) or 'tasks'}; choose another folder")
    try:
        with FileLock(folder / "lock", blocking=False):
            for draft in folder.glob(f"{store.UNFINISHED}*"):
                shutil.rmtree(draft)
            done = _finished(folder)
            if on_resume:
                on_resume(done)
            for start in range(done, count, size):
                stop = min(start + size, count)
                store.save(
                    folder / f"chunk-{start:08d}", "chunk", {"start": start, "stop": stop}, work(np.arange(start, stop))
                )
    except Timeout:
        raise ValueError(f"another job is running in {folder}") from None


def _same(stored: Any, items: Any) -> bool:
    old, new = jax.tree.leaves(stored), jax.tree.leaves(to_state_dict(items))
    # Another machine may round the last digits of the same items differently.
    return len(old) == len(new) and all(
        a.shape == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-6) for a, b in zip(old, new, strict=True)
    )


def _finished(folder: Path) -> int:
    done = 0
    for chunk in _chunks(folder):
        span = store.read_settings(chunk, "chunk")
        if span["start"] != done:
            raise ValueError(f"{folder} is damaged: the chunk before {chunk.name} is missing")
        done = span["stop"]
    return done


def load_chunks(folder: store.Location, kind: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """A finished job's settings, items and results, the last two as nested dictionaries."""
    folder = Path(folder)
    settings, items = store.load(folder, kind)
    if (done := _finished(folder)) < settings["items"]:
        raise ValueError(
            f"{folder} holds only {done} of {settings['items']} tasks: run the same command again to finish it"
        )
    return settings, items, join([store.load(chunk, "chunk")[1] for chunk in _chunks(folder)])
