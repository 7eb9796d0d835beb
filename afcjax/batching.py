"""How long computations behave under `vmap`: a CPU takes a batch in pieces that fit its cache, an accelerator whole."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.extend.core import Jaxpr, subjaxprs
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from afcjax.platforms import by_platform, on_accelerator

Result = TypeVar("Result")
Leaves = list[Array]

WAIT_FLAG = "--xla_cpu_collective_call_terminate_timeout_seconds"
"""Unless XLA is given this, it kills the process when one CPU device has waited a minute for another."""


def with_derivatives_of(plain: Callable[..., Result], fast: Callable[..., Result]) -> Callable[..., Result]:
    """A faster form of a function, with the plain one's derivatives. JAX cannot transpose a batching rule or kernel."""
    function = jax.custom_jvp(fast)
    function.defjvp(partial(jax.jvp, plain))
    return function


def in_turn(function: Callable[..., Result]) -> Callable[..., Result]:
    """The same function, which keeps only its inputs for a gradient, and on a CPU takes a batch one case at a time."""
    # Under `jit`, all the uses below share one tracing.
    function = jax.jit(function)
    run = custom_vmap(function)

    @run.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> tuple[Result, Any]:
        def call(one: Callable[..., Result], rows: Any) -> Result:
            return one(*jax.tree.map(lambda own, whole, row: row if own else whole, tuple(batched), arguments, rows))

        rows = jax.tree.map(lambda own, leaf: leaf if own else None, tuple(batched), arguments)
        one_by_one = partial(jax.lax.map, partial(call, run))
        result = by_platform(rows, cpu=one_by_one, accelerator=jax.vmap(partial(call, function)))
        return result, jax.tree.map(lambda _: True, result)

    return with_derivatives_of(jax.checkpoint(function, prevent_cse=False), run)


def on_each_device(function: Callable[[Any, Any], Result], shared: Any, batch: Any, devices: Any = None) -> Result:
    """Call `function(shared, rows)` on each device, by default this host's, with an equal share of the batch's rows."""
    mesh, rows = Mesh(devices or jax.local_devices(), ("rows",)), PartitionSpec("rows")
    mapped = jax.shard_map(function, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False)
    return mapped(shared, batch)


def across(function: Callable[[Any], Result], rows: Any) -> Result:
    """`vmap`, except that one row runs as the plain function, which compiles to faster code."""
    if len(jax.tree.leaves(rows)[0]) > 1:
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

    def grouped(*arguments: Any) -> Result:
        leaves, structure = jax.tree.flatten(arguments)

        def flat(leaves: Leaves) -> Result:
            return function(*jax.tree.unflatten(structure, leaves))

        return _batch_of(flat, width, (), [False] * len(leaves))(leaves)

    return with_derivatives_of(function, grouped)


def _batch_of(
    function: Callable[[Leaves], Result], width: int, shape: tuple[int, ...], varies: list[bool]
) -> Callable[[Leaves], Result]:
    """The function over a batch of this shape, in the leaves that vary. Each `vmap` adds an axis to the one batch."""

    @custom_vmap
    def run(leaves: Leaves) -> Result:
        return _run_batch(function, width, shape, varies, leaves) if shape else function(leaves)

    @run.def_vmap
    def _(size: int, batched: list[list[bool]], leaves: Leaves) -> tuple[Result, Any]:
        def widened(leaf: Array, outer: bool, inner: bool) -> Array:
            if not (outer or inner):
                return leaf
            leaf = leaf if outer else leaf[None]
            leaf = leaf if inner else jnp.expand_dims(leaf, range(1, 1 + len(shape)))
            return jnp.broadcast_to(leaf, (size, *shape, *leaf.shape[1 + len(shape) :]))

        either = [outer or inner for outer, inner in zip(batched[0], varies, strict=True)]
        result = _batch_of(function, width, (size, *shape), either)(list(map(widened, leaves, batched[0], varies)))
        return result, jax.tree.map(lambda _: True, result)

    return run


def _run_batch(
    function: Callable[[Leaves], Result], width: int, shape: tuple[int, ...], varies: list[bool], leaves: Leaves
) -> Result:
    count = math.prod(shape)
    shared = [None if own else leaf for leaf, own in zip(leaves, varies, strict=True)]
    batch = [
        leaf.reshape(count, *leaf.shape[len(shape) :]) if own else None
        for leaf, own in zip(leaves, varies, strict=True)
    ]

    def one(shared: list[Any], own: list[Any]) -> Result:
        return function([common if leaf is None else leaf for leaf, common in zip(own, shared, strict=True)])

    def whole(shared: list[Any], batch: list[Any]) -> Result:
        if count > width and calls_host(one, shared, one_row(batch)):
            return _run_groups(one, width, 1, shared, batch)
        return across(partial(one, shared), batch)

    grouped = partial(_run_groups, one, width, _devices_for(count))
    result = by_platform(shared, batch, cpu=grouped, accelerator=whole)
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), result)


def _devices_for(count: int) -> int:
    """How many CPU devices share a batch. They wait for each other when it does not divide evenly among them."""
    # Inside a `shard_map`, the devices are already shared out.
    if count == 1 or on_accelerator() or not jax.sharding.get_abstract_mesh().empty:
        return 1
    devices = jax.local_device_count()
    return devices if count % devices == 0 or WAIT_FLAG in os.environ.get("XLA_FLAGS", "") else 1


def _run_groups(function: Callable[[Any, Any], Result], width: int, devices: int, shared: Any, batch: Any) -> Result:
    def in_order(shared: Any, batch: Any) -> Result:
        count = len(jax.tree.leaves(batch)[0])
        groups = math.ceil(count / width)
        shape = groups, math.ceil(count / groups)
        stacked = jax.tree.map(lambda leaf: _filled(leaf, groups).reshape(*shape, *leaf.shape[1:]), batch)
        result = jax.lax.map(partial(across, partial(function, shared)), stacked)
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], result)

    if devices == 1:
        return in_order(shared, batch)
    count = len(jax.tree.leaves(batch)[0])
    result = on_each_device(in_order, shared, jax.tree.map(partial(_filled, parts=devices), batch))
    return jax.tree.map(lambda leaf: leaf[:count], result)


def _filled(rows: Array, parts: int) -> Array:
    """The rows, and as many copies of the last as make them divide into equal parts."""
    count = len(rows)
    return rows[jnp.minimum(jnp.arange(count + -count % parts), count - 1)] if count % parts else rows
