"""Ask and tell. The state is explicit, and what is asked depends on nothing else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from afcjax.runs import store
from afcjax.runs.settings import require_count
from afcjax.shape import acquisition, surrogate
from afcjax.shape.surrogate import Data

_KIND = "search"
MAX_DIMENSIONS, MAX_POINTS = 100, 2048
_SAMPLES, _STARTS = 512, 4
"""Of each kind: spread over the whole space, and near the best points."""


class Infeasible(ValueError):
    """No point within the bounds meets the constraints."""


def _unconstrained(point: Array) -> Array:
    return point[:0]


def _in_unit_cube(lower: Array, upper: Array, constraints: Partial, point: Array) -> Array:
    return jnp.atleast_1d(constraints(lower + (upper - lower) * point))


class Search(struct.PyTreeNode):
    """A search for the largest value. Its arrays are NumPy's, in float64, whatever JAX is set to."""

    lower: Float[np.ndarray, " dimensions"]
    upper: Float[np.ndarray, " dimensions"]
    constraints: Partial
    seed: np.ndarray
    initial: int
    """How many points are spread over the space before the surrogate chooses any."""
    points: Float[np.ndarray, "told dimensions"]
    values: Float[np.ndarray, " told"]
    """NaN where a point failed."""

    @property
    def best(self) -> tuple[np.ndarray, float]:
        """The point with the largest value among those that were told and meet the constraints, and that value."""
        if not (usable := self.usable).any():
            raise ValueError("no point has been told that succeeded and meets the constraints")
        index = np.where(usable, self.values, -np.inf).argmax()
        return self.points[index], float(self.values[index])

    @property
    def usable(self) -> np.ndarray:
        """Which of the points told succeeded and meet the constraints."""
        padded = Data.of(self.to_unit(self.points), self.values)
        with jax.enable_x64(True):
            return np.isfinite(self.values) & np.asarray(acquisition.feasible(self.limits, padded.points))[padded.known]

    @property
    def limits(self) -> Partial:
        return Partial(_in_unit_cube, self.lower, self.upper, self.constraints)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        return (points - self.lower) / np.where(self.upper > self.lower, self.upper - self.lower, 1)

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        return np.clip(self.lower + (self.upper - self.lower) * points, self.lower, self.upper)


def init(
    key: PRNGKeyArray,
    lower: ArrayLike,
    upper: ArrayLike,
    constraints: Callable[[Array], Array] = _unconstrained,
    initial: int | None = None,
) -> Search:
    """A search that has been told nothing.

    Args:
        constraints: A JAX function of one point, whose values must all be 0 or more. They should be of order one.
        initial: By default, half as many points as there are dimensions, and 5 at least.

    Raises:
        ValueError: If the bounds are not finite and in order, or leave no point that meets the constraints.
    """
    low, high = np.asarray(lower, np.float64), np.asarray(upper, np.float64)
    if low.ndim != 1 or low.shape != high.shape or not 1 <= len(low) <= MAX_DIMENSIONS:
        raise ValueError(f"lower and upper must each list the same 1 to {MAX_DIMENSIONS} variables")
    if not np.isfinite([low, high]).all() or (low > high).any() or (low == high).all():
        raise ValueError("the bounds must be finite, with lower at most upper, and leave some variable free")
    require_count("initial", initial := max(5, len(low) // 2) if initial is None else initial)
    seed = np.asarray(jax.random.key_data(key))
    search = Search(low, high, _as_pytree(constraints), seed, initial, np.zeros((0, len(low))), np.zeros(0))
    with jax.enable_x64(True):
        _spread_out(search, 0, 1)
    return search


def _rows(search: Search, points: ArrayLike) -> np.ndarray:
    rows = np.array(points, np.float64, ndmin=2)
    if rows.shape[1:] != search.lower.shape or not np.isfinite(rows).all():
        raise ValueError(f"each point must be {len(search.lower)} finite numbers")
    return rows


def tell(search: Search, points: ArrayLike, values: ArrayLike) -> Search:
    """Record one point or a batch, asked for or not. A value that is not finite records a failure."""
    rows, found = _rows(search, points), np.array(values, np.float64, ndmin=1)
    if found.shape != (len(rows),):
        raise ValueError(f"{len(rows)} points need as many values, not the shape {found.shape}")
    if len(search.values) + len(rows) > MAX_POINTS:
        raise ValueError(f"a search holds at most {MAX_POINTS} points")
    found[~np.isfinite(found)] = np.nan
    return search.replace(points=np.vstack([search.points, rows]), values=np.append(search.values, found))


def save(search: Search, folder: store.Location) -> None:
    """Store a search in a new folder, all but its constraints, which are code."""
    arrays = {name: value for name, value in vars(search).items() if isinstance(value, np.ndarray) and value.size}
    store.save(folder, _KIND, {"initial": int(search.initial), "constraints": _count_constraints(search)}, arrays)


def load(folder: store.Location, constraints: Callable[[Array], Array] = _unconstrained) -> Search:
    """Open a stored search. It needs the constraints that it was made with."""
    settings, arrays = store.load(folder, _KIND)
    untold = {"points": np.zeros((0, len(arrays["lower"]))), "values": np.zeros(0)}
    search = Search(constraints=_as_pytree(constraints), initial=settings["initial"], **untold | arrays)
    if (count := _count_constraints(search)) != settings["constraints"]:
        raise ValueError(f"{folder} was stored with {settings['constraints']} constraints, not {count}")
    return search


def _as_pytree(function: Callable[[Array], Array]) -> Partial:
    return function if isinstance(function, Partial) else Partial(function)


def _count_constraints(search: Search) -> int:
    return len(jax.eval_shape(search.limits, search.lower))


def _sobol(dimensions: int, count: int, *seed: Any) -> np.ndarray:
    sampler = scipy.stats.qmc.Sobol(dimensions, rng=np.random.default_rng(np.hstack(seed)))
    return sampler.random_base2((count - 1).bit_length())


def _spread_out(search: Search, skipped: int, count: int) -> np.ndarray:
    """The next points of one quasi-random sequence. Where few meet the constraints, others are moved to."""
    limits, needed = search.limits, skipped + count
    points = _sobol(len(search.lower), max(_SAMPLES, needed), search.seed)
    meets = np.asarray(acquisition.feasible(limits, points))
    found, others = list(points[meets]), points[~meets]
    for point in others[: 2 * needed + 16]:
        if len(found) >= needed:
            break
        moved = acquisition.climb(Partial(acquisition.nearness, point), limits, point[None])
        found += list(moved[np.asarray(acquisition.feasible(limits, moved))])
    if not found:
        raise Infeasible("the bounds allow no point that meets the constraints")
    return np.array(found)[np.arange(skipped, needed) % len(found)]


class _Model(NamedTuple):
    points: np.ndarray
    """In the unit cube."""
    values: np.ndarray
    """Standardized. A failure counts as the worst value so far, which steers the search away from it."""
    level: float
    scale: float
    process: surrogate.Surrogate

    @classmethod
    def of(cls, search: Search) -> "_Model":
        if np.isnan(search.values).all():
            raise ValueError("no point has been told that succeeded")
        points, values = search.to_unit(search.points), np.nan_to_num(search.values, nan=np.nanmin(search.values))
        level, scale = values.mean(), values.std() or 1.0
        values = (values - level) / scale
        return cls(points, values, level, scale, surrogate.fit(Data.of(points, values)))

    def believing(self, point: np.ndarray) -> "_Model":
        """As if the point had been told, with the value that is expected of it."""
        expected = acquisition.scores(Partial(acquisition.expectation, self.process), point[None])
        points, values = np.vstack([self.points, point]), np.append(self.values, expected)
        process = surrogate.conditioned(self.process.settings, Data.of(points, values))
        return self._replace(points=points, values=values, process=process)


def _maximum(search: Search, model: _Model, function: Partial) -> np.ndarray:
    """Climb from the most promising of many samples, and take the highest point that meets the constraints."""
    limits, dimensions, seed = search.limits, len(search.lower), (search.seed, len(model.values))
    random, leaders = np.random.default_rng(np.hstack([*seed, 1])), model.points[np.argsort(-model.values)[:5]]
    steps = random.normal(size=(_SAMPLES, dimensions)) * 10 ** random.uniform(-2.5, -0.5, (_SAMPLES, 1))
    near = np.clip(leaders[random.integers(len(leaders), size=_SAMPLES)] + steps, 0, 1)

    def ranked(points: np.ndarray) -> np.ndarray:
        points = np.resize(points, (_SAMPLES, dimensions))
        heights, meets = jax.device_get((acquisition.scores(function, points), acquisition.feasible(limits, points)))
        return points[np.lexsort((-np.nan_to_num(heights, nan=-np.inf), ~meets))]

    starts = np.vstack([ranked(points)[:_STARTS] for points in (_sobol(dimensions, _SAMPLES, *seed), near)])
    return ranked(np.vstack([acquisition.climb(function, limits, starts), starts, _spread_out(search, 0, 1)]))[0]


def _proposal(search: Search, model: _Model, best: float) -> np.ndarray:
    """An overconfident surrogate would ask for one point for ever, so then its doubt is raised (Bull 2011)."""
    for doubt in 1.0, 4.0, 16.0:
        point = _maximum(search, model, Partial(acquisition.log_expected_improvement, model.process, best, doubt))
        if acquisition.scores(Partial(acquisition.uncertainty, model.process), point[None])[0] > 0.7:
            break
    return point


def ask(search: Search, count: int = 1) -> Float[np.ndarray, "count dimensions"]:
    """The points to evaluate next, by expected improvement. Each of a batch trusts the surrogate on those before."""
    require_count("count", count)
    with jax.enable_x64(True):
        if len(search.values) < search.initial or not (usable := search.usable).any():
            return search.from_unit(_spread_out(search, len(search.values), count))
        model = _Model.of(search)
        for _ in range(count):
            best = model.values[np.append(usable, np.ones(len(model.values) - len(usable), bool))].max()
            model = model.believing(_proposal(search, model, best))
        return search.from_unit(model.points[-count:])


def predicted_best(search: Search) -> Float[np.ndarray, " dimensions"]:
    """Where the surrogate's mean is largest, within the bounds and constraints."""
    with jax.enable_x64(True):
        model = _Model.of(search)
        return search.from_unit(_maximum(search, model, Partial(acquisition.expectation, model.process)))


def predict(search: Search, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The surrogate's mean and standard deviation at each point."""
    rows = search.to_unit(_rows(search, points))
    with jax.enable_x64(True):
        model = _Model.of(search)
        mean, spread = jax.device_get(jax.jit(surrogate.Surrogate.__call__)(model.process, rows))
    return model.level + model.scale * mean, model.scale * spread
