"""A flow at one moment, in the one form that every solver gives and every plot takes. It needs no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Snapshot(NamedTuple):
    """Points are complex numbers x + iy in the laboratory's frame, in which any free stream runs along x.

    Attributes:
        points: (points,) where the fields are known.
        cells: (cells, corners) the indices of each cell's points, in order around it.
        fields: (points,) values by name: any of `vorticity`, `pressure`, `u`, `v` and `density`, in the same frame.
        outlines: The closed wall of each body, as (wall points,). A solver without fields has only these.
        actuators: (actuators,) the centre of each on its wall.
        actuator_directions: (actuators,) the unit vector along which each blows.
        sensors: (sensors,) where taps and probes are.
    """

    points: Any
    cells: Any
    fields: Mapping[str, Any]
    outlines: tuple[Any, ...]
    actuators: Any = ()
    actuator_directions: Any = ()
    sensors: Any = ()


def ring_cells(rays: int, rings: int) -> np.ndarray:
    """The quadrilaterals of an O-grid whose points are flattened from (rays, rings)."""
    here = np.arange(rays * rings).reshape(rays, rings)
    ahead = np.roll(here, -1, axis=0)
    return np.stack([here[:, :-1], here[:, 1:], ahead[:, 1:], ahead[:, :-1]], axis=-1).reshape(-1, 4)
