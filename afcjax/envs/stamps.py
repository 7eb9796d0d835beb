"""What a preparation keeps of the values that it used, so that stale params and false gradients are caught."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool, Float


class Stamp(struct.PyTreeNode):
    values: Float[Array, " values"]
    constant: Float[Array, ""]
    """It depends on nothing, so it has a tangent only where the preparation is itself an input of the derivative."""

    @classmethod
    def of(cls, values: Array) -> "Stamp":
        return cls(values, jnp.zeros(()))

    def matches(self, values: Array) -> Bool[Array, ""]:
        """Whether it was made from these values. A derivative with respect to them alone raises a ValueError."""
        return jnp.array_equal(self.values, self.guard(values, values))

    def guard(self, values: Array, result: Array) -> Array:
        """The result, whose derivative with respect to the values is NaN unless it goes through the preparation."""
        return _guard(self.values, self.constant, values, result)


@jax.custom_jvp
def _guard(stamped: Array, constant: Array, values: Array, result: Array) -> Array:
    return result


def _guard_jvp(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Any]:
    result = primals[-1]
    stamped, constant, values, tangent = (None if isinstance(each, SymbolicZero) else each for each in tangents)
    if values is not None and stamped is None:
        raise ValueError(
            "this gradient is with respect to a field that prepare used: "
            "call env.prepare(params) inside the function that is differentiated"
        )
    if tangent is None:
        tangent = jnp.zeros_like(result)
    if values is not None and constant is not None:
        # The gradient is of the whole params, and that of every other field is right.
        tangent += jnp.nan * values.sum()
    return result, tangent


_guard.defjvp(_guard_jvp, symbolic_zeros=True)
