"""Several processes that run one job. Each runs the same program and gets every result; only the first one writes."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_LONGEST_MESSAGE = 4096


def join_hosts(coordinator: str | None = None, hosts: int | None = None, host: int | None = None) -> None:
    """Make the devices of all the job's processes one pool. Call it in each, before any JAX work.

    Under Slurm, Open MPI or on a TPU slice it needs no arguments. The processes must share a file system.

    Args:
        coordinator: The first process's address and a free port, as "name:port".
        hosts: How many processes there are.
        host: This one's number, from 0.
    """
    if len({value is None for value in (coordinator, hosts, host)}) > 1:
        raise ValueError("coordinator, hosts and host must be given together, or all left to the scheduler")
    if hosts is not None and host is not None and not 0 <= host < hosts:
        raise ValueError(f"host must lie between 0 and {hosts - 1}")
    # Listening only where the others will call keeps the port off the machine's other networks.
    jax.distributed.initialize(coordinator, hosts, host, coordinator_bind_address=coordinator)


def is_first_host() -> bool:
    return jax.process_index() == 0


def on_first_host(work: Callable[[], Any]) -> Any:
    """Do this once while the other hosts wait. All get its result, a small plain value, or its refusal."""
    if jax.process_count() == 1:
        return work()
    from jax.experimental import multihost_utils

    result, refusal = None, None
    multihost_utils.sync_global_devices("afcjax")
    try:
        result = work() if is_first_host() else None
    except (ValueError, OSError) as error:
        refusal = str(error)[: _LONGEST_MESSAGE // 16]
    message = np.frombuffer(json.dumps([result, refusal]).encode().ljust(_LONGEST_MESSAGE), np.uint8)
    result, refusal = json.loads(np.asarray(multihost_utils.broadcast_one_to_all(message), np.uint8).tobytes())
    if refusal is not None:
        raise ValueError(refusal)
    return result
