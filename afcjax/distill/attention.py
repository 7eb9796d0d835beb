"""Causal attention whose only sense of position is a penalty on age: ALiBi (Press et al. 2022).

A ring buffer of keys therefore never has to be renumbered.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from afcjax.platforms import by_platform

Heads = Float[Array, "heads steps depth"]
_FORGOTTEN = 24.0
"""A head leaves out the steps whose penalty exceeds this, which cuts their weight far below float32's rounding."""


def _sight(heads: int, context: int) -> tuple[np.ndarray, np.ndarray]:
    """Each head's penalty on a step of age, from a memory of two steps to one of the whole context, and its reach."""
    slopes = np.geomspace(0.5, 1 / context, heads)
    return slopes, np.minimum(np.round(_FORGOTTEN / slopes), context).astype(int)


def _scores(slope: Any, reach: Any, queries: Array, keys: Array, ages: Array) -> Array:
    return queries @ keys.T + jnp.where((ages >= 0) & (ages < reach), -slope * ages, -1e9)


def attend_once(queries: Heads, keys: Heads, values: Heads, ages: Int[Array, "1 context"]) -> Heads:
    """One step over a whole context of keys, in any order. A negative age hides a key."""
    scores = jax.vmap(_scores, (0, 0, 0, 0, None))(*_sight(*keys.shape[:2]), queries, keys, ages)
    weights = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights @ values / weights.sum(axis=-1, keepdims=True)


class _Tile(NamedTuple):
    """A square of one head's scores, by the first of its queries and of its keys."""

    head: Any
    row: Any
    column: Any
    slope: Any
    reach: Any

    def part(self, whole: Array, start: Array, size: int) -> Array:
        return jax.lax.dynamic_slice(whole, (self.head, start, 0), (1, size, whole.shape[2]))[0]

    def put(self, whole: Array, start: Array, part: Array) -> Array:
        return jax.lax.dynamic_update_slice(whole, part[None], (self.head, start, 0))

    def add(self, whole: Array, start: Array, part: Array) -> Array:
        return self.put(whole, start, self.part(whole, start, len(part)) + part)

    def scores(self, queries: Array, keys: Array) -> Array:
        places = jnp.arange(len(queries))
        return _scores(self.slope, self.reach, queries, keys, self.row - self.column + places[:, None] - places[None])


def _tiles(context: int, size: int, heads: int, steps: int) -> _Tile:
    """Those in which any query can see any key, stacked."""
    tiles = [
        (head, row, column, slope, reach)
        for head, (slope, reach) in enumerate(zip(*_sight(heads, context), strict=True))
        for row in range(0, steps, size)
        for column in range(max(0, row + 1 - reach) // size * size, row + 1, size)
    ]
    return _Tile(*map(jnp.asarray, zip(*tiles, strict=True)))


def _forward(context: int, size: int, queries: Heads, keys: Heads, values: Heads) -> tuple[Heads, tuple[Array, ...]]:
    def absorb(carry: Any, tile: _Tile) -> tuple[Any, None]:
        total, weight, peak = (tile.part(whole, tile.row, size) for whole in carry)
        scores = tile.scores(tile.part(queries, tile.row, size), tile.part(keys, tile.column, size))
        higher = jnp.maximum(peak, scores.max(axis=1, keepdims=True))
        weights, fading = jnp.exp(scores - higher), jnp.exp(peak - higher)
        total = fading * total + weights @ tile.part(values, tile.column, size)
        parts = total, fading * weight + weights.sum(axis=1, keepdims=True), higher
        return tuple(tile.put(whole, tile.row, part) for whole, part in zip(carry, parts, strict=True)), None

    column = jnp.zeros_like(values[..., :1])
    empty = jnp.zeros_like(values), column, column - 1e8
    total, weight, peak = jax.lax.scan(absorb, empty, _tiles(context, size, *queries.shape[:2]))[0]
    return total / weight, (queries, keys, values, total / weight, peak + jnp.log(weight))


def _backward(context: int, size: int, kept: tuple[Array, ...], pull: Heads) -> tuple[Heads, ...]:
    queries, keys, values, attended, level = kept
    mean_pull = jnp.sum(pull * attended, axis=-1, keepdims=True)

    def absorb(carry: Any, tile: _Tile) -> tuple[Any, None]:
        query, own_pull, own_mean, own_level = (tile.part(x, tile.row, size) for x in (queries, pull, mean_pull, level))
        key, value = (tile.part(whole, tile.column, size) for whole in (keys, values))
        weights = jnp.exp(tile.scores(query, key) - own_level)
        on_scores = weights * (own_pull @ value.T - own_mean)
        parts = on_scores @ key, on_scores.T @ query, weights.T @ own_pull
        return tuple(map(tile.add, carry, (tile.row, tile.column, tile.column), parts)), None

    return jax.lax.scan(absorb, 3 * (jnp.zeros_like(queries),), _tiles(context, size, *queries.shape[:2]))[0]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _in_tiles(context: int, size: int, queries: Heads, keys: Heads, values: Heads) -> Heads:
    return _forward(context, size, queries, keys, values)[0]


_in_tiles.defvjp(_forward, _backward)


def _padded_to_tiles(context: int, largest: int, queries: Heads, keys: Heads, values: Heads) -> Heads:
    steps = queries.shape[1]
    count = -(-steps // largest)
    size = -(-steps // count)
    padded = (jnp.pad(part, ((0, 0), (0, count * size - steps), (0, 0))) for part in (queries, keys, values))
    return _in_tiles(context, size, *padded)[:, :steps]


def _in_bands(context: int, queries: Heads, keys: Heads, values: Heads) -> Heads:
    """All heads and all blocks of queries at once, each block against its own keys and those of the block before."""
    heads, steps, depth = queries.shape
    size = steps if steps <= 2 * context else context
    count = -(-steps // size)

    def blocks(part: Heads) -> Array:
        return jnp.pad(part, ((0, 0), (0, count * size - steps), (0, 0))).reshape(heads, count, size, depth)

    def seen(part: Heads) -> Array:
        own = blocks(part)
        return own if count == 1 else jnp.concatenate([jnp.roll(own, 1, axis=1), own], axis=2)

    def block(slope: Any, reach: Any, start: Any, queries: Array, keys: Array, values: Array) -> Array:
        places = jnp.arange(size - len(keys), size)[None]
        ages = jnp.where(start + places >= 0, jnp.arange(size)[:, None] - places, -1)
        return jax.nn.softmax(_scores(slope, reach, queries, keys, ages)) @ values

    each = jax.vmap(jax.vmap(block, (None, None, 0, 0, 0, 0)), (0, 0, None, 0, 0, 0))
    attended = each(*_sight(heads, context), size * np.arange(count), blocks(queries), seen(keys), seen(values))
    return attended.reshape(heads, -1, depth)[:, :steps]


def attend(context: int, queries: Heads, keys: Heads, values: Heads) -> Heads:
    """A whole sequence. A CPU takes a tile at a time, so no score leaves the cache or is kept (Dao et al. 2022)."""
    tiled = partial(_padded_to_tiles, context, min(max(3 * context // 4, 32), 200))
    return by_platform(queries, keys, values, cpu=tiled, accelerator=partial(_in_bands, context))
