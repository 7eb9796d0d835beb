"""Fitting work to a memory budget."""

import math
from collections import Counter
from typing import Any, NamedTuple

import jax

from afcjax.platforms import on_accelerator

USUAL_GIGABYTES = 4.0
_LIBRARY_GIGABYTES = 1.25
"""What JAX, its compiler and the compiled programs take, whatever the work."""
_HELD_COPIES = 4
"""Of what a job holds throughout, while that is stacked, stored or loaded."""
TRANSFER_COPIES = 4
"""Of anything on its way between the disk and a device."""
_DEVICE_SHARE = 0.7
"""Of what JAX may take of an accelerator. The rest is for what lies there already, and for gaps."""


def bytes_in(tree: Any) -> int:
    """Of a pytree of arrays, or of their shapes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def spare_bytes(gigabytes: float, held: int, least: int, what: str) -> int:
    """What a budget leaves for work, beside the library and the bytes that the job holds throughout.

    Raises:
        ValueError: If that is under the least that the work needs, with the budget that would do.
    """
    taken = _LIBRARY_GIGABYTES + _HELD_COPIES * held / 1e9
    if not (needed := taken + least / 1e9) <= gigabytes < math.inf:
        raise ValueError(f"memory must be at least {math.ceil(10 * needed) / 10:g} GB, to hold {what}")
    return max(least, int((gigabytes - taken) * 1e9))


class Budget(NamedTuple):
    """A host's memory for a job."""

    gigabytes: float
    held: int
    """The bytes that the job holds throughout."""


def device_bytes() -> float:
    """What one program may take of an accelerator."""
    return _DEVICE_SHARE * (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)


def items_that_fit(needs: Any, items: int, budget: Budget | None) -> int:
    """How many items each device has room for, from the `memory_analysis` of a program that gives each this many.

    Raises:
        ValueError: If not even one fits.
    """
    working = needs.argument_size_in_bytes + needs.temp_size_in_bytes
    fitting = float(items)
    if on_accelerator():
        on_device = working + needs.output_size_in_bytes
        if items == 1 and on_device > device_bytes():
            raise ValueError(f"one task needs {on_device / 1e9:.3g} GB, and the device has {device_bytes() / 1e9:.3g}")
        fitting = min(fitting, items * device_bytes() / max(on_device, 1))
    if budget:
        on_host = TRANSFER_COPIES * needs.output_size_in_bytes + (0 if on_accelerator() else working)
        on_host *= max(Counter(device.process_index for device in jax.devices()).values())
        spare = spare_bytes(*budget, on_host // items, "the work of one task on each device")
        fitting = min(fitting, items * spare / max(on_host, 1))
    return max(1, int(fitting))
