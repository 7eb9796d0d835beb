"""Spreading independent work over devices, and making each CPU core one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import Partial

from afcjax.batching import across, on_each_device

_ACCELERATOR_BATCH = 256


def use_all_cores() -> None:
    """Give JAX one CPU device a core, for `collect` and the baselines to use. Call it before any JAX work."""
    import joblib  # Its count respects a container's CPU quota, which the standard library's does not.

    try:
        jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
    except RuntimeError as error:
        raise RuntimeError("call afcjax.use_all_cores() before any other JAX work") from error


def round_size(width: int = 1) -> int:
    """How many items `spread` runs at once, if `width` of them fit in a CPU core's cache."""
    return jax.local_device_count() * (width if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH)


def spread(function: Partial, batch: Any, on_done: Callable[[int], None] | None = None, width: int = 1) -> Any:
    """Map a function over a pytree's leading axis on all local devices, and return NumPy arrays.

    The function is a `Partial`, so its bound arguments are data and one compilation serves every call. An item's
    result does not depend on the others. `on_done` is told how many more items have finished.
    """
    count, devices = len(jax.tree.leaves(batch)[0]), jax.local_device_count()
    size = min(round_size(width), -(-count // devices) * devices)
    rounds = []
    for start in range(0, count, size):
        rounds.append(
            jax.device_get(_round(function, take(batch, np.minimum(np.arange(start, start + size), count - 1))))
        )
        if on_done:
            on_done(min(size, count - start))
    return take(join(rounds), slice(count))


def split_rows(batch: Any) -> Any:
    """Place a batch's rows evenly on as many local devices as divide them, so that `jit` shares out the work."""
    count = len(jax.tree.leaves(batch)[0])
    devices = max(number for number in range(1, jax.local_device_count() + 1) if count % number == 0)
    return jax.device_put(batch, NamedSharding(Mesh(jax.local_devices()[:devices], ("rows",)), PartitionSpec("rows")))


def take(batch: Any, rows: Any) -> Any:
    """Rows of a pytree's leading axis."""
    return jax.tree.map(lambda leaf: leaf[rows], batch)


def join(batches: list[Any]) -> Any:
    """Pytrees of NumPy arrays, end to end along the leading axis."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


@jax.jit
def _round(function: Partial, batch: Any) -> Any:
    return on_each_device(across, function, batch)
