"""Outlines written out from their formulas, and measures of distance that do not use the package."""

import numpy as np
from scipy.spatial import KDTree

TABLE_STATIONS = np.array([0, 1.25, 2.5, 5, 7.5, 10, 15, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100]) / 100
HALF_THICKNESS = {
    "naca": lambda x: 5 * (0.2969 * x**0.5 - 0.126 * x - 0.3516 * x**2 + 0.2843 * x**3 - 0.1036 * x**4),
    "cusp": lambda x: 1.54 * x**0.5 * (1 - x) ** 1.5,
    "ellipse": lambda x: (x * (1 - x)) ** 0.5,
    "round tail": lambda x: (x * (1 - x)) ** 0.5 * (1.15 - 0.9 * x),
    "biconvex": lambda x: 2 * x * (1 - x),
}


def stations(count):
    return np.sin(np.linspace(0, np.pi / 2, count)) ** 2


def surfaces(thickness=0.12, camber=0.04, gap=0.0, x=None, form="naca"):
    """The upper and lower surface as complex points from the nose, about a parabolic mean line."""
    x = stations(41) if x is None else x
    half = thickness * HALF_THICKNESS[form](x) * (x < 1) + gap * x / 2
    mean_line = x + 4j * camber * x * (1 - x)
    return mean_line + 1j * half, mean_line - 1j * half


def loop(*args, **kwargs):
    upper, lower = surfaces(*args, **kwargs)
    return np.append(upper[::-1], lower[1:])


def pairs(points):
    return np.column_stack([points.real, points.imag])


def outline_of(foil):
    return foil.coordinates @ [1, 1j]


def rows(points, form="{:.9f} {:.9f}"):
    return [form.format(point.real, point.imag) for point in points]


def wall_of(mapping, count=1500):
    return mapping.points([0.0], np.linspace(0, 2 * np.pi, count))[0]


def farthest_from(curve, points):
    """The largest distance from the points to a polyline, to within 3e-5 of its length."""
    lengths = np.append(0, np.cumsum(abs(np.diff(curve))))
    dense = np.interp(np.linspace(0, lengths[-1], 17_000), lengths, curve)
    return KDTree(pairs(dense), balanced_tree=False).query(pairs(points))[0].max()
