"""A Gaussian process on the unit cube, in GPJax. Its functions must be called within `float64_on_cpu`."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Bool, Float

_LEAST_ROWS = 32
_UNKNOWN = 1e4
"""The noise of a row that is only padding, in units of the values' spread."""
_JITTER = 1e-9
_BOUNDS = {"length": (np.log(0.025), np.log(300)), "spread": (-2.0, 4.0), "noise": (np.log(1e-4), 0.0), "mean": (-9, 9)}


class Data(NamedTuple):
    """Standardized values, padded to a power of two so that a growing set compiles only when it has doubled."""

    points: Float[np.ndarray, "rows dimensions"]
    values: Float[np.ndarray, " rows"]
    known: Bool[np.ndarray, " rows"]

    @classmethod
    def of(cls, points: np.ndarray, values: np.ndarray) -> "Data":
        spare = max(_LEAST_ROWS, 1 << (len(values) - 1).bit_length()) - len(values)
        return cls(np.pad(points, ((0, spare), (0, 0))), np.pad(values, (0, spare)), np.arange(-len(values), spare) < 0)


class Surrogate(NamedTuple):
    """A process conditioned on data, as plain arrays, which are quicker to pass to a compiled function."""

    settings: Float[Array, " dimensions+3"]
    """The logarithms of the length scales, of the signal's spread and of the noise's, and then the mean."""
    points: Float[Array, "rows dimensions"]
    weights: Float[Array, " rows"]
    whitening: Float[Array, "rows rows"]

    def __call__(self, points: Float[Array, "count dimensions"]) -> tuple[Array, Array]:
        """The mean and the standard deviation of the function itself, without its noise."""
        cross = _kernel(self.settings).cross_covariance(points, self.points)
        variance = jnp.exp(2 * self.settings[-3]) - jnp.sum((cross @ self.whitening) ** 2, axis=1)
        return self.settings[-1] + cross @ self.weights, jnp.sqrt(jnp.maximum(variance, 1e-12))


def _gpjax() -> ModuleType:
    """Importing it starts JAX's backend, after which `use_all_cores` and `join_hosts` would come too late."""
    with jax.ensure_compile_time_eval():
        import gpjax

    return gpjax


def _kernel(settings: Array) -> Any:
    return _gpjax().kernels.RBF(lengthscale=jnp.exp(settings[:-3]), variance=jnp.exp(2 * settings[-3]))


def _posterior(settings: Array, data: Data) -> Any:
    gpjax = _gpjax()
    prior = gpjax.gps.Prior(kernel=_kernel(settings), mean_function=gpjax.mean_functions.Zero(), jitter=_JITTER)
    likelihood = gpjax.likelihoods.Gaussian(obs_stddev=jnp.where(data.known, jnp.exp(settings[-2]), _UNKNOWN))
    return (prior * likelihood).condition(gpjax.Dataset(data.points, (data.values - settings[-1])[:, None]))


def _beliefs(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of a normal prior on the settings.

    Length scales are expected to grow with the root of the dimension (Hvarfner et al. 2024, arXiv:2402.02229).
    """
    length = np.log(0.2 * dimensions**0.5)
    return np.array([*dimensions * [length], 0, -5, 0]), np.array([*dimensions * [1.2], 1, 2.5, 1])


@jax.jit
@jax.value_and_grad
def _surprise(settings: Array, data: Data) -> Array:
    middle, spread = _beliefs(data.points.shape[1])
    return jnp.sum(((settings - middle) / spread) ** 2) / 2 - _posterior(settings, data).log_marginal_likelihood


@jax.jit
def conditioned(settings: Array, data: Data) -> Surrogate:
    posterior = _posterior(settings, data)
    inverse = jax.scipy.linalg.solve_triangular(posterior.cholesky_factor, jnp.eye(len(data.values)), lower=True)
    return Surrogate(settings, jnp.asarray(data.points), posterior.representer_weights[:, 0], inverse.T)


def fit(data: Data) -> Surrogate:
    """The squared-exponential process with the most probable settings."""
    dimensions, data = data.points.shape[1], jax.device_put(data)

    def surprise(settings: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = map(np.asarray, _surprise(settings, data))
        # A factorization that fails makes the line search step back.
        return (float(value), gradient) if np.isfinite(gradient).all() else (1e9, np.zeros(len(settings)))

    bounds = [*dimensions * [_BOUNDS["length"]], *list(_BOUNDS.values())[1:]]
    options = {"maxiter": 60, "ftol": 1e-6}
    found = scipy.optimize.minimize(
        surprise, _beliefs(dimensions)[0], jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return conditioned(found.x, data)
