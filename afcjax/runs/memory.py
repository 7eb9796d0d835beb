"""Fitting work to a memory budget."""

import math
from typing import Any

import jax

USUAL_GIGABYTES = 4.0
_LIBRARY_GIGABYTES = 1.25
"""What JAX, its compiler and the compiled programs take, whatever the work."""
_HELD_COPIES = 4
"""Of what a job holds throughout, while that is stacked, stored or loaded."""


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
