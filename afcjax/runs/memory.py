"""Fitting work to a memory budget."""

import math
from typing import Any

import jax

USUAL_GIGABYTES = 4.0
_LIBRARY_GIGABYTES = 1.25
"""What JAX, its compiler and the compiled programs take, whatever the work."""


def bytes_in(tree: Any) -> int:
    """Of a pytree of arrays, or of their shapes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def how_many_fit(gigabytes: float, each: float, what: str, least: int = 1) -> int:
    """How many things of `each` bytes, every copy counted, a process may hold within the budget.

    Raises:
        ValueError: If not even the least number fit, with the budget that they need.
    """
    needed = _LIBRARY_GIGABYTES + least * each / 1e9
    if not needed <= gigabytes < math.inf:
        raise ValueError(f"memory must be at least {math.ceil(10 * needed) / 10:g} GB, to hold {what}")
    return max(least, int((gigabytes - _LIBRARY_GIGABYTES) * 1e9 / each))
