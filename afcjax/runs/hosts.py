"""Several processes that run one job. Each runs the same program and gets every result; only the first one writes."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from afcjax.runs import gpus
from afcjax.runs.settings import require_count

Tree = TypeVar("Tree")
_LONGEST_MESSAGE = 4096
_BLOCK_BYTES = 1 << 22


def join_hosts(coordinator: str | None = None, hosts: int | None = None, host: int | None = None) -> None:
    """Make the devices of all the job's processes one pool. Call it in each, before any JAX work.

    Under Slurm, Open MPI or on a TPU slice it needs no arguments. The processes must share a file system.
    Those on one machine share out the GPUs that they see, so a process that is alone there takes them all.

    Args:
        coordinator: The first process's address and a free port, as "name:port".
        hosts: How many processes there are.
        host: This one's number, from 0.
    """
    if len({value is None for value in (coordinator, hosts, host)}) > 1:
        raise ValueError("coordinator, hosts and host must be given together, or all left to the scheduler")
    require_count("hosts", 1 if hosts is None else hosts)
    if hosts is not None and host is not None and not 0 <= host < hosts:
        raise ValueError(f"host must lie between 0 and {hosts - 1}")
    # That service catches SIGTERM for a program that polls it. Jobs here resume after any kill, so they just end.
    jax.config.update("jax_enable_preemption_service", False)
    gpus_are_chosen = gpus.are_chosen()
    # Listening only where the others will call keeps the port off the machine's other networks.
    jax.distributed.initialize(coordinator, hosts, host, coordinator_bind_address=coordinator)
    # Under a scheduler JAX has now given this process a single GPU, however many its machine has.
    gpus.share_out(keep_own=gpus_are_chosen)


def is_first_host() -> bool:
    return jax.process_index() == 0


def _broadcast(data: bytes) -> bytes:
    """The first host's bytes. Every host gives as many.

    Unlike `multihost_utils.broadcast_one_to_all`, it works where hosts have unequal numbers of devices.
    """
    mesh = Mesh(jax.devices(), ("rows",))
    # Powers of two keep the compilations few.
    size = max(_LONGEST_MESSAGE, min(_BLOCK_BYTES, 1 << (len(data) - 1).bit_length()))
    shape = mesh.size, size // 4
    sender = next(device for device in jax.devices() if device.process_index == 0)
    blocks = []
    for start in range(0, len(data), size):
        words = np.frombuffer(data[start : start + size].ljust(size, b"\0"), np.uint32)[None]
        rows = [jax.device_put(words * (device == sender), device) for device in jax.local_devices()]
        whole = jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, PartitionSpec("rows")), rows)
        summed = jax.jit(_sum_of_rows, out_shardings=NamedSharding(mesh, PartitionSpec()))(whole)
        blocks.append(np.asarray(summed).tobytes())
    return b"".join(blocks)[: len(data)]


def _sum_of_rows(rows: jax.Array) -> jax.Array:
    return rows.sum(axis=0, dtype=rows.dtype)


def _agreed_leaf(leaf: Any) -> Any:
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(_agreed_leaf(jax.random.key_data(leaf)), impl=jax.random.key_impl(leaf))
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
        return leaf
    own = np.asarray(leaf)
    first = np.frombuffer(_broadcast(own.tobytes()), own.dtype).reshape(own.shape).copy()
    if isinstance(leaf, jax.Array):
        return jnp.asarray(first)
    return first if isinstance(leaf, np.ndarray) else type(leaf)(first.item())


def agreed(tree: Tree) -> Tree:
    """The first host's arrays and numbers, bit for bit, on every host. Each gives a pytree of the same shapes.

    Unlike processors round differently, and training, searches and chaotic flows amplify that. So whatever each host
    computes alone passes through here before the hosts go on with it together.
    """
    return tree if jax.process_count() == 1 else jax.tree.map(_agreed_leaf, tree)


def on_first_host(work: Callable[[], Any]) -> Any:
    """Do this once while the other hosts wait. All get its result, a small plain value, or its refusal."""
    if jax.process_count() == 1:
        return work()
    result = refusal = None
    # No host gets past this before all have come to it.
    _broadcast(bytes(1))
    try:
        result = work() if is_first_host() else None
    except (ValueError, OSError) as error:
        refusal = str(error)[: _LONGEST_MESSAGE // 16]
    result, refusal = json.loads(_broadcast(json.dumps([result, refusal]).encode().ljust(_LONGEST_MESSAGE)))
    if refusal is not None:
        raise ValueError(refusal)
    return result
