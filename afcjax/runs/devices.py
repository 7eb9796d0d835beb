"""Spreading independent work over devices, and making each CPU core one."""

import math
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import Partial

from afcjax.batching import WAIT_FLAG, across, calls_host, on_each_device, one_row, row_count
from afcjax.caches import cache_home
from afcjax.platforms import on_accelerator
from afcjax.runs.hosts import on_first_host
from afcjax.runs.memory import Budget, items_that_fit

_CORES_PER_ACCELERATOR = 1024
"""An accelerator is full with the batches of about this many CPU cores."""
_YEAR_SECONDS = 365 * 24 * 3600
_MOST_COMPILED_BYTES = 1_000_000_000


def use_all_cores() -> None:
    """Give JAX one CPU device a core, for `collect` and the baselines to use. Call it before any JAX work.

    A number that was set already, as by JAX_NUM_CPU_DEVICES, is kept. The devices then wait for each other however
    unevenly their work goes.
    """
    import joblib  # Its count respects a container's CPU quota, which the standard library's does not.

    chosen = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", chosen if chosen > 0 else joblib.cpu_count())
    except RuntimeError as error:
        raise RuntimeError("call afcjax.use_all_cores() before any other JAX work") from error
    if WAIT_FLAG not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {WAIT_FLAG}={_YEAR_SECONDS}"


def keep_compilations() -> None:
    """Keep compiled programs on disk for later runs, unless JAX was given a folder of its own for them."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", _MOST_COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def round_size(width: int = 1) -> int:
    """The most items that `spread` runs at once, if `width` of them fit in a CPU core's cache."""
    return jax.device_count() * width * (_CORES_PER_ACCELERATOR if on_accelerator() else 1)


def spread(
    function: Partial,
    batch: Any,
    on_done: Callable[[int], None] | None = None,
    width: int = 1,
    most: int | None = None,
    budget: Budget | None = None,
    least: int = 1,
) -> Any:
    """Map a function over a pytree's leading axis on the devices of all hosts. Each host gets every result, in NumPy.

    The function is a `Partial`, so its bound arguments are data and one compilation serves every call. An item's
    result does not depend on the others. An accelerator takes as many at once as fill it and fit its memory.

    Args:
        on_done: Is told how many more items have finished.
        width: How many items fit in a CPU core's cache.
        most: A limit on how many run at once. Each device takes one at least.
        budget: The host's memory for the results of a round and, on a CPU, for working them out.
        least: A smaller batch is padded to this many items a device, so that such batches share a compilation.

    Raises:
        ValueError: If one item for each device does not fit in memory.
    """
    count = row_count(batch)
    share = max(least, math.ceil(count / jax.device_count()))
    size = jax.device_count() * _items_per_device(function, batch, share, width, most or sys.maxsize, budget)
    rounds = []
    for start in range(0, count, size):
        results = jax.device_get(_round(function, _rows_from(batch, start, size)))
        rounds.append(take(results, slice(count - start)))
        if on_done:
            on_done(min(size, count - start))
    return join(rounds)


def _rows_from(batch: Any, start: int, size: int) -> Any:
    """So many rows, with the last of the batch repeated if they run out."""
    return take(batch, np.minimum(np.arange(start, start + size), row_count(batch) - 1))


def _items_per_device(function: Partial, batch: Any, share: int, width: int, most: int, budget: Budget | None) -> int:
    """How many of its share of the items each device takes in one round."""
    devices = jax.device_count()
    wide = on_accelerator() and share > width and not calls_host(function, one_row(batch))
    items = min(share, round_size(width) // devices if wide else width, max(1, most // devices))
    while budget or on_accelerator():
        # Rounds of one size, so that the last is not nearly all padding.
        items = math.ceil(share / math.ceil(share / items))
        # This is the very program that then runs, so measuring it costs no compilation.
        program = _round.lower(function, _rows_from(batch, 0, items * devices)).compile()
        # Hosts that chose unlike rounds would wait for each other for ever.
        fitting = on_first_host(partial(items_that_fit, program.memory_analysis(), items, budget))
        if fitting >= items:
            break
        items = fitting
    return items


def split_rows(batch: Any) -> Any:
    """Place a batch's rows evenly on all devices, so that `jit` shares out the work. Rows of zeros make it even."""

    def placed(rows: np.ndarray) -> jax.Array:
        even = np.concatenate([rows, np.zeros_like(rows, shape=(-len(rows) % jax.device_count(), *rows.shape[1:]))])
        return jax.make_array_from_callback(even.shape, _sharding("rows"), even.__getitem__)

    return jax.tree.map(placed, batch)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(jax.devices(), ("rows",)), PartitionSpec(*axes))


def take(batch: Any, rows: Any) -> Any:
    """Rows of a pytree's leading axis."""

    def rows_of(leaf: Any) -> Any:
        if isinstance(rows, np.ndarray) and _is_concrete_key(leaf):
            # JAX would compile several programs to index them, for each new shape.
            data = jax.device_put(np.asarray(jax.random.key_data(leaf))[rows])
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
        return leaf[rows]

    return jax.tree.map(rows_of, batch)


def _is_concrete_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) and not isinstance(leaf, jax.core.Tracer)


def join(batches: list[Any]) -> Any:
    """Pytrees of NumPy arrays, end to end along the leading axis."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


@jax.jit
def _round(function: Partial, batch: Any) -> Any:
    results = on_each_device(across, function, batch, jax.devices())
    return results if jax.process_count() == 1 else jax.lax.with_sharding_constraint(results, _sharding())
