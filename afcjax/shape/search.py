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
from afcjax.shape.host import float64_on_cpu
from afcjax.shape.surrogate import Data

_KIND = "search"
MAX_DIMENSIONS, MAX_POINTS = 100, 2048
_SAMPLES, _STARTS = 512, 4
"""Of each kind: spread over the whole space, and near the best points."""
_SAME_POINT = 1e-3
"""As a share of each range. It allows for a point that was rounded on its way to `tell`."""


class Infeasible(ValueError):
    """No point within the bounds meets the constraints."""


def _unconstrained(point: Array) -> Array:
    return point[:0]


def _as_vector(constraints: Partial, point: Array) -> Array:
    return jnp.atleast_1d(constraints(point))


def _in_unit_cube(lower: Array, axes: Array, margins: Partial, point: Array) -> Array:
    return margins(lower + point @ axes)


def _at_pinned_values(function: Partial, zeros: Array, points: Array) -> Array:
    return function(jnp.hstack([points, jnp.broadcast_to(zeros, (len(points), len(zeros)))]))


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
    @float64_on_cpu()
    def usable(self) -> np.ndarray:
        """Which of the points told succeeded and meet the constraints."""
        padded = Data.of(self.points, self.values)
        return np.isfinite(self.values) & np.asarray(acquisition.feasible(self._margins, padded.points))[padded.known]

    @property
    def free(self) -> np.ndarray:
        """Which variables are not pinned by equal bounds. The unit cube has an axis for each of these alone."""
        return self.upper > self.lower

    @property
    def limits(self) -> Partial:
        """The constraints, as a function of a point in the unit cube."""
        return Partial(_in_unit_cube, self.lower, self._axes, self._margins)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        return (points - self.lower)[..., self.free] / (self.upper - self.lower)[self.free]

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        return np.clip(self.lower + points @ self._axes, self.lower, self.upper)

    @property
    def _axes(self) -> Float[np.ndarray, "free dimensions"]:
        return np.diag(self.upper - self.lower)[self.free]

    @property
    def _margins(self) -> Partial:
        return Partial(_as_vector, jax.device_get(self.constraints))


@float64_on_cpu()
def init(
    key: PRNGKeyArray,
    lower: ArrayLike,
    upper: ArrayLike,
    constraints: Callable[[Array], Array] = _unconstrained,
    initial: int | None = None,
) -> Search:
    """A search that has been told nothing.

    Args:
        key: Seeds every choice that the search makes.
        lower: The least value of each variable, of shape (dimensions,).
        upper: The greatest. A variable whose bounds are equal is pinned at that value.
        constraints: A JAX function of one point, whose values must all be 0 or more. They should be of order one.
        initial: By default, half as many points as there are free variables, and 5 at least.

    Raises:
        ValueError: If the bounds are not finite and in order, or leave no point that meets the constraints.
    """
    low, high = np.asarray(lower, np.float64), np.asarray(upper, np.float64)
    if low.ndim != 1 or low.shape != high.shape or not 1 <= len(low) <= MAX_DIMENSIONS:
        raise ValueError(f"lower and upper must each list the same 1 to {MAX_DIMENSIONS} variables")
    if not np.isfinite([low, high]).all() or (low > high).any() or (low == high).all():
        raise ValueError("the bounds must be finite, with lower at most upper, and leave some variable free")
    initial = max(5, int((high > low).sum()) // 2) if initial is None else initial
    require_count("initial", initial)
    seed = np.asarray(jax.random.key_data(key))
    search = Search(low, high, _as_pytree(constraints), seed, initial, np.zeros((0, len(low))), np.zeros(0))
    _sequence(search, 1)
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


@float64_on_cpu()
def _count_constraints(search: Search) -> int:
    return len(jax.eval_shape(search.limits, search.to_unit(search.lower)))


def _sobol(dimensions: int, count: int, *seed: Any) -> np.ndarray:
    sampler = scipy.stats.qmc.Sobol(dimensions, rng=np.random.default_rng(np.hstack(seed)))
    return sampler.random_base2((count - 1).bit_length())


def _sequence(search: Search, needed: int) -> np.ndarray:
    """The start of one quasi-random sequence in the unit cube. Where few meet the constraints, others are moved to."""
    limits = search.limits
    points = _sobol(search.free.sum(), max(_SAMPLES, needed), search.seed)
    meets = np.asarray(acquisition.feasible(limits, points))
    found = points[meets]
    for point in points[~meets][: 2 * needed + 16]:
        if len(found) >= needed:
            break
        moved = acquisition.climb(Partial(acquisition.nearness, point), limits, point[None])
        # Many points can move to one corner.
        if acquisition.feasible(limits, moved)[0] and not np.isclose(found, moved).all(axis=1).any():
            found = np.vstack([found, moved])
    if not len(found):
        raise Infeasible("the bounds allow no point that meets the constraints")
    return found


def _spread_out(search: Search, taken: np.ndarray, count: int) -> np.ndarray:
    """The sequence's next points, none of which is among those taken."""
    points = _sequence(search, 2 * len(taken) + count + min(search.initial, _SAMPLES) * bool(len(taken)))
    distances = scipy.spatial.distance.cdist(points, taken, "chebyshev")
    is_taken = distances < _SAME_POINT
    # Whatever precedes a point that has come back was handed out with it, and may still be running.
    furthest = distances.argmin(axis=0)[is_taken.any(axis=0)].max(initial=-1)
    order = np.roll(np.arange(len(points)), -max(len(taken), furthest + 1))
    fresh = order[~is_taken.any(axis=1)[order]]
    return points[np.resize(fresh if len(fresh) else order, count)]


def _coordinates(search: Search, points: np.ndarray) -> np.ndarray:
    """The surrogate's inputs: the unit cube's, and any pinned variable in which a point told left its value."""
    has_varied = ~search.free & ~np.isclose(search.points, search.lower, rtol=1e-6, atol=0).all(axis=0)
    return np.hstack([search.to_unit(points), (points - search.lower)[:, has_varied]])


class _Model(NamedTuple):
    points: np.ndarray
    """As `_coordinates` gives them."""
    values: np.ndarray
    """Standardized. A failure counts as the worst value so far, which steers the search away from it."""
    level: float
    scale: float
    process: surrogate.Surrogate

    @classmethod
    def of(cls, search: Search) -> "_Model":
        if np.isnan(search.values).all():
            raise ValueError("no point has been told that succeeded")
        points = _coordinates(search, search.points)
        values = np.nan_to_num(search.values, nan=np.nanmin(search.values))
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
    limits = search.limits
    dimensions = search.free.sum()
    pinned = np.zeros(model.points.shape[1] - dimensions)
    function = Partial(_at_pinned_values, function, pinned)
    seed = search.seed, len(model.values)
    random = np.random.default_rng(np.hstack([*seed, 1]))
    leaders = model.points[np.argsort(-model.values)[:5], :dimensions]
    steps = random.normal(size=(_SAMPLES, dimensions)) * 10 ** random.uniform(-2.5, -0.5, (_SAMPLES, 1))
    near = np.clip(leaders[random.integers(len(leaders), size=_SAMPLES)] + steps, 0, 1)

    def ranked(points: np.ndarray) -> np.ndarray:
        points = np.resize(points, (_SAMPLES, dimensions))
        heights, meets = jax.device_get((acquisition.scores(function, points), acquisition.feasible(limits, points)))
        return points[np.lexsort((-np.nan_to_num(heights, nan=-np.inf), ~meets))]

    starts = np.vstack([ranked(points)[:_STARTS] for points in (_sobol(dimensions, _SAMPLES, *seed), near)])
    candidates = np.vstack([acquisition.climb(function, limits, starts), starts, _sequence(search, 1)[:1]])
    return np.append(ranked(candidates)[0], pinned)


def _proposal(search: Search, model: _Model, best: float) -> np.ndarray:
    """An overconfident surrogate would ask for one point for ever, so then its doubt is raised (Bull 2011)."""
    for doubt in 1.0, 4.0, 16.0:
        point = _maximum(search, model, Partial(acquisition.log_expected_improvement, model.process, best, doubt))
        if acquisition.scores(Partial(acquisition.uncertainty, model.process), point[None])[0] > 0.7:
            break
    return point


@float64_on_cpu()
def ask(search: Search, count: int = 1, pending: ArrayLike | None = None) -> Float[np.ndarray, "count dimensions"]:
    """The points to evaluate next, by expected improvement. Each of a batch trusts the surrogate on those before.

    Args:
        search: With the results so far, told in any order.
        count: How many points to give.
        pending: Points that are still being evaluated, of shape (any, dimensions). They count as part of the batch.

    Returns:
        Points within the bounds and constraints, of shape (count, dimensions).
    """
    require_count("count", count)
    running = search.points[:0] if pending is None or np.size(pending) == 0 else _rows(search, pending)
    usable = search.usable
    if len(search.values) < search.initial or not usable.any():
        taken = search.to_unit(np.vstack([search.points, running]))
        return search.from_unit(_spread_out(search, taken, count))
    model = _Model.of(search)
    for point in _coordinates(search, running):
        model = model.believing(point)
    for _ in range(count):
        best = model.values[np.append(usable, np.ones(len(model.values) - len(usable), bool))].max()
        model = model.believing(_proposal(search, model, best))
    return search.from_unit(model.points[-count:, : search.free.sum()])


@float64_on_cpu()
def predicted_best(search: Search) -> Float[np.ndarray, " dimensions"]:
    """The point, of shape (dimensions,), where the surrogate's mean is largest within the bounds and constraints."""
    model = _Model.of(search)
    point = _maximum(search, model, Partial(acquisition.expectation, model.process))
    return search.from_unit(point[: search.free.sum()])


@float64_on_cpu()
def predict(search: Search, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The surrogate's mean and standard deviation, each (count,) in the values' units, at each of the points."""
    rows = _coordinates(search, _rows(search, points))
    model = _Model.of(search)
    mean, deviation = jax.device_get(jax.jit(surrogate.Surrogate.__call__)(model.process, rows))
    return model.level + model.scale * mean, model.scale * deviation
