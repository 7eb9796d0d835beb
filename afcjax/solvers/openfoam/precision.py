"""Keeping the variations of a field whose level dwarfs them, such as absolute pressure, in single precision."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

_NARROW = 0.01
"""A field whose range is under this share of its level would lose two or more of float32's seven digits."""
_DRIFT = 1e-6
"""How far, as a share of its level, a field may have drifted off the round number that it began at."""


def reference_value(lowest: float, highest: float) -> float:
    """What to subtract from a field with this range: zero, or the roundest number within the range if it is narrow."""
    if not highest - lowest < _NARROW * abs(lowest):
        return 0.0
    margin = _DRIFT * abs(lowest)
    candidates = lowest, highest, (lowest + highest) / 2
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18) for value in candidates)
    return next(value for value in rounded if lowest - margin <= value <= highest + margin)


def in_double_precision(function: Callable[..., Array], *arguments: Array) -> Array:
    """Call a function of floating-point arrays in float64, and give its result in the default precision."""
    if jnp.result_type(float) == jnp.float64:
        return function(*arguments)

    def widened(*arguments: Array) -> Array:
        return function(*(argument.astype(float) for argument in arguments)).astype(jnp.float32)

    shapes = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
    platforms = sorted({"cpu", jax.export.default_export_platform()})
    # It is lowered here, since JAX would narrow some of its operations if it batched or lowered them later.
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(widened), platforms=platforms)(*shapes)
    return jax.custom_batching.sequential_vmap(exported.call)(*arguments)
