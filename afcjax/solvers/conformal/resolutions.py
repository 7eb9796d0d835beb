"""The grid and time step that each problem gets, by resolution, Reynolds number and angle of attack."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from afcjax.choices import require_choice
from afcjax.solvers.conformal import Compressible, Grid, Incompressible, Scheme


class Band(NamedTuple):
    """A solver, and the Reynolds numbers, angles and Mach numbers for which its accuracy was measured."""

    low: float
    high: float
    solver: Scheme
    steepest: float = 45.0
    fastest: float = 0.5
    stall: tuple[tuple[float, float], ...] = ()
    """Angles, each with the highest Reynolds number that holds beyond it. Deep in stall, too coarse a grid settles on
    the wrong kind of shedding."""

    def in_stall(self, reynolds: Any, alpha: Any) -> dict[str, Any]:
        """Whether each limit of `stall` holds, by the words that say it to the user."""
        return {
            f"alpha must lie between -{angle:g} and {angle:g} degrees above Re {high:g} on this grid; "
            "call make for another": (abs(alpha) <= angle) | (reynolds <= high)
            for angle, high in self.stall
        }


Table = dict[str, tuple[Band, ...]]
_COARSE = Grid(64, 40, wall_slope=1.7, growth=1.0, edge_widening=0.15, wake_crowding=0.3)


def _section(rays: int, rings: int, wall_slope: float = 1.8, growth: float = 1.0, edge_widening: float = 0.1) -> Grid:
    return Grid(rays, rings, wall_slope, growth, edge_widening, wake_crowding=0.3)


def _circle(rays: int, rings: int) -> Grid:
    return Grid(rays, rings, wall_slope=1.2, growth=3.0, wake_crowding=0.3)


def _incompressible(high: float, grid: Grid, steps: int, low: float = 40, **limits: Any) -> Band:
    return Band(low, high, Incompressible(grid, 1.0, steps), **limits)


def _compressible(high: float, grid: Grid, steps: int, low: float = 40, **limits: Any) -> Band:
    return Band(low, high, Compressible(grid, 1.0, steps), **limits)


_GENTLE = {"steepest": 25, "fastest": 0.35}
"""Beyond these, the vortices of a fast, thin gas get too strong for the grids."""

# Each entry gives the highest Reynolds number, the grid, and the time steps in one unit of time.
_FINE = _incompressible(1400, _section(192, 128), 240), _incompressible(2000, _section(240, 160), 300)
_STANDARD = _incompressible(1400, _section(96, 64), 100, stall=((24, 1100), (40, 450)))
AIRFOIL: Table = {
    "coarse": (
        _incompressible(1400, _COARSE, 60, stall=((24, 450),)),
        _STANDARD,
        _incompressible(2000, _section(96, 64), 100, stall=((22, 1100), (40, 450))),
        *_FINE,
    ),
    "standard": (_STANDARD, _incompressible(2000, _section(144, 96), 150, stall=((22, 1100), (40, 450))), *_FINE),
    "fine": _FINE,
}
_FINE_GAS = _compressible(1400, _section(144, 96, edge_widening=0.2), 1920, **_GENTLE)
_STANDARD_GAS = _compressible(1400, _section(96, 64, edge_widening=0.2), 1200, stall=((22, 400),), **_GENTLE)
AIRFOIL_IN_GAS: Table = {
    "coarse": (
        _compressible(120, _section(40, 24, 1.8, 3.4), 138),
        _compressible(200, _section(48, 32, 1.8, 2.5), 200),
        _compressible(400, _COARSE, 300, **_GENTLE),
        _STANDARD_GAS,
        _FINE_GAS,
    ),
    "standard": (
        _compressible(120, _section(52, 28, 1.8, 3.0), 166),
        _compressible(200, _section(64, 40, 1.8, 2.5), 300),
        _STANDARD_GAS,
        _FINE_GAS,
    ),
    "fine": (
        _compressible(200, _section(96, 64, 1.5, 3.0), 480),
        _FINE_GAS,
        _compressible(5000, _section(144, 96, 1.2, 2.0), 840, steepest=3),
    ),
}
CYLINDER: Table = {
    "coarse": (_incompressible(200, _circle(48, 32), 20, low=20),),
    "standard": (_incompressible(200, _circle(72, 48), 32, low=20),),
    "fine": (_incompressible(200, _circle(144, 96), 80, low=20),),
}
CYLINDER_IN_GAS: Table = {
    "coarse": (_compressible(200, _circle(56, 40), 192, low=20),),
    "standard": (_compressible(200, _circle(84, 56), 480, low=20),),
    "fine": (_compressible(200, _circle(108, 72), 864, low=20),),
}


def choose(
    table: Table, resolution: str, reynolds: float, interval: float, jet_limit: float = 1.0, alpha: float = 0.0
) -> Band:
    """The cheapest solver that resolves this Reynolds number, jet speed and angle, set to advance by this interval."""
    require_choice("resolution", resolution, table)
    bands = [band for band in table[resolution] if band.low <= reynolds <= band.high]
    if not bands:
        low, high = min(band.low for band in table[resolution]), max(band.high for band in table[resolution])
        raise ValueError(
            f"reynolds must lie between {low:g} and {high:g} for the {resolution} grid to resolve the flow"
        )
    # An angle that none holds is refused by name in the task's own check.
    band = next((band for band in bands if np.all(list(band.in_stall(reynolds, np.asarray(alpha)).values()))), bands[0])
    steps = band.solver.steps_from(math.ceil(jet_limit * interval * band.solver.steps - 1e-6))
    return band._replace(solver=replace(band.solver, interval=interval, steps=steps))
