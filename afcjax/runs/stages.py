"""The one way that long jobs resume: a folder that is tied to one job, and the stages of that job which it holds."""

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

from afcjax.runs import drafts, folders, rows, store
from afcjax.runs.hosts import agreed, on_first_host

Result = TypeVar("Result")
CHECKPOINT_SECONDS = 10.0
_KIND = "stage of a job"
_HIDDEN_STAGES = f"{folders.UNFINISHED}training"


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
        self.save(name, lambda path: store.save(path, _KIND, {"seconds": seconds}, {"result": result}))
        return result

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        """Have `write` make the store of this name in the folder, unless an earlier run got that far."""
        if self.folder and not folders.exists(self.folder / name):
            write(self.folder / name)

    def iterate(self, name: str, count: int, step: Callable[[int, Result], Result], carry: Result) -> Result:
        """Apply `step` so many times, storing the carry now and then. Where it is stored does not change the result."""
        if self.folder is None:
            return reduce(lambda carry, number: step(number, carry), range(count), carry)
        home = self.folder / name
        done = on_first_host(lambda: max((int(path.name) for path in home.glob("[0-9]*")), default=0))
        if done:
            carry = from_state_dict(carry, store.load(home / str(done), _KIND)[1]["result"])
        stored_at = time.monotonic()
        for number in range(done, count):
            carry = step(number, carry)
            if agreed(time.monotonic() - stored_at >= CHECKPOINT_SECONDS):
                store.save(home / str(number + 1), _KIND, {}, {"result": carry})
                folders.remove(home / str(done))
                done = number + 1
                stored_at = time.monotonic()
        return carry

    def forget(self, name: str) -> None:
        """Delete what `iterate` stored, once a stage holds its result."""
        if self.folder:
            folders.remove(self.folder / name)

    def stream(
        self, count: int, chunk: int, work: Callable[[np.ndarray], Any], on_resume: Callable[[int], None]
    ) -> None:
        """Store `work(indices)`, a pytree with a row for each, for every chunk of the items that is not yet done.

        It is for results that may not fit in memory, so it needs a folder, and `rows.read` opens them.
        """
        folder = self.folder
        assert folder
        done = on_first_host(lambda: rows.read(folder)[0])
        on_resume(done)
        for start in range(done, count, chunk):
            indices = np.arange(start, min(start + chunk, count))
            results = work(indices)
            try:
                on_first_host(partial(rows.append, folder, results, len(indices), count))
            except OSError as error:
                raise OSError(f"{folder} could not be written: {error.strerror}") from error
            del results


@contextmanager
def stages_in(folder: store.Location | None, kind: str, settings: Mapping[str, Any], items: Any) -> Iterator[Stages]:
    """Hold a folder that is new, or was started with the same plain settings and the same pytree of items.

    Raises:
        ValueError: If it holds other work, or another job is running in it.
    """
    if folder is None:
        yield Stages()
        return
    folder = Path(folder)
    if not folders.exists(folder / store.MANIFEST):
        store.save(folder, kind, settings, items)
    stored, stored_items = store.load(folder, kind)
    # A setting that is now left out has changed too. Format 1 also stored one that may change, the memory budget.
    left_out = {name: None for name in stored if name != "memory"}
    _require_same_job(folder, stored, {**left_out, **settings}, _are_close(stored_items, items))
    lock = FileLock(folder / "lock", blocking=False)

    def take_over() -> None:
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(f"another job is running in {folder}") from None
        drafts.sweep(folder, is_own_folder=True)

    on_first_host(take_over)
    try:
        yield Stages(folder)
    finally:
        lock.release()


def product_in(
    folder: store.Location | None,
    kind: str,
    settings: Mapping[str, Any],
    items: Any,
    make: Callable[[Stages], Any],
    load: Callable[[Path], Any],
) -> Any:
    """Run a job whose product takes the whole folder. Its stages lie hidden there until then.

    The product has `save(folder)`, which `load` undoes, and a `provenance` that holds the job's settings.
    """
    if folder is None:
        return make(Stages())
    folder = Path(folder)
    if folders.exists(folder / store.MANIFEST):
        product = load(folder)
        _require_same_job(folder, product.provenance, settings)
    else:
        with stages_in(folders.require_new(folder) / _HIDDEN_STAGES, kind, settings, items) as stages:
            product = make(stages)
            product.save(folder)
    folders.remove(folder / _HIDDEN_STAGES)
    return product


def _require_same_job(
    folder: Path, stored: Mapping[str, Any], settings: Mapping[str, Any], same_items: bool = True
) -> None:
    changed = [name for name, value in json.loads(json.dumps(settings)).items() if stored.get(name) != value]
    if changed or not same_items:
        raise ValueError(f"{folder} was started with other {' and '.join(changed) or 'tasks'}; choose another folder")


def _are_close(stored: Any, items: Any) -> bool:
    old = jax.tree.leaves(stored)
    new = jax.tree.leaves(to_state_dict(items))
    # Another machine may round the last digits of the same items differently.
    return len(old) == len(new) and all(
        a.shape == np.shape(b) and np.allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True)
        for a, b in zip(old, new, strict=True)
    )
