"""Kulfan's class-shape transformation (CST): y = √x (1 - x) Σ wᵢ Bᵢ(x) ± x · gap / 2, with Bernstein polynomials B."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from afcjax.geometry import curves
from afcjax.geometry.airfoil import Airfoil, from_coordinates, from_outline

STATIONS = 161
MAX_ORDER = 25
MAX_AMPLIFICATION = 100


class CstWeights(NamedTuple):
    """The arguments of `cst`. A symmetric section has lower = -upper."""

    upper: np.ndarray
    lower: np.ndarray
    trailing_edge_gap: float


def cst(upper: ArrayLike, lower: ArrayLike, trailing_edge_gap: float = 0.0, *, stations: int = STATIONS) -> Airfoil:
    """The section with these weights, order + 1 of them for each surface."""
    gap = float(trailing_edge_gap)
    if not 0 <= gap < 0.5:
        raise ValueError(f"the trailing-edge gap must be at least 0 and under 0.5 chords, not {gap:g}")
    x = curves.cosine_spacing(stations)
    # Curvature jumps at the nose; without closer stations the spline would move the nose, and with it the chord.
    x = np.insert(x, 1, x[1] / [16, 4])
    top, bottom = _heights(x, upper, "upper") + x * gap / 2, _heights(x, lower, "lower") - x * gap / 2
    # No allowance for rounded digits here: a design search must learn that crossed weights are not a shape.
    if (top - bottom).min() < -1e-5:
        raise ValueError(f"the surfaces cross at x = {x[(top - bottom).argmin()]:.2f}")
    return from_outline(curves.join_surfaces(x + 1j * top, x + 1j * bottom), "CST")


def fit_cst(foil_or_points: Airfoil | ArrayLike, order: int = 5) -> CstWeights:
    """Least-squares weights of a section on its unit chord, so that `cst(*fit_cst(foil))` resembles `foil`."""
    if not isinstance(order, Integral) or not 0 <= order <= MAX_ORDER:
        raise ValueError(f"the order must be a whole number from 0 to {MAX_ORDER}, not {order!r}")
    foil = foil_or_points if isinstance(foil_or_points, Airfoil) else from_coordinates(foil_or_points)
    upper, lower = curves.split_at_nose(curves.to_complex(foil.coordinates))
    gap = max(float((upper[-1] - lower[-1]).imag), 0.0)
    return CstWeights(_fit(upper, gap / 2, order, "upper"), _fit(lower, -gap / 2, order, "lower"), gap)


def vary(foil: Airfoil, variation: float, random: np.random.Generator) -> Airfoil:
    """A CST section of about the same thickness and camber, which are spread along its chord in another way.

    Args:
        variation: From 0 to 1: the relative standard deviation of the weights, which vary smoothly from nose to tail.
    """
    if not 0 <= variation <= 1:
        raise ValueError("the variation of a section must lie between 0 and 1")
    upper, lower, _ = fit_cst(foil)
    waves = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, len(upper))))
    swell, bend = variation * random.normal(0, [0, 0.8, 0.5, 0.3], (2, len(waves))) @ waves
    shapes = basis(curves.cosine_spacing(STATIONS), len(upper) - 1)

    def scaled(weights: np.ndarray, peak: float) -> np.ndarray:
        heights = shapes @ weights
        return weights * peak / (heights[abs(heights).argmax()] or 1)

    half = scaled((upper - lower) * np.exp(swell), foil.thickness / 2)
    mean = scaled((upper + lower) / 2 + 5 * foil.camber * bend, foil.camber)
    return cst(mean + half, mean - half)


def basis(x: np.ndarray, order: int) -> np.ndarray:
    """The height that each weight adds at each x."""
    x, index = x[:, None], np.arange(order + 1)
    return scipy.special.comb(order, index) * x ** (index + 0.5) * (1 - x) ** (order - index + 1)


def _heights(x: np.ndarray, weights: ArrayLike, side: str) -> np.ndarray:
    weights = np.asarray(weights, dtype=float)
    if weights.ndim != 1 or not 1 <= len(weights) <= MAX_ORDER + 1:
        raise ValueError(f"the {side} weights must be a list of 1 to {MAX_ORDER + 1} numbers")
    if not (abs(weights) < 1e6).all():
        raise ValueError(f"the {side} weights must be finite and under 1e6 in size")
    return basis(x, len(weights) - 1) @ weights


def _fit(surface: np.ndarray, edge_height: float, order: int, side: str) -> np.ndarray:
    x = np.clip(surface.real, 0, 1)
    shapes = basis(x, order)
    solver = np.linalg.pinv(shapes, rtol=1e-13)
    # How far the fitted surface can move anywhere on the chord when the points move by one unit.
    amplification = abs(basis(curves.cosine_spacing(STATIONS), order) @ solver).sum(axis=1).max()
    if np.linalg.matrix_rank(shapes) <= order or amplification > MAX_AMPLIFICATION:
        raise ValueError(f"the {side} surface's points are too few or too crowded to fix {order + 1} CST weights")
    return solver @ (surface.imag - x * edge_height)
