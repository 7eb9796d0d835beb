"""How long computations behave under `vmap`: a CPU takes a batch in pieces that fit its cache, an accelerator whole."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.extend.core import Jaxpr, get_opaque_trace_state, subjaxprs
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from afcjax.derivatives import checkpointed, with_derivatives_of
from afcjax.platforms import by_platform, on_accelerator

Result = TypeVar("Result")
Leaves = list[Any]

WAIT_FLAG = "--xla_cpu_collective_call_terminate_timeout_seconds"
"""Unless XLA is given this, it kills the process when one CPU device has waited a minute for another."""


with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def is_tracing() -> bool:
    """Whether the caller runs under `jit`, `vmap`, `grad` or another transformation."""
    return bool(get_opaque_trace_state() != _UNTRACED)


def on_each_device(function: Callable[[Any, Any], Result], shared: Any, batch: Any, devices: Any = None) -> Result:
    """Call `function(shared, rows)` on each device, by default this host's, with an equal share of the batch's rows."""
    mesh = Mesh(devices or jax.local_devices(), ("rows",))
    rows = PartitionSpec("rows")
    mapped = jax.shard_map(function, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    return mapped(shared, batch)


def row_count(batch: Any) -> int:
    return len(jax.tree.leaves(batch)[0])


def across(function: Callable[[Any], Result], rows: Any) -> Result:
    """`vmap`, except that one row runs as the plain function, which compiles to faster code."""
    if row_count(rows) > 1:
        return jax.vmap(function)(rows)
    return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], rows)))


def calls_host(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether a function calls back to Python, as OpenFOAM does. The host's cores then limit a batch on any device."""

    def within(jaxpr: Jaxpr) -> bool:
        here = any(equation.primitive.name in ("pure_callback", "io_callback") for equation in jaxpr.eqns)
        return here or any(map(within, subjaxprs(jaxpr)))

    return within(jax.make_jaxpr(function)(*arguments).jaxpr)


def one_row(rows: Any) -> Any:
    """The shapes and types of one row of a batch."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], jax.typeof(leaf).dtype), rows)


def in_groups(function: Callable[..., Result], width: int) -> Callable[..., Result]:
    """The same function, whose batch a CPU shares among its devices and runs up to `width` cases at a time.

    An accelerator runs the whole batch at once, unless the work is the host's.
    """

    def run_rows(one: Callable[[Any, Any], Result], shared: Any, rows: Any) -> Result:
        def whole(shared: Any, rows: Any) -> Result:
            if row_count(rows) > width and calls_host(one, shared, one_row(rows)):
                return _run_groups(one, shared, rows, width)
            return across(partial(one, shared), rows)

        grouped = partial(_run_groups, one, width=width, devices=_devices_for(row_count(rows)))
        return by_platform(shared, rows, cpu=grouped, accelerator=whole)

    return with_derivatives_of(function, partial(_batched_by, run_rows, function))


def in_turn(function: Callable[..., Result]) -> Callable[..., Result]:
    """The same function, which is `checkpointed`, and on a CPU takes a batch one case at a time."""
    # Under `jit`, all the uses below share one tracing.
    function = jax.jit(function)
    fast = partial(by_platform, cpu=partial(_batched_by, _run_groups, function), accelerator=function)
    return with_derivatives_of(checkpointed(function), fast)


def _batched_by(run_rows: Callable[..., Result], function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function. The axes of all `vmap`s around the call become the rows of `run_rows(one, shared, rows)`."""
    leaves, structure = jax.tree.flatten(arguments)

    def one(shared: Leaves, row: Leaves) -> Result:
        leaves = [common if own is None else own for common, own in zip(shared, row, strict=True)]
        return function(*jax.tree.unflatten(structure, leaves))

    def over(shape: tuple[int, ...], varies: list[bool]) -> Callable[[Leaves], Result]:
        @custom_vmap
        def run(leaves: Leaves) -> Result:
            pairs = list(zip(leaves, varies, strict=True))
            shared = [None if own else leaf for leaf, own in pairs]
            rows = [jax.lax.collapse(leaf, 0, len(shape)) if own else None for leaf, own in pairs]
            if not shape:
                return one(shared, rows)
            return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), run_rows(one, shared, rows))

        @run.def_vmap
        def _(size: int, batched: list[list[bool]], leaves: Leaves) -> tuple[Result, Any]:
            def widened(leaf: Array, outer: bool, inner: bool) -> Array:
                if not (outer or inner):
                    return leaf
                leaf = leaf if outer else leaf[None]
                leaf = leaf if inner else jnp.expand_dims(leaf, range(1, 1 + len(shape)))
                return jnp.broadcast_to(leaf, (size, *shape, *leaf.shape[1 + len(shape) :]))

            either = [outer or inner for outer, inner in zip(batched[0], varies, strict=True)]
            result = over((size, *shape), either)(list(map(widened, leaves, batched[0], varies)))
            return result, jax.tree.map(lambda _: True, result)

        return run

    return over((), [False] * len(leaves))(leaves)


def _devices_for(count: int) -> int:
    """How many CPU devices share a batch. They wait for each other when it does not divide evenly among them."""
    # Inside a `shard_map`, the devices are already shared out.
    if count == 1 or on_accelerator() or not jax.sharding.get_abstract_mesh().empty:
        return 1
    devices = jax.local_device_count()
    return devices if count % devices == 0 or WAIT_FLAG in os.environ.get("XLA_FLAGS", "") else 1


def _run_groups(one: Callable[[Any, Any], Result], shared: Any, rows: Any, width: int = 1, devices: int = 1) -> Result:
    def in_order(shared: Any, rows: Any) -> Result:
        groups = math.ceil(row_count(rows) / width)
        shape = groups, math.ceil(row_count(rows) / groups)
        stacked = jax.tree.map(lambda leaf: _padded(leaf, groups).reshape(*shape, *leaf.shape[1:]), rows)
        result = jax.lax.map(partial(across, partial(one, shared)), stacked)
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[: row_count(rows)], result)

    if devices == 1:
        return in_order(shared, rows)
    result = on_each_device(in_order, shared, jax.tree.map(partial(_padded, parts=devices), rows))
    return jax.tree.map(lambda leaf: leaf[: row_count(rows)], result)


def _padded(rows: Array, parts: int) -> Array:
    """The rows, and as many copies of the last as make them divide into equal parts."""
    count = len(rows)
    return rows[jnp.minimum(jnp.arange(count + -count % parts), count - 1)] if count % parts else rows
