"""Airfoil sections as points of a search: their CST weights, bounds and constraints."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from afcjax import geometry
from afcjax.geometry import class_shape, curves
from afcjax.shape.host import float64_on_cpu
from afcjax.shape.search import Infeasible, Search, init

STATIONS = 81
"""Of each surface. XFOIL takes a section of this many points as it is."""
_LEAST_DEPTH = 0.1
"""The share of the baseline's depth that is kept at every station, so that the surfaces never meet."""
_MEASURING_ERROR = 2e-4
"""The true chord line of a cambered section differs a little from CST's, and so does its thickness."""


class SectionSpace(NamedTuple):
    """A point is the upper surface's weights and then the lower's."""

    baseline: Float[np.ndarray, " weights"]
    lower: Float[np.ndarray, " weights"]
    upper: Float[np.ndarray, " weights"]
    trailing_edge_gap: float
    thickness: tuple[float, float]
    camber: tuple[float, float]

    def section(self, point: ArrayLike) -> geometry.Airfoil:
        upper, lower = np.split(np.asarray(point), 2)
        return geometry.cst(upper, lower, self.trailing_edge_gap, stations=STATIONS)

    @property
    @float64_on_cpu()
    def admits_baseline(self) -> bool:
        within = np.all((self.lower <= self.baseline) & (self.baseline <= self.upper))
        return bool(within and np.min(_margins(self, jnp.asarray(self.baseline))) > -30 * _MEASURING_ERROR)

    @property
    def constraints(self) -> Partial:
        return Partial(_margins, self)

    def search(self, key: PRNGKeyArray, initial: int | None = None) -> Search:
        """A search among these sections that has been told nothing."""
        try:
            return init(key, self.lower, self.upper, self.constraints, initial)
        except Infeasible:
            limits = "a thickness of {:.1%} to {:.1%} and a camber of {:.1%} to {:.1%}".format(
                *self.thickness, *self.camber
            )
            raise ValueError(f"the bounds allow no section with {limits} whose surfaces stay apart") from None


def _margins(space: SectionSpace, point: Array) -> Array:
    """By how much a section is within each limit, in tenths of a chord or as a share of the baseline's depth."""
    x = curves.cosine_spacing(STATIONS)[1:-1]
    basis = class_shape.basis(x, len(point) // 2 - 1)

    def depth_and_mean(weights: Array | np.ndarray) -> tuple[Array, Array]:
        upper, lower = weights.reshape(2, -1) @ basis.T
        return upper - lower + x * space.trailing_edge_gap, (upper + lower) / 2

    depth, mean = depth_and_mean(point)
    thickness, camber = depth.max(), mean[jnp.abs(mean).argmax()]
    (thinnest, thickest), (least, most) = space.thickness, space.camber
    sizes = jnp.stack([thickness - thinnest, thickest - thickness, camber - least, most - camber]) - _MEASURING_ERROR
    kept = depth - _LEAST_DEPTH * jnp.abs(depth_and_mean(space.baseline)[0])
    return jnp.append(10 * sizes, (kept / basis.sum(axis=1))[::6])


def around(
    foil: geometry.Airfoil,
    freedom: float = 0.2,
    *,
    order: int = 5,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    thickness: tuple[float, float] | None = None,
    camber: tuple[float, float] = (-0.2, 0.2),
) -> SectionSpace:
    """The sections whose CST weights lie within `freedom` times their size of this one's.

    Args:
        bounds: The lowest and the highest value of each weight, in place of `freedom`.
        thickness: The range of the greatest thickness. By default it starts at the baseline's.
    """
    top, bottom, gap = geometry.fit_cst(foil, order)
    baseline = np.append(top, bottom)
    if not 0 < freedom <= 5:
        raise ValueError("freedom must lie above 0 and at most 5, which is 500%")
    if bounds is None:
        bounds = baseline - freedom * abs(baseline), baseline + freedom * abs(baseline)
    if any(np.shape(bound) != baseline.shape for bound in bounds):
        raise ValueError(
            f"each of the two bounds must list {len(baseline)} weights: the upper surface's, then the lower's"
        )
    lower, upper = np.asarray(bounds, float)
    (thinnest, thickest), (least, most) = thickness or (foil.thickness, max(0.4, 1.2 * foil.thickness)), camber
    return SectionSpace(baseline, lower, upper, gap, (float(thinnest), float(thickest)), (float(least), float(most)))
