"""Expected improvement, and climbing any smooth function of the unit cube under constraints."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jaxtyping import Array, Float

from afcjax.shape.surrogate import Surrogate

_CLEARANCE = 1e-6
"""A climb keeps this far inside each constraint, so that its own tolerance never leaves it outside."""


def log_improvement(gap: Array) -> Array:
    """log E[max(gap + Z, 0)] for a standard normal Z, with a gradient however far below zero the gap is.

    Ament et al. 2023, arXiv:2310.20708.
    """
    near, below, far = jnp.maximum(gap, -1), jnp.clip(gap, -20, -1), jnp.minimum(gap, -20)
    mills_ratio = np.sqrt(np.pi / 2) * jax.scipy.special.erfc(-below / np.sqrt(2)) * jnp.exp(below**2 / 2)
    return jnp.select(
        [gap > -1, gap > -20],
        [jnp.log(norm.pdf(near) + near * norm.cdf(near)), norm.logpdf(below) + jnp.log1p(below * mills_ratio)],
        norm.logpdf(far) - 2 * jnp.log(-far) + jnp.log1p(-3 / far**2 + 15 / far**4),
    )


def log_expected_improvement(surrogate: Surrogate, best: Array, doubt: Array, points: Array) -> Array:
    """`doubt` multiplies the surrogate's standard deviation."""
    mean, spread = surrogate(points)
    return jnp.log(doubt * spread) + log_improvement((mean - best) / (doubt * spread))


def uncertainty(surrogate: Surrogate, points: Float[Array, "count dimensions"]) -> Array:
    """The surrogate's standard deviation over its noise's."""
    return surrogate(points)[1] / jnp.exp(surrogate.settings[-2])


def expectation(surrogate: Surrogate, points: Float[Array, "count dimensions"]) -> Array:
    return surrogate(points)[0]


def nearness(target: Array, points: Float[Array, "count dimensions"]) -> Array:
    return -jnp.sum((points - target[None]) ** 2, axis=1)


@jax.jit
def scores(function: Partial, points: Array) -> Array:
    return function(points)


@jax.jit
def feasible(constraints: Partial, points: Array) -> Array:
    return jnp.all(jax.vmap(constraints)(points) >= 0, axis=1)


@jax.jit
def _local_view(function: Partial, constraints: Partial, point: Array) -> Array:
    """A row for the function and one for each constraint: its value, and then its gradient."""
    value, gradient = jax.value_and_grad(lambda point: -function(point[None])[0])(point)
    slack = jnp.hstack([constraints(point)[:, None] - _CLEARANCE, jax.jacfwd(constraints)(point)])
    return jnp.vstack([jnp.append(value, gradient), slack])


def climb(function: Partial, constraints: Partial, starts: Float[np.ndarray, "count dimensions"]) -> np.ndarray:
    """The local maximum from each start, by SLSQP. One that could not meet the constraints still breaks them."""
    function, constraints = jax.device_put((function, constraints))

    @functools.lru_cache(1)
    def viewed(point: bytes) -> np.ndarray:
        return np.asarray(_local_view(function, constraints, np.frombuffer(point)))

    def part(*where: int | slice) -> functools.partial:
        return functools.partial(lambda point: viewed(point.tobytes())[where].copy())

    rest = slice(1, None)
    slack = [{"type": "ineq", "fun": part(rest, 0), "jac": part(rest, rest)}] * (len(part(rest, 0)(starts[0])) > 0)
    problem = {"jac": part(0, rest), "bounds": starts.shape[1] * [(0, 1)], "constraints": slack}
    options = {"maxiter": 40, "ftol": 1e-7}
    ends = [
        scipy.optimize.minimize(part(0, 0), start, method="SLSQP", options=options, **problem).x for start in starts
    ]
    return np.clip(ends, 0, 1)
