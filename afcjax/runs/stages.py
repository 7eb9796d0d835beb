"""Long jobs that resume: a folder that is tied to one job, and the stages of that job which it holds."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from filelock import FileLock, Timeout
from flax.serialization import from_state_dict, to_state_dict

from afcjax.runs import store

Result = TypeVar("Result")
_KIND = "stage of a job"


@contextmanager
def job_folder(folder: store.Location, kind: str, settings: Mapping[str, Any], items: Any) -> Iterator[Path]:
    """Hold a folder that is new, or was started with the same settings and the same pytree of items.

    Raises:
        ValueError: If it holds other work, or another job is running in it.
    """
    folder, settings = Path(folder), json.loads(json.dumps(settings))
    if not (folder / store.MANIFEST).exists():
        store.save(folder, kind, settings, items)
    stored, stored_items = store.load(folder, kind)
    changed = [name for name in settings if stored.get(name) != settings[name]]
    if changed or not _same(stored_items, items):
        raise ValueError(f"{folder} was started with other {' and '.join(changed) or 'tasks'}; choose another folder")
    try:
        with FileLock(folder / "lock", blocking=False):
            yield folder
    except Timeout:
        raise ValueError(f"another job is running in {folder}") from None


def _same(stored: Any, items: Any) -> bool:
    old, new = jax.tree.leaves(stored), jax.tree.leaves(to_state_dict(items))
    # Another machine may round the last digits of the same items differently.
    return len(old) == len(new) and all(
        a.shape == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True)
        for a, b in zip(old, new, strict=True)
    )


@dataclass
class Stages:
    """Runs each named stage once. With no folder, nothing is kept."""

    folder: Path | None = None
    seconds: float = 0.0
    """What the stages so far took, whenever they ran."""

    def run(self, name: str, work: Callable[[], Result], like: Any = None) -> Result:
        """The stage's result on the host. `like` gives a stored one its type; dictionaries of arrays need none."""
        if self.folder and (self.folder / name).exists():
            settings, arrays = store.load(self.folder / name, _KIND)
            self.seconds += settings["seconds"]
            return from_state_dict(like, arrays["result"])
        began = time.monotonic()
        result = jax.device_get(work())
        self.seconds += (seconds := time.monotonic() - began)
        if self.folder:
            store.save(self.folder / name, _KIND, {"seconds": seconds}, {"result": result})
        return result


@contextmanager
def stages_in(folder: store.Location | None, kind: str, settings: Mapping[str, Any], items: Any) -> Iterator[Stages]:
    """Stages that are kept in a `job_folder`, if one is given."""
    if folder is None:
        yield Stages()
        return
    with job_folder(folder, kind, settings, items) as held:
        yield Stages(held)
