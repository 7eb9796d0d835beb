"""The pieces of a small network, in the forms that XLA runs fastest."""

from functools import partial, reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

from afcjax.platforms import by_platform

_FEW_INPUTS = 12


def _fraction(values: Array) -> Array:
    """Lambert's continued fraction, which is within 0.0001 of tanh and two to five times as fast as XLA's on a CPU."""
    values = jnp.clip(values, -4.97, 4.97)
    square = values * values
    numerator = values * (135135 + square * (17325 + square * (378 + square)))
    return numerator / (135135 + square * (62370 + square * (3150 + 28 * square)))


@jax.custom_jvp
def tanh(values: Array) -> Array:
    return by_platform(values, cpu=_fraction, accelerator=jnp.tanh)


tanh.defjvps(lambda tangent, result, _: tangent * (1 - result * result))


@jax.custom_jvp
def relu(values: Array) -> Array:
    return jnp.maximum(values, 0)


# A step made of arithmetic, since XLA's select takes five times as long.
relu.defjvps(lambda tangent, result, _: tangent * jnp.minimum(result * 1e30, 1))

ACTIVATIONS = {"tanh": tanh, "relu": relu}


def _sum_of_columns(inputs: Array, kernel: Array) -> Array:
    """`inputs @ kernel` in a form that joins the next kernel. Very few inputs cannot fill an accelerator's product."""
    if len(kernel) > _FEW_INPUTS:
        return inputs @ kernel
    return reduce(jnp.add, (inputs[:, row, None] * kernel[None, row] for row in range(len(kernel))))


@jax.custom_jvp
def _narrow_affine(inputs: Array, kernel: Array, bias: Array) -> Array:
    """`inputs @ kernel + bias` for a batch of few inputs, whose weights' gradient is one plain matrix product."""
    return by_platform(inputs, kernel, cpu=jnp.matmul, accelerator=_sum_of_columns) + bias[None]


@partial(_narrow_affine.defjvp, symbolic_zeros=True)
def _(primals: tuple[Array, Array, Array], tangents: tuple[Any, Any, Any]) -> tuple[Array, Array]:
    inputs, kernel, _ = primals
    outputs = _narrow_affine(*primals)
    moves = [not isinstance(tangent, SymbolicZero) for tangent in tangents]
    change = tangents[0] @ kernel if moves[0] else jnp.zeros_like(outputs)
    if any(moves[1:]):
        # The barrier keeps XLA from folding the transpose into the product, which then takes a slower path on a CPU.
        columns = jax.lax.optimization_barrier(jnp.vstack([inputs.T, jnp.ones(len(inputs))]))
        weights = jnp.vstack([tangents[n] if moves[n] else jnp.zeros_like(primals[n]) for n in (1, 2)])
        change += jnp.einsum("ib,io->bo", columns, weights)
    return outputs, change


class InputLayer(nn.Module):
    width: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (inputs.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return _narrow_affine(inputs.reshape(-1, len(kernel)), kernel, bias).reshape(*inputs.shape[:-1], self.width)
