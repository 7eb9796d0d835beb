"""How long computations behave under `vmap` on a CPU, where a wide batch outgrows the cache and uses one core."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

Result = TypeVar("Result")
Leaves = list[Array]


def _with_derivatives_of(plain: Callable[..., Result], batched: Callable[..., Result]) -> Callable[..., Result]:
    """JAX cannot transpose a custom batching rule, so derivatives go through the plain function."""
    if jax.default_backend() != "cpu":
        return plain
    function = jax.custom_jvp(batched)
    function.defjvp(partial(jax.jvp, plain))
    return function


def in_turn(function: Callable[..., Result]) -> Callable[..., Result]:
    """The same function, which keeps only its inputs for a gradient, and on a CPU takes a batch one case at a time."""
    return _with_derivatives_of(jax.checkpoint(function, prevent_cse=False), sequential_vmap(function))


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


def in_groups(function: Callable[..., Result], width: int) -> Callable[..., Result]:
    """The same function, whose batch a CPU shares among its devices and runs up to `width` cases at a time."""

    def grouped(*arguments: Any) -> Result:
        leaves, structure = jax.tree.flatten(arguments)

        def flat(leaves: Leaves) -> Result:
            return function(*jax.tree.unflatten(structure, leaves))

        return _batch_of(flat, width, (), [False] * len(leaves))(leaves)

    return _with_derivatives_of(function, grouped)


def _batch_of(
    function: Callable[[Leaves], Result], width: int, shape: tuple[int, ...], varies: list[bool]
) -> Callable[[Leaves], Result]:
    """The function over a batch of this shape, in the leaves that vary. Each `vmap` adds an axis to the one batch."""

    @custom_vmap
    def run(leaves: Leaves) -> Result:
        return _run_groups(function, width, shape, varies, leaves) if shape else function(leaves)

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


def _run_groups(
    function: Callable[[Leaves], Result], width: int, shape: tuple[int, ...], varies: list[bool], leaves: Leaves
) -> Result:
    count = math.prod(shape)
    # Inside a `shard_map`, the devices are already shared out.
    devices = jax.local_device_count() if count > 1 and jax.sharding.get_abstract_mesh().empty else 1
    groups = devices * math.ceil(count / (devices * width))
    # The last group is filled up with copies of the last case.
    rows = jnp.minimum(jnp.arange(groups * math.ceil(count / groups)), count - 1).reshape(groups, -1)
    shared = [None if own else leaf for leaf, own in zip(leaves, varies, strict=True)]
    batch = [
        leaf.reshape(count, *leaf.shape[len(shape) :])[rows] if own else None
        for leaf, own in zip(leaves, varies, strict=True)
    ]

    def in_order(shared: list[Any], batch: list[Any]) -> Result:
        def one(own: list[Any]) -> Result:
            return function([common if leaf is None else leaf for leaf, common in zip(own, shared, strict=True)])

        return jax.lax.map(partial(across, one), batch)

    result = on_each_device(in_order, shared, batch) if devices > 1 else in_order(shared, batch)
    return jax.tree.map(
        lambda leaf: leaf.reshape(rows.size, *leaf.shape[2:])[:count].reshape(*shape, *leaf.shape[2:]), result
    )
