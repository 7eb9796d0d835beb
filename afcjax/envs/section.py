"""What the problems on an airfoil share: its shape, and families of shapes."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax import geometry
from afcjax.choices import require_choice
from afcjax.core.env import each_sample, host_random, latin_hypercube, stack_tasks
from afcjax.envs.body import BodyEnv, BodyParams
from afcjax.solvers.conformal import Mesh

Section = str | os.PathLike[str] | geometry.Airfoil
MAX_JET_SPEED = 2.0
_FOAM_OPTIONS = "development_time", "openfoam", "processes", "timeout"


class SectionParams(BodyParams):
    thickness: Float[Array, ""]
    """Of the section in `mesh`, as is `camber`. Both only describe it."""
    camber: Float[Array, ""]
    jet_positions: Float[Array, " jets"]
    """x/c of each jet's centre."""
    jet_widths: Float[Array, " jets"]
    """In chords along the wall."""
    jet_speed: Float[Array, ""]
    """The peak velocity of a jet at an action of one."""

    derived = "thickness", "camber"


@dataclass(frozen=True, kw_only=True)
class SectionEnv(BodyEnv):
    """Jets on the upper surface of an airfoil."""

    jet_limit: float
    """The highest `jet_speed` that the time step was chosen for."""
    narrowest_jet: float

    @abstractmethod
    def task(self, airfoil: Section = "NACA0012", **settings: Any) -> Any:
        """Unprepared params for a section. Fields that are not set here are as they were given to `make`."""

    def _shape(self, airfoil: Section) -> dict[str, Any]:
        """The fields of unprepared params that follow from the section."""
        foil = geometry.load(airfoil)
        mesh = self._mesh(geometry.conformal_map(foil))
        return {"mesh": mesh, "thickness": foil.thickness, "camber": foil.camber, "prepared": None}

    def _mesh(self, mapping: geometry.ConformalMap) -> Mesh:
        return Mesh.of(mapping, self.solver.grid)

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> Any:
        """NACA 4-digit sections by Latin hypercube, unprepared, with a leading task axis.

        Args:
            ranges: Bounds for `thickness`, `camber` or `camber_position`, or for any scalar field to vary as well,
                such as `alpha=(14, 24)`. With `cst_variation=(0, 0.6)`, the sections range from NACA's to CST shapes
                as far from them as laminar-flow and supercritical sections are: see `geometry.vary`.
        """
        shape = {"camber": (-0.005, 0.095), "camber_position": (0.2, 0.7), "thickness": (0.055, 0.245)}
        samples = each_sample(latin_hypercube(key, count, shape | ranges))
        foils = [geometry.naca4(*(sample.pop(name) for name in shape)) for sample in samples]
        if "cst_variation" in ranges:
            random, variations = host_random(key), [sample.pop("cst_variation") for sample in samples]
            foils = [geometry.vary(foil, variation, random) for foil, variation in zip(foils, variations, strict=True)]
        return stack_tasks([self.task(foil, **sample) for foil, sample in zip(foils, samples, strict=True)])

    def _requirements(self, params: Any) -> dict[str, Array]:
        at, half = params.jet_positions, params.jet_widths / 2
        return super()._requirements(params) | {
            f"jet_widths must lie between {self.narrowest_jet:g} and 0.3": jnp.all(
                (half >= self.narrowest_jet / 2) & (half <= 0.15)
            ),
            "jet_positions must keep each whole jet between x/c = 0.01 and 0.97": jnp.all(
                (at - half >= 0.01 - 1e-6) & (at + half <= 0.97 + 1e-6)
            ),
            f"jet_speed must lie between 0 and {self.jet_limit:g} for this environment's time step": (
                (params.jet_speed >= 0) & (params.jet_speed <= self.jet_limit)
            ),
        }


def jet_limit_for(jet_speed: float) -> float:
    if not 0 <= jet_speed <= MAX_JET_SPEED:
        raise ValueError(f"jet_speed must lie between 0 and {MAX_JET_SPEED:g}")
    return 1.0 if jet_speed <= 1 else MAX_JET_SPEED


def foam_options(solver: str, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Take OpenFOAM's options out of the settings. For the native solver there are none, and it gives None."""
    require_choice("solver", solver, ("native", "openfoam"))
    options = {name: settings.pop(name) for name in _FOAM_OPTIONS if name in settings}
    if options and solver == "native":
        raise ValueError(f"{min(options)} is an option of the solver 'openfoam'")
    return options if solver == "openfoam" else None
