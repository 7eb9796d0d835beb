"""A causal transformer over one token a step, which runs on whole sequences or a step at a time from a cache."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int


@dataclass(frozen=True)
class Architecture:
    width: int = 64
    layers: int = 3
    heads: int = 4
    context: int = 128
    """How many steps each layer attends to, the present one included."""


class Cache(struct.PyTreeNode):
    """Each layer's keys and values for the last `context` steps, in ring buffers."""

    layers: dict[str, dict[str, Float[Array, "heads context depth"]]]
    seen: Int[Array, ""]

    @classmethod
    def empty(cls, architecture: Architecture) -> "Cache":
        blank = jnp.zeros((architecture.heads, architecture.context, architecture.width // architecture.heads))
        return cls({str(n): {"keys": blank, "values": blank} for n in range(architecture.layers)}, jnp.zeros((), int))


def _attention_bias(architecture: Architecture, ages: Array, known: Array | bool = True) -> Array:
    """ALiBi (Press et al. 2022): positions are only a penalty on age, so a ring buffer never has to renumber them.

    The slopes run from a memory of two steps to one of the whole context.
    """
    slopes = np.geomspace(0.5, 1 / architecture.context, architecture.heads)[:, None, None]
    return jnp.where(known & (ages >= 0) & (ages < architecture.context), -slopes * ages[None], -1e9)


class _Block(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(
        self, tokens: Array, bias: Array, past: dict[str, Array] | None, slot: Array | int
    ) -> tuple[Array, dict[str, Array]]:
        width, heads = self.architecture.width, self.architecture.heads
        mixed = nn.Dense(3 * width)(nn.LayerNorm()(tokens)).reshape(len(tokens), 3, heads, -1)
        queries, keys, values = mixed.transpose(1, 2, 0, 3)
        memory = {"keys": keys, "values": values}
        if past is not None:
            memory = {name: jax.lax.dynamic_update_slice_in_dim(past[name], memory[name], slot, 1) for name in past}
        scores = jnp.einsum("hqd,hkd->hqk", queries * (heads / width) ** 0.5, memory["keys"]) + bias
        attended = jnp.einsum("hqk,hkd->qhd", jax.nn.softmax(scores), memory["values"])
        tokens += nn.Dense(width)(attended.reshape(-1, width))
        return tokens + nn.Dense(width)(nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(tokens)))), memory


class Transformer(nn.Module):
    """From tokens of (last action, last reward, observation) to the next action."""

    architecture: Architecture
    actions: int

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "steps features"], cache: Cache | None = None
    ) -> tuple[Float[Array, "steps actions"], Cache | None]:
        """With a cache, `tokens` is the one next step, and the result equals a pass over everything so far."""
        architecture, width = self.architecture, self.architecture.width
        slot = cache.seen % architecture.context if cache else 0
        if cache:
            ages = (slot - jnp.arange(architecture.context)[None]) % architecture.context
            bias = _attention_bias(architecture, ages, ages <= cache.seen)
        else:
            steps = jnp.arange(len(tokens))
            bias = _attention_bias(architecture, steps[:, None] - steps[None])
        hidden = nn.Dense(width)(nn.gelu(nn.Dense(2 * width)(tokens)))
        layers = {}
        for name in map(str, range(architecture.layers)):
            hidden, layers[name] = _Block(architecture)(hidden, bias, cache.layers[name] if cache else None, slot)
        hidden = nn.LayerNorm()(hidden)
        for _ in range(2):
            hidden = nn.gelu(nn.Dense(width)(hidden))
        actions = nn.Dense(self.actions, kernel_init=nn.initializers.zeros)(hidden)
        return actions, cache and Cache(layers, cache.seen + 1)
