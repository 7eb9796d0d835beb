"""A causal transformer over one token a step, which runs on whole sequences or a step at a time from a cache."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from afcjax.agents.layers import relu
from afcjax.distill.attention import attend, attend_once
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_counts

_CHANGE_GAIN = 3.0
"""A signal changes by about a third of its spread in a step."""


@dataclass(frozen=True)
class Architecture:
    width: int = 64
    layers: int = 3
    heads: int = 4
    context: int = 128
    """How many steps each layer attends to, the present one included."""
    changes: int = 2
    """How many of the latest step-to-step changes of the token are embedded with it. They show what an action did."""
    head: Literal["wiring", "plain"] = "wiring"
    """Give the action as a product of what the actuators should do and how they seem to be wired, or directly."""

    def check(self) -> None:
        require_counts(self, "width", "layers", "heads", "context")
        require_counts(self, "changes", least=0)
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        if self.head not in ("wiring", "plain"):
            raise ValueError("head must be 'wiring' or 'plain'")
        require_room(self.least_bytes(0), "width and layers")

    def least_bytes(self, steps: int) -> int:
        """A lower bound on the memory of training on so many steps at once."""
        # A block has 10 width² weights, each with a gradient and a momentum, and keeps 10 width activations a step.
        return 4 * 10 * int(self.layers) * int(self.width) * (3 * int(self.width) + steps)


class Cache(struct.PyTreeNode):
    """Each layer's keys and values for the last `context` steps, in ring buffers."""

    layers: dict[str, dict[str, Float[Array, "heads context depth"]]]
    recent: Float[Array, "changes+1 features"]
    seen: Int[Array, ""]

    @classmethod
    def empty(cls, architecture: Architecture, features: int) -> "Cache":
        blank = jnp.zeros((architecture.heads, architecture.context, architecture.width // architecture.heads))
        layers = {str(n): {"keys": blank, "values": blank} for n in range(architecture.layers)}
        return cls(layers, jnp.zeros((architecture.changes + 1, features)), jnp.zeros((), int))


class Prediction(NamedTuple):
    commands: Float[Array, "steps actions"]
    """What the actuators should get."""
    wiring: Float[Array, "steps actions actions"]

    @property
    def actions(self) -> Float[Array, "steps actions"]:
        return (self.commands[..., None] * self.wiring).sum(axis=-2)


class _Block(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, tokens: Array, past: dict[str, Array] | None, seen: Array | int) -> tuple[Array, dict]:
        architecture = self.architecture
        width, heads, context = architecture.width, architecture.heads, architecture.context
        mixed = nn.Dense(3 * width)(nn.RMSNorm()(tokens)).reshape(len(tokens), 3, heads, -1)
        queries, keys, values = mixed.transpose(1, 2, 0, 3)
        queries, memory = queries * (heads / width) ** 0.5, {"keys": keys, "values": values}
        if past is None:
            attended = attend(context, queries, keys, values)
        else:
            memory = {
                name: jax.lax.dynamic_update_slice_in_dim(past[name], new, seen % context, 1)
                for name, new in memory.items()
            }
            ages = (seen - jnp.arange(context)[None]) % context
            attended = attend_once(queries, **memory, ages=jnp.where(ages <= seen, ages, -1))
        tokens += nn.Dense(width)(attended.transpose(1, 0, 2).reshape(-1, width))
        return tokens + _Gated(2 * width, width)(nn.RMSNorm()(tokens)), memory


class _Gated(nn.Module):
    """A feed-forward layer of products (Shazeer 2020), since an action's effect shows in its product with a reading."""

    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        return nn.Dense(self.outputs)(relu(nn.Dense(self.hidden)(inputs)) * nn.Dense(self.hidden)(inputs))


class Transformer(nn.Module):
    """From tokens of (last action, last reward, observation) to the next action."""

    architecture: Architecture
    actions: int

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "steps features"], cache: Cache | None = None
    ) -> tuple[Prediction, Cache | None]:
        """With a cache, `tokens` is the one next step, and the result equals a pass over everything so far."""
        architecture, width, (steps, features) = self.architecture, self.architecture.width, tokens.shape
        recent = jnp.vstack([cache.recent[1:] if cache else jnp.zeros((architecture.changes, features)), tokens])
        changes = _CHANGE_GAIN * jnp.diff(recent, axis=0)
        inputs = jnp.hstack([tokens, *(changes[lag : lag + steps] for lag in range(architecture.changes))])
        hidden = nn.Dense(width)(inputs)
        hidden += _Gated(2 * width, width)(nn.RMSNorm()(hidden))
        layers = {}
        for name in map(str, range(architecture.layers)):
            past, seen = (cache.layers[name], cache.seen) if cache else (None, 0)
            hidden, layers[name] = _Block(architecture)(hidden, past, seen)
        hidden = nn.RMSNorm()(hidden)
        for _ in range(2):
            hidden = relu(nn.Dense(width)(hidden))
        count, rows = self.actions, 1 + self.actions * (architecture.head == "wiring")
        outputs = nn.Dense(rows * count, kernel_init=nn.initializers.normal(0.01))(hidden).reshape(steps, rows, count)
        wiring = outputs[:, 1:] if rows > 1 else jnp.broadcast_to(jnp.eye(count), (steps, count, count))
        return Prediction(outputs[:, 0], wiring), cache and Cache(layers, recent, cache.seen + 1)
