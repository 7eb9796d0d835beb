"""Long jobs that resume: a folder that is tied to one job, and the stages of that job which it holds."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from filelock import FileLock, Timeout
from flax.serialization import from_state_dict, to_state_dict

from afcjax.runs import drafts, folders, store
from afcjax.runs.hosts import agreed, on_first_host

Result = TypeVar("Result")
CHECKPOINT_SECONDS = 10.0
_KIND = "stage of a job"


@contextmanager
def job_folder(folder: store.Location, kind: str, settings: Mapping[str, Any], items: Any) -> Iterator[Path]:
    """Hold a folder that is new, or was started with the same settings and the same pytree of items.

    Raises:
        ValueError: If it holds other work, or another job is running in it.
    """
    folder, settings = Path(folder), json.loads(json.dumps(settings))
    if not folders.exists(folder / store.MANIFEST):
        store.save(folder, kind, settings, items)
    _require_same_job(folder, kind, settings, items)
    lock = FileLock(folder / "lock", blocking=False)

    def take_over() -> None:
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(f"another job is running in {folder}") from None
        drafts.sweep(folder, is_own_folder=True)

    on_first_host(take_over)
    try:
        yield folder
    finally:
        lock.release()


def _require_same_job(folder: Path, kind: str, settings: Mapping[str, Any], items: Any) -> None:
    stored, stored_items = store.load(folder, kind)
    changed = [name for name in settings if stored.get(name) != settings[name]]
    if changed or not _same(stored_items, items):
        raise ValueError(f"{folder} was started with other {' and '.join(changed) or 'tasks'}; choose another folder")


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
        """The stage's result in NumPy, which is the first host's on every host, as a stored one would be.

        `like` gives a stored result its type; dictionaries of arrays need none.
        """
        if self.folder and folders.exists(self.folder / name):
            settings, arrays = store.load(self.folder / name, _KIND)
            self.seconds += settings.get("seconds", 0.0)
            return from_state_dict(like, arrays["result"])
        began = time.monotonic()
        result = agreed(jax.device_get(work()))
        seconds = agreed(time.monotonic() - began)
        self.seconds += seconds
        if self.folder:
            store.save(self.folder / name, _KIND, {"seconds": seconds}, {"result": result})
        return result

    def iterate(self, name: str, count: int, step: Callable[[int, Result], Result], carry: Result) -> Result:
        """Apply `step` so many times, storing the carry now and then. Where it is stored does not change the result."""
        if self.folder is None:
            return reduce(lambda carry, number: step(number, carry), range(count), carry)
        home, stored_at = self.folder / name, time.monotonic()
        done = on_first_host(lambda: max((int(path.name) for path in home.glob("[0-9]*")), default=0))
        if done:
            carry = from_state_dict(carry, store.load(home / str(done), _KIND)[1]["result"])
        for number in range(done, count):
            carry = step(number, carry)
            if on_first_host(partial(_is_due, stored_at)):
                store.save(home / str(number + 1), _KIND, {}, {"result": carry})
                folders.remove(home / str(done))
                done, stored_at = number + 1, time.monotonic()
        return carry

    def forget(self, name: str) -> None:
        """Delete what `iterate` stored, once a stage holds its result."""
        if self.folder:
            folders.remove(self.folder / name)


def _is_due(stored_at: float) -> bool:
    return time.monotonic() - stored_at >= CHECKPOINT_SECONDS


@contextmanager
def stages_in(folder: store.Location | None, kind: str, settings: Mapping[str, Any], items: Any) -> Iterator[Stages]:
    """Stages that are kept in a `job_folder`, if one is given."""
    if folder is None:
        yield Stages()
        return
    with job_folder(folder, kind, settings, items) as held:
        yield Stages(held)
