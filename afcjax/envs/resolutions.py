"""The grid and time step that each problem gets, by resolution and Reynolds number."""

from dataclasses import replace
from typing import NamedTuple

from afcjax.flow import Grid, Solver


class Band(NamedTuple):
    """A solver, and the Reynolds numbers for which its accuracy was measured."""

    low: float
    high: float
    solver: Solver


Table = dict[str, tuple[Band, ...]]


def _airfoil(rays: int, rings: int, steps: int) -> Solver:
    return Solver(Grid(rays, rings, wall_slope=1.8, growth=1.0, edge_widening=0.1, wake_crowding=0.3), 0.1, steps)


AIRFOIL: Table = {
    "coarse": (
        Band(40, 1400, Solver(Grid(64, 40, wall_slope=1.7, growth=1.0, edge_widening=0.15, wake_crowding=0.3), 0.1, 6)),
        Band(40, 2000, _airfoil(96, 64, 10)),
    ),
    "standard": (Band(40, 1400, _airfoil(96, 64, 10)), Band(40, 2000, _airfoil(144, 96, 15))),
    "fine": (Band(40, 1400, _airfoil(192, 128, 24)), Band(40, 2000, _airfoil(240, 160, 30))),
}
CYLINDER: Table = {
    "coarse": (Band(20, 200, Solver(Grid(48, 32, 1.2, 3.0, 0.0, 0.3), 0.5, 10)),),
    "standard": (Band(20, 200, Solver(Grid(72, 48, 1.2, 3.0, 0.0, 0.3), 0.5, 16)),),
    "fine": (Band(20, 200, Solver(Grid(144, 96, 1.2, 3.0, 0.0, 0.3), 0.5, 40)),),
}


def choose(
    table: Table, resolution: str, reynolds: float, jet_limit: float = 1.0
) -> tuple[Solver, tuple[float, float]]:
    """The cheapest solver that resolves this Reynolds number and jet speed, and the range of Re that it holds."""
    if resolution not in table:
        raise ValueError(f"unknown resolution {resolution!r}; choose {', '.join(table)}")
    bands = table[resolution]
    for band in bands:
        if band.low <= reynolds <= band.high:
            return replace(band.solver, steps=round(band.solver.steps * jet_limit)), (band.low, band.high)
    low, high = min(band.low for band in bands), max(band.high for band in bands)
    raise ValueError(f"reynolds must lie between {low:g} and {high:g} for the {resolution} grid to resolve the flow")
